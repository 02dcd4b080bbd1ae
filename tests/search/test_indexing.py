import pickle
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import earmark
from earmark.search import indexing
from earmark.storage.index import open_index_database
from tests.cli.helpers import run_without_train_extra
from tests.helpers import assert_command_failed, invoke_cli, read_exported_files, read_tsv
from tests.search.helpers import (
    RECORDING_COUNT,
    find_true_event,
    synthesize_recording,
    write_audio,
)


def read_chunks(directory):
    with open_index_database(directory) as database:
        return database.read_chunks(entry.id for entry in database.list_entries())


def test_clusters_separate_the_planted_calls(archive):
    events = read_tsv(archive.index_directory / "events.tsv")
    events["truth"] = [
        (event := find_true_event(archive.events_by_name, row.filename, row.onset, row.offset))
        and event.label
        for row in events.itertuples()
    ]
    labels_by_cluster = events.dropna().groupby("cluster").truth.agg(set)
    assert set(map(len, labels_by_cluster)) == {1}
    assert set().union(*labels_by_cluster) == {"bark", "chirp", "trill"}
    assert set(read_tsv(archive.index_directory / "clusters.tsv").cluster) == set(events.cluster)


def test_interrupted_run_resumes_to_the_same_index(archive, tmp_path, monkeypatch):
    def store_and_interrupt(*arguments):
        store_chunks(*arguments)
        raise KeyboardInterrupt

    store_chunks = indexing._store_chunks
    earmark.build_index(sorted(archive.audio_directory.iterdir())[3:5], tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(indexing, "_store_chunks", store_and_interrupt)
        result = invoke_cli("index", archive.audio_directory, "-o", tmp_path)
    assert result.returncode == 130
    assert "Run the command again to resume" in result.stderr
    assert earmark.build_index(archive.audio_directory, tmp_path).new == RECORDING_COUNT - 2
    assert read_chunks(tmp_path) == read_chunks(archive.index_directory)
    actual, expected = map(read_exported_files, (tmp_path, archive.index_directory))
    assert all(actual[name] == expected[name] for name in expected if str(name).endswith(".tsv"))


def test_only_new_and_changed_files_are_embedded_again(tmp_path):
    audio_directory, directory = tmp_path / "audio", tmp_path / "index"
    for index in range(2):
        write_audio(audio_directory / f"{index}.wav", synthesize_recording(index, {}, 1)[0])
    write_audio(audio_directory / "silent.wav", np.zeros(16_000))
    (audio_directory / "broken.wav").write_bytes(b"not audio")
    tally = earmark.build_index(audio_directory, directory)
    assert (tally.new, "broken.wav" in tally.problems) == (3, True)
    (audio_directory / "moved").mkdir()
    (audio_directory / "0.wav").rename(audio_directory / "moved/0.wav")
    assert earmark.build_index(audio_directory, directory).new == 0
    write_audio(audio_directory / "1.wav", synthesize_recording(9, {}, 1)[0])
    assert earmark.build_index(audio_directory, directory).new == 1
    names = read_tsv(directory / "recordings.tsv").filename.tolist()
    assert names == ["1.wav", "moved/0.wav", "silent.wav"]
    chunks = read_chunks(directory)
    assert len(chunks) == 3
    (directory / "index.sqlite").unlink()
    assert earmark.build_index(audio_directory, directory).new == 3
    assert read_chunks(directory) == chunks


def test_index_of_digital_silence_has_no_hits(archive, tmp_path):
    earmark.build_index(write_audio(tmp_path / "silent.wav", np.zeros(16_000)), tmp_path / "index")
    tally = earmark.search_index(tmp_path / "index", archive.example_directory, tmp_path / "out")
    assert (tally.recordings, tally.events) == (1, 0)


def test_task_gives_the_same_chunks_after_pickling(archive, tmp_path, monkeypatch):
    def map_with_copy(task, *arguments, **options):
        return map_recordings(pickle.loads(pickle.dumps(task)), *arguments, **options)

    map_recordings = indexing.map_recordings
    monkeypatch.setattr(indexing, "map_recordings", map_with_copy)
    earmark.build_index(next(archive.audio_directory.iterdir()), tmp_path)
    (chunk,) = read_chunks(tmp_path)
    assert chunk in read_chunks(archive.index_directory)


def test_indexing_needs_no_pytorch(archive, tmp_path):
    result = run_without_train_extra("index", archive.example_directory / "bark", "-o", tmp_path)
    assert result.returncode == 0, result.stderr
    assert "Recordings: 1 " in result.stdout


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--band 100 4000", "to 8000 Hz at 100 frames per second"),
        ("--frame-rate 200", "Omit --band and --frame-rate"),
        ("--channel 1", "not for channel 1"),
        ("--time-expansion 10", "--time-expansion unset, not 10"),
        ("--encoder model.onnx", "an index without an encoder"),
    ],
)
def test_options_that_contradict_the_index_are_rejected(archive, options, expected_message):
    arguments = archive.audio_directory, "-o", archive.index_directory, *options.split()
    assert_command_failed(invoke_cli("index", *arguments), expected_message)


def test_index_does_not_replace_other_content(archive, model, tmp_path):
    clip_directory = archive.example_directory / "bark"
    (tmp_path / "index.sqlite").write_text("the user's file")
    with pytest.raises(earmark.EarmarkError, match="would be overwritten"):
        earmark.build_index(clip_directory, tmp_path)
    assert (tmp_path / "index.sqlite").read_text() == "the user's file"
    model.detect_all(clip_directory, tmp_path / "out")
    with pytest.raises(earmark.EarmarkError, match="output of `earmark detect`"):
        earmark.build_index(clip_directory, tmp_path / "out")
    with pytest.raises(earmark.EarmarkError, match="output of `earmark index`"):
        earmark.search_index(archive.index_directory, clip_directory, archive.index_directory)


@pytest.mark.parametrize(
    ("statement", "expected_message"),
    [
        ("PRAGMA user_version = 99", "from a newer earmark"),
        ("UPDATE settings SET json = json_set(json, '$.backbone', 'abc')", "another backbone"),
        ("UPDATE settings SET json = '{}'", "invalid settings"),
    ],
)
def test_incompatible_index_is_rejected(archive, tmp_path, statement, expected_message):
    directory = shutil.copytree(archive.index_directory, tmp_path / "index")
    with closing(sqlite3.connect(directory / "index.sqlite", autocommit=True)) as connection:
        connection.execute(statement)
    with pytest.raises(earmark.EarmarkError, match=expected_message):
        earmark.search_index(directory, archive.example_directory, tmp_path / "out")
