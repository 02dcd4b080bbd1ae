"""Joins the segments that match a query into hits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from earmark.search.index import Index
from earmark.storage.records import RecordingKey
from earmark.utils.types import FloatArray, IntArray

SEGMENTS_PER_HIT = 8  # the number of matches that a ranking needs, relative to its hits
MIN_JOINED_SIMILARITY_RATIO = 0.6  # of a hit's other segments to its best one
MAX_GAP_FRAMES, MAX_HIT_FRAMES = 6, 1000
# A song has pauses, so a hit of about the query's duration may have longer gaps.
MAX_GAP_DURATION_RATIO, MAX_HIT_DURATION_RATIO = 0.25, 1.5


class Hit(NamedTuple):
    recording: RecordingKey
    onset_s: float
    offset_s: float
    confidence: float  # the similarity, from 0 to 1


class Matches(NamedTuple):
    """Segments with their similarity to one query."""

    similarities: FloatArray
    positions: IntArray  # rows of the file's index in `Index.recordings_by_digest`, onset, offset
    vectors: IntArray  # without columns unless the scan keeps them

    def select_best(self, max_count: int) -> Matches:
        if len(self.similarities) <= max_count:
            return self
        return self.select_rows(np.argpartition(self.similarities, -max_count)[-max_count:])

    def select_rows(self, indices: IntArray) -> Matches:
        return Matches(self.similarities[indices], self.positions[indices], self.vectors[indices])


@dataclass(frozen=True)
class _SortedMatches:
    """Matches by file and time, as lists, which are faster than arrays for single items."""

    files: list[int]
    onsets: list[int]
    offsets: list[int]
    similarities: list[float]
    is_free: list[bool]  # not yet part of a hit

    def grow_hit(self, peak: int, duration_frames: float) -> tuple[int, int]:
        """Return the first and last match of the hit around `peak`, and mark them as taken."""
        onsets, offsets = self.onsets, self.offsets
        min_similarity = MIN_JOINED_SIMILARITY_RATIO * self.similarities[peak]
        first = last = peak
        for step in -1, 1:
            index = peak + step
            while 0 <= index < len(onsets) and self.files[index] == self.files[peak]:
                gap = max(onsets[index] - offsets[last], onsets[first] - offsets[index])
                length = max(offsets[index] - onsets[first], offsets[last] - onsets[index])
                is_continuous = gap <= MAX_GAP_FRAMES and length <= MAX_HIT_FRAMES
                is_pause = (
                    gap <= MAX_GAP_DURATION_RATIO * duration_frames
                    and length <= MAX_HIT_DURATION_RATIO * duration_frames
                )
                if not (self.is_free[index] and (is_continuous or is_pause)):
                    break
                if self.similarities[index] >= min_similarity:
                    first, last = min(first, index), max(last, index)
                index += step
        self.is_free[first : last + 1] = [False] * (last + 1 - first)
        return first, last


def find_hits(index: Index, matches: Matches, max_count: int, duration_s: float) -> list[Hit]:
    """Return up to `max_count` disjoint hits, best first, in each copy of their file.

    A hit grows from its best segment over the nearby segments that are nearly as similar.
    `duration_s` is that of the query's sound.
    """
    matches = matches.select_best(max_count * SEGMENTS_PER_HIT)
    order = np.lexsort(matches.positions.T[::-1])
    files, onsets, offsets = matches.positions[order].T.tolist()
    similarities, is_free = matches.similarities[order].tolist(), [True] * len(order)
    sorted_matches = _SortedMatches(files, onsets, offsets, similarities, is_free)
    copies = list(index.recordings_by_digest.values())
    frames_per_s = index.settings.front_end.frames_per_s
    hits: list[Hit] = []
    for peak in np.argsort(-matches.similarities[order], kind="stable").tolist():
        if len(hits) >= max_count or similarities[peak] <= 0:
            break
        if is_free[peak]:
            first, last = sorted_matches.grow_hit(peak, duration_s * frames_per_s)
            onset_s, confidence = onsets[first] / frames_per_s, min(similarities[peak], 1.0)
            for copy in copies[files[peak]]:
                offset_s = min(offsets[last] / frames_per_s, copy.duration_s)
                hits.append(Hit(copy.key, onset_s, offset_s, confidence))
    return hits[:max_count]
