"""Behaviour that mi-SVM and BP-MIL share, from audio to events."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import soundfile

import earmark
from earmark import EarmarkError
from earmark.datasets.synthetic import RATE_HZ
from earmark.utils.outputs import LOG_FILENAME
from tests.helpers import assert_command_failed, assert_same_events, invoke_cli, read_tsv
from tests.training.segmental.helpers import (
    compute_auc_and_localization_rate,
    make_scenes,
    train_on_two_scenes,
)

METHODS = ["mi-svm", "bp-mil"]


@pytest.fixture(scope="module", params=METHODS)
def segment_model_path(request, demo_directory, tmp_path_factory):
    path = tmp_path_factory.mktemp("segmental") / "m.model"
    inputs = demo_directory / "train", "--tags", demo_directory / "tags.csv"
    result = invoke_cli("train", *inputs, "--components", 32, "--method", request.param, "-o", path)
    assert result.returncode == 0, result.stderr
    assert ("C is" in result.stdout) == (request.param == "mi-svm")
    expected_names = {"m.model", "m.model.doubts.tsv", LOG_FILENAME}
    assert {entry.name for entry in path.parent.iterdir()} == expected_names
    return path


@pytest.fixture(scope="module")
def segment_model(segment_model_path):
    return earmark.load(segment_model_path)


def test_model_tags_and_localizes_unseen_scenes(segment_model, unseen_scenes):
    assert min(compute_auc_and_localization_rate(segment_model, unseen_scenes)) > 0.75


def test_listen_and_detect_all_agree_with_detect(segment_model, scene, tmp_path):
    model = pickle.loads(pickle.dumps(segment_model))  # as when it is sent to a cluster
    events = model.detect(scene.samples, RATE_HZ).events
    assert_same_events(model.listen(np.array_split(scene.samples, 97), RATE_HZ), events, 1e-9)
    scene.write_wav(tmp_path / "a.wav")
    model.detect_all(tmp_path / "a.wav", tmp_path / "out", scores=True, formats="raven")
    assert list(read_tsv(tmp_path / "out/events.tsv").event_label) == [e.label for e in events]
    assert read_tsv(tmp_path / "out/scores/a.wav.tsv").offset.iloc[-1] == 20
    model.plot(tmp_path / "a.wav", tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_integer_array_scores_like_wav_file(segment_model, scene, tmp_path):
    samples = (scene.samples * 32767).astype(np.int16)
    soundfile.write(tmp_path / "a.wav", samples, RATE_HZ)
    expected = segment_model.score(tmp_path / "a.wav").logits
    np.testing.assert_allclose(segment_model.score(samples, RATE_HZ).logits, expected, atol=1e-4)
    with pytest.raises(EarmarkError, match="full scale"):
        segment_model.score(samples.astype(np.int64), RATE_HZ)


def test_recording_probability_comes_from_highest_segment(segment_model, scene):
    peak_logits = segment_model.score(scene.samples, RATE_HZ).logits.max(axis=0)
    expected = segment_model.postprocessing.recording_calibration.compute_probabilities(peak_logits)
    probabilities = segment_model.detect(scene.samples, RATE_HZ).probabilities
    np.testing.assert_allclose(list(probabilities.values()), expected, rtol=1e-5)


@pytest.mark.parametrize("sample_count", [1, 100, 3 * RATE_HZ])
def test_silence_has_no_events(segment_model, sample_count):
    assert not segment_model.detect(np.zeros(sample_count), RATE_HZ).events


def test_detection_imports_no_training_library(segment_model_path, demo_directory):
    code = (
        "import sys, earmark; earmark.load(sys.argv[1]).detect(sys.argv[2]);"
        "assert not {'sklearn', 'torch', 'scipy'} & set(sys.modules)"
    )
    arguments = segment_model_path, demo_directory / "test/00.wav"
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)


def test_model_without_encoder_rejects_encoder_option(segment_model_path, tmp_path):
    result = invoke_cli("detect", segment_model_path, tmp_path, "-o", tmp_path, "--encoder", "a/b")
    assert_command_failed(result, "without an encoder")


def test_recording_is_kept_if_its_last_block_has_no_frames():
    rng = np.random.default_rng(0)
    audio = [rng.normal(size=2**20 + 100).astype(np.float32) for _ in range(2)]
    options = {"method": "bp-mil", "components": 4, "epochs": 1, "rate_hz": 48_000}
    assert earmark.train(audio, [["hum"], []], **options).report[0].examples == 1


def test_one_file_with_higher_sample_rate_does_not_widen_band(tmp_path):
    tags = {"9.wav": []}
    for index, scene in enumerate(make_scenes(9, seed=0)):
        scene.write_wav(tmp_path / f"{index}.wav")
        tags[f"{index}.wav"] = scene.tags
    soundfile.write(tmp_path / "9.wav", np.random.default_rng(0).normal(size=99_000) / 9, 44_100)
    model = earmark.train(tmp_path, tags, method="bp-mil", components=4, epochs=1)
    assert not model.detect(tmp_path / "1.wav").problems


@pytest.mark.parametrize("method", METHODS)
def test_two_recordings_give_usable_model_with_warnings(method, scene):
    model = train_on_two_scenes([["b"], ["a", "b"]], method=method, components=4)
    assert [row.warning.split(":")[0] for row in model.report] == ["not validated", "not learnable"]
    assert np.isfinite(model.score(scene.samples, RATE_HZ).logits).all()


def test_more_components_than_the_audio_supports_are_rejected():
    with pytest.raises(EarmarkError, match="1000 components"):
        train_on_two_scenes([["a"], []], method="mi-svm", components=1000)
