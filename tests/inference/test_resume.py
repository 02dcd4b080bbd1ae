import os
import shutil
from dataclasses import replace

import pytest

import earmark
from earmark import EarmarkError
from earmark.storage.results import open_results
from tests.helpers import (
    assert_command_failed,
    encode_media,
    read_exported_files,
    read_tsv,
    run_command,
)
from tests.storage.helpers import copy_test_recordings

DETECT_OPTIONS = {"scores": True, "formats": "raven"}


@pytest.fixture
def audio_directory(demo_directory, tmp_path):
    """The recordings 00.wav, 01.wav and 02.wav."""
    return copy_test_recordings(demo_directory, tmp_path / "in", 3)


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


def assert_matches_fresh_run(model, audio_directory, output_directory):
    fresh_directory = output_directory.with_name("fresh")
    model.detect_all(audio_directory, fresh_directory, **DETECT_OPTIONS)
    actual = read_exported_files(output_directory)
    assert actual == read_exported_files(fresh_directory)


def test_second_writer_is_rejected(model, model_path, audio_directory, output_directory):
    model.detect_all(audio_directory, output_directory, **DETECT_OPTIONS)
    with open_results(output_directory, writable=True):
        result = run_command("detect", model_path, audio_directory, "-o", output_directory)
        assert_command_failed(result, "another earmark")
        assert_command_failed(run_command("export", output_directory), "another earmark")
    assert_matches_fresh_run(model, audio_directory, output_directory)


def test_only_new_changed_and_repaired_files_are_analyzed(
    model, demo_directory, audio_directory, output_directory
):
    (audio_directory / "bad.wav").touch()
    assert model.detect_all(audio_directory, output_directory, **DETECT_OPTIONS).new == 3
    assert model.detect_all(audio_directory, output_directory, **DETECT_OPTIONS).new == 0
    previous_events = read_tsv(output_directory / "events.tsv").query("filename != '00.wav'")

    original_stat = (audio_directory / "01.wav").stat()
    for source, target in ("03", "00a"), ("04", "01"), ("05", "bad"):
        shutil.copy(demo_directory / f"test/{source}.wav", audio_directory / f"{target}.wav")
    # Only the content of 01.wav differs, not its size or modification time.
    os.utime(audio_directory / "01.wav", ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    (audio_directory / "02.wav").write_text("corrupt")

    assert model.detect_all(audio_directory, output_directory).new == 3
    assert_matches_fresh_run(model, audio_directory, output_directory)
    earmark.export(output_directory / "replaced/1")
    archived_events = read_tsv(output_directory / "replaced/1/events.tsv")
    assert archived_events.values.tolist() == previous_events.values.tolist() != []


def test_touched_and_copied_files_are_not_analyzed_again(model, audio_directory, output_directory):
    model.detect_all(audio_directory, output_directory, **DETECT_OPTIONS)
    os.utime(audio_directory / "00.wav", ns=(0, 0))
    assert model.detect_all(audio_directory, output_directory).new == 0
    copy_directory = audio_directory.copy(audio_directory.with_name("copy"))
    shutil.rmtree(audio_directory)
    assert model.detect_all(copy_directory, output_directory).new == 0
    assert_matches_fresh_run(model, copy_directory, output_directory)


def test_timestamp_format_updates_stored_results_and_stays(model, scene, tmp_path):
    audio_directory, directory = tmp_path / "in", tmp_path / "out"
    scene.write_wav(audio_directory / "01.05.2024 05h30.wav")
    model.detect_all(audio_directory, directory)
    assert model.detect_all(audio_directory, directory, timestamp_format="%d.%m.%Y %Hh%M").new == 0
    replace(scene, samples=scene.samples[1:]).write_wav(audio_directory / "02.05.2024 06h00.wav")
    model.detect_all(audio_directory, directory)
    clock_times = read_tsv(directory / "events.tsv").clock_time
    assert set(clock_times.str[:16]) == {"2024-05-01T05:30", "2024-05-02T06:00"}


@pytest.mark.parametrize("change", ["renamed", "replaced", "corrupted"])
def test_edited_score_table_is_kept_when_its_recording_changes(
    model, demo_directory, audio_directory, output_directory, change
):
    model.detect_all(audio_directory, output_directory, **DETECT_OPTIONS)
    table_path, audio_path = output_directory / "scores/01.wav.tsv", audio_directory / "01.wav"
    table_path.write_bytes(edited := table_path.read_bytes().replace(b"0.0", b"0.9", 1))
    if change == "renamed":
        audio_path.rename(audio_directory / "other.wav")
    else:
        other_audio = (demo_directory / "test/09.wav").read_bytes()
        audio_path.write_bytes(other_audio if change == "replaced" else b"corrupt")
    model.detect_all(audio_directory, output_directory)
    backups = read_exported_files(output_directory / "edited")
    assert backups == {"1/scores/01.wav.tsv": edited}


def test_missing_and_truncated_score_tables_are_regenerated(
    model, audio_directory, output_directory
):
    model.detect_all(audio_directory, output_directory)
    assert model.detect_all(audio_directory, output_directory, **DETECT_OPTIONS).new == 3
    (output_directory / "scores/01.wav.tsv").write_text("onset")
    assert model.detect_all(audio_directory, output_directory).new == 1
    assert (output_directory / "edited/1/scores/01.wav.tsv").read_text() == "onset"
    shutil.rmtree(output_directory / "edited")
    assert_matches_fresh_run(model, audio_directory, output_directory)


def test_moved_and_renamed_files_are_not_duplicated(model, audio_directory, output_directory):
    model.detect_all(audio_directory, output_directory, **DETECT_OPTIONS)
    moved_directory = audio_directory.rename(audio_directory.with_name("moved"))
    assert model.detect_all(moved_directory, output_directory).new == 0
    (moved_directory / "site").mkdir()
    (moved_directory / "00.wav").rename(moved_directory / "site/00.wav")
    (moved_directory / "01.wav").rename(moved_directory / "20240501_053000.wav")
    assert model.detect_all(moved_directory, output_directory).recordings == 3
    assert_matches_fresh_run(model, moved_directory, output_directory)


def test_results_of_deleted_and_omitted_files_are_kept(model, audio_directory, output_directory):
    model.detect_all(audio_directory, output_directory, **DETECT_OPTIONS)
    expected = read_exported_files(output_directory)
    (audio_directory / "00.wav").unlink()
    model.detect_all(audio_directory / "01.wav", output_directory)
    assert read_exported_files(output_directory) == expected


def test_incompatible_run_leaves_exports_unchanged(
    model, demo_directory, audio_directory, output_directory
):
    model.detect_all(audio_directory, output_directory, **DETECT_OPTIONS)
    expected = read_exported_files(output_directory)
    with pytest.raises(EarmarkError, match="another model"):
        replace(model, labels=tuple("abcde")).detect_all(audio_directory, output_directory)
    with pytest.raises(EarmarkError, match="all channels"):
        model.detect_all(audio_directory, output_directory, channel=1)
    with pytest.raises(EarmarkError, match=r'another "00\.wav"'):
        model.detect_all(demo_directory / "train", output_directory)
    (output_directory / "results.sqlite").write_text("corrupt" * 99)
    with pytest.raises(EarmarkError, match="not a database"):
        model.detect_all(audio_directory, output_directory)
    (output_directory / "results.sqlite").unlink()
    with pytest.raises(EarmarkError, match="would be overwritten"):
        model.detect_all(audio_directory, output_directory)
    assert read_exported_files(output_directory) == expected


def test_file_from_another_recorder_at_same_path_is_rejected(
    model, scene, tmp_path, output_directory
):
    path = tmp_path / "20240501_053000.wav"
    encode_media(path, scene.samples, "pcm_s16le", artist="AudioMoth 1")
    model.detect_all(path, output_directory)
    encode_media(path, scene.samples, "pcm_s16le", artist="AudioMoth 2")
    with pytest.raises(EarmarkError, match="by AudioMoth 1, but that file is now by AudioMoth 2"):
        model.detect_all(path, output_directory)


def test_runs_on_single_sites_keep_site_names(model, demo_directory, tmp_path, output_directory):
    for site, name in ("north", "00.wav"), ("south", "01.wav"):
        site_directory = tmp_path / "in" / site
        site_directory.mkdir(parents=True)
        shutil.copy(demo_directory / "test" / name, site_directory)
        model.detect_all(site_directory, output_directory)
    assert list(earmark.summarize(output_directory).sites) == ["north", "south"]
    for directory in "in", "in/north":
        assert model.detect_all(tmp_path / directory, output_directory).new == 0
    names = list(read_tsv(output_directory / "recordings.tsv").filename)
    assert names == ["north/00.wav", "south/01.wav"]


def test_memory_card_and_its_copy_count_once(model, scene, tmp_path, output_directory):
    (tmp_path / "card").mkdir()
    encode_media(tmp_path / "card/1.wav", scene.samples, "pcm_s16le", artist="AudioMoth 1")
    shutil.copytree(tmp_path / "card", tmp_path / "archive/north")
    for directory in "card", "archive":
        assert model.detect_all(tmp_path / directory, output_directory).recordings == 1
