"""Finds the frames in which the other channels' noise masks a channel in their sum."""

import numpy as np

from earmark.features.noise_floor import MIN_FLOOR_RATIO, SILENCE_POWER
from earmark.utils.arrays import sliding_reduce
from earmark.utils.types import BoolArray, FloatArray

BAND_GROUP_COUNT = 12
STEP_FRAMES = 8  # the time resolution
SUSTAIN_STEPS = 12  # a sound that is shorter is an event, not noise
# The RMS over the band groups of the noise's excess over that of equally noisy channels. In stereo,
# 5 dB corresponds to one channel with 7 dB more noise in every band.
MIN_MASKING_DB = 5.0


def find_masked_frames(power: FloatArray, first_frame: int = 0) -> BoolArray:
    """Return a mask of shape (frames, channels) for `power`, (frames, channels, bands).

    `first_frame` is the first row's index in the recording, to which the steps are aligned. A frame
    depends on up to `SUSTAIN_STEPS + 1` steps on either side.
    """
    frame_count, channel_count, band_count = power.shape
    skip_count = -first_frame % STEP_FRAMES
    step_count = (frame_count - skip_count) // STEP_FRAMES
    if step_count < 1:
        return np.zeros((frame_count, channel_count), bool)
    steps = power[skip_count:][: step_count * STEP_FRAMES].reshape(step_count, STEP_FRAMES, -1)
    band_groups = np.arange(band_count) * min(BAND_GROUP_COUNT, band_count) // band_count
    weights = np.eye(band_groups[-1] + 1, dtype=np.float32)[band_groups]
    step_power = (np.ones(STEP_FRAMES, np.float32) @ steps).reshape(-1, band_count) @ weights
    step_power = step_power.reshape(step_count, channel_count, -1)
    # Looking both ways includes the start and the end of intermittent noise.
    is_masked = _is_masked(sliding_reduce(np.minimum, step_power, SUSTAIN_STEPS, 0))
    is_masked |= _is_masked(sliding_reduce(np.minimum, step_power, 0, SUSTAIN_STEPS))
    step_indices = (np.arange(frame_count) - skip_count) // STEP_FRAMES
    return is_masked.take(step_indices, axis=0, mode="clip")


def _is_masked(noise: FloatArray) -> BoolArray:
    """Return shape (steps, channels) for the `noise` power, (steps, channels, band groups)."""
    mean_noise = noise.mean(axis=1, keepdims=True)
    min_noise = MIN_FLOOR_RATIO * mean_noise.sum(axis=2, keepdims=True) + SILENCE_POWER
    masking_db = 10 * np.log10(np.maximum(mean_noise / (noise + min_noise), 1))
    is_masked: BoolArray = np.square(masking_db).mean(axis=2) > MIN_MASKING_DB**2
    return is_masked
