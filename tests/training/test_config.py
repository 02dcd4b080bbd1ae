import inspect
import json
import subprocess
import sys
from dataclasses import fields

import pytest

from earmark import EarmarkError
from earmark.features import segments
from earmark.features.mfcc import Cepstra
from earmark.training.config import (
    METHOD_CONFIGS,
    MiSvmConfig,
    SegmentalConfig,
    build_method_config,
)


def test_config_imports_no_numerical_library():
    code = (
        "import sys, earmark.training.config;"
        "assert not {'numpy', 'scipy', 'sklearn', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_defaults_match_feature_classes():
    assert SegmentalConfig.relevance == segments.Segments.relevance
    assert SegmentalConfig.mfccs == Cepstra.coefficient_count


@pytest.mark.parametrize(("method", "config_class"), METHOD_CONFIGS.items())
def test_to_dict_contains_every_option(method, config_class):
    config = config_class()
    expected = {field.name: getattr(config, field.name) for field in fields(config)}
    assert json.loads(json.dumps(config.to_dict())) == expected | {"method": method}
    assert list(inspect.signature(config_class).parameters) == list(expected)


def test_build_method_config_uses_defaults_for_none_and_ignores_general_options():
    arguments = {"components": 8, "mfccs": None, "steps": None, "seed": 3}
    assert build_method_config("mi-svm", arguments) == MiSvmConfig(components=8)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("svm", {}, 'no method "svm"'),
        ("net", {"rounds": -1}, "rounds.* must be from 0"),
        ("net", {"steps": 0}, "steps.* must be from 1"),
        ("net", {"epochs": 0}, "net does not support .*epochs"),
        ("mi-svm", {"loss": "log"}, "Try: squared_hinge, hinge"),
        ("mi-svm", {"hop_s": 0.5, "segment_s": 0.1}, "segment.* must be from 0.5"),
        ("bp-mil", {"hidden": 0}, "hidden.* must be from 1"),
    ],
)
def test_build_method_config_rejects_invalid_options(method, arguments, message):
    with pytest.raises(EarmarkError, match=message):
        build_method_config(method, arguments)
