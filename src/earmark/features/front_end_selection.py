"""Selects the frequency range and the time resolution that suit the tagged sounds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from earmark.core.recording import AudioStream
from earmark.features.mel import DC_BIN_COUNT, FrontEnd
from earmark.features.salience import NoiseProfile, smooth_log_power
from earmark.utils.arrays import find_true_runs
from earmark.utils.blocks import iter_overlapping_blocks
from earmark.utils.threads import Mapper
from earmark.utils.types import BoolArray, FloatArray

SELECTED_BAND_COUNT = 96
PROFILE_BAND_COUNT = 48
PROFILE_BLOCK_FRAMES = 6000  # each block has a separate noise profile
MAX_NOISE_Z_SCORE = 4.5  # the peak of noise alone
MIN_STATIONARY_CONTRAST = 1.4  # nats (6 dB) by which a stationary sound raises its tag's median
MAX_DURATION_S_BY_FRAME_RATE = {800: 0.009, 400: 0.018, 200: 0.035, 100: 0.2}
DEFAULT_FRAMES_PER_S = 50
FREQUENCY_GRID_HZ = np.geomspace(10, 500_000, 128)  # shared by recordings of all sample rates


@dataclass(frozen=True)
class SpectralProfile:
    """A summary of one recording. The arrays are on `FREQUENCY_GRID_HZ`, and NaN above Nyquist.

    Attributes:
        nyquist_hz: Half the sample rate.
        peak_z_scores: The maximum z-score over time.
        median_levels: The median log power over time, minus its median over frequency.
        event_duration_s: The duration of the event with the highest z-score.
    """

    nyquist_hz: float
    peak_z_scores: FloatArray
    median_levels: FloatArray
    event_duration_s: float


def compute_spectral_profile(stream: AudioStream, mapper: Mapper) -> SpectralProfile:
    nyquist_hz = stream.rate_hz / 2
    frames_per_s = max(100, stream.rate_hz // 480)
    front_end = FrontEnd(0, nyquist_hz, frames_per_s, 2 / frames_per_s, PROFILE_BAND_COUNT)
    peak_z_scores = np.zeros(PROFILE_BAND_COUNT)
    block_medians = []
    event_duration_s = 0.0
    spectrogram = front_end.iter_spectrogram(stream, mapper)
    for block in iter_overlapping_blocks(spectrogram, PROFILE_BLOCK_FRAMES, 0, 0):
        log_power = smooth_log_power(block.padded)
        noise = NoiseProfile.from_log_power(log_power)
        z_scores = noise.compute_z_scores(log_power)
        if z_scores.max() > peak_z_scores.max():
            event_duration_s = _count_peak_frames(z_scores) / frames_per_s
        peak_z_scores = np.maximum(peak_z_scores, z_scores.max(axis=0))
        block_medians.append(noise.median)
    median_levels = np.median(block_medians, axis=0)

    def interpolate_to_grid(band_values: FloatArray) -> FloatArray:
        grid_values = np.interp(FREQUENCY_GRID_HZ, front_end.centers_hz, band_values)
        return np.where(nyquist_hz < FREQUENCY_GRID_HZ, np.nan, grid_values)

    return SpectralProfile(
        nyquist_hz,
        interpolate_to_grid(peak_z_scores),
        interpolate_to_grid(median_levels - np.median(median_levels)),
        event_duration_s,
    )


def estimate_event_duration_s(profiles: Sequence[SpectralProfile]) -> float:
    """Return the median `event_duration_s` of the profiles with a peak above noise, or else 1."""
    durations_s = [
        profile.event_duration_s
        for profile in profiles
        if np.nanmax(profile.peak_z_scores) > MAX_NOISE_Z_SCORE
    ]
    return float(np.median(durations_s)) if durations_s else 1.0


def select_front_end(
    profiles: Sequence[SpectralProfile], tag_matrix: BoolArray, event_duration_s: float
) -> FrontEnd:
    """Return a front end that covers every label's frequencies, with a margin.

    `tag_matrix` has shape (profiles, labels).
    """
    active_hz = FREQUENCY_GRID_HZ[find_label_frequencies(profiles, tag_matrix).any(axis=0)]
    high_hz = min(active_hz.max() * 1.25, max(profile.nyquist_hz for profile in profiles))
    frames_per_s = _select_frame_rate(event_duration_s, high_hz)
    return build_front_end(active_hz.min() / 1.5, high_hz, frames_per_s)


def find_label_frequencies(profiles: Sequence[SpectralProfile], tag_matrix: BoolArray) -> BoolArray:
    """Return each label's mask on `FREQUENCY_GRID_HZ`, which is empty if it has no profile."""
    masks = np.zeros((tag_matrix.shape[1], len(FREQUENCY_GRID_HZ)), bool)
    for label in np.flatnonzero(tag_matrix.any(axis=0)):
        masks[label] = _find_active_frequencies(profiles, tag_matrix[:, label])
    return masks


def build_front_end(low_hz: float, high_hz: float, frames_per_s: int) -> FrontEnd:
    """Return a front end for the network. `low_hz` is limited to what its window resolves."""
    window_s = min(max(2 / frames_per_s, 128 / high_hz), 0.25)
    low_hz = min(max(low_hz, DC_BIN_COUNT / window_s), high_hz / 4)
    return FrontEnd(
        round(low_hz), round(high_hz), frames_per_s, float(window_s), SELECTED_BAND_COUNT
    )


def _select_frame_rate(event_duration_s: float, high_hz: float) -> int:
    for frames_per_s, max_duration_s in MAX_DURATION_S_BY_FRAME_RATE.items():
        # Short windows have a coarse frequency resolution, which requires a wide frequency range.
        if event_duration_s < max_duration_s and frames_per_s < high_hz / 75:
            return frames_per_s
    return DEFAULT_FRAMES_PER_S


def _count_peak_frames(z_scores: FloatArray) -> int:
    """Return the width of the highest peak of `z_scores`, at a quarter of its height."""
    frame, band = np.unravel_index(z_scores.argmax(), z_scores.shape)
    runs = find_true_runs(z_scores[:, band] > z_scores[frame, band] / 4)
    start, stop = runs[np.searchsorted(runs[:, 1], frame, "right")]
    return int(stop - start)


def _find_active_frequencies(profiles: Sequence[SpectralProfile], has_tag: BoolArray) -> BoolArray:
    """Return a mask on `FREQUENCY_GRID_HZ` of the frequencies that one tag's sounds use.

    A frequency is active if at least 25% of the tagged recordings have a prominent peak at it, or
    if their mean `median_levels` exceeds the other recordings' by `MIN_STATIONARY_CONTRAST`.
    If no frequency is active, the mask has all frequencies below Nyquist.
    """
    excess = np.array([profile.peak_z_scores for profile in profiles])[has_tag] - MAX_NOISE_Z_SCORE
    is_prominent = excess > 0.25 * np.nanmax(excess, axis=1, keepdims=True).clip(min=1)
    is_active: BoolArray = is_prominent.mean(axis=0) >= 0.25
    if not has_tag.all():
        levels = np.ma.masked_invalid([profile.median_levels for profile in profiles])
        contrast = levels[has_tag].mean(axis=0) - levels[~has_tag].mean(axis=0)
        is_active |= contrast.filled(0) > MIN_STATIONARY_CONTRAST
    if not is_active.any():
        is_active = np.isfinite(excess).sum(axis=0) > 0
    return is_active
