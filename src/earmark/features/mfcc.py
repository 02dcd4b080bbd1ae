"""Mel-frequency cepstral coefficients, as HTK and librosa define them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from earmark.audio.decoding import open_stream
from earmark.audio.discovery import create_recording
from earmark.core.recording import AudioStream
from earmark.features.mel import FrontEnd
from earmark.features.noise_floor import SILENCE_POWER
from earmark.features.residue import find_frames_without_signal
from earmark.utils.threads import Mapper
from earmark.utils.types import FloatArray

# Relative to the frame's loudest band. librosa uses the file's maximum, which a stream lacks.
MIN_POWER_RATIO = 1e-8
HTK_KNEE_HZ = 700.0


@dataclass(frozen=True)
class Cepstra(FrontEnd):
    """An MFCC extractor with the defaults of Kumar and Raj 2016.

    The paper specifies neither the frequency range nor the number of bands.

    Attributes:
        low_hz: The lower edge of the first band.
        high_hz: The upper edge of the last band.
        frames_per_s: The frame rate.
        window_s: The length of the Hann window.
        band_count: The number of mel filters.
        coefficient_count: The number of coefficients per frame, including the zeroth.
    """

    frames_per_s: int = 100
    window_s: float = 0.02
    band_count: int = 40
    coefficient_count: int = 21

    @property
    def knee_hz(self) -> float:
        return HTK_KNEE_HZ

    def get_window_samples(self, rate_hz: int) -> int:
        """Return `window_s` in samples."""
        return max(round(self.window_s * rate_hz), 2)

    def build_filter_bank(self, frequencies_hz: FloatArray) -> FloatArray:
        """Return unit-area triangles, (bins, bands), that end at the adjacent bands' centers."""
        edges_hz = self.edges_hz
        filters = [
            np.interp(frequencies_hz, (low_hz, center_hz, high_hz), (0, 2 / (high_hz - low_hz), 0))
            for low_hz, center_hz, high_hz in zip(
                edges_hz, edges_hz[1:], edges_hz[2:], strict=False
            )
        ]
        return np.column_stack(filters)

    def of(self, samples: FloatArray, rate_hz: int) -> FloatArray:
        """Compute the MFCCs of an array.

        Args:
            samples: One or two dimensions, of which the longer is time.
            rate_hz: The sample rate of `samples`.

        Returns:
            Shape (frames, coefficient_count). Frames of digital silence or codec residue are NaN.
        """
        with open_stream(create_recording(samples, rate_hz)) as stream:
            return np.concatenate(list(self.iter_mfccs(stream)))

    def iter_mfccs(self, stream: AudioStream, mapper: Mapper = map) -> Iterator[FloatArray]:
        """Yield consecutive blocks, (frames, coefficients). Frames without a signal are NaN."""
        return map(self._compute_mfccs, self.iter_spectrogram(stream, mapper))

    def _compute_mfccs(self, power: FloatArray) -> FloatArray:
        min_power = np.maximum(power.max(axis=1, keepdims=True) * MIN_POWER_RATIO, SILENCE_POWER)
        mfccs: FloatArray = 10 * np.log10(np.maximum(power, min_power)) @ self._dct_matrix
        mfccs[find_frames_without_signal(power)] = np.nan
        return mfccs

    @cached_property
    def _dct_matrix(self) -> FloatArray:
        """The orthonormal DCT-II, (bands, coefficients)."""
        phases = np.outer(np.arange(self.band_count) + 0.5, np.arange(self.coefficient_count))
        cosines = np.cos(np.pi * phases / self.band_count)
        matrix: FloatArray = cosines / np.linalg.norm(cosines, axis=0)
        return matrix.astype(np.float32)
