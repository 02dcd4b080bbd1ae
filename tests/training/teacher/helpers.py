"""Recordings of tones that the tone classifier knows, in white noise."""

import numpy as np
import soundfile

from earmark.core.events import Event

RATE_HZ = 16_000
LOW, MIDDLE, HIGH, WHISTLER = "Low Warbler", "Middle Warbler", "High Warbler", "Rüppell's Whistler"
OWN = "pump"  # no class of the classifier
FREQUENCIES_HZ = {LOW: 1000, MIDDLE: 2000, HIGH: 3000, WHISTLER: 5000, OWN: 6500}
TONE_S = 0.4


def make_tones(rng, duration_s, *tones):
    """Return the samples and the events for `tones`, each a (label, onset_s)."""
    samples = rng.normal(0, 0.01, round(duration_s * RATE_HZ)).astype(np.float32)
    times_s = np.arange(round(TONE_S * RATE_HZ)) / RATE_HZ
    for label, onset_s in tones:
        start = round(onset_s * RATE_HZ)
        samples[start:][: len(times_s)] += 0.2 * np.sin(2 * np.pi * FREQUENCIES_HZ[label] * times_s)
    return samples, [Event(onset_s, onset_s + TONE_S, label, 1.0) for label, onset_s in tones]


def write_tones(path, *labels, duration_s=4, tones=None):
    """Write one tone of each of `labels`, or else `tones`, in noise that depends on `path`."""
    rng = np.random.default_rng(list("/".join(path.parts[-2:]).encode()))
    tones = tones or [
        (label, 0.3 + 1.2 * i + rng.uniform(0, 0.6)) for i, label in enumerate(labels)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, make_tones(rng, duration_s, *tones)[0], RATE_HZ)
    return path
