"""Salience of spectrogram cells, relative to the statistics of a whole segment."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from earmark.utils.arrays import sliding_reduce
from earmark.utils.types import FloatArray

# In nats. These keep the z-scores of nearly constant bands small.
MIN_LOWER_DEVIATION, MIN_UPPER_DEVIATION = 0.15, 0.2
MAX_QUANTILE_FRAMES = 1024  # longer input is subsampled
NOVELTY_THRESHOLD = 1.3  # in upper deviations above the median


def smooth_log_power(power: FloatArray) -> FloatArray:
    """Return the log of the mean of `power`, (frames, bands), over 3 frames by 3 bands."""
    padded = np.pad(power, 1, "edge")
    sums = padded[:-2] + padded[1:-1] + padded[2:]
    log_power: FloatArray = np.log((sums[:, :-2] + sums[:, 1:-1] + sums[:, 2:]) / 9 + 1e-30)
    return log_power


@dataclass(frozen=True)
class NoiseProfile:
    """Robust statistics of each band's smoothed log power, all of shape (bands,).

    Attributes:
        median: The background level.
        lower_deviation: The median minus the 16th percentile, which events do not affect.
        upper_deviation: The 90th percentile minus the median, which reflects non-stationary noise.
    """

    median: FloatArray
    lower_deviation: FloatArray
    upper_deviation: FloatArray

    @classmethod
    def from_log_power(cls, log_power: FloatArray) -> Self:
        """Return the profile of `log_power`, (frames, bands)."""
        sorted_levels = np.sort(log_power[:: 1 + len(log_power) // MAX_QUANTILE_FRAMES], axis=0)
        quantile_indices = (np.array([0.16, 0.5, 0.9]) * len(sorted_levels)).astype(int)
        lower, median, upper = sorted_levels[quantile_indices]
        return cls(
            median,
            np.maximum(median - lower, MIN_LOWER_DEVIATION),
            np.maximum(upper - median, MIN_UPPER_DEVIATION),
        )

    def compute_z_scores(self, log_power: FloatArray) -> FloatArray:
        """Return each cell's distance above the median, in lower deviations."""
        return (log_power - self.median) / self.lower_deviation

    def compute_novelty(self, log_power: FloatArray) -> FloatArray:
        """Return each frame's excess over `NOVELTY_THRESHOLD`, summed over the bands."""
        excess = (log_power - self.median) / self.upper_deviation - NOVELTY_THRESHOLD
        novelty: FloatArray = np.maximum(excess, 0).sum(axis=1)
        return novelty


def compute_sampling_prior(novelty: FloatArray) -> FloatArray:
    """Return an unnormalized weight for each frame as the location of an event.

    A short event gets about the same total weight as one second of a long event.
    """
    smoothed = sliding_reduce(np.add, novelty, 2, 1) / 4
    local_mean = sliding_reduce(np.add, smoothed, 32, 31) / 64
    local_max = sliding_reduce(np.maximum, smoothed, 24, 24)
    prior: FloatArray = np.log1p(local_max) ** 2 * smoothed / (local_mean + 1e-3)
    return prior + 1e-3
