"""Fixed-length segments of a recording, with their reference labels and mean scores."""

import math
from collections.abc import Iterable

import numpy as np

from earmark.core.events import Event
from earmark.utils.intervals import compute_overlaps, get_lengths
from earmark.utils.types import BoolArray, FloatArray

TOLERANCE_S = 1e-6  # for rounding errors in comparisons of durations


def make_half_overlapping_segments(duration_s: float, segment_s: float) -> FloatArray:
    """Return (onset_s, offset_s) rows with a hop of half `segment_s`, up to `duration_s`."""
    segment_count = max(math.ceil(2 * duration_s / segment_s - 1 - TOLERANCE_S), 1)
    onsets_s = np.arange(segment_count) * segment_s / 2
    return np.column_stack([onsets_s, np.minimum(onsets_s + segment_s, duration_s)])


def find_positive_segments(segments: FloatArray, event_intervals: FloatArray) -> BoolArray:
    """Return whether the sorted, disjoint `event_intervals` cover at least half of each segment.

    This is the rule of Kumar and Raj 2016, section 5.3.
    """
    return compute_overlaps(segments, event_intervals) >= get_lengths(segments) / 2 - TOLERANCE_S


def find_active_segments(events: Iterable[Event], segment_s: float) -> set[int]:
    """Return the indices of the consecutive segments of `segment_s` that any event overlaps."""
    return {
        index
        for event in events
        for index in range(
            math.floor(event.onset_s / segment_s), math.ceil(event.offset_s / segment_s)
        )
    }


def compute_segment_means(
    edges_s: FloatArray, scores: FloatArray, segments: FloatArray
) -> FloatArray:
    """Return the time-weighted mean of `scores` in each segment: shape (segments, labels).

    Row i of `scores` applies from `edges_s[i]` to `edges_s[i + 1]`. Each segment is summed
    separately, because the rounding errors of a cumulative sum would break ties arbitrarily.
    """
    segments = segments.clip(max=edges_s[-1])
    breakpoints_s = np.union1d(edges_s, segments)
    frame_indices = np.searchsorted(edges_s, breakpoints_s[:-1], "right") - 1
    areas = scores[frame_indices] * np.diff(breakpoints_s)[:, None]
    bounds = np.searchsorted(breakpoints_s, segments)
    sums = np.add.reduceat(np.vstack([areas, areas[:1]]), bounds.ravel())[::2]
    means: FloatArray = sums / get_lengths(breakpoints_s[bounds])[:, None]
    return means.astype(np.float32)
