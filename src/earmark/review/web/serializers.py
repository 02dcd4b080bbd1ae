"""Converts review values to the response types of `schemas`."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np

from earmark.core.bands import merge_bands
from earmark.core.events import Event
from earmark.core.hierarchy import UNKNOWN_PREFIX
from earmark.exporters.tables import format_clock_time
from earmark.features.mel import FrontEnd
from earmark.review import rendering
from earmark.review.clusters import ClusterOverview
from earmark.review.commands import format_index_command, format_train_command
from earmark.review.items import ReviewItem, get_handle
from earmark.review.overview import (
    DailyActivity,
    LabelMetrics,
    ThresholdProposal,
    compute_label_metrics,
)
from earmark.review.precision import ProportionEstimate
from earmark.review.recall_audit import Minute, list_completed_minutes
from earmark.review.web import schemas
from earmark.storage.aggregates import count_events, get_totals
from earmark.storage.records import RecordingResult
from earmark.storage.results import ResultsDatabase
from earmark.storage.reviewed_events import list_reviewed_events
from earmark.storage.run import RunSettings

_MAX_LISTED_PROBLEM_COUNT = 200
_MAX_TIMELINE_ITEM_COUNT = 2000
_MINIMAP_BIN_COUNT = 600
_MIN_VIEW_WINDOWS = 20  # the timeline's shortest range, in analysis windows


def serialize_item(item: ReviewItem) -> schemas.ItemJson:
    answer = item.answer
    confirmed_event = answer.confirmed_event if answer else None
    return {
        **_serialize_event(item.event),
        "key": item.key,
        "confidence": None if answer and answer.user_added else item.event.confidence,
        "nearest": item.event.nearest,
        "overridden": item.overridden,
        "verdict": answer.verdict if answer and not answer.is_pending else None,
        "remark": answer.remark if answer else None,
        "confirmed_event": _serialize_event(confirmed_event) if confirmed_event else None,
    }


def serialize_card(item: ReviewItem, run: RunSettings) -> schemas.CardJson:
    recording, event = item.recording, item.current_event
    band = run.get_band(item.event.label)
    front_end = rendering.get_display_front_end(band, recording.rate_hz)
    clip_start_s, clip_end_s = rendering.compute_clip_interval(recording, event, band)
    return {
        **serialize_item(item),
        "filename": recording.name,
        "clock_time": format_clock_time(recording, event),
        "note": item.note,
        "warning": run.label_warnings.get(item.event.label, ""),
        "clip_start_s": clip_start_s,
        "clip_end_s": clip_end_s,
        "frequency_ticks": _serialize_frequency_ticks(front_end),
        "slowdown": rendering.get_slowdown(band),
    }


def serialize_timeline(items: Sequence[ReviewItem], run: RunSettings) -> schemas.TimelineJson:
    """Serialize the first `_MAX_TIMELINE_ITEM_COUNT` of `items`, and count the rest."""
    thresholds = dict(zip(run.labels, run.thresholds, strict=True))

    def serialize_timeline_item(item: ReviewItem) -> schemas.TimelineItemJson:
        event, answer = item.event, item.answer
        is_undecided = answer is None or answer.is_pending or answer.verdict == "skip"
        return {
            **serialize_item(item),
            "below_threshold": is_undecided and event.confidence < thresholds.get(event.label, 0),
            "slowdown": rendering.get_slowdown(run.get_band(event.label)),
        }

    return {
        "events": [serialize_timeline_item(item) for item in items[:_MAX_TIMELINE_ITEM_COUNT]],
        "omitted_count": max(len(items) - _MAX_TIMELINE_ITEM_COUNT, 0),
    }


def serialize_recording_link(recording: RecordingResult) -> schemas.RecordingLinkJson:
    return {
        "handle": get_handle(recording),
        "filename": recording.name,
        "duration_s": recording.duration_s,
    }


def serialize_recording(
    results: ResultsDatabase, recording: RecordingResult
) -> schemas.RecordingJson:
    """Describe the timeline of `recording`, which shows the bands of all labels."""
    band = merge_bands(results.run.bands_hz)
    front_end = rendering.get_display_front_end(band, recording.rate_hz)
    onsets_s = [event.onset_s for event in list_reviewed_events(results, recording)]
    histogram, _ = np.histogram(onsets_s, _MINIMAP_BIN_COUNT, (0, recording.duration_s))
    return {
        **serialize_recording_link(recording),
        "start_time": recording.start.isoformat() if recording.start else None,
        "problem": recording.problem,
        "frequency_ticks": _serialize_frequency_ticks(front_end),
        "min_view_s": _MIN_VIEW_WINDOWS * front_end.window_s,
        "max_view_s": rendering.get_max_spectrogram_s(front_end, recording.rate_hz),
        "slowdown": rendering.get_slowdown(band),
        "event_histogram": histogram.tolist(),
    }


def serialize_minute(minute: Minute) -> schemas.MinuteJson:
    handle = get_handle(minute.recording)
    return {"handle": handle, "start_s": minute.start_s, "end_s": minute.end_s}


def serialize_run(results: ResultsDatabase, *, has_index: bool) -> schemas.RunJson:
    run = results.run
    labels = {example.label for example in run.search.examples} if run.search else set()
    labels.update(results.answers.count_confirmed_labels())
    return {
        "command": run.command,
        "search_labels": sorted(
            label for label in labels if label and not label.startswith(UNKNOWN_PREFIX)
        ),
        "index_command": "" if has_index else format_index_command(results),
        "train_command": format_train_command(results),
    }


def serialize_overview(
    results: ResultsDatabase, *, needs_manual_export: bool
) -> schemas.OverviewJson:
    totals = get_totals(results)
    assert totals, "ReviewService computes missing aggregates at startup"
    completed_minutes = list_completed_minutes(results)
    label_metrics = compute_label_metrics(results, completed_minutes)
    return {
        "directory_name": results.directory.absolute().name,
        "finished": results.run.finished,
        "recording_count": totals.recording_count,
        "audio_s": totals.audio_s,
        "labels": [_serialize_label_metrics(metrics) for metrics in label_metrics],
        "event_counts": count_events(results),
        "verdict_counts": results.answers.count_verdicts(),
        "audited_s": sum(minute.end_s - minute.start_s for minute in completed_minutes),
        "problems": [
            {"filename": recording.name, "problem": recording.problem}
            for recording in results.list_recordings_with_problems(_MAX_LISTED_PROBLEM_COUNT)
        ],
        "problem_count": results.count_recordings_with_problems(),
        "audio_warning": results.run.audio_warning,
        "needs_manual_export": needs_manual_export,
    }


def serialize_proposal(proposal: ThresholdProposal) -> schemas.ThresholdProposalJson:
    return {
        "label": proposal.label,
        "missing_answer_count": proposal.missing_answer_count,
        "threshold": proposal.threshold,
        "event_count": proposal.event_count,
        "precision": _serialize_estimate(proposal.precision),
    }


def serialize_cluster(cluster: ClusterOverview, run: RunSettings) -> schemas.ClusterJson:
    name = cluster.answer.cluster_name if cluster.answer else None
    return {
        "cluster_id": cluster.cluster_id,
        "member_count": cluster.member_count,
        "event_count": cluster.event_count,
        "recording_count": cluster.recording_count,
        "name": name,
        "rejected": cluster.answer is not None and name is None,
        "examples": [serialize_card(item, run) for item in cluster.examples],
    }


def serialize_activity(days: Mapping[date, DailyActivity], timezone: str) -> schemas.ActivityJson:
    return {
        "days": {
            day.isoformat(): {"event_counts": hourly.event_counts, "recorded_s": hourly.recorded_s}
            for day, hourly in days.items()
        },
        "timezone": timezone,
    }


def _serialize_event(event: Event) -> schemas.EventJson:
    return {"onset_s": event.onset_s, "offset_s": event.offset_s, "label": event.label}


def _serialize_frequency_ticks(front_end: FrontEnd) -> list[schemas.FrequencyTickJson]:
    ticks = rendering.compute_frequency_ticks(front_end)
    return [
        {"frequency_hz": tick.frequency_hz, "height_fraction": tick.height_fraction}
        for tick in ticks
    ]


def _serialize_estimate(estimate: ProportionEstimate | None) -> schemas.EstimateJson | None:
    if estimate is None:
        return None
    return {"low": estimate.low, "value": estimate.value, "high": estimate.high}


def _serialize_label_metrics(metrics: LabelMetrics) -> schemas.LabelMetricsJson:
    return {
        "label": metrics.label,
        "threshold": metrics.threshold,
        "event_count": metrics.event_count,
        "answer_count": metrics.answer_count,
        "reviewed_count": metrics.reviewed_count,
        "correct_count": metrics.correct_count,
        "precision": _serialize_estimate(metrics.precision),
        "recall": _serialize_estimate(metrics.recall),
        "detected_count": metrics.recall_counts.detected_count,
        "true_count": metrics.recall_counts.true_count,
        "warning": metrics.warning,
    }
