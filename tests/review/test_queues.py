import numpy as np
import pytest

from earmark import EarmarkError
from earmark.review.items import list_timeline_items
from earmark.review.queues import QueueFilter
from earmark.review.service import ReviewService
from tests.review.helpers import (
    SyntheticRecording,
    create_audio_run,
    create_service,
    make_events,
    make_random_recording,
)


@pytest.mark.parametrize("queue", ["teach", "sample", "surest"])
def test_queue_returns_each_matching_candidate_once(service, random_recordings, queue):
    queue_filter = QueueFilter("wren", filename="a/", min_confidence=0.2, max_confidence=0.9)
    returned_events, unanswered_keys = [], []
    while items := service.get_queue(queue, queue_filter, 5, unanswered_keys):
        returned_events += [item.event for item in items]
        unanswered_keys.append(items[0].key)
        for item, verdict in zip(items[1:], ["yes", "no", "skip", "no"], strict=False):
            service.submit_answer(item.key, verdict)
    expected = [
        event
        for event in random_recordings[0].candidates
        if event.label == "wren" and 0.2 <= event.confidence <= 0.9
    ]
    assert expected
    assert sorted(returned_events) == expected


def test_unknown_queue_name_is_rejected_with_stored_names(service):
    with pytest.raises(EarmarkError, match="teach, sample, surest, members, answered, presence"):
        service.get_queue("random", QueueFilter(), 1)


def test_filename_filter_has_no_wildcards(service):
    items = service.get_queue("teach", QueueFilter(filename="%"), 999)
    assert {item.recording.name for item in items} == {"b/%"}


def test_sample_queue_covers_confidence_range(service):
    items = service.get_queue("sample", QueueFilter(label="owl"), 10)
    bin_counts, _ = np.histogram([item.event.confidence for item in items], 5, (0, 1))
    assert bin_counts.min() >= 1


def test_uncertainty_queue_converges_to_decision_boundary(tmp_path):
    service = create_service(tmp_path, [make_random_recording("a", np.random.default_rng(0), 2000)])
    for _ in range(5):
        items = service.get_queue("teach", QueueFilter(label="owl"), 6)
        for item in items:
            service.submit_answer(item.key, "yes" if item.event.confidence > 0.85 else "no")
    assert 0.75 < np.median([item.event.confidence for item in items]) < 0.95


def test_presence_queue_returns_best_event_of_each_site_and_day(two_site_service):
    def get_items():
        return two_site_service.get_queue("presence", QueueFilter(), 99)

    assert [(item.note, item.event.confidence) for item in get_items()] == [
        ("hill, 2024-05-01", 0.9),
        ("hill, 2024-05-02", 0.6),
        ("lake, 2024-05-01", 0.8),
    ]
    for item in get_items()[:2]:
        two_site_service.submit_answer(item.key, "no")
    assert [item.event.confidence for item in get_items()] == [0.7, 0.8]
    two_site_service.submit_answer(get_items()[0].key, "yes")
    assert [item.event.label for item in get_items()] == ["wren"]


def test_candidates_above_nyquist_frequency_are_not_reviewed(tmp_path):
    candidates = make_events(1, "owl") + make_events(1, "bat")
    recording = SyntheticRecording("a.wav", 1, candidates, rate_hz=8000)
    service = ReviewService(create_audio_run(tmp_path, [recording]))
    (item,) = service.get_queue("surest", QueueFilter(), 9)
    with service.open_results() as results:
        (timeline_item,) = list_timeline_items(results, item.recording, (0, 1))
    assert item.event == timeline_item.event == candidates[0]
