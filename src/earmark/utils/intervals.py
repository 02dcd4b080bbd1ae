"""Union and intersection of intervals. An array of intervals has rows of (start, stop)."""

from bisect import bisect_left, bisect_right

import numpy as np

from earmark.utils.types import FloatArray, IntArray


def get_lengths(intervals: FloatArray) -> FloatArray:
    return intervals[:, 1] - intervals[:, 0]


def find_group_starts(
    starts: FloatArray | IntArray, stops: FloatArray | IntArray, max_gap: float = 0
) -> IntArray:
    """Return the index of each interval that begins more than `max_gap` after all earlier ones end.

    `starts` must be sorted.
    """
    previous_stops = np.concatenate([[-np.inf], np.maximum.accumulate(stops)[:-1]])
    return np.flatnonzero(starts - previous_stops > max_gap)


def merge_intervals(intervals: FloatArray) -> FloatArray:
    """Return the union as sorted, disjoint intervals. Intervals that touch are merged."""
    starts, stops = intervals[np.argsort(intervals[:, 0], kind="stable")].T
    group_starts = find_group_starts(starts, stops)
    return np.column_stack([starts[group_starts], np.maximum.reduceat(stops, group_starts)])


def compute_overlaps(intervals: FloatArray, union: FloatArray) -> FloatArray:
    """Return the length of each interval's intersection with the sorted, disjoint `union`."""
    if not len(union):
        return np.zeros(len(intervals))
    cumulative_lengths = np.cumsum(np.column_stack([np.zeros(len(union)), get_lengths(union)]))
    return get_lengths(np.interp(intervals, union.ravel(), cumulative_lengths))


class IntervalSet:
    """A union that is extended and queried one interval at a time, by binary search."""

    def __init__(self) -> None:
        self._edges: list[float] = []  # starts at even indices, stops at odd indices

    def add(self, start: float, stop: float) -> None:
        start_index, stop_index = bisect_left(self._edges, start), bisect_right(self._edges, stop)
        self._edges[start_index:stop_index] = [start][start_index % 2 :] + [stop][stop_index % 2 :]

    def compute_overlap(self, start: float, stop: float) -> float:
        """Return the length of the set's intersection with the interval."""
        start_index, stop_index = bisect_right(self._edges, start), bisect_left(self._edges, stop)
        inner_edges = self._edges[start_index:stop_index]
        edges = [start] * (start_index % 2) + inner_edges + [stop] * (stop_index % 2)
        return sum(edges[1::2]) - sum(edges[::2])
