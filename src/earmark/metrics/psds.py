"""The polyphonic sound detection score (Bilen et al. 2020), over all thresholds at once.

As the threshold decreases, detections appear, grow and merge, so each distinct detection exists
for a range of threshold levels. A count is incremented at the start of that range and decremented
at the end; cumulative sums then give the counts at every level.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, vstack

from earmark.metrics.segments import TOLERANCE_S
from earmark.utils.arrays import divide_or_nan, sigmoid
from earmark.utils.intervals import compute_overlaps, get_lengths
from earmark.utils.types import BoolArray, FloatArray, IntArray

THRESHOLDS = sigmoid(np.arange(18.4, -18.4, -0.025))  # descending, evenly spaced in logits
LEVEL_COUNT = len(THRESHOLDS) + 1  # a frame's level is the index of the first threshold it reaches
MAX_FALSE_POSITIVES_PER_HOUR = 100
CROSS_TRIGGER_TOLERANCE = 0.3  # the fraction of a false positive inside another label's events


@dataclass(frozen=True)
class PsdsScenario:
    # The fraction of a detection that references must cover, and the reverse: DTC and GTC.
    min_intersection: float
    cross_trigger_weight: float  # alpha_CT


PSDS_SCENARIOS = {"psds1": PsdsScenario(0.7, 0.0), "psds2": PsdsScenario(0.1, 0.5)}  # DCASE's


@dataclass(frozen=True)
class ThresholdSweep:
    """Every distinct detection that any threshold produces in one recording."""

    label_indices: IntArray
    intervals: FloatArray  # (detections, 2), in seconds
    start_levels: IntArray  # the first level at which each detection exists
    stop_levels: IntArray  # the level at which each is merged into a longer detection

    def compute_level_deltas(
        self, indices: IntArray, rows: IntArray, amounts: FloatArray, row_count: int
    ) -> FloatArray:
        """Return the change in each row's sum at each level: shape (`row_count`, levels).

        Detection `indices[i]` contributes `amounts[i]` to row `rows[i]` while it exists.
        """
        row_offsets, size = rows * (LEVEL_COUNT + 1), row_count * (LEVEL_COUNT + 1)
        added = np.bincount(row_offsets + self.start_levels[indices], amounts, size)
        removed = np.bincount(row_offsets + self.stop_levels[indices], amounts, size)
        return np.subtract(added, removed, dtype=float).reshape(row_count, LEVEL_COUNT + 1)[:, :-1]


def sweep_thresholds(edges_s: FloatArray, scores: FloatArray) -> ThresholdSweep:
    """Return the detections at all levels, from frame edges and `scores` (frames, labels)."""
    # The labels' curves are concatenated, separated by the sentinel `LEVEL_COUNT`.
    levels = np.full((scores.shape[1], len(edges_s)), LEVEL_COUNT, np.int16)
    levels[:, :-1] = np.searchsorted(-THRESHOLDS, -scores.T)
    run_starts = np.flatnonzero(np.diff(levels.ravel(), prepend=LEVEL_COUNT))
    run_levels = np.concatenate([[LEVEL_COUNT], levels.ravel()[run_starts]])
    left = _find_left_boundaries(run_levels, np.less)
    right = len(run_levels) - 1 - _find_left_boundaries(run_levels[::-1], np.less_equal)[::-1]
    # Runs of equal level within one detection are represented by the first such run.
    first_runs = np.flatnonzero((run_levels < LEVEL_COUNT) & (run_levels[left] > run_levels))
    left, right = left[first_runs], right[first_runs]
    flat_indices = run_starts[np.column_stack([left, right - 1])]
    label_indices, frame_indices = np.divmod(flat_indices, len(edges_s))
    stop_levels = np.minimum(run_levels[left], run_levels[right])
    return ThresholdSweep(
        label_indices[:, 0], edges_s[frame_indices], run_levels[first_runs], stop_levels
    )


def _find_left_boundaries(levels: IntArray, is_inside: np.ufunc) -> IntArray:
    """Return, for each index i, the last j < i for which `is_inside(levels[j], levels[i])` fails.

    The search uses pointer jumping, and always ends at a sentinel.
    """
    boundaries = np.maximum(np.arange(len(levels)) - 1, 0)
    active = np.flatnonzero(levels < LEVEL_COUNT)
    while len(active := active[is_inside(levels[boundaries[active]], levels[active])]):
        boundaries[active] = boundaries[boundaries[active]]
    return boundaries


@dataclass(frozen=True)
class PsdsCounts:
    """The change in each recording's counts at each level, from which any resample's PSDS follows.

    `hours` and `reference_counts` have shape (recordings, labels). The lists have a sparse
    (recordings, levels) matrix for each label.
    """

    hours: FloatArray
    reference_counts: FloatArray
    true_positive_deltas: list[csr_array]
    cost_deltas: list[csr_array]  # of the effective false positive rate, eFPR

    def compute_psds(self, weights: FloatArray) -> FloatArray:
        """Return (resamples, labels + 1): each label's area under its curve, then the PSDS."""
        reference_counts = weights @ self.reference_counts
        rate_scales = np.nan_to_num(divide_or_nan(self.hours.sum(axis=0), weights @ self.hours))
        curves = [
            self._compute_curve(index, weights, reference_counts[:, index], rate_scales[:, index])
            for index in range(self.hours.shape[1])
        ]
        label_areas = np.column_stack([_compute_area(rates, recalls) for rates, recalls in curves])

        # The effective recall is the mean over labels minus one standard deviation (alpha_ST = 1).
        rates = np.hstack([rates for rates, _ in curves])
        order = rates.argsort(axis=1)
        label_counts = (reference_counts > 0).sum(axis=1, keepdims=True)

        def compute_moment(power: int) -> FloatArray:
            increments = np.hstack([np.diff(recalls**power, prepend=0) for _, recalls in curves])
            return divide_or_nan(np.take_along_axis(increments, order, 1).cumsum(1), label_counts)

        mean = compute_moment(1)
        std = np.sqrt((compute_moment(2) - mean**2).clip(min=0))
        psds = _compute_area(np.sort(rates), (mean - std).clip(min=0))
        return np.column_stack([np.where(reference_counts > 0, label_areas, np.nan), psds])

    def _compute_curve(
        self,
        label_index: int,
        weights: FloatArray,
        reference_counts: FloatArray,
        rate_scales: FloatArray,
    ) -> tuple[FloatArray, FloatArray]:
        """Return a label's ascending false positive rates, and the highest recall at each."""
        true_positives = self.true_positive_deltas[label_index]
        costs = self.cost_deltas[label_index]
        levels = np.union1d([0], true_positives.nonzero()[1])  # recall is constant between these
        rates = np.minimum.reduceat((weights @ costs).cumsum(axis=1), levels, axis=1)
        rates = rates * rate_scales[:, None]
        recalls = (weights @ true_positives[:, levels]).cumsum(axis=1)
        recalls = recalls / np.maximum(reference_counts[:, None], 1)
        sorted_recalls = np.take_along_axis(recalls, rates.argsort(axis=1), 1)
        return (
            np.sort(rates).clip(0, MAX_FALSE_POSITIVES_PER_HOUR),
            np.maximum.accumulate(sorted_recalls, axis=1),
        )


class PsdsAccumulator:
    """Builds `PsdsCounts` from one recording at a time, without keeping the scores.

    Args:
        scenario: The matching criteria.
        hours: Shape (recordings, labels); the duration in which each label is evaluated.
        reference_counts: Shape (recordings, labels).
        reference_hours: Shape (labels,); the total duration of each label's reference events.
    """

    def __init__(
        self,
        scenario: PsdsScenario,
        hours: FloatArray,
        reference_counts: FloatArray,
        reference_hours: FloatArray,
    ) -> None:
        self._scenario, self._hours, self._reference_counts = scenario, hours, reference_counts
        other_label_count = max(int((reference_hours > 0).sum()) - 1, 1)
        self._cross_trigger_costs = _invert_or_zero(reference_hours * other_label_count)
        self._false_positive_costs = _invert_or_zero(hours.sum(axis=0))
        self._true_positive_rows: list[csr_array] = []
        self._cost_rows: list[csr_array] = []

    def add_recording(
        self, sweep: ThresholdSweep, references: Mapping[int, FloatArray], is_evaluated: BoolArray
    ) -> None:
        """Add the next recording's true positive and cost deltas.

        `references` maps label indices to disjoint intervals; `is_evaluated` is a mask of labels.
        """
        costs = self._false_positive_costs[sweep.label_indices]
        durations_s = get_lengths(sweep.intervals)
        is_false_positive = is_evaluated[sweep.label_indices]
        true_positive_deltas = np.zeros((len(references), LEVEL_COUNT))
        for row, (label_index, intervals) in enumerate(references.items()):
            overlaps_s = compute_overlaps(sweep.intervals, intervals) + TOLERANCE_S
            has_label = sweep.label_indices == label_index
            is_covered = overlaps_s >= self._scenario.min_intersection * durations_s
            relevant_indices = np.flatnonzero(has_label & is_covered)
            is_false_positive[relevant_indices] = False
            detected_counts = self._count_detected_references(sweep, relevant_indices, intervals)
            true_positive_deltas[row] = np.diff(detected_counts, prepend=0)
            is_cross_trigger = ~has_label & (overlaps_s >= CROSS_TRIGGER_TOLERANCE * durations_s)
            costs[is_cross_trigger] += (
                self._scenario.cross_trigger_weight * self._cross_trigger_costs[label_index]
            )
        indices = np.flatnonzero(is_false_positive)
        label_indices, rows = np.unique(sweep.label_indices[indices], return_inverse=True)
        cost_deltas = sweep.compute_level_deltas(indices, rows, costs[indices], len(label_indices))
        reference_label_indices, label_count = np.array(list(references), int), len(is_evaluated)
        self._true_positive_rows.append(
            _flatten_deltas(true_positive_deltas, reference_label_indices, label_count)
        )
        self._cost_rows.append(_flatten_deltas(cost_deltas, label_indices, label_count))

    def build_counts(self) -> PsdsCounts:
        def split_by_label(rows: list[csr_array]) -> list[csr_array]:
            matrix = vstack(rows, format="csc")
            starts = range(0, matrix.shape[1], LEVEL_COUNT)
            return [matrix[:, start : start + LEVEL_COUNT] for start in starts]

        return PsdsCounts(
            self._hours,
            self._reference_counts,
            split_by_label(self._true_positive_rows),
            split_by_label(self._cost_rows),
        )

    def _count_detected_references(
        self, sweep: ThresholdSweep, indices: IntArray, references: FloatArray
    ) -> IntArray:
        """Return, by level, how many `references` the detections at `indices` cover (GTC)."""
        starts = np.searchsorted(references[:, 1], sweep.intervals[indices, 0], "right")
        stops = np.searchsorted(references[:, 0], sweep.intervals[indices, 1])
        pair_counts = (stops - starts).clip(min=0)
        # One entry for each overlapping pair of a detection and a reference.
        pair_detections = indices.repeat(pair_counts)
        index_offsets = (starts - pair_counts.cumsum() + pair_counts).repeat(pair_counts)
        pair_references = np.arange(pair_counts.sum()) + index_offsets
        onsets_s, offsets_s = references[pair_references, :1], references[pair_references, 1:]
        overlaps_s = get_lengths(sweep.intervals[pair_detections].clip(onsets_s, offsets_s))
        covered_s = sweep.compute_level_deltas(
            pair_detections, pair_references, overlaps_s, len(references)
        ).cumsum(axis=1)
        required_s = self._scenario.min_intersection * get_lengths(references) - TOLERANCE_S
        is_detected = covered_s >= np.maximum(required_s, TOLERANCE_S)[:, None]
        detected_counts: IntArray = is_detected.sum(axis=0)
        return detected_counts


def _invert_or_zero(values: FloatArray) -> FloatArray:
    return np.nan_to_num(divide_or_nan(np.ones(1), values))


def _flatten_deltas(deltas: FloatArray, label_indices: IntArray, label_count: int) -> csr_array:
    """Return one sparse row of all labels' levels, from `deltas` (`label_indices`, levels)."""
    rows, levels = np.nonzero(deltas)
    columns = label_indices[rows] * LEVEL_COUNT + levels
    shape = (1, label_count * LEVEL_COUNT)
    return csr_array((deltas[rows, levels], columns, [0, len(rows)]), shape=shape)


def _compute_area(rates: FloatArray, recalls: FloatArray) -> FloatArray:
    """Return each row's normalized area under the step curve of `recalls` over `rates`."""
    widths = np.diff(rates, append=MAX_FALSE_POSITIVES_PER_HOUR) / MAX_FALSE_POSITIVES_PER_HOUR
    areas: FloatArray = (widths * recalls).sum(axis=1)
    return areas
