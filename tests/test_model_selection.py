import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from sklearn.metrics import roc_auc_score

import earmark
from earmark import EarmarkError, model_selection
from earmark.datasets.synthetic import make_scene
from earmark.training.api import train_model
from tests.features.helpers import save_spectrum_onnx, save_tone_classifier
from tests.helpers import invoke_cli, read_exported_files, read_tsv
from tests.training.teacher.helpers import write_tones

FAST_OPTIONS = {"method": "mi-svm", "C": 0.003, "components": 8}


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """Six sites on four days, with a tag that is on one recording only, and an empty file."""
    directory, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    tag_rows, event_rows = [], []
    for index in range(48):
        name = f"site{index % 6}/2024050{1 + index // 12}_0500{index:02}.wav"
        scene = make_scene(rng, 4, class_count=index // 6 % 3)
        scene.write_wav(directory / "in" / name)
        tags = [*scene.tags, "rare"] if index == 7 else scene.tags
        tag_rows.append((name, ";".join(tags), f"P{index % 5}"))
        event_rows += [(name, event.onset_s, event.offset_s, event.label) for event in scene.events]
    (directory / "in/bad.wav").touch()
    tag_rows.append(("bad.wav", "", "P0"))
    tag_table = pd.DataFrame(tag_rows, columns=["filename", "tags", "Plot"])
    tag_table.to_csv(directory / "tags.csv", index=False)
    event_table = pd.DataFrame(event_rows, columns=["filename", "onset", "offset", "event_label"])
    event_table.to_csv(directory / "times.csv", index=False)
    return directory


def get_annotation_arguments(data_directory):
    return "--tags", data_directory / "tags.csv", "--times", data_directory / "times.csv"


def invoke_crossval(data_directory, output_directory, cost=0.003):
    inputs = data_directory / "in", *get_annotation_arguments(data_directory)
    options = "--method", "mi-svm", "--components", 8, "-C", cost
    return invoke_cli("crossval", *inputs, *options, "-o", output_directory)


@pytest.fixture(scope="module")
def finished_run(data_directory, tmp_path_factory):
    """The output directory and the result of one `earmark crossval` command."""
    directory = tmp_path_factory.mktemp("crossval")
    result = invoke_crossval(data_directory, directory)
    assert result.returncode == 0, result.stderr
    return directory, result


@pytest.fixture
def results_copy(finished_run, tmp_path):
    return shutil.copytree(finished_run[0], tmp_path / "results")


def test_command_writes_results_and_evaluation(data_directory, finished_run):
    directory, result = finished_run
    assert "psds1" in result.stdout
    assert "bad.wav" in result.stderr
    assert list(read_tsv(directory / "problems.tsv").filename) == ["bad.wav"]
    probabilities = read_tsv(directory / "recordings.tsv", index_col=0)
    tags = pd.read_csv(data_directory / "tags.csv", index_col=0).tags.str.get_dummies(";")
    expected_auc = roc_auc_score(tags.hiss[probabilities.index], probabilities.hiss)
    auc = json.loads((directory / "evaluation.json").read_text())["labels"]["hiss"]["auc"]["value"]
    assert auc == pytest.approx(expected_auc, abs=0.01)
    assert auc > 0.8
    assert "in only one fold (1): rare" in result.stderr
    assert "rare" not in probabilities


def test_evaluate_command_reproduces_the_evaluation(data_directory, finished_run, tmp_path):
    directory, _ = finished_run
    arguments = *get_annotation_arguments(data_directory), "-o", tmp_path
    result = invoke_cli("evaluate", directory, *arguments)
    assert result.returncode == 0, result.stderr
    expected = json.loads((directory / "evaluation.json").read_text())
    assert json.loads((tmp_path / "evaluation.json").read_text()) == expected


def test_events_match_detections_of_fold_models(data_directory, finished_run):
    directory, _ = finished_run
    models = {int(path.stem[-1]): earmark.load(path) for path in directory.glob("models/*.model")}
    expected = [
        (filename, event.label)
        for filename, fold in read_tsv(directory / "models/folds.tsv").itertuples(index=False)
        for event in models[fold].detect(data_directory / "in" / filename).events
    ]
    events = read_tsv(directory / "events.tsv")
    assert sorted(zip(events.filename, events.event_label, strict=True)) == sorted(expected)
    assert events.confidence.min() >= 0.5


def test_rerun_with_other_options_is_rejected(data_directory, results_copy):
    expected = read_exported_files(results_copy)
    result = invoke_crossval(data_directory, results_copy, cost=1)
    assert result.returncode == 1
    assert "other data or options" in result.stderr
    assert read_exported_files(results_copy) == expected


def test_results_with_unrecognized_fingerprint_stay_readable_and_are_not_overwritten(
    data_directory, results_copy
):
    with closing(sqlite3.connect(results_copy / "results.sqlite")) as connection, connection:
        connection.execute("UPDATE run SET json = json_set(json, '$.model', 'other')")
    expected = read_exported_files(results_copy)
    annotations = {"tags": data_directory / "tags.csv", "times": data_directory / "times.csv"}
    with pytest.raises(EarmarkError, match="another version of earmark"):
        earmark.crossval(data_directory / "in", out=results_copy, **annotations, **FAST_OPTIONS)
    assert earmark.export(results_copy).recordings == 48
    assert read_exported_files(results_copy) == expected


@pytest.mark.parametrize(
    ("group", "filename_pattern"), [("site", "(site.)"), ("day", "(2024....)"), ("plot", None)]
)
def test_training_sets_exclude_test_groups_and_strong_labels(
    data_directory, tmp_path, training_sets, group, filename_pattern
):
    inputs = data_directory / "in", data_directory / "tags.csv"
    options = {"times": data_directory / "times.csv", "group": group, "folds": 3, **FAST_OPTIONS}
    for _ in range(2):  # the second run loads the first run's models
        evaluation = earmark.crossval(*inputs, tmp_path, **options)

    folds = read_tsv(tmp_path / "models/folds.tsv").merge(pd.read_csv(inputs[1]))
    groups = folds.filename.str.extract(filename_pattern)[0] if filename_pattern else folds.Plot
    assert folds.fold.groupby(groups).nunique().max() == 1
    assert (evaluation.group_count, len(training_sets)) == (groups.nunique(), 3)
    for fold, dataset in enumerate(training_sets, 1):
        assert {r.name for r in dataset.bags} == set(folds.filename[folds.fold != fold])
        assert all(bag.events is None for bag in dataset.bags.values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "weather"}, "cannot group by"),
        ({"group": "day", "folds": 5}, "5 folds require .* only 4"),
        ({"times": {"20240501_050000.wav": [(1000, 1500, "hiss")]}}, "seconds"),
        ({"folds": 1}, "folds.? must be from 2"),
        ({"train_on_times": True}, "train.on.times.? requires .*times"),
        ({"reviewed": "results"}, "does not support .*reviewed"),
        ({"steps": 5}, "mi-svm does not support .*steps"),
    ],
)
def test_invalid_options_are_rejected(data_directory, tmp_path, options, message):
    inputs = data_directory / "in", data_directory / "tags.csv"
    with pytest.raises(EarmarkError, match=message):
        earmark.crossval(*inputs, tmp_path, **options, **FAST_OPTIONS)


def test_tags_come_from_times_and_interrupted_run_is_marked_unfinished(
    data_directory, tmp_path, monkeypatch, caplog
):
    times_path = data_directory / "times.csv"
    annotated_count = pd.read_csv(times_path).filename.nunique()

    def train_first_fold_only(config, dataset, *args):
        assert all(bag.events is None for bag in dataset.bags.values())
        test_count = annotated_count - len(dataset.bags)
        assert len(dataset.background) == 49 - test_count
        if list(tmp_path.glob("models/*.model")):
            raise KeyboardInterrupt
        return train_model(config, dataset, *args)

    monkeypatch.setattr(model_selection, "train_model", train_first_fold_only)
    options = {"times": times_path, "background": data_directory / "in", **FAST_OPTIONS}
    with pytest.raises(KeyboardInterrupt):
        earmark.crossval(data_directory / "in", None, tmp_path, **options)
    assert "hiss" in earmark.evaluate(tmp_path, times=times_path).labels
    assert "not finished" in caplog.text


@pytest.fixture
def training_sets(monkeypatch, finished_run):
    """The datasets that `crossval` would train on. A stored model replaces each training."""
    stored_model, datasets = earmark.load(next(finished_run[0].glob("models/*.model"))), []

    def record_training_set(config, dataset, *args):
        datasets.append(dataset)
        return stored_model

    monkeypatch.setattr(model_selection, "train_model", record_training_set)
    return datasets


@pytest.mark.parametrize("group", [None, "site"])
def test_no_copy_of_a_test_recording_is_trained_on(data_directory, tmp_path, training_sets, group):
    audio_directory = shutil.copytree(data_directory / "in", tmp_path / "in")
    tags = pd.read_csv(data_directory / "tags.csv", index_col=0, keep_default_na=False).tags[:48]
    (tmp_path / "background").mkdir()
    for name in tags.index:
        stem, (samples, rate_hz) = name[6:-4], soundfile.read(audio_directory / name, dtype="int16")
        soundfile.write(tmp_path / f"background/{stem}.flac", samples, rate_hz)
        if name.startswith(("site0", "site2")):
            copy_name = f"site{int(name[4]) + 1}/{stem}.flac"
            soundfile.write(audio_directory / copy_name, samples, rate_hz)
            tags[copy_name] = tags[name]
    options = {"group": group, "background": tmp_path / "background", **FAST_OPTIONS}
    tags_by_name = {name: list(filter(None, cell.split(";"))) for name, cell in tags.items()}
    evaluation = earmark.crossval(audio_directory, tags_by_name, tmp_path / "out", **options)

    folds = read_tsv(tmp_path / "out/models/folds.tsv")
    stems = folds.filename.map(lambda name: Path(name).stem)
    assert len(training_sets) == 4
    for fold, dataset in enumerate(training_sets, 1):
        expected_stems = set(stems) - set(stems[folds.fold == fold])
        assert {Path(recording.name).stem for recording in dataset.bags} == expected_stems
        assert {Path(recording.name).stem for recording in dataset.background} == expected_stems
    if group:
        assert evaluation.group_count == 4


def test_resuming_identifies_the_encoder_by_its_weights(
    data_directory, tmp_path, monkeypatch, training_sets
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(model_selection, "load", lambda path, encoder: earmark.load(path))
    inputs = data_directory / "in", data_directory / "tags.csv", tmp_path / "out"
    options = {"encoder_rate_hz": 16_000, "folds": 2}
    for name in "a.onnx", "moved.onnx":
        earmark.crossval(*inputs, encoder=save_spectrum_onnx(tmp_path / name), **options)
    assert len(training_sets) == 2
    other_encoder = save_spectrum_onnx(tmp_path / "a.onnx", kernel_size=32)
    with pytest.raises(EarmarkError, match="other data or options"):
        earmark.crossval(*inputs, encoder=other_encoder, **options)


@pytest.mark.parametrize("option", ["teacher", "encoder"])
def test_resuming_rejects_another_class_list(
    data_directory, tmp_path, monkeypatch, training_sets, option
):
    monkeypatch.setattr(model_selection, "load", lambda path, encoder: earmark.load(path))
    classifier = save_tone_classifier(tmp_path / "classifier")
    (tmp_path / "classifier" / "tones_labels.txt").write_text("too\nshort\n")
    write_tones(tmp_path / "field" / "a.wav")
    inputs = data_directory / "in", data_directory / "tags.csv", tmp_path / "out"
    class_list = tmp_path / "classes.txt"
    options = {option: classifier, "class_list": class_list, "background": tmp_path / "field"}
    class_list.write_text("bark\nchirp\nc\nd\n")
    earmark.crossval(*inputs, folds=2, **options)
    class_list.write_text("chirp\nbark\nc\nd\n")
    with pytest.raises(EarmarkError, match="other data or options"):
        earmark.crossval(*inputs, folds=2, **options)


def test_raven_table_that_omits_recordings_cannot_replace_tags(data_directory, tmp_path):
    events = pd.read_csv(data_directory / "times.csv")
    columns = {
        "Selection": events.index + 1,
        "Begin Time (s)": events.onset,
        "End Time (s)": events.offset,
        "Begin Path": events.filename,
        "File Offset (s)": events.onset,
        "Annotation": events.event_label,
    }
    pd.DataFrame(columns).to_csv(raven_path := tmp_path / "raven.txt", sep="\t", index=False)
    audio_directory, options = data_directory / "in", {"times": raven_path, **FAST_OPTIONS}
    with pytest.raises(EarmarkError, match="the times have no row for"):
        earmark.crossval(audio_directory, None, tmp_path / "out", **options)
