import sqlite3
from contextlib import closing

from earmark import Event
from earmark.core.answers import Answer
from earmark.storage.answers import open_answers
from earmark.storage.records import RecordingKey
from tests.helpers import assert_command_failed, run_command

KEY = RecordingKey("a.wav", "8-ab")
CANDIDATE = Event(1, 2, "owl", 0.6)


def test_reading_creates_no_file(tmp_path):
    with open_answers(tmp_path) as answers:
        assert (answers.recording_keys, answers.list_history(KEY)) == (frozenset(), [])
    assert not list(tmp_path.iterdir())


def test_answers_round_trip_in_chronological_order(tmp_path):
    added = Event(3, 4, "bat", 1.0)
    expected = [
        Answer(CANDIDATE, "no", queue="sample"),
        Answer(added, "yes", added, user_added=True, queue="timeline"),
        Answer(CANDIDATE, "yes", Event(1.5, 2.5, "bat", 1.0), queue="answered"),
    ]
    with open_answers(tmp_path) as answers:
        for answer in expected:
            answers.insert_answers([(KEY, answer)])
        history = answers.list_history(KEY)
        assert [entry.answer for entry in history] == expected
        assert [answer for _, answer in answers.list_candidate_answers()] == [expected[2]]
        assert answers.count_confirmed_labels() == {"bat": 2}
        assert answers.get_revision() == f"[(3, {history[-1].timestamp_us})]"


def test_recording_keys_reflect_insertions_and_deletions(tmp_path):
    with open_answers(tmp_path) as answers:
        assert not answers.recording_keys
        step_id = answers.insert_answers([(KEY, Answer(CANDIDATE, "no"))])
        assert answers.recording_keys == {KEY}
        assert [answers.delete_step(step_id) for _ in range(2)] == [True, False]
        assert not answers.recording_keys


def test_review_rejects_newer_answers_database(reviewed_run):
    with closing(sqlite3.connect(reviewed_run.directory / "answers.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    result = run_command("review", reviewed_run.directory, "--no-browser", timeout=60)
    assert_command_failed(result, "answers.sqlite", "newer")
