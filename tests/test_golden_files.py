"""Backward compatibility with files that commit 673c0dc wrote (see `golden/generate_v1.py`).

These tests use only documented names and no shared fixtures, so that a refactoring never has to
edit them. `storage/test_results_schema.py` tests the migrations.
A failure means that users' existing files would break: fix the code, not the files.
"""

import csv
import io
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import earmark

GOLDEN_DIRECTORY = Path(__file__).parent / "golden" / "v1"
EXPECTED_DIRECTORY = GOLDEN_DIRECTORY / "expected"
MODEL_NAMES = ["demo", "net", "hierarchy", "encoder", "mi-svm", "bp-mil"]
MODIFIED_NS = 1_700_000_000 * 10**9  # the recordings' mtime in the results databases
SCORED_FILENAME = "north/20240502_061500.flac"
DAMAGED_FILENAME, UNREADABLE_FILENAME = "south/damaged.mp3", "south/unreadable.wav"
NAMED_FILENAME, NAMED_LABEL = "south/20240501_220000Z.flac", "warble"  # a cluster that was named
SAMPLED_DIGEST = "substr(digest, 1, instr(digest, '-') + 16)"  # SQL; all that version 1 has

# Rounding differs between CPUs, and an int8 network amplifies it to whole quantization steps.
TIME_TOLERANCE_S = 0.045
SCORE_TOLERANCE = 0.05
INT8_LOGIT_TOLERANCE, FLOAT_LOGIT_TOLERANCE = 0.3, 0.02  # on each label's mean absolute error


@pytest.fixture(autouse=True)
def isolate_user_cache(tmp_path, monkeypatch):
    """Loading a model with an encoder records the encoder's path in the user's cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def recordings_directory(tmp_path):
    directory = shutil.copytree(GOLDEN_DIRECTORY / "recordings", tmp_path / "recordings")
    for path in directory.rglob("*.*"):
        os.utime(path, ns=(MODIFIED_NS, MODIFIED_NS))
    return directory


@pytest.fixture
def results_directory(tmp_path):
    return shutil.copytree(GOLDEN_DIRECTORY / "results", tmp_path / "results")


def load_model(name):
    encoder = GOLDEN_DIRECTORY / "encoder.onnx" if name == "encoder" else None
    return earmark.load(GOLDEN_DIRECTORY / f"{name}.model", encoder=encoder)


def read_json(path):
    return json.loads(path.read_bytes())


def read_tsv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def read_archive(path):
    """Return the (name, content) pairs of a zip file, in their stored order."""
    with zipfile.ZipFile(path) as archive:
        return [(name, archive.read(name)) for name in archive.namelist()]


def read_tables(directory):
    paths = (path for path in directory.rglob("*") if path.suffix in (".tsv", ".csv", ".txt"))
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def query_database(path, query):
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
        return database.execute(query).fetchall()


def assert_same_rows(directory, expected_directory, database_name, query):
    expected = query_database(expected_directory / database_name, query)
    assert expected
    assert query_database(directory / database_name, query) == expected


def read_run_settings(directory):
    """Return the run's JSON, with a chosen threshold for every label."""
    run = json.loads(query_database(directory / "results.sqlite", "SELECT json FROM run")[0][0])
    thresholds = dict(zip(run["labels"], run["model_thresholds"], strict=True))
    return run | {"chosen_thresholds": thresholds | run["chosen_thresholds"]}


def assert_tables_match_version_1(tables, expected):
    """Compare exports, except the rows of `NAMED_LABEL`, which version 1 listed as confirmed."""

    def split_rows(name, content):
        if name == "checked/answers.tsv":
            return content
        if NAMED_FILENAME in name:
            content = re.sub(rb".*warble\n\\.*\n", b"", content)  # an Audacity label has two lines
        if "raven" in name:
            content = re.sub(rb"(?m)^\d+\t", b"", content)  # selection numbers
        if name.startswith("clusters."):
            content = re.sub(rb"(?m)^1[,\t].*\n", b"", content)
        return [row for row in content.splitlines() if NAMED_LABEL.encode() not in row]

    actual_rows, expected_rows = (
        {name: split_rows(name, content) for name, content in files.items()}
        for files in (tables, expected)
    )
    assert actual_rows == expected_rows
    rows = csv.DictReader(tables["events.tsv"].decode().splitlines(), delimiter="\t")
    named_events = [(r["onset"], r["confidence"]) for r in rows if r["event_label"] == NAMED_LABEL]
    assert named_events == [("0.800000", "0.9238"), ("2.060000", "0.9560")]
    assert NAMED_LABEL.encode() not in tables["checked/events.tsv"]


def flatten_json(value, prefix=""):
    """Return the leaves of nested JSON values by path, in their stored order."""
    if not (isinstance(value, dict | list) and value):
        return {prefix: repr(value) if isinstance(value, dict | list) else value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {
        path: leaf
        for key, child in items
        for path, leaf in flatten_json(child, f"{prefix}/{key}").items()
    }


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_loads_labels_parents_and_report(name):
    model, expected = load_model(name), read_json(EXPECTED_DIRECTORY / f"{name}.json")
    assert list(model.labels) == expected["labels"]
    assert model.parents == expected["parents"]
    for row, expected_row in zip(model.report, expected["report"], strict=True):
        assert {field: getattr(row, field) for field in expected_row} == expected_row


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_reproduces_recorded_logits(name):
    logits = load_model(name).score(GOLDEN_DIRECTORY / "recordings" / SCORED_FILENAME).logits
    expected = np.load(EXPECTED_DIRECTORY / f"{name}.npy")
    assert logits.shape == expected.shape
    tolerance = FLOAT_LOGIT_TOLERANCE if name in ("mi-svm", "bp-mil") else INT8_LOGIT_TOLERANCE
    assert np.abs(logits - expected).mean(axis=0).max() < tolerance


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_reproduces_recorded_detections(name):
    model, detections = (
        load_model(name),
        read_json(EXPECTED_DIRECTORY / f"{name}.json")["detections"],
    )
    assert any(expected["events"] for expected in detections.values())
    for filename, expected in detections.items():
        detection = model.detect(GOLDEN_DIRECTORY / "recordings" / filename)
        assert detection.probabilities == pytest.approx(
            expected["probabilities"], abs=SCORE_TOLERANCE
        )
        # Sorted by label, because nearly equal onsets may swap on another CPU.
        events = sorted(detection.events, key=lambda event: event.label)
        expected_events = sorted(expected["events"], key=lambda event: event["label"])
        assert [event.label for event in events] == [event["label"] for event in expected_events]
        for event, expected_event in zip(events, expected_events, strict=True):
            for field, value in expected_event.items():
                tolerance = TIME_TOLERANCE_S if field.endswith("_s") else SCORE_TOLERANCE
                assert getattr(event, field) == pytest.approx(value, abs=tolerance), field


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_round_trip_preserves_members(name, tmp_path):
    load_model(name).save(path := tmp_path / "saved.model")
    (metadata_name, metadata), *arrays = read_archive(GOLDEN_DIRECTORY / f"{name}.model")
    metadata = metadata.replace(b'"version": 1,', b'"version": 2,')
    assert read_archive(path) == [(metadata_name, metadata), *arrays]


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_detect_all_resumes_run_with_unchanged_fingerprint(name, recordings_directory, tmp_path):
    directory = shutil.copytree(golden_run := GOLDEN_DIRECTORY / "runs" / name, tmp_path / "run")
    tally = load_model(name).detect_all(recordings_directory, directory)
    assert (tally.new, tally.recordings) == (0, 5)
    assert read_run_settings(directory) == read_run_settings(golden_run)
    assert (directory / "events.tsv").read_bytes() == (golden_run / "events.tsv").read_bytes()


def test_new_run_has_schema_and_metadata_of_migrated_run(recordings_directory, tmp_path):
    directory, golden_run = tmp_path / "run", GOLDEN_DIRECTORY / "runs/hierarchy"
    load_model("hierarchy").detect_all(recordings_directory, directory)
    earmark.export(migrated_run := shutil.copytree(golden_run, tmp_path / "migrated"))
    assert read_run_settings(directory) == read_run_settings(golden_run)
    for query in (
        "PRAGMA user_version",
        "SELECT type, name, tbl_name FROM sqlite_schema ORDER BY name",
        "SELECT s.name, c.* FROM sqlite_schema s, pragma_table_info(s.name) c ORDER BY 1, 2",
        f"SELECT name, {SAMPLED_DIGEST}, modified_ns, duration_s, rate_hz, expansion, start, "
        "recorder, length(probabilities), damaged FROM recordings ORDER BY name",
    ):
        assert_same_rows(directory, migrated_run, "results.sqlite", query)


def test_detect_command_resumes_reviewed_results(recordings_directory, results_directory):
    arguments = GOLDEN_DIRECTORY / "hierarchy.model", recordings_directory, "-o", results_directory
    process = subprocess.run(
        [sys.executable, "-m", "earmark", "detect", *arguments], capture_output=True, text=True
    )
    assert process.returncode == 3, process.stderr  # some recordings have problems
    assert read_run_settings(results_directory) == read_run_settings(GOLDEN_DIRECTORY / "results")
    answers_query = f"""
        SELECT name, {SAMPLED_DIGEST}, onset_s, offset_s, label, at_us, confidence, verdict,
        true_onset_s, true_offset_s, true_label, queue, step FROM answers
    """
    for database_name, query in (
        ("results.sqlite", "SELECT * FROM candidates"),
        ("results.sqlite", "SELECT id, name, problem FROM recordings WHERE duration_s ORDER BY id"),
        ("answers.sqlite", answers_query),
    ):
        assert_same_rows(results_directory, GOLDEN_DIRECTORY / "results", database_name, query)

    tables, expected = read_tables(results_directory), read_tables(GOLDEN_DIRECTORY / "results")
    problems = read_tsv(results_directory / "problems.tsv")
    assert [row["filename"] for row in problems] == [DAMAGED_FILENAME, UNREADABLE_FILENAME]
    # The unreadable file is retried, and the wording of its new message may differ.
    del tables["problems.tsv"], expected["problems.tsv"]
    new_prefix = os.fsencode(f"{recordings_directory}/")
    actual = {
        name: content.replace(new_prefix, b"/recordings/") for name, content in tables.items()
    }
    assert_tables_match_version_1(actual, expected)


@pytest.mark.parametrize("delete_tables", [False, True])
def test_export_writes_identical_tables(results_directory, delete_tables):
    expected = read_tables(GOLDEN_DIRECTORY / "results")
    if delete_tables:
        for name in (name for name in expected if not name.startswith("scores/")):
            (results_directory / name).unlink()
    tally, expected_tally = (
        earmark.export(results_directory),
        read_json(EXPECTED_DIRECTORY / "tally.json"),
    )
    assert_tables_match_version_1(read_tables(results_directory), expected)
    assert not (results_directory / "edited").exists()
    assert {field: getattr(tally, field) for field in expected_tally} == expected_tally
    assert read_run_settings(results_directory) == read_run_settings(GOLDEN_DIRECTORY / "results")


def test_export_recognizes_edited_table_by_stored_digest(results_directory):
    (results_directory / "events.tsv").write_bytes(b"edited")
    earmark.export(results_directory, threshold=0.99)
    assert read_tables(results_directory / "edited") == {"1/events.tsv": b"edited"}


def test_summary_matches_recorded_table(results_directory, tmp_path):
    summary = earmark.summarize(results_directory, timezone="Europe/London")
    summary.save(path := tmp_path / "summary.tsv")
    rows = read_tsv(path)
    confirmed_count = sum(int(row.pop("confirmed") or 0) for row in rows)
    assert rows == read_tsv(EXPECTED_DIRECTORY / "summary.tsv")
    checked_events = read_tsv(results_directory / "checked/events.tsv")
    assert confirmed_count == sum(row["event_label"] != NAMED_LABEL for row in checked_events)


@pytest.mark.parametrize("name", ["evaluation", "comparison"])
def test_evaluate_writes_recorded_json(name, results_directory, tmp_path):
    other_run = shutil.copytree(GOLDEN_DIRECTORY / "runs/demo", tmp_path / "demo")
    path = tmp_path / "report.json"
    earmark.evaluate(
        results_directory,
        times=GOLDEN_DIRECTORY / "times.tsv",
        against=other_run if name == "comparison" else None,
        resamples=50,
    ).save(path)
    actual = flatten_json(read_json(path))
    expected = flatten_json(read_json(EXPECTED_DIRECTORY / f"{name}.json"))
    assert list(actual) == list(expected)
    assert actual == pytest.approx(expected, abs=1e-6)


def test_train_reads_answers_including_damaged_recording(recordings_directory, results_directory):
    """`click` is answered only after the damaged file's gap, which seeking would overshoot."""
    expected = read_json(EXPECTED_DIRECTORY / "reviewed-training.json")
    load_model("hierarchy").detect_all(recordings_directory, results_directory)  # updates paths
    model = earmark.train(
        recordings_directory, expected["tags"], reviewed=results_directory, steps=3, rounds=1
    )
    examples = {row.label: row.examples for row in model.report}
    assert examples == expected["examples"]
    assert examples["click"] == examples["warble"] == 1


def test_group_round_trip_preserves_members(tmp_path):
    group = earmark.load_group(GOLDEN_DIRECTORY / "people.group")
    assert list(group.people) == ["ann", "bo", "cy"]
    group.save(path := tmp_path / "saved.group")
    metadata, *arrays = read_archive(path)
    expected_metadata, *expected_arrays = read_archive(GOLDEN_DIRECTORY / "people.group")
    assert arrays == expected_arrays
    new_fields = {"version": 2, "digests": {}}
    assert json.loads(metadata[1]) == json.loads(expected_metadata[1]) | new_fields


def test_group_reproduces_recorded_verdicts():
    verdicts = (
        earmark.load_group(GOLDEN_DIRECTORY / "people.group")
        .check(GOLDEN_DIRECTORY / "voices")
        .verdicts
    )
    expected = read_json(EXPECTED_DIRECTORY / "people.json")
    assert list(verdicts) == list(expected)
    for filename, expected_row in expected.items():
        row = {field: getattr(verdicts[filename], field) for field in expected_row}
        assert row == pytest.approx(expected_row, abs=0.01)


def run_find_words(output_directory, **options):
    vocabulary = read_json(GOLDEN_DIRECTORY / "words/inputs.json")["vocabulary"]
    model = GOLDEN_DIRECTORY / "words/acoustic-model"
    earmark.find_words(
        GOLDEN_DIRECTORY / "words/speech", vocabulary, output_directory, model=model, **options
    )


def test_word_detector_reproduces_recorded_scores(tmp_path):
    run_find_words(tmp_path / "words", detector=GOLDEN_DIRECTORY / "words.detector")
    rows, expected = (
        read_tsv(tmp_path / "words/words.tsv"),
        read_tsv(EXPECTED_DIRECTORY / "words.tsv"),
    )
    assert list(rows[0]) == list(expected[0])
    for row, expected_row in zip(rows, expected, strict=True):
        assert (row["filename"], row["heard"]) == (expected_row["filename"], expected_row["heard"])
        assert float(row["score"]) == pytest.approx(
            float(expected_row["score"]), abs=SCORE_TOLERANCE
        )


def test_new_word_detector_has_same_members(tmp_path):
    transcripts = read_json(GOLDEN_DIRECTORY / "words/inputs.json")["transcripts"]
    run_find_words(tmp_path / "words", transcripts=transcripts)
    metadata, *arrays = read_archive(tmp_path / "words/words.detector")
    expected_metadata, *expected_arrays = read_archive(GOLDEN_DIRECTORY / "words.detector")
    stored = json.loads(metadata[1])
    assert stored.pop("acoustic_model")["name"] == "acoustic-model"
    assert stored == json.loads(expected_metadata[1]) | {"version": 2}
    assert [(name, np.load(io.BytesIO(content)).shape) for name, content in arrays] == [
        (name, np.load(io.BytesIO(content)).shape) for name, content in expected_arrays
    ]
