"""Migration of the results directory that commit 673c0dc wrote."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import earmark
from earmark import EarmarkError
from earmark.storage.results import open_results
from tests.helpers import GOLDEN_DIRECTORY, read_exported_files, read_tsv

MODIFIED_NS = 1_700_000_000 * 10**9  # the recordings' mtime in the golden database
V1_QUERIES = (
    "SELECT * FROM candidates",
    "SELECT json_remove(json, '$.chosen_thresholds') FROM run",
    """SELECT path, name, digest, modified_ns, problem, duration_s, rate_hz, expansion, start,
       recorder, scores_bytes, probabilities, id FROM recordings""",
    "SELECT * FROM written",
)
# For each copy of a results directory, forks a process that is killed before one SQL statement.
KILL_SCRIPT = """
import itertools, os, pathlib, shutil, signal, sqlite3, sys
from earmark.storage.results import open_results

source, parent = map(pathlib.Path, sys.argv[1:])
connect, statement_indices = sqlite3.connect, itertools.count()

def kill_at_statement(statement):
    if next(statement_indices) == kill_index:
        os.kill(os.getpid(), signal.SIGKILL)

def connect_with_trace(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.execute("PRAGMA cache_size = 1")  # so that pending changes reach the file
    connection.set_trace_callback(kill_at_statement)
    return connection

sqlite3.connect = connect_with_trace
for kill_index in itertools.count():
    directory = parent / str(kill_index)
    shutil.copytree(source, directory, ignore=lambda _, names: [n for n in names if "sql" not in n])
    if not os.fork():
        with open_results(directory) as results:
            results.answers.recording_keys
        os._exit(0)
    if not os.WIFSIGNALED(os.wait()[1]):
        break
"""


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(GOLDEN_DIRECTORY / "results", tmp_path / "results")


@pytest.fixture
def audio_directory(tmp_path):
    audio_directory = shutil.copytree(GOLDEN_DIRECTORY / "recordings", tmp_path / "recordings")
    for path in audio_directory.rglob("*.*"):
        os.utime(path, ns=(MODIFIED_NS, MODIFIED_NS))
    return audio_directory


@pytest.fixture(scope="module")
def golden_model():
    return earmark.load(GOLDEN_DIRECTORY / "hierarchy.model")


def read_v1_rows(directory):
    with (
        closing(sqlite3.connect(directory / "results.sqlite")) as results,
        closing(sqlite3.connect(directory / "answers.sqlite")) as answers,
    ):
        rows = [results.execute(query).fetchall() for query in V1_QUERIES]
        return [*rows, answers.execute("SELECT * FROM answers").fetchall()]


def list_damaged_names(results):
    return [recording.name for recording in results.iter_recordings() if recording.damaged]


def read_confirmed_events(directory):
    return read_tsv(directory / "checked/events.tsv").values.tolist()


def test_migration_killed_before_any_statement_loses_nothing(directory, tmp_path):
    expected_rows = read_v1_rows(directory)
    assert all(expected_rows)
    subprocess.run([sys.executable, "-c", KILL_SCRIPT, directory, tmp_path / "killed"], check=True)
    killed_directories = list((tmp_path / "killed").iterdir())
    assert any((path / "results.sqlite-journal").exists() for path in killed_directories)
    for killed_directory in killed_directories:
        with open_results(killed_directory) as results:
            assert list_damaged_names(results) == ["south/damaged.mp3"]
            assert len(results.answers.recording_keys) == 5
        assert read_v1_rows(killed_directory) == expected_rows


def test_read_only_directory_opens_unchanged(directory, monkeypatch):
    def connect_read_only(path, **options):
        return connect(f"file:{path}?mode=ro" if path else "", uri=True, **options)

    contents, connect = {p: p.read_bytes() for p in directory.glob("*.sqlite")}, sqlite3.connect
    monkeypatch.setattr("sqlite3.connect", connect_read_only)
    with pytest.raises(EarmarkError, match="readonly"), open_results(directory) as results:
        assert list_damaged_names(results) == ["south/damaged.mp3"]
        assert len(results.answers.recording_keys) == 5
        results.save_run(results.run)
    assert contents == {path: path.read_bytes() for path in contents}


def test_threshold_given_to_version_1_detection_stays(directory, audio_directory, golden_model):
    with closing(sqlite3.connect(directory / "results.sqlite")) as connection, connection:
        run = json.loads(connection.execute("SELECT json FROM run").fetchone()[0])
        run["model_thresholds"][:2] = 0.1 + 0.7, 0.7
        run["chosen_thresholds"] = {run["labels"][1]: 0.9}
        connection.execute("UPDATE run SET json = ?", [json.dumps(run)])
    golden_model.detect_all(audio_directory, directory)
    with open_results(directory) as results:
        assert results.run.thresholds[:3] == (0.1 + 0.7, 0.9, 0.5)


@pytest.mark.parametrize("is_touched", [False, True])
def test_resumed_run_completes_digests_and_keeps_answers(
    directory, audio_directory, golden_model, is_touched, caplog
):
    earmark.export(directory)
    expected_events = read_confirmed_events(directory)
    expected_answers = read_exported_files(directory)["checked/answers.tsv"]
    for path in audio_directory.rglob("*.*") if is_touched else ():
        path.touch()
    assert golden_model.detect_all(audio_directory, directory).new == 5 * is_touched
    with open_results(directory) as results:
        keys = {recording.key for recording in results.iter_analyzed_recordings()}
        assert results.answers.recording_keys == keys
    assert {key.digest.count("-") for key in keys} == {2}
    assert read_confirmed_events(directory) == expected_events != []
    assert read_exported_files(directory)["checked/answers.tsv"] == expected_answers
    assert "not used" not in caplog.text


def test_answers_are_relinked_after_kill_between_the_two_databases(
    directory, audio_directory, golden_model, monkeypatch
):
    def raise_interrupt(*arguments, **options):
        raise KeyboardInterrupt

    earmark.export(directory)
    expected_events = read_confirmed_events(directory)
    monkeypatch.setattr("earmark.inference.batch.relink_answers", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        golden_model.detect_all(audio_directory, directory)
    earmark.export(directory)
    assert read_confirmed_events(directory) == expected_events


def test_version_1_answers_are_imported_into_new_run(
    directory, audio_directory, golden_model, tmp_path
):
    golden_model.detect_all(audio_directory, tmp_path / "new", reviewed=directory)
    answers, expected = (
        read_tsv(path / "checked/answers.tsv").drop(columns="queue").values.tolist()
        for path in (tmp_path / "new", directory)
    )
    assert answers == expected
