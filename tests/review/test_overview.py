from datetime import UTC, date, datetime

import numpy as np
import pytest
from scipy.special import expit, logit

import earmark
from earmark import Event
from earmark.reporting.time_zones import parse_time_zones
from earmark.review.overview import (
    compute_daily_activity,
    compute_label_metrics,
    propose_thresholds,
)
from earmark.review.queues import QueueFilter
from tests.review.helpers import SyntheticRecording, create_service, make_random_recording


def list_recorded_hours(service, label):
    """Return (day, hour, event count, seconds of audio) for each hour with audio or events."""
    with service.open_results() as results:
        days = compute_daily_activity(results, label, service.zones)
    return [
        (day, hour, activity.event_counts[hour], activity.recorded_s[hour])
        for day, activity in days.items()
        for hour in range(24)
        if activity.event_counts[hour] or activity.recorded_s[hour]
    ]


def test_precision_is_exact_once_all_events_are_reviewed(service):
    items = service.get_queue("surest", QueueFilter(label="owl"), 999)
    for index, item in enumerate(items):
        service.submit_answer(item.key, "yes" if index < 7 else "no")
    with service.open_results() as results:
        owl, wren = compute_label_metrics(results, completed_minutes=[])
    assert (owl.event_count, owl.reviewed_count, owl.correct_count) == (len(items), len(items), 7)
    assert owl.precision == pytest.approx([7 / len(items)] * 3)
    assert wren.precision is None


def test_proposed_threshold_reaches_target_precision_and_applies_to_summary(tmp_path):
    rng = np.random.default_rng(2)
    recording = make_random_recording("a", rng, 6000)
    is_correct = {
        event: rng.random() < expit(2 * logit(event.confidence) - 1)
        for event in recording.candidates
    }
    service = create_service(tmp_path, [recording])
    for item in service.get_queue("sample", QueueFilter(label="owl"), 80):
        service.submit_answer(item.key, "yes" if is_correct[item.event] else "no")
    with service.open_results() as results:
        (proposal,) = propose_thresholds(results, target_precision=0.9)
    outcomes = [
        is_correct[event]
        for event in recording.candidates
        if event.label == "owl" and event.confidence >= proposal.threshold
    ]
    assert proposal.event_count == len(outcomes)
    assert 0.88 < np.mean(outcomes) < 0.98
    service.set_thresholds({"owl": proposal.threshold})
    owl_row = next(row for row in earmark.summarize(tmp_path).lines if row.label == "owl")
    assert abs(owl_row.events - len(outcomes)) < 20  # answers add and remove a few events


def test_activity_uses_days_and_hours_of_report_zone(two_site_service):
    assert list_recorded_hours(two_site_service, "owl") == [
        (date(2024, 5, 1), 23, 2, 1890),
        (date(2024, 5, 2), 0, 1, 1800),
    ]


def test_activity_supports_half_hour_utc_offset(tmp_path):
    start = datetime(2024, 5, 1, 18, 20, tzinfo=UTC)
    recording = SyntheticRecording("a", 1800, [Event(1500, 1501, "owl", 0.9)], start)
    service = create_service(tmp_path, [recording], parse_time_zones("UTC+5:30", None))
    assert list_recorded_hours(service, "owl") == [
        (date(2024, 5, 1), 23, 0, 600),
        (date(2024, 5, 2), 0, 1, 1200),
    ]
