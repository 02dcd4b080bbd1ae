import json

import numpy as np
import pytest

import earmark
from earmark import EarmarkError
from tests.evaluation.helpers import draw_probabilities, write_single_label_run
from tests.helpers import assert_command_failed, run_command


def test_reports_escape_user_text_and_replace_only_reports(tmp_path):
    label = "<script>&dog"
    probabilities, tags = draw_probabilities(np.random.default_rng(0), 20, separation=1)
    rows = [f"{name}\t{label * len(file_tags)}\n" for name, file_tags in tags.items()]
    (tags_path := tmp_path / "tags.tsv").write_text("".join(["filename\ttags\n", *rows]))
    directory = write_single_label_run(tmp_path / "<b>", probabilities, label)
    other_directory = write_single_label_run(tmp_path / "other", probabilities, label)
    arguments = "evaluate", directory, "--tags", tags_path
    for _ in range(2):
        assert "+0.000 to +0.000" in run_command(*arguments, "--against", other_directory).stdout

    html = (directory / "comparison.html").read_text()
    assert "&lt;script&gt;&amp;dog" in html
    assert "<script" not in html and "<b>" not in html
    assert html.count("<polyline") == 4
    report = json.loads((directory / "comparison.json").read_text())
    assert report["labels"][label]["tagged"]["value"] == 10
    assert report["difference"]["overall"]["auc"] == {"value": 0, "low": 0, "high": 0}

    (tmp_path / "notes.html").write_text("notes")
    result = run_command(*arguments, "-o", tmp_path / "notes.json")
    assert_command_failed(result, "notes.html", "not an unmodified output")


def test_edited_report_is_kept(tmp_path):
    directory = write_single_label_run(tmp_path, {"a.wav": 0.9, "b.wav": 0.1})
    _, html_path = earmark.evaluate(directory, {"a.wav": ["dog"], "b.wav": []}).save(directory)
    html_path.write_text(edited_text := html_path.read_text() + "<p>Checked in May</p>")
    with pytest.raises(EarmarkError, match="not an unmodified output"):
        earmark.evaluate(directory, {"a.wav": [], "b.wav": ["dog"]}).save(directory)
    assert html_path.read_text() == edited_text
