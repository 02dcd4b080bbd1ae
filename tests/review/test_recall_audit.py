import pytest
from scipy.stats import binomtest

from earmark import Event
from earmark.review.overview import compute_label_metrics
from earmark.review.queues import QueueFilter
from earmark.review.recall_audit import (
    compute_wilson_interval,
    list_completed_minutes,
    sample_minute,
)
from earmark.storage.reviewed_events import iter_reviewed_events
from tests.review.helpers import SyntheticRecording, create_service


@pytest.mark.parametrize(("success_count", "trial_count"), [(0, 5), (8, 10), (40, 40)])
def test_wilson_interval_matches_scipy(success_count, trial_count):
    estimate = compute_wilson_interval(success_count, trial_count)
    expected = binomtest(success_count, trial_count).proportion_ci(method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(expected, abs=1e-4)


def test_completing_minute_keeps_event_that_spans_it_exactly(tmp_path):
    service = create_service(tmp_path, [SyntheticRecording("a", 30, [Event(0, 30, "owl", 0.9)])])
    (item,) = service.get_queue("surest", QueueFilter(), 1)
    service.complete_minute(item.handle, 0)
    with service.open_results() as results:
        assert [events for _, events in iter_reviewed_events(results)] == [[Event(0, 30, "owl", 1)]]


def test_audit_samples_each_minute_once_and_counts_missed_events(tmp_path):
    candidates = [Event(1, 2, "owl", 0.9), Event(70, 71, "owl", 0.2), Event(80, 81, "owl", 0.8)]
    recordings = [SyntheticRecording("a", 100, candidates), SyntheticRecording("b", 60.1, [])]
    service = create_service(tmp_path, recordings)
    items = service.get_queue("surest", QueueFilter(min_confidence=0), 9)
    _, false_positive, below_threshold = items
    service.submit_answer(false_positive.key, "no")
    service.submit_answer(below_threshold.key, "yes")
    service.add_event((below_threshold.handle, 30, 31, "owl"))
    sampled_intervals = []
    with service.open_results() as results:
        while minute := sample_minute(results):
            sampled_intervals.append((minute.recording.name, minute.start_s, minute.end_s))
            service.complete_minute(*minute.key)
        owl, wren = compute_label_metrics(results, list_completed_minutes(results))
    assert sorted(sampled_intervals) == [("a", 0, 60), ("a", 60, 100), ("b", 0, 60.1)]
    assert owl.recall == compute_wilson_interval(success_count=1, trial_count=3)
    assert owl.recall.value == 1 / 3
    assert wren.recall is None
