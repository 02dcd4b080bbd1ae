"""Statistics for the Overview and Thresholds views.

They are computed from the stored aggregates, so their cost does not depend on the size of the run.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import NamedTuple

import numpy as np

from earmark.reporting.time_zones import TimeZones
from earmark.review.precision import (
    CONFIDENCE_BIN_COUNT,
    MIN_THRESHOLD_ANSWER_COUNT,
    PrecisionModel,
    ProportionEstimate,
    build_precision_models,
)
from earmark.review.recall_audit import (
    Minute,
    RecallCounts,
    compute_wilson_interval,
    count_recalled_events,
)
from earmark.storage import aggregates
from earmark.storage.results import ResultsDatabase
from earmark.utils.types import IntArray


@dataclass(frozen=True)
class LabelMetrics:
    """The review statistics of one of the run's labels.

    Attributes:
        label: The label.
        threshold: Its current threshold.
        event_count: The number of candidates that reach `threshold`, before answers are applied.
        answer_count: The number of "yes" and "no" answers to individual candidates.
        reviewed_count: The number of those answers whose candidates reach `threshold`.
        correct_count: The number of reviewed events whose label was confirmed.
        precision: Over all `event_count` events; None if `reviewed_count` is 0.
        recall_counts: The label's confirmed events in the completed minutes.
        warning: The label's warning in the training report, or an empty string.
    """

    label: str
    threshold: float
    event_count: int
    answer_count: int
    reviewed_count: int
    correct_count: int
    precision: ProportionEstimate | None
    recall_counts: RecallCounts
    warning: str

    @property
    def recall(self) -> ProportionEstimate | None:
        """None if the completed minutes contain no event of the label."""
        return compute_wilson_interval(*self.recall_counts) if any(self.recall_counts) else None


@dataclass(frozen=True)
class ThresholdProposal:
    """A threshold for a target precision. The last three fields are None if none qualifies."""

    label: str
    missing_answer_count: int  # the further answers that a proposal requires
    threshold: float | None = None
    event_count: int | None = None
    precision: ProportionEstimate | None = None


@dataclass(frozen=True)
class DailyActivity:
    """The number of events and the duration of audio in each hour of a day."""

    event_counts: list[int] = field(default_factory=lambda: [0] * 24)
    recorded_s: list[float] = field(default_factory=lambda: [0] * 24)


class _ConfidenceHistograms(NamedTuple):
    candidate_counts: IntArray
    event_counts: IntArray  # the candidates that reach the current threshold


def compute_label_metrics(
    results: ResultsDatabase, completed_minutes: Sequence[Minute]
) -> list[LabelMetrics]:
    models = build_precision_models(results)
    recall_counts = count_recalled_events(results, completed_minutes)
    metrics = []
    for label, threshold in zip(results.run.labels, results.run.thresholds, strict=True):
        model = models[label]
        event_counts = _read_histograms(results, label).event_counts
        event_answers = [
            answer for answer in model.answers if answer.candidate.confidence >= threshold
        ]
        precision = model.estimate_precision(event_counts, threshold) if event_answers else None
        metrics.append(
            LabelMetrics(
                label=label,
                threshold=threshold,
                event_count=int(event_counts.sum()),
                answer_count=len(model.answers),
                reviewed_count=len(event_answers),
                correct_count=sum(answer.confirms_label for answer in event_answers),
                precision=precision,
                recall_counts=recall_counts.get(label, RecallCounts(0, 0)),
                warning=results.run.label_warnings.get(label, ""),
            )
        )
    return metrics


def propose_thresholds(
    results: ResultsDatabase, target_precision: float
) -> list[ThresholdProposal]:
    """Return a proposal for each label that has answers."""
    return [
        _propose_threshold(results, label, model, target_precision)
        for label, model in build_precision_models(results).items()
        if model.answers
    ]


def compute_daily_activity(
    results: ResultsDatabase, label: str, zones: TimeZones
) -> dict[date, DailyActivity]:
    """Return the activity of `label`, or of all labels if it is empty, sorted by date."""
    event_counts = aggregates.get_quarter_hour_event_counts(results, label)
    days: defaultdict[date, DailyActivity] = defaultdict(DailyActivity)
    for timestamp, duration_s in aggregates.get_quarter_hour_durations_s(results).items():
        if not duration_s:
            continue
        start = datetime.fromisoformat(timestamp)
        if zones.report_zone:
            start = datetime.fromtimestamp(zones.get_clock(start).start_s, zones.report_zone)
        activity = days[start.date()]
        activity.event_counts[start.hour] += event_counts.get(timestamp, 0)
        activity.recorded_s[start.hour] += round(duration_s, 3)
    return {day: days[day] for day in sorted(days)}


def _propose_threshold(
    results: ResultsDatabase, label: str, model: PrecisionModel, target_precision: float
) -> ThresholdProposal:
    missing_answer_count = max(MIN_THRESHOLD_ANSWER_COUNT - len(model.answers), 0)
    candidate_counts = _read_histograms(results, label).candidate_counts
    threshold = model.find_threshold(target_precision, candidate_counts)
    if threshold is None:
        return ThresholdProposal(label, missing_answer_count)
    event_counts = candidate_counts.copy()
    event_counts[: round(threshold * CONFIDENCE_BIN_COUNT)] = 0
    precision = model.estimate_precision(event_counts, threshold)
    event_count = int(event_counts.sum())
    return ThresholdProposal(label, missing_answer_count, threshold, event_count, precision)


def _read_histograms(results: ResultsDatabase, label: str) -> _ConfidenceHistograms:
    candidate_counts, event_counts = np.zeros((2, CONFIDENCE_BIN_COUNT), int)
    for confidence_bin in aggregates.get_confidence_histogram(results, label):
        candidate_counts[confidence_bin.percent] = confidence_bin.candidate_count
        event_counts[confidence_bin.percent] = confidence_bin.event_count
    return _ConfidenceHistograms(candidate_counts, event_counts)
