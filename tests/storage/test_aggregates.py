from datetime import datetime

from earmark import Event
from earmark.core.answers import Answer
from earmark.storage import aggregates
from earmark.storage.records import RecordingResult
from earmark.storage.results import open_results
from tests.storage.helpers import make_run


def test_aggregates_match_manual_calculation(tmp_path):
    start = datetime(2024, 5, 1, 5, 10)
    candidates = [
        Event(1, 2, "owl", 0.955),
        Event(3, 4, "owl", 0.255),
        Event(300, 301, "owl", 0.951),
        Event(400, 401, "bat", 1.0),
    ]
    with open_results(tmp_path, writable=True, new_run=make_run()) as results:
        assert aggregates.get_totals(results) is None
        recording = RecordingResult("/a", "a", duration_s=420.0, start=start)
        results.insert_recording(recording, candidates)
        results.insert_recording(RecordingResult("/b", "b", problem="not audio"), [])

        tally = aggregates.update_aggregates(results)

        assert tally == aggregates.Tally(1, 420, 3, {"b": "not audio"}, 0, 0, 0)
        assert aggregates.get_totals(results) == aggregates.Totals(1, 420, 4, "[]")
        first_bin, second_bin = "2024-05-01T05:00:00", "2024-05-01T05:15:00"
        assert aggregates.get_quarter_hour_durations_s(results) == {first_bin: 300, second_bin: 120}
        assert aggregates.get_quarter_hour_event_counts(results) == {first_bin: 1, second_bin: 2}
        assert aggregates.get_quarter_hour_event_counts(results, "bat") == {second_bin: 1}
        assert aggregates.get_confidence_histogram(results, "owl") == [(25, 1, 0), (95, 2, 2)]
        assert aggregates.get_confidence_histogram(results, "bat") == [(99, 1, 1)]
        assert aggregates.get_cluster_sizes(results) == []


def test_event_counts_follow_answers_without_update(tmp_path):
    recording = RecordingResult("/a", "a", "1", duration_s=60.0, start=datetime(2024, 5, 1, 5))
    events = [Event(index, index + 0.5, "owl", 0.9) for index in range(28)]
    with open_results(tmp_path, writable=True, new_run=make_run()) as results:

        def assert_counts(**expected):
            assert aggregates.count_events(results) == expected
            counts = aggregates.get_quarter_hour_event_counts(results)
            assert counts == {"2024-05-01T05:00:00": sum(expected.values())}

        results.insert_recording(recording, events)
        aggregates.update_aggregates(results)
        step_id = results.answers.insert_answers(
            (recording.key, Answer(event, "no")) for event in events[:25]
        )
        assert_counts(owl=3)
        assert aggregates.update_aggregates(results).events == 3
        assert_counts(owl=3)
        relabelled = Answer(events[27], "yes", Event(27, 27.5, "fox", 1))
        results.answers.insert_answers([(recording.key, relabelled)])
        assert_counts(owl=2, fox=1)
        results.answers.delete_step(step_id)
        assert_counts(owl=27, fox=1)


def test_totals_of_first_release_are_missing(tmp_path):
    with open_results(tmp_path, writable=True, new_run=make_run()) as results:
        totals = '{"recordings": 1, "audio_s": 420.0, "candidates": 4, "answers": "[]"}'
        results.connection.execute("INSERT INTO counts VALUES ('totals', '', ?)", [totals])
        assert aggregates.get_totals(results) is None
