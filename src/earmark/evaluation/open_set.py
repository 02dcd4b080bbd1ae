"""Open-set metrics: how well a run separates novel classes from the classes that it learned."""

from collections.abc import Sequence

import numpy as np

from earmark.core.annotations import Bag
from earmark.core.events import Event, get_event_intervals, merge_event_intervals
from earmark.core.hierarchy import UNKNOWN_PREFIX
from earmark.datasets.strong_labels import clip_events
from earmark.evaluation.ground_truth import GroundTruthResolver
from earmark.evaluation.run import EvaluatedRun
from earmark.metrics.event_matching import count_isolated_events
from earmark.metrics.ranking import WeightedRanking
from earmark.metrics.segments import compute_segment_means
from earmark.utils.arrays import divide_or_nan
from earmark.utils.intervals import compute_overlaps
from earmark.utils.text import casefold_label
from earmark.utils.types import BoolArray, FloatArray


class OpenSetEvaluator:
    """Per-recording statistics of one run's unknown events. There are no per-label metrics."""

    def __init__(
        self, run: EvaluatedRun, bags: Sequence[Bag], resolver: GroundTruthResolver
    ) -> None:
        settings = run.results.run
        columns = [settings.label_indices[UNKNOWN_PREFIX + parent] for parent in settings.parents]
        self._novel_counts, self._flagged_novel_counts = np.zeros((2, len(bags)))
        self._known_counts, self._flagged_known_counts = np.zeros((2, len(bags)))
        self._hours, self._false_positive_counts = np.zeros((2, len(bags)))
        probabilities = np.fmax.reduce(run.get_probabilities(columns), axis=1)
        has_band = ~np.isnan(probabilities)
        event_scores: list[float] = []
        event_is_novel: list[bool] = []
        event_rows: list[int] = []
        for row, (recording, bag) in enumerate(zip(run.recordings, bags, strict=True)):
            references = clip_events(bag.events or (), recording.name, recording.duration_s)
            predictions = [event for event in run.list_predictions(recording) if event.unknown]
            intervals, is_novel = _select_references(references, resolver)
            is_flagged = compute_overlaps(intervals, merge_event_intervals(predictions)) > 0
            self._novel_counts[row] = is_novel.sum()
            self._flagged_novel_counts[row] = (is_flagged & is_novel).sum()
            self._known_counts[row] = (~is_novel).sum()
            self._flagged_known_counts[row] = (is_flagged & ~is_novel).sum()
            if has_band[row] and _has_times_for_all_tags(bag, references, resolver):
                self._hours[row] = run.analyzed_hours[row]
                self._false_positive_counts[row] = count_isolated_events(
                    predictions, [*references, *bag.unlabelled_events]
                )
            if len(intervals):
                edges_s, scores = run.read_score_curves(recording, columns)
                means = compute_segment_means(edges_s, scores.max(axis=1, keepdims=True), intervals)
                event_scores += means[:, 0].tolist()
                event_is_novel += is_novel.tolist()
                event_rows += [row] * len(intervals)
        self._event_ranking = WeightedRanking(
            np.array(event_scores),
            np.array(event_is_novel, bool),
            np.array(event_rows, int),
            len(bags),
        )

        has_novel_tag = np.array([any(map(resolver.is_novel, bag.tags)) for bag in bags])
        is_certain = [
            not (
                resolver.get_uncertain_labels(bag)
                or bag.unlabelled_events
                or any(map(resolver.is_unclassified, bag.tags))
            )
            for bag in bags
        ]
        rows = np.flatnonzero(has_novel_tag | (has_band & is_certain))
        self._recording_ranking = WeightedRanking(
            np.nan_to_num(probabilities[rows]), has_novel_tag[rows], rows, len(bags)
        )

    def compute_metrics(self, weights: FloatArray) -> dict[str, FloatArray]:
        """Return each metric with shape (resamples, 1)."""

        def compute_rate(counts: FloatArray, totals: FloatArray) -> FloatArray:
            return divide_or_nan(weights @ counts, weights @ totals)

        metrics = {
            "unknown_tag_auc": self._recording_ranking.compute_auc_and_ap(weights)[0],
            "unknown_auc": self._event_ranking.compute_auc_and_ap(weights)[0],
            "unknown_found": compute_rate(self._flagged_novel_counts, self._novel_counts),
            "known_called_unknown": compute_rate(self._flagged_known_counts, self._known_counts),
            "false_unknown_per_hour": compute_rate(self._false_positive_counts, self._hours),
        }
        return {name: values[:, None] for name, values in metrics.items()}

    def compute_roc_curves(self) -> dict[str, FloatArray]:
        """Return the curves of novel against known "recordings" and "events", where defined."""
        curves = {
            "recordings": self._recording_ranking.compute_roc(),
            "events": self._event_ranking.compute_roc(),
        }
        return {name: curve for name, curve in curves.items() if curve is not None}


def _select_references(
    references: Sequence[Event], resolver: GroundTruthResolver
) -> tuple[FloatArray, BoolArray]:
    """Return the intervals of the evaluated events, and whether each event is novel.

    Events of zero duration, and known events that overlap a novel event, are excluded.
    """
    novel_intervals = merge_event_intervals(e for e in references if resolver.is_novel(e.label))
    events = [event for event in references if event.offset_s > event.onset_s]
    intervals = get_event_intervals(events)
    is_novel = np.array([resolver.is_novel(event.label) for event in events], bool)
    is_known = np.array([casefold_label(e.label) in resolver.known_labels for e in events], bool)
    is_selected = is_novel | (is_known & (compute_overlaps(intervals, novel_intervals) <= 0))
    return intervals[is_selected], is_novel[is_selected]


def _has_times_for_all_tags(
    bag: Bag, references: Sequence[Event], resolver: GroundTruthResolver
) -> bool:
    """Return whether false positives can be counted: a tag without times could be anywhere."""
    timed_labels = {casefold_label(event.label) for event in references}
    covered_labels = timed_labels | resolver.get_implied_concepts(timed_labels)
    return covered_labels.issuperset(map(casefold_label, bag.tags))
