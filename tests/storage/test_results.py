import os
import sqlite3
from contextlib import closing
from dataclasses import asdict
from datetime import UTC, datetime

import numpy as np
import pytest

from earmark import EarmarkError, Event
from earmark.storage.records import RecordingKey, RecordingResult
from earmark.storage.results import open_results
from tests.storage.helpers import make_run


@pytest.fixture
def results(tmp_path):
    with open_results(tmp_path, writable=True, new_run=make_run()) as results:
        yield results


def test_recording_and_candidate_round_trip(results):
    name = os.fsdecode(b"caf\xe9.wav")
    recording = RecordingResult(
        path=f"/audio/{name}",
        name=name,
        digest="8-ab",
        modified_ns=5,
        changed_ns=6,
        problem="truncated",
        duration_s=2.5,
        rate_hz=384_000,
        time_expansion=2.5,
        start=datetime(2024, 5, 1, tzinfo=UTC),
        recorder="AudioMoth 1",
        scores_bytes=99,
        probabilities=np.array([0.25, np.nan]),
        damaged=True,
        gaps_s=((0.5, 1.0), (2.0, 2.25)),
        id=1,
    )
    embedding = np.array([0.5, -1.0])
    event = Event(1, 2, "bat", 0.7, 0.9, 0.1, "owl", out_of_context=True, embedding=embedding)
    results.insert_recording(recording, [event])
    (stored,) = results.iter_recordings()
    np.testing.assert_equal(asdict(stored), asdict(recording))
    (candidate,) = results.list_candidates(stored)
    np.testing.assert_equal(asdict(candidate), asdict(event))


@pytest.mark.parametrize("damaged", [False, True])
def test_damage_does_not_depend_on_problem_text(results, damaged):
    problem = "truncated" if damaged else "0.50 s are missing"
    results.insert_recording(RecordingResult("/a", "a", problem=problem, damaged=damaged), [])
    (stored,) = results.iter_recordings()
    assert (stored.problem, stored.damaged) == (problem, damaged)
    assert stored.to_recording(interval_s=(0, 1)).excerpt.damaged == damaged


def test_iter_recordings_is_sorted_by_name_across_pages(results):
    names = [f"{index % 400:03}.wav" for index in range(1200)]
    for index, name in enumerate(names):
        results.insert_recording(RecordingResult(f"/{index}/{name}", name), [])
    assert [recording.name for recording in results.iter_recordings()] == sorted(names)


def test_find_recording_prefers_same_name_and_ignores_skipped_files(results):
    for name, duration_s in ("skipped", 0), ("first", 1), ("second", 1):
        results.insert_recording(RecordingResult(f"/{name}", name, "d", duration_s=duration_s), [])
    for name, expected_name in ("second", "second"), ("skipped", "first"), ("renamed", "first"):
        assert results.find_recording(RecordingKey(name, "d")).name == expected_name
    assert results.find_recording(RecordingKey("first", "other digest")) is None


def test_list_candidates_filters_by_threshold_and_interval(results):
    events = [Event(0, 1, "owl", 0.6), Event(1, 2, "bat", 0.6), Event(2, 3, "owl", 0.4)]
    results.insert_recording(RecordingResult("/a", "a", duration_s=3), events)
    (recording,) = results.iter_analyzed_recordings()
    assert results.list_candidates(recording) == events
    assert results.list_candidates(recording, (0.4, 0.7)) == [events[0], events[2]]
    assert results.list_candidates(recording, interval_s=(1, 2)) == [events[1]]


@pytest.mark.parametrize(
    ("statement", "expected_message"),
    [
        ("PRAGMA user_version = 3", "newer earmark"),
        ("UPDATE run SET json = '{}'", "invalid run settings"),
        ("DELETE FROM run", "no results"),
    ],
)
def test_open_results_rejects_unusable_database(results, statement, expected_message):
    results.save_run(results.run)
    with closing(sqlite3.connect(results.directory / "results.sqlite")) as connection, connection:
        connection.execute(statement)
    with pytest.raises(EarmarkError, match=expected_message), open_results(results.directory):
        pass
