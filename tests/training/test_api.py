import inspect
import logging
import pydoc
import re
from dataclasses import fields
from types import SimpleNamespace

import numpy as np
import pytest

import earmark
from earmark import EarmarkError
from earmark.training.config import METHOD_CONFIGS
from earmark.training.feature_cache import FeatureCache
from earmark.training.loading import DatasetConfig

METHOD_OPTIONS = {field.name for config in METHOD_CONFIGS.values() for field in fields(config)}


def get_keyword_parameters(function):
    parameters = inspect.signature(function).parameters
    return {name: p for name, p in parameters.items() if p.kind is p.KEYWORD_ONLY}


def test_train_parameters_are_exactly_the_config_fields():
    parameters = inspect.signature(earmark.train).parameters
    dataset_options = {field.name for field in fields(DatasetConfig)}
    general_options = {"method", "init", "seed", "cache", "jobs", "cluster"}
    assert set(parameters) == dataset_options | general_options | METHOD_OPTIONS
    assert all(parameters[option].default is None for option in METHOD_OPTIONS)


def test_crossval_has_every_option_of_train_with_same_type_and_default():
    crossval_options = get_keyword_parameters(earmark.crossval)
    for option in "train_on_times", "folds":
        del crossval_options[option]
    assert crossval_options == get_keyword_parameters(earmark.train)


@pytest.mark.parametrize("name", ["train", "crossval"])
def test_every_parameter_is_typed_and_documented(name):
    function = getattr(earmark, name)
    args_section = inspect.getdoc(function).split("Args:")[1].split("Returns:")[0]
    headings = re.findall(r"^ {4}(\w[\w, ]*)(?::|,$)", args_section, re.MULTILINE)
    parameters = inspect.signature(function).parameters
    assert sorted(", ".join(headings).split(", ")) == sorted(parameters)
    assert all(parameter.annotation is not parameter.empty for parameter in parameters.values())
    assert "max_hours: float | None = None" in pydoc.plain(pydoc.render_doc(function))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "mi-svm", "steps": 5}, "mi-svm does not support .*steps"),
        ({"method": "net", "C": 5}, "net does not support .*(C|cost)"),
        ({"method": "mi-svm", "features": "G"}, "Try: F, M, F"),
        ({"method": "mi-svm", "overlap": 1}, "overlap.? must be from 0 to 0.95"),
        ({"method": "mi-svm", "C": float("nan")}, "(C|cost).? must be from"),
        ({"method": "bp-mil", "schedule": "slow"}, "Try: constant, falling"),
        ({"method": "mi-svm", "incomplete": True}, "incomplete.? requires the method net"),
        ({"method": "mi-svm", "parent": "bird"}, "parent.? requires the method net"),
        ({"method": "bp-mil", "hierarchy": []}, "hierarchy.? requires the method net"),
        ({"method": "bp-mil", "reviewed": "out"}, "reviewed.? requires the method net"),
        ({"hierarchy": [("wren", "bird")], "parent": "bird"}, "not both"),
        ({"max_hours": 0}, "more than 0"),
        ({"seed": -1}, "seed.? must be from 0"),
        ({"jobs": 0}, "jobs.? must be from 1"),
    ],
)
def test_invalid_option_is_rejected_before_any_file_is_read(tmp_path, options, message):
    with pytest.raises(EarmarkError, match=message):
        earmark.train(tmp_path / "missing", tmp_path / "missing.csv", **options)


@pytest.mark.parametrize(("tags", "message"), [(["dog"], "same tags"), ([], "has a tag")])
def test_train_rejects_tags_that_are_equal_for_all_recordings(tags, message):
    with pytest.raises(EarmarkError, match=message):
        earmark.train([np.ones(99)] * 3, [tags] * 3, rate_hz=16_000, method="bp-mil")


def test_labels_option_selects_output_classes(demo_directory):
    model = earmark.train(
        demo_directory / "train",
        demo_directory / "tags.csv",
        labels="Bark,hiss",
        max_hours=0.02,
        method="bp-mil",
        components=2,
        epochs=1,
    )
    assert model.labels == ("bark", "hiss")


def test_selected_labels_and_duration_are_logged_before_extraction(
    demo_directory, caplog, monkeypatch
):
    extract_features = FeatureCache.extract_features

    def interrupt_after_profiling(cache, recordings, extractor, *args, **options):
        if extractor.cache_key["extractor"] != "spectral-profile":
            raise KeyboardInterrupt
        return extract_features(cache, recordings, extractor, *args, **options)

    monkeypatch.setattr(FeatureCache, "extract_features", interrupt_after_profiling)
    caplog.set_level(logging.INFO, "earmark")
    options = {"labels": "Bark,hiss", "max_hours": 0.05, "steps": 5}
    with pytest.raises(KeyboardInterrupt):
        earmark.train(demo_directory / "train", demo_directory / "tags.csv", **options)
    assert "2 tags from 18 recordings (3 min)" in caplog.text


def test_train_fails_early_if_disk_is_too_small(demo_directory, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=9e6))
    with pytest.raises(EarmarkError, match=r"needs 15 MB .* 9 MB are free"):
        earmark.train(demo_directory / "train", demo_directory / "tags.csv")


@pytest.mark.parametrize("option", ["tags", "times"])
def test_segmental_method_rejects_selection_without_label(tmp_path, option):
    (tmp_path / "a.wav").touch()
    (tmp_path / "a.txt").write_text("1\t2\tdog\n3\t4\t\n")
    with pytest.raises(EarmarkError, match=r'"a\.wav" has a selection without a label at 3 s'):
        earmark.train(tmp_path, method="mi-svm", **{option: tmp_path})
