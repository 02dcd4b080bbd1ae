"""Conversion of PCM arrays to blocks of float32 samples."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from earmark.utils.types import FloatArray

DECODE_BLOCK_SAMPLES = 1 << 17


def convert_to_float32(samples: NDArray[Any]) -> FloatArray:
    """Return a float32 copy. Integers are scaled to [-1, 1), as in a WAV file of their type."""
    scale = 1 if samples.dtype.kind == "f" else 2.0 ** (1 - 8 * samples.itemsize)
    with np.errstate(over="ignore", invalid="ignore"):  # stream validation zeroes such samples
        scaled: FloatArray = samples.astype(np.float32)
        scaled *= scale  # faster than one multiplication that also casts
    return scaled - 1 if samples.dtype.kind == "u" else scaled


def iter_sample_blocks(samples: NDArray[Any]) -> Iterator[FloatArray]:
    """Yield consecutive float32 blocks of `samples`, which has shape (samples, channels)."""
    for start in range(0, len(samples) if samples.size else 0, DECODE_BLOCK_SAMPLES):
        yield convert_to_float32(samples[start : start + DECODE_BLOCK_SAMPLES])


def iter_silent_blocks(sample_count: int, channel_count: int) -> Iterator[FloatArray]:
    """Yield blocks of zeros; none if `sample_count` is not positive."""
    shape = (max(sample_count, 0), channel_count)
    return iter_sample_blocks(np.broadcast_to(np.float32(0), shape))


def slice_blocks(blocks: Iterator[FloatArray], start: int, stop: float) -> Iterator[FloatArray]:
    """Yield samples `start` to `stop`, which may be infinite, and read no block after them."""
    offset = 0
    while offset < stop and (block := next(blocks, None)) is not None:
        selected = block[max(start - offset, 0) : int(min(stop - offset, len(block)))]
        if len(selected):
            yield selected
        offset += len(block)
