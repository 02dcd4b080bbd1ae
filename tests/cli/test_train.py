import re
import shutil
import sys
from pathlib import Path

import pytest

import earmark
from earmark.io.table_writer import write_table
from tests.datasets.helpers import create_empty_files
from tests.helpers import assert_command_failed, invoke_cli, run_command


def test_train_reports_every_tag_and_skips_unreadable_file(demo_directory, tmp_path):
    shutil.copytree(demo_directory / "train", tmp_path / "audio")
    (tmp_path / "audio/05.wav").write_text("not audio")
    (tmp_path / "custom.py").write_text("def pool_mean(logits):\n    return logits.mean(-1)\n")
    tags_path = demo_directory / "tags.csv"
    options = (
        "--steps",
        10,
        "--pooling",
        "custom:pool_mean",
        "--background",
        demo_directory / "test",
    )
    result = run_command(
        "train", "audio", "--tags", tags_path, "-o", "new/m", *options, cwd=tmp_path
    )
    assert result.returncode == 0
    assert re.fullmatch(r"warning: 05\.wav: skipped: not audio.*\n", result.stderr)
    assert re.search(r"\d+ (s|min)\b.* 15 MB", result.stdout)
    assert "Columns used: filename, tags." in result.stdout
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == [
        ".earmark-written",
        "m",
        "m.doubts.tsv",
    ]
    rows = [row for row in tags_path.read_text().splitlines() if not row.startswith("05")]
    for label in earmark.load(tmp_path / "new/m").labels:
        example_count = sum(label in row for row in rows)
        assert re.search(rf"^{label} +{example_count} ", result.stdout, re.MULTILINE)


def test_train_does_not_overwrite_edited_doubts_table(demo_directory, tmp_path):
    (tmp_path / "m.doubts.tsv").write_text("filename\ttag\tverdict\tdoubt\tat_s\tmy notes\n")
    arguments = demo_directory / "train", "--tags", demo_directory / "tags.csv"
    result = run_command("train", *arguments, "-o", tmp_path / "m")
    assert_command_failed(result, "m.doubts.tsv", "exists")


def test_edited_doubts_table_is_rejected_before_training(tmp_path, monkeypatch):
    doubts_path = tmp_path / "m.doubts.tsv"
    write_table(doubts_path, [("filename", "tag"), ("a.wav", "wren")])
    doubts_path.write_text("filename\ttag\na.wav\trobin\n")
    monkeypatch.setattr(earmark, "train", lambda *args, **kwargs: pytest.fail("training started"))
    assert_command_failed(invoke_cli("train", tmp_path, "-o", tmp_path / "m"), "m.doubts.tsv")
    assert doubts_path.read_text() == "filename\ttag\na.wav\trobin\n"


def test_dry_run_prints_combined_tags_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.chdir(tmp_path)
    create_empty_files(tmp_path / "audio", "a.wav", "b.wav", "c.wav", "d.wav")
    Path("tags.csv").write_text(
        'file,main,behind,notes\na.wav,wren,"Tit, Great",\nb.wav,,,\nc.wav,=1+1,,loud\n'
    )
    Path("times.csv").write_text("filename,onset,offset,label\nb.wav,0,1,wren\n")
    paths = set(tmp_path.rglob("*"))
    options = "--tag-column main --tag-column behind --tag-separator ; --times times.csv".split()
    result = invoke_cli("train", "audio", "--tags", "tags.csv", *options, "--dry-run")
    assert result.returncode == 0
    assert result.stdout == "filename\ttags\na.wav\tTit, Great;wren\nb.wav\twren\nc.wav\t'=1+1\n"
    assert "Columns used: file, main, behind. Ignored: notes." in result.stderr
    assert "Recordings per label: =1+1 1, Tit, Great 1, wren 2" in result.stderr
    assert "no annotation (1): d.wav" in result.stderr
    assert set(tmp_path.rglob("*")) == paths


def test_train_without_dry_run_requires_model_path(tmp_path):
    result = invoke_cli("train", tmp_path)
    assert result.returncode == 2
    assert "--out" in result.stderr
