import numpy as np

from earmark.features.front_end_selection import (
    compute_spectral_profile,
    estimate_event_duration_s,
    select_front_end,
)
from tests.features.helpers import create_stream


def select_front_end_for_tones(rate_hz, pitches_hz, duration_s):
    """Return the front end for one label per pitch, each with four recordings of a noisy tone."""
    rng = np.random.default_rng(0)
    times_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    envelope = 10 * np.hanning(len(times_s)) ** 0.5
    profiles = []
    for pitch_hz in np.repeat(pitches_hz, 4):
        samples = rng.standard_normal(4 * rate_hz)
        tone = envelope * np.sin(2 * np.pi * pitch_hz * times_s)
        samples[rate_hz : rate_hz + len(tone)] += tone
        profiles.append(compute_spectral_profile(create_stream(samples, rate_hz), map))
    tag_matrix = np.eye(len(pitches_hz), dtype=bool).repeat(4, axis=0)
    return select_front_end(profiles, tag_matrix, estimate_event_duration_s(profiles))


def test_short_ultrasonic_calls_select_high_frequencies_and_frame_rate():
    front_end = select_front_end_for_tones(256_000, [40_000, 80_000], duration_s=0.006)
    assert 10_000 < front_end.low_hz < 40_000 < 80_000 < front_end.high_hz <= 128_000
    assert front_end.frames_per_s >= 400


def test_long_low_tones_select_low_frequencies_and_long_window():
    front_end = select_front_end_for_tones(48_000, [150, 400], duration_s=1)
    assert front_end.low_hz < 150 < 400 < front_end.high_hz < 3000
    assert front_end.frames_per_s == 50
    assert front_end.window_s > 0.04
