"""Finds near-silence in which only the artifacts of a codec or of quantization vary.

Level alone does not identify it, since a quiet field recording can be as faint. But such a
recording has noise in every band, whereas a codec sets faint bands to zero, and quantization sets
whole frames to zero.
"""

import numpy as np

from earmark.features.noise_floor import SILENCE_POWER
from earmark.utils.arrays import sliding_reduce, sum_columns
from earmark.utils.types import BoolArray, FloatArray

MAX_RESIDUE_POWER = 1e-12  # summed over the bands: white noise of about one 16-bit step
EMPTY_BAND_RATIO = 1e-6  # relative to that sum
MIN_EMPTY_BAND_FRACTION = 1 / 8
CONTEXT_FRAMES = 24  # on either side, so that a real sound keeps its decay


def find_frames_without_signal(power: FloatArray) -> BoolArray:
    """Return a mask of the frames of digital silence or residue in `power`, (frames, bands).

    A frame is residue if all frames in its context are faint, and one of them has empty bands.
    """
    total_power = sum_columns(power)[:, 0]
    if total_power.min(initial=np.inf) >= MAX_RESIDUE_POWER:
        return np.zeros(len(power), bool)
    # The upper bands are also empty above a low-pass filter or the Nyquist frequency.
    lower_bands = power[:, : (power.shape[1] + 1) // 2]
    empty_fractions = (lower_bands <= EMPTY_BAND_RATIO * total_power[:, None]).mean(axis=1)
    max_power, max_empty_fraction = (
        sliding_reduce(np.maximum, values, CONTEXT_FRAMES, CONTEXT_FRAMES)
        for values in (total_power, empty_fractions)
    )
    is_residue = (max_power < MAX_RESIDUE_POWER) & (max_empty_fraction >= MIN_EMPTY_BAND_FRACTION)
    return is_residue | (total_power < SILENCE_POWER)
