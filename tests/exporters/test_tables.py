import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sed_scores_eval import io as sed_io

from tests.exporters.helpers import assert_rows_match_events
from tests.helpers import read_tsv, run_command


def test_sed_scores_eval_reads_events_and_scores(exported_directory, expected_events, model):
    events_by_recording = sed_io.read_ground_truth_events(exported_directory / "events.tsv")
    assert_rows_match_events(events_by_recording["04"], expected_events)
    scores = sed_io.read_sed_scores(exported_directory / "scores/04.wav.tsv")
    assert list(scores) == ["onset", "offset", *model.labels]


@pytest.mark.parametrize("stem", ["events", "recordings"])
def test_csv_and_parquet_match_tsv(exported_directory, stem):
    expected = read_tsv(exported_directory / f"{stem}.tsv")
    assert pd.read_csv(exported_directory / f"{stem}.csv", keep_default_na=False).equals(expected)
    parquet = pd.read_parquet(exported_directory / f"{stem}.parquet")
    pd.testing.assert_frame_equal(parquet.fillna(""), expected, atol=1e-4)


def test_special_characters_in_labels_and_filenames_are_escaped(model, scene, tmp_path):
    relabelled = replace(model, labels=("=1+1", 'a"b', "../x", "-2+3", "$\\x$"))
    for name in "@sum(1).wav", "tab\t.wav", os.fsdecode(b"caf\xe9.wav"):
        scene.write_wav(tmp_path / "in" / name)
    relabelled.detect_all(tmp_path / "in", tmp_path / "out", scores=True)
    recordings = read_tsv(tmp_path / "out/recordings.tsv")
    assert list(recordings)[1:] == ["'=1+1", 'a"b', "../x", "'-2+3", "$\\x$"]
    assert list(recordings.filename) == ["'@sum(1).wav", "caf\\udce9.wav", "tab\t.wav"]
    relabelled.with_threshold(0).plot(scene.samples, tmp_path / "a.svg", 16_000)
    assert "=1+1" in (tmp_path / "a.svg").read_text()


def test_label_columns_do_not_collide_with_reserved_columns(model, scene, tmp_path):
    scene.write_wav(tmp_path / "a.wav")
    relabelled = replace(model, labels=("filename", "onset", "c", "d", "e"))
    relabelled.detect_all(tmp_path / "a.wav", tmp_path / "out", scores=True, formats="parquet")
    recording_columns = list(read_tsv(tmp_path / "out/recordings.tsv"))
    assert recording_columns[:3] == ["filename", "filename (label)", "onset"]
    score_columns = list(read_tsv(tmp_path / "out/scores/a.wav.tsv"))
    assert score_columns[2:4] == ["filename", "onset (label)"]


def test_class_under_wrong_parent_is_listed_as_inconsistent(
    open_set_model, open_set_audio, tmp_path
):
    open_set = open_set_model.open_set
    scorer = open_set.novel_class_scorer
    is_bark = np.array(open_set.known_labels) == "bark"
    scorer = replace(scorer, has_label=scorer.has_label | is_bark)
    model = replace(open_set_model, open_set=replace(open_set, novel_class_scorer=scorer))
    model.detect_all(open_set_audio, tmp_path)
    assert not (tmp_path / "inconsistent.tsv").exists()
    assert run_command("export", tmp_path, "--inconsistent").returncode == 0
    assert read_tsv(tmp_path / "inconsistent.tsv").event_label.tolist() == ["bark"] * 12
