"""Compares one run with the ground truth once, then computes its metrics for any resample."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from earmark.core.annotations import Bag
from earmark.core.events import Event, get_event_intervals, merge_event_intervals
from earmark.datasets.strong_labels import clip_events
from earmark.evaluation.ground_truth import GroundTruthResolver
from earmark.evaluation.open_set import OpenSetEvaluator
from earmark.evaluation.run import EvaluatedRun
from earmark.metrics.event_matching import count_collar_matches, count_isolated_events, match_events
from earmark.metrics.psds import PSDS_SCENARIOS, PsdsAccumulator, PsdsCounts, sweep_thresholds
from earmark.metrics.ranking import WeightedRanking
from earmark.metrics.segments import (
    compute_segment_means,
    find_active_segments,
    find_positive_segments,
    make_half_overlapping_segments,
)
from earmark.utils.arrays import divide_or_nan
from earmark.utils.intervals import compute_overlaps, get_lengths
from earmark.utils.progress import show_progress
from earmark.utils.text import casefold_label
from earmark.utils.types import BoolArray, FloatArray, IntArray

F1_SEGMENT_S = 1.0  # of DCASE's segment-based F1
UNLABELLED_MARGIN_S = 0.2  # a detection may exceed an unlabelled selection by DCASE's collar

# With incomplete ground truth no label is known to be absent, so only these metrics are valid.
# Each metric maps to its reported name.
_METRICS_FOR_INCOMPLETE_TRUTH = {
    "tagged": "tagged",
    "auc": "auc_at_least",
    "recall": "recall",
    "events": "events",
    "event_recall": "event_recall",
}

_EventsByLabel = Mapping[int, list[Event]]  # keyed by label index


@dataclass(frozen=True)
class _GroundTruth:
    """The reference events, with masks and durations of shape (recordings, labels)."""

    events: Sequence[_EventsByLabel]
    unlabelled_intervals: Sequence[FloatArray]  # by recording; any class may be present there
    is_tagged: BoolArray
    is_certain: BoolArray  # False where only the label's parent is tagged, or a sound is unlabelled
    is_localized: BoolArray  # the label is known to be absent, or its events are known
    is_timed: BoolArray  # `is_localized`, in a recording that the strong labels cover
    # False where the label is absent and the file lacks its band: a trivial true negative.
    is_ranked: BoolArray
    localized_hours: FloatArray  # the time analysed for the label if `is_localized`, otherwise 0


@dataclass(frozen=True)
class _MatchCounts:
    """Counts at the run's thresholds, each with shape (recordings, labels)."""

    predicted_tags: FloatArray  # 1 where the label has any prediction
    false_positives: FloatArray  # predictions that overlap no reference
    references: FloatArray
    predictions: FloatArray
    iou_matches: FloatArray
    collar_matches: FloatArray
    active_segments: FloatArray  # in the references plus in the predictions
    matching_segments: FloatArray


class Evaluator:
    """The per-recording statistics of one run, from which all metrics follow as weighted sums.

    Args:
        run: The predictions.
        bags: The ground truth of each of `run.recordings`.
        labels: The labels to evaluate.
        resolver: The model's hierarchy.
        incomplete: A missing tag or event means "not known", not "absent".
        segment_s: The segment length of `segment_auc`.
        open_set: Also compute the metrics of unknown events.
    """

    def __init__(
        self,
        run: EvaluatedRun,
        bags: Sequence[Bag],
        labels: Sequence[str],
        resolver: GroundTruthResolver,
        *,
        incomplete: bool,
        segment_s: float,
        open_set: bool,
    ) -> None:
        self.run, self.labels, self._incomplete = run, labels, incomplete
        self._label_indices = {casefold_label(label): index for index, label in enumerate(labels)}
        run_columns = {casefold_label(label): i for i, label in enumerate(run.results.run.labels)}
        self._run_columns = [run_columns[casefold_label(label)] for label in labels]
        self._truth = self._collect_ground_truth(bags, resolver)
        self.is_timed_recording = self._truth.is_timed.any(axis=1)
        self._counts = self._count_matches()
        self.recording_rankings = self._rank_recordings()
        self.segment_rankings: list[WeightedRanking] = []
        self._psds_counts: dict[str, PsdsCounts] = {}
        if self.is_timed_recording.any() and not incomplete:
            self.segment_rankings, self._psds_counts = self._analyze_score_curves(segment_s)
        self.open_set = OpenSetEvaluator(run, bags, resolver) if open_set else None

    def compute_metrics(self, weights: FloatArray) -> dict[str, FloatArray]:
        """Return each metric by name, for `weights` of shape (resamples, recordings).

        A metric has a row for each resample, and a column for each label followed by one for the
        overall value. Open-set metrics have only that last column.
        """

        def sum_counts(counts: FloatArray | BoolArray) -> FloatArray:
            sums = weights @ counts
            return np.column_stack([sums, sums.sum(axis=1)])

        counts, truth = self._counts, self._truth
        tagged_counts = sum_counts(truth.is_tagged)
        true_positive_counts = sum_counts(counts.predicted_tags * truth.is_tagged)
        false_per_hour = divide_or_nan(
            weights @ counts.false_positives, weights @ truth.localized_hours
        )
        is_measured = np.isfinite(false_per_hour).any(axis=1)
        total_per_hour = np.where(is_measured, np.nansum(false_per_hour, axis=1), np.nan)
        auc, ap = _compute_macro_auc_and_ap(self.recording_rankings, weights)
        metrics = {
            "tagged": tagged_counts,
            "auc": auc,
            "ap": ap,
            "recall": divide_or_nan(true_positive_counts, tagged_counts),
            "precision": divide_or_nan(true_positive_counts, sum_counts(counts.predicted_tags)),
            "false_per_hour": np.column_stack([false_per_hour, total_per_hour]),
        }
        if self.is_timed_recording.any():
            reference_counts = sum_counts(counts.references)
            match_counts = sum_counts(counts.iou_matches)
            event_counts = reference_counts + sum_counts(counts.predictions)
            metrics |= {
                "events": reference_counts,
                "event_recall": divide_or_nan(match_counts, reference_counts),
                "event_f1": divide_or_nan(2 * match_counts, event_counts),
                "collar_f1": divide_or_nan(2 * sum_counts(counts.collar_matches), event_counts),
                "segment_f1": divide_or_nan(
                    2 * sum_counts(counts.matching_segments), sum_counts(counts.active_segments)
                ),
            }
        if self._incomplete:
            names = _METRICS_FOR_INCOMPLETE_TRUTH
            return {names[name]: values for name, values in metrics.items() if name in names}
        if self.segment_rankings:
            metrics["segment_auc"], _ = _compute_macro_auc_and_ap(self.segment_rankings, weights)
        for name, psds_counts in self._psds_counts.items():
            metrics[name] = psds_counts.compute_psds(weights[:, self.is_timed_recording])
        return metrics | (self.open_set.compute_metrics(weights) if self.open_set else {})

    def _get_label_indices(self, labels: Iterable[str]) -> list[int]:
        keys = map(casefold_label, labels)
        return [self._label_indices[key] for key in keys if key in self._label_indices]

    def _group_by_label(self, events: Iterable[Event]) -> _EventsByLabel:
        """Group the events of the evaluated labels, with each label spelled as in `labels`."""
        groups: dict[int, list[Event]] = {}
        for event in events:
            if (index := self._label_indices.get(casefold_label(event.label))) is not None:
                groups.setdefault(index, []).append(replace(event, label=self.labels[index]))
        return groups

    def _collect_ground_truth(
        self, bags: Sequence[Bag], resolver: GroundTruthResolver
    ) -> _GroundTruth:
        events = [
            self._group_by_label(
                clip_events(bag.events or (), recording.name, recording.duration_s)
            )
            for bag, recording in zip(bags, self.run.recordings, strict=True)
        ]
        is_tagged, is_uncertain, has_events = np.zeros((3, len(bags), len(self.labels)), bool)
        for row, bag in enumerate(bags):
            is_tagged[row, self._get_label_indices(bag.tags)] = True
            is_uncertain[row, self._get_label_indices(resolver.get_uncertain_labels(bag))] = True
            has_events[row, list(events[row])] = True
        is_localized = has_events | ~(is_tagged | is_uncertain)
        has_strong_labels = np.array([bag.events is not None for bag in bags])
        has_band = ~np.isnan(self.run.get_probabilities(self._run_columns))
        unlabelled_intervals = [
            merge_event_intervals(bag.unlabelled_events).clip(max=recording.duration_s)
            for bag, recording in zip(bags, self.run.recordings, strict=True)
        ]
        unlabelled_hours = np.array([get_lengths(x).sum() / 3600 for x in unlabelled_intervals])
        hours = (self.run.analyzed_hours - unlabelled_hours).clip(min=0)
        return _GroundTruth(
            events=events,
            unlabelled_intervals=unlabelled_intervals,
            is_tagged=is_tagged,
            is_certain=~is_uncertain & (is_tagged | (unlabelled_hours == 0)[:, None]),
            is_localized=is_localized,
            is_timed=is_localized & has_strong_labels[:, None],
            is_ranked=has_band | is_tagged | has_events,
            localized_hours=(is_localized & has_band) * hours[:, None],
        )

    def _is_undecidable(
        self, intervals: FloatArray, row: int, column: int, margin_s: float = 0
    ) -> BoolArray:
        """Return which `intervals` overlap an unlabelled sound, but no reference of the label."""
        if not len(unlabelled := self._truth.unlabelled_intervals[row]):
            return np.zeros(len(intervals), bool)
        references = merge_event_intervals(self._truth.events[row].get(column, []))
        is_unlabelled = compute_overlaps(np.add(intervals, [-margin_s, margin_s]), unlabelled) > 0
        return is_unlabelled & (compute_overlaps(intervals, references) <= 0)

    def _count_matches(self) -> _MatchCounts:
        truth = self._truth
        counts = _MatchCounts(*np.zeros((8, *truth.is_tagged.shape)))
        for row, recording in enumerate(self.run.recordings):
            predictions_by_label = self._group_by_label(self.run.list_predictions(recording))
            for column in truth.events[row].keys() | predictions_by_label.keys():
                cell = row, column
                references = truth.events[row].get(column, [])
                predictions = predictions_by_label.get(column, [])
                is_undecidable = self._is_undecidable(get_event_intervals(predictions), row, column)
                predictions = list(compress(predictions, ~is_undecidable))
                counts.predicted_tags[cell] = bool(predictions) and truth.is_certain[cell]
                if truth.is_localized[cell]:
                    counts.false_positives[cell] = count_isolated_events(predictions, references)
                if truth.is_timed[cell]:
                    reference_segments = find_active_segments(references, F1_SEGMENT_S)
                    predicted_segments = find_active_segments(predictions, F1_SEGMENT_S)
                    counts.references[cell] = len(references)
                    counts.predictions[cell] = len(predictions)
                    counts.iou_matches[cell] = len(match_events(references, predictions))
                    counts.collar_matches[cell] = count_collar_matches(references, predictions)
                    counts.active_segments[cell] = len(reference_segments) + len(predicted_segments)
                    counts.matching_segments[cell] = len(reference_segments & predicted_segments)
        return counts

    def _rank_recordings(self) -> list[WeightedRanking]:
        probabilities = np.nan_to_num(self.run.get_probabilities(self._run_columns))
        truth, rows = self._truth, np.arange(len(probabilities))
        return self._rank_by_label(probabilities, truth.is_tagged, truth.is_certain, rows)

    def _analyze_score_curves(
        self, segment_s: float
    ) -> tuple[list[WeightedRanking], dict[str, PsdsCounts]]:
        """Read each timed recording's scores once, for the segment rankings and the PSDS counts."""
        truth, rows = self._truth, np.flatnonzero(self.is_timed_recording)
        intervals = [
            {column: merge_event_intervals(events) for column, events in events_by_label.items()}
            for events_by_label in truth.events
        ]
        reference_counts = np.zeros(truth.is_timed.shape)
        reference_hours = np.zeros(len(self.labels))
        for row, intervals_by_label in enumerate(intervals):
            for column, union in intervals_by_label.items():
                reference_counts[row, column] = len(union)
                reference_hours[column] += get_lengths(union).sum() / 3600
        hours = (truth.localized_hours * truth.is_timed)[rows]
        accumulators = {
            name: PsdsAccumulator(scenario, hours, reference_counts[rows], reference_hours)
            for name, scenario in PSDS_SCENARIOS.items()
        }
        segment_scores, segment_targets, segment_masks = [], [], []
        with show_progress("Evaluating", len(rows)) as advance_progress:
            for row in rows.tolist():
                recording = self.run.recordings[row]
                edges_s, scores = self.run.read_score_curves(recording, self._run_columns)
                segments = make_half_overlapping_segments(recording.duration_s, segment_s)
                segment_scores.append(compute_segment_means(edges_s, scores, segments))
                is_included = np.tile(truth.is_timed[row], (len(segments), 1))
                if len(truth.unlabelled_intervals[row]):
                    pieces = np.column_stack([edges_s[:-1], edges_s[1:]])
                    for column in range(len(self.labels)):
                        is_included[self._is_undecidable(segments, row, column), column] = False
                        scores[
                            self._is_undecidable(pieces, row, column, UNLABELLED_MARGIN_S), column
                        ] = 0
                segment_masks.append(is_included)
                sweep = sweep_thresholds(edges_s, scores)
                for accumulator in accumulators.values():
                    accumulator.add_recording(sweep, intervals[row], truth.is_timed[row])
                is_positive = np.zeros((len(segments), len(self.labels)), bool)
                for column, union in intervals[row].items():
                    is_positive[:, column] = find_positive_segments(segments, union)
                segment_targets.append(is_positive)
                advance_progress(1)
        psds_counts = {name: accumulators.pop(name).build_counts() for name in PSDS_SCENARIOS}
        segment_rows = rows.repeat([len(scores) for scores in segment_scores])
        rankings = self._rank_by_label(
            np.concatenate(segment_scores),
            np.concatenate(segment_targets),
            np.concatenate(segment_masks),
            segment_rows,
        )
        return rankings, psds_counts

    def _rank_by_label(
        self, scores: FloatArray, is_positive: BoolArray, is_included: BoolArray, rows: IntArray
    ) -> list[WeightedRanking]:
        """Rank each column of the (items, labels) arrays. `rows` has each item's recording."""
        recording_count = len(self.run.recordings)
        return [
            WeightedRanking(
                scores[mask, column], is_positive[mask, column], rows[mask], recording_count
            )
            for column, mask in enumerate((is_included & self._truth.is_ranked[rows]).T)
        ]


def _compute_macro_auc_and_ap(
    rankings: Sequence[WeightedRanking], weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return AUC and AP by label, with the mean of the defined values as the last column."""
    values = np.transpose([ranking.compute_auc_and_ap(weights) for ranking in rankings], (1, 2, 0))
    means = divide_or_nan(np.nansum(values, axis=2), np.isfinite(values).sum(axis=2))
    return np.column_stack([values[0], means[0]]), np.column_stack([values[1], means[1]])
