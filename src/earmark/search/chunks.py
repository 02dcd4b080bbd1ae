"""The stored form of segments, and of the windows that describe their surroundings.

A segment's full vector has four parts: its embedding and its spectrum, and then the backbone's and
any encoder's embedding of its window.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from earmark.search.frames import SPECTRUM_SIZE, scale_directions
from earmark.search.segmentation import Segments
from earmark.storage.index import Chunk
from earmark.utils.types import FloatArray, IntArray

CHUNK_FRAMES = 8192
WINDOW_FRAMES = 300  # without an encoder, whose windows are used otherwise

type SegmentRecords = NDArray[Any]  # of `Layout.record_dtype`


@dataclass(frozen=True)
class Layout:
    """The sizes of the backbone's embedding, and of the encoder's, which is 0 if there is none."""

    embedding_size: int
    encoder_size: int

    @property
    def segment_size(self) -> int:
        return self.embedding_size + SPECTRUM_SIZE

    @property
    def window_size(self) -> int:
        return self.embedding_size + self.encoder_size

    @property
    def spectrum_columns(self) -> slice:
        return slice(self.embedding_size, self.segment_size)

    @cached_property
    def record_dtype(self) -> np.dtype[Any]:
        fields = [("onset", "<u4"), ("offset", "<u4"), ("weight", "<f4"), ("window", "<u4")]
        return np.dtype([*fields, ("vector", "i1", (self.segment_size,))])


class Windows(NamedTuple):
    """A recording's windows: (start, stop) rows in frames, and any encoder's 8-bit embeddings."""

    intervals: FloatArray
    encoder_vectors: IntArray


class SegmentTable(NamedTuple):
    """The segments of several chunks.

    Attributes:
        records: One for each segment.
        windows: The vectors of the windows.
        window_indices: Each segment's row of `windows`.
        chunk_indices: Each segment's chunk.
    """

    records: SegmentRecords
    windows: IntArray
    window_indices: IntArray
    chunk_indices: IntArray

    def get_vectors(self, indices: IntArray | slice = slice(None)) -> IntArray:
        """Return the full vectors of the segments at `indices`."""
        windows = self.windows[self.window_indices[indices]]
        return np.hstack([self.records["vector"][indices], windows])


def quantize_vectors(vectors: FloatArray) -> IntArray:
    return vectors.round().clip(-127, 127).astype(np.int8)


def create_records(segments: Segments, start_frame: int, layout: Layout) -> SegmentRecords:
    """Return the records of the `segments` of a chunk, without their windows."""
    records = np.zeros(len(segments.onsets), layout.record_dtype)
    records["onset"] = start_frame + segments.onsets
    records["offset"] = start_frame + segments.offsets
    records["weight"], records["vector"] = segments.weights, quantize_vectors(segments.vectors)
    return records


def create_default_windows(frame_count: int) -> Windows:
    """Return windows that overlap by half. The last one ends with the recording."""
    last_start = max(frame_count - WINDOW_FRAMES, 0)
    starts = np.append(np.arange(0.0, last_start, WINDOW_FRAMES // 2), last_start)
    intervals = np.column_stack([starts, starts + WINDOW_FRAMES])
    return Windows(intervals, np.empty((len(starts), 0), np.int8))


def compute_overlap_weights(records: SegmentRecords, intervals: FloatArray) -> FloatArray:
    """Return the weight that each segment has inside each interval: (intervals, segments)."""
    onsets, offsets = records["onset"], records["offset"]
    overlaps = np.minimum(intervals[:, 1:], offsets) - np.maximum(intervals[:, :1], onsets)
    weights: FloatArray = overlaps.clip(0) * (records["weight"] / (offsets - onsets))
    return weights.astype(np.float32)


def iter_encoded_chunks(
    digest: str, chunk_records: Sequence[SegmentRecords], windows: Windows
) -> Iterator[Chunk]:
    """Yield a chunk for each of `chunk_records`, in which each segment has its nearest window."""
    centers = windows.intervals.mean(axis=1)
    boundaries = (centers[1:] + centers[:-1]) / 2
    for index, records in enumerate(chunk_records):
        nearest = np.searchsorted(boundaries, records["onset"] / 2 + records["offset"] / 2)
        records = records.copy()
        used, records["window"] = np.unique(nearest, return_inverse=True)
        neighbors = np.concatenate(chunk_records[max(index - 1, 0) : index + 2])
        weights = compute_overlap_weights(neighbors, windows.intervals[used])
        contexts = scale_directions(weights @ neighbors["vector"][:, :-SPECTRUM_SIZE])
        vectors = np.hstack([quantize_vectors(contexts), windows.encoder_vectors[used]])
        yield Chunk(
            digest, index * CHUNK_FRAMES, len(records), records.tobytes(), vectors.tobytes()
        )


def decode_chunks(chunks: Sequence[Chunk], layout: Layout) -> SegmentTable:
    records = np.frombuffer(b"".join(chunk.segments for chunk in chunks), layout.record_dtype)
    windows = np.frombuffer(b"".join(chunk.windows for chunk in chunks), np.int8)
    first_windows = np.cumsum([0, *(len(chunk.windows) for chunk in chunks)]) // layout.window_size
    segment_counts = np.array([chunk.segment_count for chunk in chunks], int)
    chunk_indices = np.arange(len(chunks)).repeat(segment_counts)
    return SegmentTable(
        records,
        windows.reshape(-1, layout.window_size),
        first_windows[chunk_indices] + records["window"],
        chunk_indices,
    )
