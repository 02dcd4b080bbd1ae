import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import earmark
from earmark import EarmarkError, Event
from earmark.datasets.synthetic import RATE_HZ
from earmark.features.front_end_selection import FREQUENCY_GRID_HZ
from earmark.incongruence.context import Context
from earmark.inference.audio_profile import AudioProfile
from earmark.inference.postprocessing import Calibration
from earmark.inference.provenance import Teacher
from earmark.training.initial_model import InitialModel
from earmark.training.net.transfer import branch
from tests.helpers import GOLDEN_DIRECTORY, assert_command_failed, invoke_cli
from tests.inference.scenes import has_time_overlap, make_sequence_scene
from tests.training.net.helpers import make_bag, make_dataset

MODEL_PATH = GOLDEN_DIRECTORY / "net.model"  # 79 to 8000 Hz
KEPT_LABELS = ("bark", "chirp", "engine", "hiss", "trill")
TEACHER = Teacher("first", "digest", "CC BY-NC-SA 4.0", ("bark",))


@pytest.fixture(scope="module")
def initial_model():
    return earmark.load(MODEL_PATH)


@pytest.fixture(scope="module")
def extended_model(tmp_path_factory):
    """The stored model with the label "clang", from audio without any other sound, in place."""
    rng, directory = np.random.default_rng(0), tmp_path_factory.mktemp("init")
    for index in range(20):
        label, names = ("clang", ["thud"] * 2) if index % 2 else ("none", [])
        scene = make_sequence_scene(rng, *names, duration_s=4)
        scene.write_wav(directory / f"audio/{label}/{index}.wav")
    path = shutil.copy(MODEL_PATH, directory)
    options = "--labels", "clang", "--steps", 100, "--rounds", 0
    options += "--background", directory / "audio/none"
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(branch, "REPLAYED_SOUND_COUNT", 30)
        result = invoke_cli("train", directory / "audio", *options, "--init", path, "-o", path)
    assert result.returncode == 0, result.stderr
    assert "Rows from the initial model (5): bark, chirp" in result.stdout
    return earmark.load(path)


def test_kept_labels_have_the_same_results(initial_model, extended_model, scene):
    assert extended_model.labels == ("bark", "chirp", "clang", "engine", "hiss", "trill")
    expected, actual = (m.detect(scene.samples, RATE_HZ) for m in (initial_model, extended_model))
    assert [event for event in actual.events if event.label != "clang"] == expected.events != []
    probabilities = {label: actual.probabilities[label] for label in KEPT_LABELS}
    assert probabilities == pytest.approx(expected.probabilities)
    assert extended_model.report[:2] + extended_model.report[3:] == initial_model.report
    assert extended_model.bands_hz[:2] + extended_model.bands_hz[3:] == initial_model.bands_hz


def test_added_label_is_detected_only_at_its_sound(extended_model):
    assert extended_model.report[2].field_events.count == 0
    rng = np.random.default_rng(1)
    for _ in range(3):
        scene = make_sequence_scene(rng, "chirp", "trill", "hiss", "thud", duration_s=10)
        events = extended_model.detect(scene.samples, RATE_HZ).events
        detected = [event for event in events if event.label == "clang"]
        assert {has_time_overlap(event, scene.events[-1]) for event in detected} == {True}


def test_failed_training_keeps_the_model_that_it_would_replace(tmp_path):
    path = shutil.copy(MODEL_PATH, tmp_path)
    for index in range(4):
        samples = np.random.default_rng(index).normal(0, 0.01, 192_000)
        label = ("bat", "none")[index % 2]
        if label == "bat":
            samples[90_000:99_000] += 0.5 * np.sin(1.5 * np.arange(9000)) * np.hanning(9000)
        (tmp_path / "audio" / label).mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / "audio" / label / f"{index}.wav", samples, 192_000)
    result = invoke_cli("train", tmp_path / "audio", "--labels", "bat", "--init", path, "-o", path)
    assert result.returncode == 1
    assert "analyses only 79 to 8000 Hz. Train a separate model" in result.stderr
    assert (tmp_path / "net.model").read_bytes() == MODEL_PATH.read_bytes()


@pytest.mark.parametrize(
    ("command", "filename", "options", "message"),
    [
        ("train", "hierarchy.model", [], "a model with a hierarchy"),
        ("train", "mi-svm.model", [], "trained with the method net"),
        ("train", "missing.model", [], "no model file"),
        ("train", "net.model", ["--method", "bp-mil"], "--init requires the method net"),
        ("train", "net.model", ["--parent", "bird"], "--parent needs the audio of all labels"),
        ("train", "net.model", ["--encoder", "x"], "--encoder needs the audio of all labels"),
        ("crossval", "net.model", [], "would leak test data"),
    ],
)
def test_unsupported_combination_is_rejected(tmp_path, command, filename, options, message):
    options = [*options, "--init", GOLDEN_DIRECTORY / filename, "-o", tmp_path / "out"]
    assert_command_failed(invoke_cli(command, tmp_path, *options), message)


def test_model_with_encoder_is_rejected(tmp_path):
    model = earmark.load(GOLDEN_DIRECTORY / "encoder.model", GOLDEN_DIRECTORY / "encoder.onnx")
    with pytest.raises(EarmarkError, match="a model with an encoder"):
        earmark.train(tmp_path, init=model)


def test_label_that_is_mostly_outside_the_band_gives_a_warning(initial_model, caplog):
    masks = [(low_hz < FREQUENCY_GRID_HZ) & (FREQUENCY_GRID_HZ < 12_000) for low_hz in (10, 7000)]
    InitialModel(initial_model, ["wide", "high"]).check_frequencies(np.array(masks))
    assert [message.split()[0] for message in caplog.messages] == ['"high"']


def test_rejections_of_a_kept_label_give_a_warning(initial_model, caplog):
    bag = make_bag("bark", negative_events=(Event(0, 1, "Hiss", 1), Event(0, 1, "bark", 1)))
    InitialModel.from_dataset(initial_model, make_dataset(bag))
    assert caplog.messages[-1].endswith("no tag or confirmed event: hiss")


def test_second_teacher_is_rejected(initial_model):
    annotations = SimpleNamespace(describe_teacher=lambda _: replace(TEACHER, digest="other"))
    dataset = replace(make_dataset(make_bag("wren")), teacher_annotations=annotations)
    with pytest.raises(EarmarkError, match='has the teacher "first"'):
        InitialModel.from_dataset(replace(initial_model, teacher=TEACHER), dataset)


@pytest.mark.parametrize("has_teacher", [False, True])
def test_merged_model_has_initial_spelling_provenance_and_new_decisions(initial_model, has_teacher):
    quiet, noisy = (0,) * 16, (0, -9) * 8
    model = replace(
        initial_model,
        teacher=TEACHER,
        audio_profile=AudioProfile((quiet,), 5, 20),
        context=Context({"bark": {"hiss": -2.0}}),
    )
    initial = InitialModel.from_dataset(model, make_dataset(make_bag("Trill"), make_bag("owl")))
    calibration = Calibration(2.0, (-4.0, 1.0))
    trained = replace(
        model,
        labels=("Trill", "owl"),
        bands_hz=model.bands_hz[:2],
        report=tuple(replace(model.report[0], label=label) for label in ("Trill", "owl")),
        postprocessing=replace(
            model.postprocessing,
            event_calibration=calibration,
            recording_calibration=calibration,
            thresholds=(0.25, 0.25),
        ),
        teacher=replace(TEACHER, labels=("Trill",)) if has_teacher else None,
        audio_profile=AudioProfile((noisy,), 7, 10),
        context=Context({"owl": {"Trill": -3.0}}),
    )
    merged = initial.merge_model(trained)
    assert merged.labels == ("bark", "chirp", "engine", "hiss", "owl", "trill")
    assert tuple(row.label for row in merged.report) == merged.labels
    assert merged.teacher == replace(TEACHER, labels=("bark", "trill")[: 1 + has_teacher])
    assert merged.audio_profile == AudioProfile((noisy, quiet), 7, 10)
    assert merged.context.log_ratios == {"bark": {"hiss": -2.0}, "owl": {"trill": -3.0}}
    config, indices = merged.postprocessing, np.array([5, 4])
    assert config.thresholds == (0.5, 0.5, 0.5, 0.5, 0.25, 0.25)
    midpoints = np.array([2, -0.5])  # the logits that `calibration` maps to 0.5
    probabilities = config.recording_calibration.compute_probabilities(midpoints, indices)
    confidences = config.event_calibration.compute_probabilities(midpoints - np.log(3) / 2, indices)
    assert [*probabilities, *confidences] == pytest.approx([0.5, 0.5, 0.25, 0.25])
