from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import earmark
from earmark import EventRate, ValidationReport
from earmark.datasets.synthetic import make_scene
from tests.helpers import invoke_cli, read_exported_files, read_tsv

WARNING = "unreliable: few, examples"


@pytest.mark.parametrize("count", [0, 1, 30])
def test_upper_limit_is_that_of_a_poisson_count(count):
    rate = EventRate(count, duration_s=60)
    assert rate.per_hour == 60 * count
    assert rate.max_per_hour == pytest.approx(60 * chi2.ppf(0.95, 2 * count + 2) / 2, rel=0.01)


def test_label_warning_reaches_detect_and_tables(model, tmp_path):
    scene = make_scene(np.random.default_rng(0), 10, class_count=3)
    scene.write_wav(tmp_path / "in/a.wav")
    label = scene.events[0].label
    report = tuple(replace(row, warning=WARNING * (row.label == label)) for row in model.report)
    replace(model, report=report, validation=ValidationReport("", "")).save(tmp_path / "a.model")
    formats = "csv,parquet,raven,audacity"
    out, plain_out = tmp_path / "out", tmp_path / "plain"
    result = invoke_cli(
        "detect", tmp_path / "a.model", tmp_path / "in", "-o", out, "--format", formats
    )
    assert (result.returncode, result.stderr) == (0, f"warning: {label}: {WARNING}\n")
    earmark.summarize(out).save(tmp_path / "summary.tsv")
    assert read_tsv(out / "warnings.tsv").values.tolist() == [[label, WARNING]]
    for table, label_column in (
        (read_tsv(out / "events.tsv"), "event_label"),
        (pd.read_csv(out / "events.csv"), "event_label"),
        (pd.read_parquet(out / "events.parquet"), "event_label"),
        (read_tsv(tmp_path / "summary.tsv"), "label"),
    ):
        assert set(table.warning.fillna("")) == {"", WARNING}
        assert list(table.warning == WARNING) == list(table[label_column] == label)

    model.detect_all(tmp_path / "in", plain_out, formats=formats)
    assert read_tsv(out / "events.tsv").iloc[:, :-1].equals(read_tsv(plain_out / "events.tsv"))
    files, plain_files = read_exported_files(out), read_exported_files(plain_out)
    changed_names = {str(name) for name in files if files[name] != plain_files.get(name)}
    assert {name.partition(".")[0] for name in changed_names} == {"events", "warnings"}
    assert earmark.read_tags(tmp_path / "in", times=out / "events.tsv") == {
        "a.wav": sorted(set(read_tsv(plain_out / "events.tsv").event_label))
    }
