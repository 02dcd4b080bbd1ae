"""Synthetic scenes with a given sequence of non-overlapping sounds."""

import numpy as np

from earmark import Event
from earmark.datasets.synthetic import (
    RATE_HZ,
    SYNTHESIZERS,
    Scene,
    make_scene,
    make_time_axis,
    synthesize_noise,
    synthesize_tone,
    synthesize_warble,
)

SONG = ("chirp", "bark", "hiss")  # the parts of the composite label "song", in order


def synthesize_thud(rng):
    sample_count = len(make_time_axis(0.4))
    return synthesize_noise(rng, sample_count, lambda hz: np.exp(-(((hz - 900) / 500) ** 2)))


def synthesize_whistle(rng):
    time_s = make_time_axis(rng.uniform(0.6, 0.8))
    contour = 1 + 0.5 * np.abs(np.sin(2 * np.pi * time_s / time_s[-1]))
    return synthesize_tone(rng.uniform(1500, 1700) * contour)


ALL_SYNTHESIZERS = SYNTHESIZERS | {
    "thud": synthesize_thud,
    "warble": synthesize_warble,
    "whistle": synthesize_whistle,
}


def make_sequence_scene(rng, *sound_names, duration_s=8, pause_s=(0.8, 1.2)):
    """Mix the sounds into noise in the given order, separated by pauses in the range `pause_s`."""
    mix = make_scene(rng, duration_s, class_count=0).samples.astype(float)
    mix /= mix.std()
    start, events = round(rng.uniform(0.3, 1) * RATE_HZ), []
    for name in sound_names:
        sound = ALL_SYNTHESIZERS[name](rng)
        stop = start + len(sound)
        mix[start:stop] += sound / sound.std() * rng.uniform(1.2, 3)
        events.append(Event(start / RATE_HZ, stop / RATE_HZ, name, 1.0))
        start = stop + round(rng.uniform(*pause_s) * RATE_HZ)
    return Scene((mix / np.abs(mix).max() / 2).astype(np.float32), events)


def has_time_overlap(first, second):
    return first.onset_s < second.offset_s and second.onset_s < first.offset_s


def make_phrase_scene(rng, *sound_names, duration_s=5, pause_s=(0.03, 0.1)):
    return make_sequence_scene(rng, *sound_names, duration_s=duration_s, pause_s=pause_s)
