"""Estimates each band's noise floor as a sliding minimum of its smoothed power."""

from typing import NamedTuple

import numpy as np

from earmark.utils.arrays import sliding_reduce, sum_columns
from earmark.utils.types import FloatArray

SMOOTHING_FRAMES = 16
LOOKBACK_FRAMES, LOOKAHEAD_FRAMES = 448, 40  # the window of the sliding minimum
LEFT_CONTEXT_FRAMES = LOOKBACK_FRAMES + SMOOTHING_FRAMES // 2
RIGHT_CONTEXT_FRAMES = LOOKAHEAD_FRAMES + SMOOTHING_FRAMES // 2
MIN_FLOOR_RATIO = 1e-8  # a band's floor is at most 80 dB below the sum of all bands' floors
MIN_LEVEL_RATIO = 0.05  # power more than 13 dB below the floor carries no information
SILENCE_POWER = 1e-24  # far below the quantization noise of 24-bit audio
_UNDEFINED_FLOOR = np.float32(1e30)  # a sentinel that exceeds any real minimum


class LogLevels(NamedTuple):
    """Natural logarithms of power, both of shape (frames, bands)."""

    level: FloatArray
    floor: FloatArray


def compute_log_levels(power: FloatArray) -> LogLevels:
    """Return the logs of `max(power, MIN_LEVEL_RATIO * floor)` and of the noise floor."""
    smoothing_context = SMOOTHING_FRAMES // 2, SMOOTHING_FRAMES // 2 - 1
    smoothed = sliding_reduce(np.add, power, *smoothing_context) / SMOOTHING_FRAMES
    is_silent = sum_columns(power)[:, 0] < SILENCE_POWER
    if is_silent.any():
        # If a dropout set the floor, all the noise after it would be detected as events.
        silence = sliding_reduce(np.maximum, is_silent.astype(np.float32), *smoothing_context)
        smoothed[silence > 0] = _UNDEFINED_FLOOR
    floor = sliding_reduce(np.minimum, smoothed, LOOKBACK_FRAMES, LOOKAHEAD_FRAMES)
    total_floor = sum_columns(floor)
    is_undefined = floor[:, 0] == _UNDEFINED_FLOOR
    if is_undefined.any():  # the window has only short sounds in silence: use their peak - 60 dB
        peak = sliding_reduce(np.maximum, sum_columns(power), LOOKBACK_FRAMES, LOOKAHEAD_FRAMES)
        floor[is_undefined] = total_floor[is_undefined] = peak[is_undefined] * 1e-6 + SILENCE_POWER
    np.maximum(floor, total_floor * MIN_FLOOR_RATIO, out=floor)
    level = floor * MIN_LEVEL_RATIO
    np.maximum(level, power, out=level)
    return LogLevels(np.log(level, out=level), np.log(floor, out=floor))
