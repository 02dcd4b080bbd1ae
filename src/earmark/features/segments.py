"""The segment features F and M of Kumar and Raj 2016, section 4.6."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.features.gmm import Mixture
from earmark.utils.blocks import Block, iter_overlapping_blocks
from earmark.utils.types import FloatArray, IntArray

FEATURE_TYPES = ("F", "M", "F+M")
BLOCK_FRAMES = 4096


class SegmentBlock(NamedTuple):
    """Consecutive segments of one recording."""

    features: FloatArray  # (segments, features)
    frame_counts: IntArray  # the number of frames that are nearest to each segment's center


@dataclass(frozen=True)
class Segments:
    """A segment feature extractor.

    A segment starts every `hop` frames, until one includes the last frame. The last segment may
    be shorter than `length`.

    Attributes:
        feature_type: "F" for the mean posteriors, "M" for the MAP-adapted means, or "F+M".
        length: The frames per segment.
        hop: The frames between the starts of consecutive segments.
        relevance: The relevance factor r of eq. 14. The default is far below the usual 16,
            because a short event has only a few frames.
    """

    feature_type: str = "F+M"
    length: int = 100
    hop: int = 50
    relevance: float = 0.3

    def __post_init__(self) -> None:
        if not (
            self.feature_type in FEATURE_TYPES
            and 0 < self.hop <= self.length
            and self.relevance > 0
        ):
            raise ValueError(
                f"invalid {self}: requires feature_type in {FEATURE_TYPES}, 0 < hop <= length "
                "and relevance > 0"
            )

    def features(self, mfccs: FloatArray, mixture: Mixture) -> FloatArray:
        """Compute the features of one recording's segments.

        Args:
            mfccs: Shape (frames, coefficients). Frames of NaN are ignored.
            mixture: The universal background model.

        Returns:
            Shape (segments, features). A segment that has only frames of NaN is NaN.
        """
        return np.concatenate(list(self.iter_features(mfccs, mixture)))

    def iter_features(self, mfccs: FloatArray, mixture: Mixture) -> Iterator[FloatArray]:
        """Yield the result of `features` in consecutive blocks."""
        mfcc_blocks = np.split(mfccs, range(BLOCK_FRAMES, len(mfccs), BLOCK_FRAMES))
        return (block.features for block in self.iter_blocks(mfcc_blocks, mixture, BLOCK_FRAMES))

    def iter_blocks(
        self, mfcc_blocks: Iterable[FloatArray], mixture: Mixture, block_frames: int
    ) -> Iterator[SegmentBlock]:
        """Yield the segments of a stream of MFCCs, about `block_frames` frames at a time."""
        # The posteriors are buffered with their frames, so overlapping segments share them.
        rows = (
            np.nan_to_num(np.hstack([mixture.posteriors(mfccs), mfccs])) for mfccs in mfcc_blocks
        )
        segments_per_block = max(block_frames // self.hop, 1)
        block_size, right_context = segments_per_block * self.hop, self.length - self.hop + 1
        for block in iter_overlapping_blocks(rows, block_size, 0, right_context):
            frame_count = block.start + len(block.padded)
            starts = self.get_starts(frame_count, block.start)[:segments_per_block]
            if len(starts):
                yield SegmentBlock(
                    self._compute_block_features(block, len(starts), mixture),
                    self.count_nearest_frames(starts, frame_count),
                )

    def get_starts(self, frame_count: int, first_start: int = 0) -> IntArray:
        """Return the segments' first frames, from `first_start`, in `frame_count` frames."""
        return np.arange(first_start, max(frame_count - self.length + self.hop, 1), self.hop)

    def count_nearest_frames(self, starts: IntArray, frame_count: int) -> IntArray:
        """Assign each frame to the nearest segment center, and return the count per segment."""
        first_frames = starts + (self.length - self.hop) // 2
        is_last = starts + self.length >= frame_count
        stop_frames = np.where(is_last, frame_count, first_frames + self.hop)
        return stop_frames - np.where(starts > 0, first_frames, 0)

    def get_feature_count(self, component_count: int, coefficient_count: int) -> int:
        """Return the length of a segment's feature vector."""
        f_count = component_count if "F" in self.feature_type else 0
        m_count = component_count * coefficient_count if "M" in self.feature_type else 0
        return f_count + m_count

    def _compute_block_features(
        self, block: Block, segment_count: int, mixture: Mixture
    ) -> FloatArray:
        """Return (segments, features). Each row of `block` is a frame's posteriors and MFCCs."""
        rows = np.pad(block.padded, ((0, self.length), (0, 0)))  # the padding has zero posteriors
        windows = sliding_window_view(rows, self.length, axis=0)[:: self.hop][:segment_count]
        posteriors, mfccs = np.split(windows, [len(mixture.weights)], axis=1)
        counts = posteriors.sum(axis=2)  # eq. 12
        total_counts = counts.sum(axis=1, keepdims=True)
        features = []
        if "F" in self.feature_type:
            features.append(counts / total_counts.clip(min=0.5))  # eq. 11
        if "M" in self.feature_type:
            sums = posteriors @ mfccs.transpose(0, 2, 1)  # eq. 13, times the counts
            prior_sums = self.relevance * mixture.means.astype(np.float32)
            adapted_means = (sums + prior_sums) / (counts[..., None] + self.relevance)  # eq. 14
            features.append(adapted_means.reshape(segment_count, -1))
        return np.where(total_counts > 0, np.hstack(features), np.float32("nan"))
