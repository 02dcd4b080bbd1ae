"""Restores the timing of triggered AudioMoth recordings (`...T.WAV`).

The recorder replaces each interval without a trigger by a marker of 256 samples. The first 32 are
+1 or -1: the bits, least significant first, of the interval's length in units of 256 samples. The
others are 0. Markers are found at any offset, since editing the header or converting the file to
FLAC changes their alignment.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from earmark.audio.samples import DECODE_BLOCK_SAMPLES, iter_silent_blocks
from earmark.utils.blocks import iter_overlapping_blocks
from earmark.utils.types import FloatArray, IntArray

MARKER_SAMPLES, MARKER_BIT_COUNT = 256, 32
MARKER_AMPLITUDE = 2.0**-15
EXPANDED_COMMENT_PREFIX = "Expanded from"  # written by AudioMoth's app, which restores the silences
TRIGGERED_NAME_PATTERN = re.compile(r"(?:\d{8}_\d{6}|\b[0-9A-F]{8})T(?![A-Za-z\d])")
TRIGGER_COMMENT_PATTERN = re.compile(
    f"Amplitude threshold was|Frequency trigger|^{EXPANDED_COMMENT_PREFIX}"
)


@dataclass(frozen=True, eq=False)
class TriggerIndex:
    """The recorded segments between the markers. All values are sample counts.

    Attributes:
        stored_starts: Each segment's start in the file.
        starts: Each segment's start in real time.
        stops: Each segment's end in real time. The last is the recording's real length.
    """

    stored_starts: IntArray
    starts: IntArray
    stops: IntArray

    def get_stored_position(self, position: int) -> int:
        """Return the index in the file of the first stored sample at or after real `position`."""
        index = min(int(np.searchsorted(self.stops, position, "right")), len(self.stops) - 1)
        return int(self.stored_starts[index] + max(position - self.starts[index], 0))

    def iter_expanded_blocks(
        self, read_stored: Callable[[int], Iterator[FloatArray]], start: int = 0
    ) -> Iterator[FloatArray]:
        """Yield the audio from real position `start`, with silence for the omitted intervals.

        `read_stored` yields the file's samples from the given index.
        """
        stored_position, position = self.get_stored_position(start), start
        shifts = self.starts - self.stored_starts
        stored_stops = self.stops - shifts
        for block in read_stored(stored_position):
            block_stop = stored_position + len(block)
            first_index = int(np.searchsorted(stored_stops, stored_position, "right"))
            for index in range(first_index, int(np.searchsorted(self.stored_starts, block_stop))):
                first = max(int(self.stored_starts[index]), stored_position)
                samples = block[first - stored_position : stored_stops[index] - stored_position]
                yield from iter_silent_blocks(first + int(shifts[index]) - position, 1)
                position = first + int(shifts[index]) + len(samples)
                if len(samples):
                    yield samples
            stored_position = block_stop
        yield from iter_silent_blocks(int(self.stops[-1]) - position, 1)


def build_trigger_index(blocks: Iterable[FloatArray]) -> TriggerIndex | None:
    """Return the index of a mono file's `blocks`, or None if they contain no marker."""
    markers: list[tuple[int, int]] = []
    stored_count = 0
    for block in iter_overlapping_blocks(blocks, DECODE_BLOCK_SAMPLES, 0, MARKER_SAMPLES - 1):
        markers += [(block.start + i, length) for i, length in _iter_markers(block.padded[:, 0])]
        stored_count = block.stop
    if not markers:
        return None
    positions, lengths = np.array(markers).T
    stored_starts = np.append(0, positions + MARKER_SAMPLES)
    shifts = np.append(0, np.cumsum(lengths - MARKER_SAMPLES))
    return TriggerIndex(
        stored_starts, stored_starts + shifts, np.append(positions, stored_count) + shifts
    )


def _iter_markers(samples: FloatArray) -> Iterator[tuple[int, int]]:
    """Yield the index of each complete marker, and the number of samples that it replaces."""
    is_zero = samples == 0
    # The last bit is followed by zeros. Testing a few of them leaves almost no false candidates.
    last_bits = np.flatnonzero(np.abs(samples[:-1]) == MARKER_AMPLITUDE)
    starts = last_bits - (MARKER_BIT_COUNT - 1)
    starts = starts[(starts >= 0) & (starts + MARKER_SAMPLES <= len(samples))]
    starts = starts[~is_zero[starts]]
    for offset in range(MARKER_BIT_COUNT, MARKER_SAMPLES, MARKER_BIT_COUNT):
        starts = starts[is_zero[starts + offset]]
    for start in starts.tolist():
        bits, padding = np.split(samples[start : start + MARKER_SAMPLES], [MARKER_BIT_COUNT])
        if (np.abs(bits) == MARKER_AMPLITUDE).all() and not padding.any() and (bits > 0).any():
            block_count = int.from_bytes(np.packbits(bits > 0, bitorder="little"), "little")
            yield start, block_count * MARKER_SAMPLES
