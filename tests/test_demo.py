import re

import matplotlib.image
import pytest

import earmark
from earmark import EarmarkError
from earmark.datasets.synthetic import write_demo_dataset
from earmark.demo import DEMO_DATASET_PATHS, MARKER_FILENAME, evaluate_demo, run_demo
from earmark.utils.outputs import LOG_FILENAME
from tests.helpers import GOLDEN_DIRECTORY, assert_command_failed, invoke_cli


@pytest.fixture(scope="module")
def stored_model():
    return earmark.load(GOLDEN_DIRECTORY / "demo.model")


def test_demo_trains_model_and_writes_its_files(tmp_path, monkeypatch):
    """The accuracy checks use the stored model, so a few training steps suffice here."""
    monkeypatch.setattr("earmark.demo.DEMO_STEP_COUNT", 10)
    result = invoke_cli("demo", "-o", tmp_path)
    assert result.returncode == 0, result.stderr
    model = earmark.load(tmp_path / "demo.model")
    assert model.labels == ("bark", "chirp", "engine", "hiss", "trill", "unknown bird")
    expected_names = {*DEMO_DATASET_PATHS, MARKER_FILENAME, LOG_FILENAME, "demo.model", "demo.png"}
    assert {path.name for path in tmp_path.iterdir()} == expected_names


def test_stored_model_finds_events_and_novel_bird(stored_model, tmp_path):
    dataset = write_demo_dataset(tmp_path, seed=0)
    result = evaluate_demo(stored_model, dataset, tmp_path / "demo.png")
    assert result.true_event_count == 73
    assert len(result.matches) >= 72
    assert result.detected_event_count - len(result.matches) <= 2
    assert max(result.median_onset_error_s, result.median_offset_error_s) < 0.025
    event = result.novel_event
    assert event.label == "unknown bird"
    assert event.general > 0.9 > 0.1 > event.specific
    assert matplotlib.image.imread(result.plot_path).std() > 0.1


def test_demo_overwrites_earlier_run_and_prints_novel_bird(stored_model, tmp_path, monkeypatch):
    monkeypatch.setattr("earmark.demo.train", lambda *args, **options: stored_model)
    (tmp_path / MARKER_FILENAME).touch()
    earlier_audio = write_demo_dataset(tmp_path, seed=1).novel_path.read_bytes()
    result = invoke_cli("demo", "-o", tmp_path)
    assert result.returncode == 0, result.stderr
    assert re.search(r"found 7[23] of the 73 events, and [0-2] false", result.stdout)
    assert re.search(r"unknown bird from \d", result.stdout)
    assert (tmp_path / "stranger.wav").read_bytes() != earlier_audio


def test_demo_keeps_edited_file_of_earlier_run(tmp_path):
    (tmp_path / MARKER_FILENAME).touch()
    write_demo_dataset(tmp_path, seed=0).tags_path.write_text("edited")
    assert_command_failed(invoke_cli("demo", "-o", tmp_path), "tags.csv", "exists")
    assert (tmp_path / "tags.csv").read_text() == "edited"


def test_demo_does_not_overwrite_user_file(tmp_path):
    (tmp_path / "tags.csv").write_text("user data")
    assert_command_failed(invoke_cli("demo", "-o", tmp_path), "tags.csv", "exists")
    assert (tmp_path / "tags.csv").read_text() == "user data"


def test_demo_does_not_write_into_user_directory(tmp_path):
    (tmp_path / "train").mkdir()
    with pytest.raises(EarmarkError, match='train" exists and is not an output of the demo'):
        run_demo(tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == ["train"]
