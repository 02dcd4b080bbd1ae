import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from earmark.features import mel
from earmark.features.mel import FrontEnd
from tests.features.helpers import create_stream

FRONT_END = FrontEnd(low_hz=50, high_hz=7000, frames_per_s=50, window_s=0.04, band_count=32)


def compute_spectrogram(samples, rate_hz):
    return np.concatenate(list(FRONT_END.iter_spectrogram(create_stream(samples, rate_hz), map)))


def make_tone_burst(rate_hz):
    """Return 2 s of a 3 kHz tone with a Gaussian envelope that peaks at 1.21 s."""
    times_s = np.arange(2 * rate_hz) / rate_hz
    return np.sin(2 * np.pi * 3000 * times_s) * np.exp(-(((times_s - 1.21) / 0.1) ** 2))


def test_band_power_is_proportional_to_scipy_spectrogram():
    samples = np.random.default_rng(0).standard_normal(16_000)
    frequencies_hz, _, density = signal.spectrogram(
        samples[160:], 16_000, "hann", nperseg=640, noverlap=320, detrend=False
    )
    low_hz, center_hz, high_hz = FRONT_END.edges_hz[20:23]
    triangle = np.maximum(0, 1 - abs(frequencies_hz - center_hz) / ((high_hz - low_hz) / 2))
    ratios = compute_spectrogram(samples, 16_000)[1:49, 20] / (triangle @ density)
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-3)


@pytest.mark.parametrize("rate_hz", [22_050, 44_100, 48_000, 250_000])
def test_spectrogram_is_independent_of_sample_rate(rate_hz):
    expected = compute_spectrogram(make_tone_burst(16_000), 16_000)
    frame, band = np.unravel_index(expected.argmax(), expected.shape)
    assert frame == 60
    assert FRONT_END.centers_hz[band] == pytest.approx(3000, rel=0.05)
    actual = compute_spectrogram(make_tone_burst(rate_hz), rate_hz)
    np.testing.assert_allclose(actual, expected, atol=0.03 * expected.max())


@given(st.integers(1, 9000), st.integers(100, 5000), st.sampled_from([8000, 11_025, 22_050]))
def test_frames_cover_all_samples_for_any_block_size(sample_count, block_size, rate_hz):
    samples = np.random.default_rng(sample_count).standard_normal(sample_count)
    expected = compute_spectrogram(samples, rate_hz)
    assert len(expected) == math.ceil(sample_count * FRONT_END.frames_per_s / rate_hz)
    with mock.patch.object(mel, "BLOCK_SAMPLES", block_size):
        actual = compute_spectrogram(samples, rate_hz)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-12)
