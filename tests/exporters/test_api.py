import errno
import shutil
import sys

import pytest

import earmark
from earmark.exporters.formats import EXPORT_FORMATS
from earmark.storage.results import open_results
from tests.helpers import invoke_cli, read_exported_files, run_command
from tests.reporting.helpers import RecordingSpec, write_results
from tests.storage.helpers import copy_test_recordings


def test_export_applies_new_threshold_without_audio(model, demo_directory, tmp_path):
    audio_directory = copy_test_recordings(demo_directory, tmp_path / "in", 6)
    expected = {}
    for name, threshold in ("low", 0), ("mixed", {None: 0, "bark": 1}):
        model.with_threshold(threshold).detect_all(
            audio_directory, tmp_path / name, formats="raven"
        )
        expected[name] = read_exported_files(tmp_path / name)
    assert expected["low"] != expected["mixed"]
    directory = tmp_path / "out"
    initial_event_count = model.with_threshold(0.9).detect_all(audio_directory, directory).events
    shutil.rmtree(audio_directory)

    assert earmark.export(directory, threshold=0, formats="raven").events > initial_event_count
    assert read_exported_files(directory) == expected["low"]
    assert run_command("export", directory, "--threshold", "bark=1").returncode == 0
    assert read_exported_files(directory) == expected["mixed"]


@pytest.mark.parametrize("failure", ["unknown format", "no pyarrow", "blocked path", "full disk"])
def test_failed_export_changes_nothing(tmp_path, monkeypatch, failure):
    def raise_disk_full(source):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_results(tmp_path, RecordingSpec("a.wav", None, 1, [(1, 2)]))
    earmark.summarize(tmp_path).save(tmp_path / "summary.tsv")
    format_name = {"unknown format": "ravn", "no pyarrow": "parquet"}.get(failure, "raven")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    if failure == "blocked path":
        (tmp_path / "raven.selections.txt").mkdir()
    elif failure == "full disk":
        monkeypatch.setitem(EXPORT_FORMATS, "raven", raise_disk_full)
    expected_files = read_exported_files(tmp_path)

    result = invoke_cli("export", tmp_path, "--threshold", "0.95", "--format", format_name)

    assert result.returncode == 1
    assert read_exported_files(tmp_path) == expected_files
    with open_results(tmp_path) as results:
        assert (results.run.thresholds, results.run.formats) == ((0.5, 0.5), ("tsv",))


def test_inconsistent_requires_model_with_subclasses(exported_directory):
    with pytest.raises(earmark.EarmarkError, match="requires a model with subclasses"):
        earmark.export(exported_directory, inconsistent=True)
