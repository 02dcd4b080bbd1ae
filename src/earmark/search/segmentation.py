"""Partitions frames into segments, each of about one sound, by Ward's method on adjacent frames."""

from typing import NamedTuple

import numpy as np

from earmark.search.frames import SPECTRUM_SIZE, Frames, scale_features
from earmark.utils.arrays import normalize_rows, sliding_reduce
from earmark.utils.types import FloatArray, IntArray

UNIT_FRAMES = 4  # the initial segments
MAX_SEGMENT_FRAMES = 256
# The limits on the mean rate of segments, which bound the size of an index and the time of a scan.
MIN_FRAMES_PER_SEGMENT, MAX_SEGMENTS_PER_S = 48, 10
MIN_BOUNDARY_COST = 1.0  # a boundary that removes less squared error is never kept
# A boundary within continuous activity costs less to remove, so that a sweep stays whole.
MIN_CONTINUOUS_ACTIVITY, CONTINUOUS_COST_SCALE = 0.9, 0.1
# An onset after a pause costs more to remove, so that repetitions of a call stay apart.
PAUSE_UNIT_COUNT, ONSET_ACTIVITY, ONSET_COST = 5, 0.5, 2.0
EDGE_ACTIVITY_RATIO = 0.5  # of a segment's peak


class Segments(NamedTuple):
    """Sorted, disjoint segments.

    Attributes:
        onsets: The first frame of each segment's sound.
        offsets: The frame after the last.
        weights: The sum of the frames' weights.
        vectors: The mean features, scaled by `scale_features`.
    """

    onsets: IntArray
    offsets: IntArray
    weights: FloatArray
    vectors: FloatArray


class _Boundaries(NamedTuple):
    """The factor and the offset of the cost of removing each boundary between units."""

    cost_scales: FloatArray
    cost_offsets: FloatArray


def find_segments(frames: Frames, frames_per_s: int) -> Segments:
    """Return the segments of `frames`, except those in digital silence."""
    frame_count = len(frames.weights)
    padding = -frame_count % UNIT_FRAMES
    weights = np.pad(frames.weights, (0, padding)).reshape(-1, 1, UNIT_FRAMES)
    features = np.pad(frames.features, ((0, padding), (0, 0))) if padding else frames.features
    unit_sums = (weights @ features.reshape(len(weights), UNIT_FRAMES, -1))[:, 0]
    unit_weights = weights.sum(axis=(1, 2))
    max_count = frame_count / max(MIN_FRAMES_PER_SEGMENT, frames_per_s / MAX_SEGMENTS_PER_S)
    directions = normalize_rows(unit_sums[:, :-SPECTRUM_SIZE])
    unit_activity = (unit_weights / UNIT_FRAMES).clip(max=1)
    continuity = np.minimum(unit_activity[:-1], unit_activity[1:])
    cost_scales = (1 - continuity / MIN_CONTINUOUS_ACTIVITY).clip(CONTINUOUS_COST_SCALE)
    is_active = unit_activity > ONSET_ACTIVITY
    was_active = sliding_reduce(np.maximum, unit_activity, PAUSE_UNIT_COUNT - 1, 0) > ONSET_ACTIVITY
    boundaries = _Boundaries(cost_scales, ONSET_COST * (is_active[1:] & ~was_active[:-1]))
    starts = _merge_units(directions, unit_weights + 1e-6, boundaries, int(np.ceil(max_count)))

    segment_weights = np.add.reduceat(unit_weights, starts)
    has_signal = segment_weights > 0
    means = np.add.reduceat(unit_sums, starts)[has_signal] / segment_weights[has_signal, None]
    onsets, offsets = _find_edges(frames.activity, starts * UNIT_FRAMES)
    return Segments(
        onsets[has_signal], offsets[has_signal], segment_weights[has_signal], scale_features(means)
    )


def _merge_units(
    means: FloatArray, weights: FloatArray, boundaries: _Boundaries, max_count: int
) -> IntArray:
    """Return the index of each segment's first unit. `means` and `weights` are overwritten.

    Each round removes boundaries whose cost is a local minimum, so that no two are adjacent.
    """
    edges = np.arange(len(weights) + 1)
    cost_scales, cost_offsets = boundaries
    # Each segment's row of `means` and `weights` is that of its first unit.
    costs = _compute_merge_costs(means, weights, edges, edges[:-2]) * cost_scales + cost_offsets
    while len(costs):
        padded_costs = np.concatenate([[np.inf], costs, [np.inf]])
        is_minimum = (costs <= padded_costs[:-2]) & (costs <= padded_costs[2:]) & (costs < np.inf)
        # Among equal costs, as in silence, every other boundary is removed.
        has_minimum_before = np.concatenate([[False], is_minimum[:-1]])
        has_minimum_after = np.concatenate([is_minimum[1:], [False]])
        is_odd = np.arange(len(costs)) % 2 == 1
        is_minimum &= ~(is_odd & (has_minimum_before | has_minimum_after))
        excess_count = len(costs) + 1 - max_count
        max_cost = MIN_BOUNDARY_COST
        if excess_count > 0:
            max_cost = max(max_cost, np.partition(costs, excess_count // 2)[excess_count // 2])
        merged = np.flatnonzero(is_minimum & (costs <= max_cost))
        if not len(merged):
            break
        left, right = edges[merged], edges[merged + 1]
        weights[left] += weights[right]
        means[left] += (means[right] - means[left]) * (weights[right] / weights[left])[:, None]
        edges, costs = np.delete(edges, merged + 1), np.delete(costs, merged)
        positions = merged - np.arange(len(merged))
        changed = np.concatenate([positions[positions > 0] - 1, positions[positions < len(costs)]])
        merge_costs = _compute_merge_costs(means, weights, edges, changed)
        indices = edges[changed + 1] - 1
        costs[changed] = merge_costs * cost_scales[indices] + cost_offsets[indices]
    return edges[:-1]


def _compute_merge_costs(
    means: FloatArray, weights: FloatArray, edges: IntArray, indices: IntArray
) -> FloatArray:
    """Return the increase in squared error if each segment of `indices` joins the next one."""
    left, right, stop = edges[indices], edges[indices + 1], edges[indices + 2]
    differences = means[left] - means[right]
    costs = np.vecdot(differences, differences) / (1 / weights[left] + 1 / weights[right])
    return np.where((stop - left) * UNIT_FRAMES > MAX_SEGMENT_FRAMES, np.inf, costs)


def _find_edges(activity: FloatArray, starts: IntArray) -> tuple[IntArray, IntArray]:
    """Return the onsets and offsets of the frames near each segment's peak activity."""
    peaks = np.maximum.reduceat(activity, starts).repeat(np.diff(starts, append=len(activity)))
    active_frames = np.flatnonzero(activity >= EDGE_ACTIVITY_RATIO * peaks)
    positions = np.searchsorted(active_frames, np.append(starts, len(activity)))
    return active_frames[positions[:-1]], active_frames[positions[1:] - 1] + 1
