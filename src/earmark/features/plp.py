"""Perceptual linear predictive (PLP) cepstra. Hermansky 1990."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_toeplitz

from earmark.audio.decoding import open_stream
from earmark.audio.discovery import create_recording
from earmark.features.mel import FrontEnd
from earmark.utils.types import FloatArray


@dataclass(frozen=True)
class PlpFrontEnd(FrontEnd):
    """A PLP extractor whose all-pole model has `order` poles."""

    low_hz: float = 0
    high_hz: float = 8000
    frames_per_s: int = 100
    window_s: float = 0.025
    band_count: int = 21
    order: int = 16

    def build_filter_bank(self, frequencies_hz: FloatArray) -> FloatArray:
        """Return critical-band filters, (bins, bands), weighted by the equal-loudness curve."""
        low_bark, high_bark = _convert_to_bark(self.low_hz), _convert_to_bark(self.high_hz)
        centers_bark = np.linspace(low_bark, high_bark, self.band_count)
        offsets_bark = _convert_to_bark(frequencies_hz)[:, None] - centers_bark
        masking = 10 ** np.minimum(0, np.minimum(offsets_bark + 0.5, -2.5 * (offsets_bark - 0.5)))
        is_in_band = (offsets_bark > -2.5) & (offsets_bark < 1.3)
        omega2 = (2 * np.pi * 600 * np.sinh(centers_bark / 6)) ** 2  # squared angular frequency
        loudness = (omega2 + 56.8e6) * omega2**2 / ((omega2 + 6.3e6) ** 2 * (omega2 + 0.38e9))
        filter_bank: FloatArray = masking * is_in_band * loudness
        return filter_bank

    def compute_cepstra(self, samples: FloatArray, rate_hz: int) -> FloatArray:
        """Return shape (frames, order), without the zeroth coefficient, which is the gain."""
        with open_stream(create_recording(samples, rate_hz)) as stream:
            power = np.concatenate(list(self.iter_spectrogram(stream, map))).astype(float)
        loudness = np.cbrt(power + 1e-10 * power.max() + 1e-30)
        loudness[:, [0, -1]] = loudness[:, [1, -2]]  # half of each outer band is out of range
        return compute_all_pole_cepstra(loudness, self.order)


def compute_all_pole_cepstra(spectra: FloatArray, order: int) -> FloatArray:
    """Fit an all-pole model to each power spectrum, and return its cepstrum, (rows, order).

    Each row of `spectra` spans 0 Hz to the Nyquist frequency.
    """
    autocorrelations = np.fft.irfft(spectra)[:, : order + 1]
    predictors = np.array([solve_toeplitz(row[:-1], row[1:]) for row in autocorrelations])
    cepstra = predictors.copy()
    for n in range(1, order):  # the LPC-to-cepstrum recursion
        weights = np.arange(1, n + 1) / (n + 1)
        cepstra[:, n] += (weights * cepstra[:, :n] * predictors[:, n - 1 :: -1]).sum(axis=1)
    return cepstra


def _convert_to_bark(frequencies_hz: FloatArray | float) -> FloatArray:
    frequencies_bark: FloatArray = 6 * np.arcsinh(np.divide(frequencies_hz, 600))
    return frequencies_bark
