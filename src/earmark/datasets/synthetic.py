"""Synthetic recordings with known event times, for the demo and the tests."""

import io
import wave
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from earmark.core.events import Event, merge_event_intervals
from earmark.utils.intervals import compute_overlaps
from earmark.utils.outputs import DirectoryLog, write_output
from earmark.utils.types import FloatArray

RATE_HZ = 16_000

DEMO_TRAIN_COUNT, DEMO_TEST_COUNT, DEMO_DURATION_S = 80, 20, 10
DEMO_HIERARCHY = "child,parent\nchirp,bird\ntrill,bird\nbark,\nengine,\nhiss,\n"
NOVEL_LABEL = "warble"  # a bird that is in no training recording
NOVEL_EVENT_MARGIN_S = 0.3  # the minimum gap between a novel event and a known event

Synthesizer = Callable[[Generator], FloatArray]  # returns one randomized instance of a sound


def make_time_axis(duration_s: float) -> FloatArray:
    """Return each sample's time in seconds."""
    return np.arange(round(duration_s * RATE_HZ)) / RATE_HZ


def synthesize_tone(pitch_hz: FloatArray, harmonic_count: int = 1) -> FloatArray:
    """Return a harmonic tone that follows `pitch_hz`, which has one value per sample."""
    phase = 2 * np.pi * np.cumsum(pitch_hz) / RATE_HZ
    harmonics = [np.sin(order * phase) / order for order in range(1, harmonic_count + 1)]
    samples: FloatArray = np.sum(harmonics, axis=0)
    return samples


def synthesize_noise(
    rng: Generator, sample_count: int, frequency_response: Callable[[FloatArray], FloatArray]
) -> FloatArray:
    """Return white noise filtered by `frequency_response`, a function from hertz to amplitude."""
    spectrum = np.fft.rfft(rng.standard_normal(sample_count))
    gains = frequency_response(np.fft.rfftfreq(sample_count, 1 / RATE_HZ))
    return np.fft.irfft(spectrum * gains, sample_count)


def synthesize_chirp(rng: Generator) -> FloatArray:
    time_s = make_time_axis(rng.uniform(0.2, 0.45))
    return synthesize_tone(rng.uniform(2200, 3000) * rng.uniform(1.4, 1.9) ** (time_s / time_s[-1]))


def synthesize_trill(rng: Generator) -> FloatArray:
    time_s = make_time_axis(rng.uniform(0.5, 1.2))
    center_hz, vibrato_hz = rng.uniform(3000, 4200), rng.uniform(10, 16)
    return synthesize_tone(center_hz + 400 * np.sin(2 * np.pi * vibrato_hz * time_s))


def synthesize_bark(rng: Generator) -> FloatArray:
    time_s = make_time_axis(rng.uniform(0.25, 0.4))
    pitch_hz = rng.uniform(300, 450) * (1 + 0.4 * np.sin(np.pi * time_s / time_s[-1]))
    return synthesize_tone(pitch_hz, 8) * np.exp(-3 * time_s)


def synthesize_engine(rng: Generator) -> FloatArray:
    time_s = make_time_axis(rng.uniform(1.2, 2.4))
    envelope = 1 + 0.5 * np.sin(2 * np.pi * rng.uniform(6, 10) * time_s)
    samples: FloatArray = synthesize_tone(rng.uniform(80, 120) * (1 + 0.05 * time_s), 20) * envelope
    return samples


def synthesize_hiss(rng: Generator) -> FloatArray:
    center_hz = rng.uniform(4500, 6500)
    sample_count = round(rng.uniform(0.4, 1.0) * RATE_HZ)
    return synthesize_noise(rng, sample_count, lambda hz: np.exp(-(((hz - center_hz) / 1200) ** 2)))


def synthesize_warble(rng: Generator) -> FloatArray:
    time_s = make_time_axis(rng.uniform(0.6, 0.9))
    center_hz, vibrato_hz = rng.uniform(1900, 2200), rng.uniform(3, 5)
    return synthesize_tone(center_hz + 500 * np.sin(2 * np.pi * vibrato_hz * time_s))


SYNTHESIZERS: dict[str, Synthesizer] = {
    "bark": synthesize_bark,
    "chirp": synthesize_chirp,
    "engine": synthesize_engine,
    "hiss": synthesize_hiss,
    "trill": synthesize_trill,
}


@dataclass(frozen=True, eq=False)
class Scene:
    """Mono audio at `RATE_HZ`, with its ground-truth events."""

    samples: FloatArray
    events: list[Event]

    @property
    def tags(self) -> list[str]:
        return sorted({event.label for event in self.events})

    def encode_wav(self) -> bytes:
        with wave.open(buffer := io.BytesIO(), "wb") as file:
            file.setparams((1, 2, RATE_HZ, 0, "NONE", ""))
            file.writeframes((self.samples * 32767).astype("<i2").tobytes())
        return buffer.getvalue()

    def write_wav(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.encode_wav())


def make_scene(
    rng: Generator,
    duration_s: float,
    class_count: int,
    extra_classes: Mapping[str, Synthesizer] | None = None,
) -> Scene:
    """Mix `class_count` random `SYNTHESIZERS` and all `extra_classes` into modulated noise.

    Each class occurs once or twice, at a signal-to-noise ratio from -3 to 12 dB.
    """
    time_s, spectral_tilt = make_time_axis(duration_s), rng.uniform(0.2, 0.9)
    mixture = synthesize_noise(rng, len(time_s), lambda hz: (hz + 100) ** -spectral_tilt)
    mixture *= (1 + 0.25 * np.sin(time_s * rng.uniform(0.3, 2) + rng.uniform(0, 6))) / mixture.std()
    labels = rng.choice(list(SYNTHESIZERS), class_count, replace=False).tolist()
    classes = [(label, SYNTHESIZERS[label]) for label in labels]
    events = []
    for label, synthesize in (*classes, *(extra_classes or {}).items()):
        event_count = rng.integers(1, 3)
        slot_length = len(mixture) // event_count  # one slot per event avoids overlaps
        for slot_index in range(event_count):
            sound = synthesize(rng)[: slot_length - 1]
            fade_in = np.minimum(np.arange(len(sound)) / (0.01 * RATE_HZ), 1)
            start = int(slot_index * slot_length + rng.integers(slot_length - len(sound)))
            gain = 10 ** (rng.uniform(-3, 12) / 20) / sound.std()
            mixture[start : start + len(sound)] += sound * fade_in * fade_in[::-1] * gain
            events.append(Event(start / RATE_HZ, (start + len(sound)) / RATE_HZ, label, 1.0))
    samples = mixture / np.abs(mixture).max() * rng.uniform(0.1, 0.9)
    return Scene(samples.astype(np.float32), sorted(events))


@dataclass(frozen=True)
class DemoDataset:
    """The files of the demo, and the ground truth that training never reads."""

    train_directory: Path
    tags_path: Path
    hierarchy_path: Path
    test_events: dict[Path, list[Event]]
    novel_path: Path  # a recording that contains `NOVEL_LABEL`
    novel_events: list[Event]


def write_demo_dataset(directory: Path, seed: int) -> DemoDataset:
    def write_file(name: str, content: bytes) -> Path:
        with write_output(path := directory / name, DirectoryLog(directory)) as file:
            file.write(content)
        return path

    rng, tag_rows = np.random.default_rng(seed), ["filename,tags\n"]
    for index in range(DEMO_TRAIN_COUNT):
        scene = make_scene(rng, DEMO_DURATION_S, class_count=index % 4)
        write_file(f"train/{index:02}.wav", scene.encode_wav())
        tag_rows.append(f"{index:02}.wav,{';'.join(scene.tags)}\n")
    tags_path = write_file("tags.csv", "".join(tag_rows).encode())
    hierarchy_path = write_file("hierarchy.csv", DEMO_HIERARCHY.encode())

    test_events = {}
    for index in range(DEMO_TEST_COUNT):
        scene = make_scene(rng, DEMO_DURATION_S, class_count=4 - index % 4)
        test_events[write_file(f"test/{index:02}.wav", scene.encode_wav())] = scene.events

    scene = _make_novel_scene(rng)
    novel_path = write_file("stranger.wav", scene.encode_wav())
    return DemoDataset(
        directory / "train", tags_path, hierarchy_path, test_events, novel_path, scene.events
    )


def _make_novel_scene(rng: Generator) -> Scene:
    """Return a scene in which `NOVEL_LABEL` occurs and overlaps no other event."""
    margins_s = np.array([-NOVEL_EVENT_MARGIN_S, NOVEL_EVENT_MARGIN_S])
    while True:
        scene = make_scene(rng, DEMO_DURATION_S, 4, {NOVEL_LABEL: synthesize_warble})
        known_intervals = merge_event_intervals(e for e in scene.events if e.label != NOVEL_LABEL)
        novel_intervals = merge_event_intervals(e for e in scene.events if e.label == NOVEL_LABEL)
        if not compute_overlaps(novel_intervals + margins_s, known_intervals).any():
            return scene
