"""Builders of results directories with synthetic candidates."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
from scipy.io import wavfile

import earmark
from earmark import Event
from earmark.audio.fingerprint import compute_file_fingerprint
from earmark.core.bands import FrequencyBand
from earmark.review.service import ReviewService
from earmark.storage.records import RecordingResult
from earmark.storage.results import open_results
from tests.storage.helpers import make_run

LABELS = ("owl", "wren")  # both have the threshold 0.5


@dataclass(frozen=True)
class SyntheticRecording:
    name: str
    duration_s: float
    candidates: list[Event]
    start: datetime | None = None
    # Only `create_audio_run` uses these.
    rate_hz: int = 8000
    samples: np.ndarray | None = None  # faint noise by default


def create_service(directory, recordings, zones=None):
    """Store `recordings` as a finished run in `directory`, and return its review service."""
    run = make_run(LABELS)
    with open_results(directory, writable=True, new_run=run) as results:
        for recording in recordings:
            result = RecordingResult(
                path=f"/in/{recording.name}",
                name=recording.name,
                digest=recording.name,
                modified_ns=0,
                duration_s=recording.duration_s,
                rate_hz=192_000,  # covers the bands of all labels
                start=recording.start,
                probabilities=np.ones(len(LABELS)),
            )
            results.insert_recording(result, recording.candidates)
        results.save_run(run)
    return ReviewService(directory, zones=zones)


def create_audio_run(directory, recordings):
    """Write `recordings` to `directory / "in"`, and return the directory of their exported run.

    Its labels are owl, wren, the ultrasonic bat, and "unknown bird", all with the threshold 0.5.
    """
    audible, ultrasonic = FrequencyBand(300, 1000, 3000), FrequencyBand(30_000, 40_000, 50_000)
    run = make_run(
        ("owl", "wren", "bat", "unknown bird"),
        bands_hz=(audible, audible, ultrasonic, audible),
        model_thresholds=(0.5,) * 4,
        parents={"bird": ["owl", "wren"]},
    )
    rng = np.random.default_rng(0)
    (directory / "out").mkdir()
    with open_results(directory / "out", writable=True, new_run=run) as results:
        for recording in recordings:
            path, samples = directory / "in" / recording.name, recording.samples
            if samples is None:
                samples = rng.normal(0, 0.01, round(recording.duration_s * recording.rate_hz))
            path.parent.mkdir(parents=True, exist_ok=True)
            wavfile.write(path, recording.rate_hz, np.round(samples * 32767).astype(np.int16))
            fingerprint = compute_file_fingerprint(str(path))
            result = RecordingResult(
                path=str(path),
                name=recording.name,
                digest=fingerprint.digest,
                modified_ns=fingerprint.modified_ns,
                duration_s=recording.duration_s,
                rate_hz=recording.rate_hz,
                start=recording.start,
                probabilities=np.ones(len(run.labels)),
            )
            results.insert_recording(result, recording.candidates)
        results.save_run(run)
    earmark.export(directory / "out")
    return directory / "out"


def make_events(count, label="owl", **fields):
    """Return events of 0.5 s, one per second, whose confidences fall from 0.9 in steps of 0.01."""
    return [
        Event(index + 0.25, index + 0.75, label, 0.9 - 0.01 * index, **fields)
        for index in range(count)
    ]


def make_unknown_events(count):
    """Return events like those of `make_events` that form one cluster."""
    return make_events(
        count, "unknown bird", general=0.9, specific=0.1, nearest="wren", embedding=np.ones(4)
    )


def make_random_recording(name, rng, candidate_count, duration_s=1000):
    """Return evenly spaced candidates with uniformly random labels and confidences."""
    onsets_s = np.linspace(0, duration_s, candidate_count, endpoint=False).tolist()
    event_duration_s = duration_s / candidate_count / 2
    candidates = [
        Event(onset_s, onset_s + event_duration_s, str(rng.choice(LABELS)), rng.random())
        for onset_s in onsets_s
    ]
    return SyntheticRecording(name, duration_s, candidates)
