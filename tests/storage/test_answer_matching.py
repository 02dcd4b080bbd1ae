import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from earmark import EarmarkError
from earmark.audio.discovery import create_recording
from earmark.audio.fingerprint import sample_file
from earmark.core.annotations import Bag
from earmark.datasets.review_labels import load_review_labels
from earmark.datasets.synthetic import RATE_HZ, make_scene
from earmark.review.queues import QueueFilter
from earmark.review.service import ReviewService
from tests.helpers import add_guano_metadata, assert_command_failed, read_tsv, run_command
from tests.storage.helpers import REVIEW_REMARKS, REVIEWED_FILENAME, read_review_remarks


@pytest.mark.parametrize("change", ["none", "scores added", "file renamed", "metadata edited"])
def test_answers_still_apply_after_rerun(reviewed_run, model, change):
    path = reviewed_run.audio_directory / REVIEWED_FILENAME
    if change == "file renamed":
        path.rename(path.with_name("x.wav"))
    if change == "metadata edited":
        add_guano_metadata(path, Note="checked")
    model.detect_all(path.parent, reviewed_run.directory, scores=change == "scores added")
    assert read_review_remarks(reviewed_run.directory) == REVIEW_REMARKS


def test_answers_are_ignored_while_file_has_other_audio(reviewed_run, model, caplog):
    path = reviewed_run.audio_directory / REVIEWED_FILENAME
    original_content = path.read_bytes()
    make_scene(np.random.default_rng(4), 30, 5).write_wav(path)
    model.detect_all(path.parent, reviewed_run.directory)
    assert not read_review_remarks(reviewed_run.directory)
    assert "answers are kept but not used" in caplog.text
    path.write_bytes(original_content)
    model.detect_all(path.parent, reviewed_run.directory)
    assert read_review_remarks(reviewed_run.directory) == REVIEW_REMARKS


def mute_interval(path, onset_s, offset_s):
    """Zero the samples of an interval in place, and keep the size and the modification time."""
    content, file_stat = bytearray(path.read_bytes()), path.stat()
    start, stop = (44 + 2 * round(time_s * RATE_HZ) for time_s in (onset_s, offset_s))
    content[start:stop] = bytes(stop - start)
    path.write_bytes(content)
    os.utime(path, ns=(file_stat.st_atime_ns, file_stat.st_mtime_ns))


def test_muted_event_is_no_longer_confirmed(reviewed_run, model, caplog):
    path, event = reviewed_run.audio_directory / REVIEWED_FILENAME, reviewed_run.items[1].event
    sampled_digest = sample_file(str(path)).digest
    mute_interval(path, event.onset_s - 0.1, event.offset_s + 0.1)
    assert sample_file(str(path)).digest == sampled_digest
    assert model.detect_all(path.parent, reviewed_run.directory).new == 1
    events = read_tsv(reviewed_run.directory / "events.tsv")
    is_muted = events.onset.between(event.onset_s - 0.05, event.onset_s + 0.05)
    assert events[is_muted & (events.filename == REVIEWED_FILENAME)].empty
    assert "answers are kept but not used" in caplog.text


def test_recordings_with_equal_samples_do_not_share_answers(reviewed_run, model, tmp_path):
    other_path = tmp_path / "other" / REVIEWED_FILENAME
    other_path.parent.mkdir()
    (reviewed_run.audio_directory / REVIEWED_FILENAME).copy(other_path)
    mute_interval(other_path, 1, 1.01)
    model.detect_all(other_path.parent, tmp_path / "next", reviewed=reviewed_run.directory)
    assert not read_review_remarks(tmp_path / "next")
    bag = Bag(create_recording(other_path, None), frozenset())
    assert load_review_labels(reviewed_run.directory).apply_to_bags([bag])[0] == bag


def test_answers_are_not_imported_across_time_expansions(reviewed_run, model, tmp_path):
    options = {"reviewed": reviewed_run.directory, "time_expansion": 2}
    model.detect_all(reviewed_run.audio_directory, tmp_path / "next", **options)
    assert not (tmp_path / "next/checked").exists()
    with pytest.raises(EarmarkError, match="`time_expansion` 2"):
        model.detect_all(reviewed_run.audio_directory, tmp_path / "next")


def test_answers_are_imported_into_run_of_another_model(reviewed_run, demo_directory, tmp_path):
    audio_directory, new_directory = reviewed_run.audio_directory, tmp_path / "next"
    arguments = "detect", demo_directory / "demo.model", audio_directory, "-o", new_directory
    assert_command_failed(run_command(*arguments, "--reviewed", audio_directory), "no results")
    assert run_command(*arguments, "--reviewed", reviewed_run.directory).returncode == 0
    assert read_review_remarks(new_directory) == REVIEW_REMARKS

    service = ReviewService(new_directory)
    queued_keys = {
        item.key[1:] for item in service.get_queue("teach", QueueFilter(filename="_0500"), 999)
    }
    assert queued_keys
    assert queued_keys.isdisjoint(item.key[1:] for item in reviewed_run.items)

    rejected_item = reviewed_run.items[0]
    service.submit_answer(rejected_item.key, "yes")
    bags = load_review_labels([new_directory, reviewed_run.directory]).apply_to_bags([])
    assert sum(len(bag.confirmed_events) for bag in bags) == 5  # the later "yes" takes precedence


def test_answers_for_another_channel_are_not_imported(reviewed_run, model, tmp_path):
    with pytest.raises(EarmarkError, match="are for all channels"):
        model.detect_all(
            reviewed_run.audio_directory,
            tmp_path / "next",
            channel=1,
            reviewed=reviewed_run.directory,
        )


def review_scene(model, tmp_path, names, answer_type, **options):
    """Detect in copies of a scene that differ by 10 ms of silence, and answer in the last one."""
    scene = make_scene(np.random.default_rng(3), 12, 3)
    for index, name in enumerate(names):
        scene.write_wav(tmp_path / "in" / name)
        mute_interval(tmp_path / "in" / name, 1 + index, 1.01 + index)
    model.detect_all(tmp_path / "in", tmp_path / "out", **options)
    service = ReviewService(tmp_path / "out")
    (item,) = service.get_queue("surest", QueueFilter(filename=names[-1]), 1)
    if answer_type == "added":
        service.add_event((item.handle, 4.0, 4.5, "click"))
    else:
        service.submit_answer(item.key, "yes")
    service.write_tables()
    return tmp_path / "in", tmp_path / "out"


def list_answered_names(directory):
    events = read_tsv(directory / "events.tsv")
    return events.filename[events.remark.isin(REVIEW_REMARKS)].tolist()


def truncate_digests(directory):
    """Keep only the sampled digests, and forget the frame scores' digests, as version 1 did."""
    for name, table in ("results", "recordings"), ("answers", "answers"):
        with closing(sqlite3.connect(directory / f"{name}.sqlite")) as connection, connection:
            connection.execute(
                f"UPDATE {table} SET digest = substr(digest, 1, length(digest) - 33)"
            )
            if name == "results":
                connection.execute("DELETE FROM written WHERE round IS NULL")


@pytest.mark.parametrize("change", ["muted", "metadata edited"])
def test_added_event_follows_samples(model, tmp_path, change):
    audio_directory, directory = review_scene(model, tmp_path, ["a.wav"], "added")
    if change == "muted":
        mute_interval(audio_directory / "a.wav", 3.9, 4.6)
    else:
        add_guano_metadata(audio_directory / "a.wav", Note="checked")
    model.detect_all(audio_directory, directory)
    assert list_answered_names(directory) == ([] if change == "muted" else ["a.wav"])


@pytest.mark.parametrize("answer_type", ["added", "confirmed"])
@pytest.mark.parametrize("names", [("a.wav", "b.wav"), ("a/x.wav", "b/x.wav")])
def test_version_1_recordings_that_collide_keep_their_own_answers(
    model, tmp_path, names, answer_type
):
    audio_directory, directory = review_scene(model, tmp_path, names, answer_type, scores=True)
    truncate_digests(directory)
    assert len({sample_file(str(audio_directory / name)).digest for name in names}) == 1
    (tmp_path / "all").mkdir()
    audio_directory = audio_directory.rename(tmp_path / "all/2024")

    model.detect_all(audio_directory / names[0], tmp_path / "other", reviewed=directory)
    assert list_answered_names(tmp_path / "other") == []
    model.detect_all(tmp_path / "all", tmp_path / "new", reviewed=directory)
    assert list_answered_names(tmp_path / "new") == [f"2024/{names[1]}"]
    assert model.detect_all(tmp_path / "all", directory).new == 0
    assert list_answered_names(directory) == [f"2024/{names[1]}"]
    assert (directory / f"scores/2024/{names[1]}.tsv").exists()
    assert not (directory / "edited").exists()


@pytest.mark.parametrize("answer_type", ["added", "confirmed"])
def test_answers_of_replaced_version_1_file_do_not_move_to_collision(model, tmp_path, answer_type):
    audio_directory, directory = review_scene(model, tmp_path, ["a.wav", "b.wav"], answer_type)
    truncate_digests(directory)
    make_scene(np.random.default_rng(4), 5, 1).write_wav(audio_directory / "b.wav")
    model.detect_all(audio_directory, directory)
    assert list_answered_names(directory) == []


def test_identical_files_keep_their_own_answers_after_move(model, tmp_path):
    audio_directory, directory = review_scene(model, tmp_path, ["b/x.wav"], "confirmed")
    shutil.copytree(audio_directory / "b", audio_directory / "a")
    model.detect_all(audio_directory, directory)
    (tmp_path / "all").mkdir()
    audio_directory.rename(tmp_path / "all/2024")
    model.detect_all(tmp_path / "all", directory)
    assert list_answered_names(directory) == ["2024/b/x.wav"]
