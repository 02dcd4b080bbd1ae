import resource
import signal
import subprocess
import time
from dataclasses import replace

import numpy as np
import pytest

import earmark
from earmark.audio.discovery import find_recordings
from earmark.datasets.synthetic import RATE_HZ
from earmark.inference.batch import detect_recordings
from earmark.parallel.executor import MAX_PENDING_RECORDING_COUNT
from earmark.storage.results import open_results
from tests.helpers import (
    assert_command_failed,
    build_command,
    read_exported_files,
    read_tsv,
    run_command,
)
from tests.storage.helpers import copy_test_recordings, count_stored_recordings

ARCHIVE_RECORDING_COUNT = 800  # the readable files of `large_dataset`
POLL_INTERVAL_S = 0.01


@pytest.fixture
def audio_directory(demo_directory, tmp_path):
    """The recordings 00.wav, 01.wav and 02.wav."""
    return copy_test_recordings(demo_directory, tmp_path / "in", 3)


@pytest.fixture(scope="module")
def expected_train_exports(model, demo_directory, tmp_path_factory):
    """The exports of an uninterrupted run on the demo's training recordings."""
    directory = tmp_path_factory.mktemp("expected")
    model.detect_all(demo_directory / "train", directory, scores=True, formats="raven")
    return read_exported_files(directory)


def restore_sigint_handler():
    """Reset SIGINT to SIG_DFL, because a background test run passes SIG_IGN to child processes."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def wait_for_progress(process, directory, previous_count):
    """Block until `process` has stored more than `previous_count` recordings, or has exited."""
    while count_stored_recordings(directory) <= previous_count and process.poll() is None:
        time.sleep(POLL_INTERVAL_S)


def test_tables_match_single_file_api(model, scene, tmp_path):
    name, directory = "site/-a: 鳥.wav", tmp_path / "out"
    path = tmp_path / "in" / name
    replace(scene, samples=np.tile(scene.samples, 5)[:-7]).write_wav(path)
    model.detect_all(tmp_path / "in", directory, scores=True)
    detection, scores = model.detect(path), model.score(path)

    events = read_tsv(directory / "events.tsv")
    assert list(events)[:5] == ["filename", "onset", "offset", "event_label", "confidence"]
    assert set(events.filename) == {name}
    assert list(events.event_label) == [event.label for event in detection.events]
    expected = [(event.onset_s, event.offset_s, event.confidence) for event in detection.events]
    np.testing.assert_allclose(events[["onset", "offset", "confidence"]], expected, atol=1e-4)

    recordings = read_tsv(directory / "recordings.tsv").set_index("filename")
    assert dict(recordings.iloc[0]) == pytest.approx(detection.probabilities, rel=1e-5)

    frames = read_tsv(directory / f"scores/{name}.tsv")
    assert list(frames.onset) == [0, *frames.offset[:-1]]
    assert frames.offset.iloc[-1] == pytest.approx(100 - 7 / RATE_HZ, abs=1e-6)
    np.testing.assert_allclose(frames[list(model.labels)], scores.values, atol=2e-7)
    assert read_tsv(directory / "problems.tsv").empty


def test_job_count_does_not_change_exports(model, demo_directory, tmp_path):
    for jobs in 1, 5:
        model.detect_all(demo_directory / "test", tmp_path / str(jobs), jobs=jobs)
    assert read_exported_files(tmp_path / "1") == read_exported_files(tmp_path / "5")


def test_unusual_filenames_get_distinct_outputs(model, scene, tmp_path):
    names = ["a b.wav", "-rf.wav", "http:x.wav", "x.wav", "x.flac", "s/x.wav", "鳥" * 83 + ".wav"]
    ignored_names = ["._x.wav", ".DS_Store", "notes.txt", "site.jpg", "$RECYCLE.BIN/x.wav"]
    for duration_s, name in enumerate(names + ignored_names, 1):
        samples = scene.samples[: duration_s * RATE_HZ]
        replace(scene, samples=samples).write_wav(tmp_path / "in" / name)
    directory = tmp_path / "out"
    tally = model.detect_all(tmp_path / "in", directory, scores=True, formats="raven")
    assert (tally.recordings, tally.problems) == (len(names), {})
    assert list(read_tsv(directory / "recordings.tsv").filename) == sorted(names)
    durations_s = [read_tsv(path).offset.iloc[-1] for path in directory.glob("scores/**/*.tsv")]
    assert sorted(durations_s) == [1, 2, 3, 4, 5, 6, 7]
    assert len(list(directory.glob("raven/**/*.txt"))) == len(names)


def test_new_threshold_applies_to_stored_results_with_warning(
    model, audio_directory, tmp_path, caplog
):
    directory = tmp_path / "out"
    default_event_count = model.detect_all(audio_directory, directory).events
    tally = model.detect_all(audio_directory, directory, threshold=1)
    assert (tally.new, tally.events) == (0, 0)
    assert "thresholds have changed" in caplog.text
    assert model.detect_all(audio_directory, directory).events == 0
    assert "still apply: bark=1" in caplog.text
    tally = model.detect_all(audio_directory, directory, threshold=0.5)
    assert tally.events == default_event_count > 0


def test_threshold_of_one_label_keeps_other_stored_thresholds(model, audio_directory, tmp_path):
    directory = tmp_path / "out"
    model.detect_all(audio_directory, directory)
    earmark.export(directory, threshold={"bark": 0.9, "chirp": 0.7})
    for threshold in {"chirp": 0.8}, None:
        model.detect_all(audio_directory, directory, threshold=threshold)
        with open_results(directory) as results:
            assert results.run.thresholds == (0.9, 0.8, 0.5, 0.5, 0.5)


def test_fingerprint_override_lets_two_models_share_directory(model, audio_directory, tmp_path):
    first_recording, *other_recordings = find_recordings(audio_directory)
    other_model = replace(model, bands_hz=model.bands_hz[::-1])
    assert other_model.fingerprint != model.fingerprint
    directory = tmp_path / "out"
    detect_recordings(model, [first_recording], directory, fingerprint="folds", mark_finished=False)
    with open_results(directory) as results:
        assert (results.run.model_fingerprint, results.run.finished) == ("folds", False)
    tally = detect_recordings(other_model, other_recordings, directory, fingerprint="folds")
    assert tally.recordings == 3
    with open_results(directory) as results:
        assert results.run.finished


def test_detect_all_reports_internal_error_and_continues(
    model, audio_directory, tmp_path, monkeypatch
):
    iter_scores = earmark.Model.iter_scores

    def fail_after_first_file(self, stream, mapper):
        if stream.name != "00.wav":
            raise KeyError(stream.name)
        return iter_scores(self, stream, mapper)

    monkeypatch.setattr(earmark.Model, "iter_scores", fail_after_first_file)
    tally = model.detect_all(audio_directory, tmp_path / "out")
    assert (tally.recordings, list(tally.problems)) == (1, ["01.wav", "02.wav"])


def test_invalid_files_among_thousands_are_reported(model, scene, tmp_path):
    valid_path, audio_directory = tmp_path / "valid.wav", tmp_path / "in"
    replace(scene, samples=scene.samples[:4000]).write_wav(valid_path)
    audio_directory.mkdir()
    names = [f"{index:04}.wav" for index in range(2200)]
    assert len(names) > MAX_PENDING_RECORDING_COUNT
    invalid_names = names[::110]
    for name, content in zip(invalid_names, ["", "not audio" * 500] * 10, strict=True):
        (audio_directory / name).write_text(content)
    for name in set(names) - set(invalid_names):
        (audio_directory / name).hardlink_to(valid_path)
    assert model.detect_all(audio_directory, tmp_path / "out").recordings == 2180
    assert len(read_tsv(tmp_path / "out/recordings.tsv")) == 2180
    problems = read_tsv(tmp_path / "out/problems.tsv")
    assert list(problems.filename) == invalid_names
    assert list(problems.problem) == ["the file is empty", "not audio, or too damaged to open"] * 10


def test_kills_at_random_times_do_not_change_exports(model_path, large_dataset, tmp_path):
    audio_directory, expected = large_dataset
    options = "--scores", "--format", "raven", "--jobs", 1
    command = build_command("detect", model_path, audio_directory, "-o", tmp_path, *options)
    rng, stored_counts = np.random.default_rng(0), []
    for attempt in range(20):
        with subprocess.Popen(
            command, stderr=subprocess.DEVNULL, preexec_fn=restore_sigint_handler
        ) as process:
            # Every second kill waits for progress, so that some kills interrupt the analysis.
            if attempt % 2 and stored_counts[-1] < ARCHIVE_RECORDING_COUNT:
                wait_for_progress(process, tmp_path, stored_counts[-1])
            time.sleep(rng.uniform(0, 0.1 if attempt % 2 else 0.7))
            process.send_signal(signal.SIGINT if attempt % 4 == 0 else signal.SIGKILL)
        stored_counts.append(count_stored_recordings(tmp_path))
    assert stored_counts == sorted(stored_counts)
    assert any(0 < count < ARCHIVE_RECORDING_COUNT for count in stored_counts)
    assert subprocess.run(command, capture_output=True).returncode == 3
    assert read_exported_files(tmp_path) == expected


def test_sigint_keeps_finished_recordings(model, model_path, large_dataset, tmp_path):
    audio_directory, expected = large_dataset
    directory = tmp_path / "out"
    options = "--scores", "--jobs", 1
    command = build_command("detect", model_path, audio_directory, "-o", directory, *options)
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, preexec_fn=restore_sigint_handler
    ) as process:
        wait_for_progress(process, directory, 0)
        process.send_signal(signal.SIGINT)
        assert (process.wait(), len(process.stderr.readlines())) == (130, 1)
    remaining_count = ARCHIVE_RECORDING_COUNT - count_stored_recordings(directory)
    assert 0 < remaining_count < ARCHIVE_RECORDING_COUNT
    assert "has not finished" in run_command("summary", directory, "-o", tmp_path / "s.tsv").stderr
    tally = model.detect_all(audio_directory, directory, scores=True, formats="raven")
    assert tally.new == remaining_count
    assert read_exported_files(directory) == expected


@pytest.mark.parametrize("max_file_bytes", [20_000, 70_000], ids=["at creation", "during the run"])
def test_full_disk_gives_one_line_error_and_run_resumes(
    model, model_path, demo_directory, expected_train_exports, tmp_path, max_file_bytes
):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    audio_directory = demo_directory / "train"
    arguments = "detect", model_path, audio_directory, "-o", tmp_path, "--scores"
    assert_command_failed(run_command(*arguments, preexec_fn=limit_file_size))
    model.detect_all(audio_directory, tmp_path, scores=True, formats="raven")
    assert read_exported_files(tmp_path) == expected_train_exports
