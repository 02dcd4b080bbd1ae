import numpy as np
import soundfile
import soxr

from earmark.core.events import Event
from earmark.datasets.synthetic import RATE_HZ, SYNTHESIZERS, synthesize_noise
from tests.helpers import read_tsv

LABELS = "bark", "chirp", "trill"
RECORDING_COUNT, DURATION_S = 6, 8


def synthesize_call(label, seed):
    """Return a clean call with short fades, whose speed and pitch vary by 3% with `seed`."""
    samples = SYNTHESIZERS[label](np.random.default_rng(0))
    samples = soxr.resample(samples, 1, np.random.default_rng(seed).uniform(0.97, 1.03))
    fade = np.minimum(np.arange(len(samples)) / (0.01 * RATE_HZ), 1)
    return samples * fade * fade[::-1] * 0.05 / samples.std()


def synthesize_recording(seed, onsets_s_by_label, duration_s=DURATION_S):
    """Return pink noise with a call of each label at each onset, and the calls as events."""
    rng = np.random.default_rng(seed)
    samples = synthesize_noise(rng, duration_s * RATE_HZ, lambda hz: (hz + 100) ** -0.5)
    samples *= 0.01 / samples.std()
    events = []
    for label, onsets_s in onsets_s_by_label.items():
        for onset_s in onsets_s:
            call = synthesize_call(label, rng.integers(1 << 30))
            samples[round(onset_s * RATE_HZ) :][: len(call)] += call
            events.append(Event(onset_s, onset_s + len(call) / RATE_HZ, label, 1.0))
    return samples, events


def write_audio(path, samples, rate_hz=RATE_HZ):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate_hz)
    return path


def write_archive(directory):
    """Write recordings that each have two of `LABELS` twice, and return their events by name."""
    events_by_name = {}
    for index in range(RECORDING_COUNT):
        onsets_s_by_label = {LABELS[index % 3]: [0.5, 4.5], LABELS[(index + 1) % 3]: [2.5, 6.5]}
        samples, events = synthesize_recording(index, onsets_s_by_label)
        events_by_name[name := f"20240501_0{index}0000.wav"] = events
        write_audio(directory / name, samples)
    return events_by_name


def find_true_event(events_by_name, name, onset_s, offset_s):
    """Return the planted event that contains the center of an interval, or None."""
    center_s = (onset_s + offset_s) / 2
    return next((e for e in events_by_name[name] if e.onset_s <= center_s <= e.offset_s), None)


def list_best_labels(directory, events_by_name, count=4):
    """Return the true labels of the `count` most confident events in a results directory."""
    rows = read_tsv(directory / "events.tsv").nlargest(count, "confidence").itertuples()
    events = [find_true_event(events_by_name, row.filename, row.onset, row.offset) for row in rows]
    return [event and event.label for event in events]
