import numpy as np
import pytest

import earmark
from earmark import EarmarkError
from earmark.datasets.synthetic import RATE_HZ
from earmark.training.holdout import Holdout
from earmark.training.segmental import base, mi_svm
from earmark.training.segmental.mi_svm import label_segments
from tests.training.segmental.helpers import (
    compute_auc_and_localization_rate,
    make_scenes,
    train_on_two_scenes,
)


def test_supervised_svm_is_reproducible_and_keeps_its_settings(tmp_path, unseen_scenes):
    times = {}
    for index, scene in enumerate(make_scenes(45, seed=1)):
        scene.write_wav(tmp_path / f"in/{index}.wav")
        times[f"{index}.wav"] = scene.events
    settings = {"components": 16, "mfccs": 13, "segment_s": 0.4, "overlap": 0.75, "hop_s": 0.02}
    options = {"times": times, "method": "mi-svm", "C": 0.01, "background": tmp_path / "in/0.wav"}
    for name in "ab":
        earmark.train(tmp_path / "in", **options, **settings).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    model = earmark.load(tmp_path / "a")
    assert (model.scorer.segments.length, model.scorer.segments.hop) == (20, 5)
    assert model.scorer.mixture.means.shape == (16, 13)
    assert model.scorer.settings == {"C": 0.01, "loss": "squared_hinge", "positive_weight": None}
    assert min(compute_auc_and_localization_rate(model, unseen_scenes)) > 0.85


def test_label_segments_matches_manual_calculation():
    segments_s = np.add.outer(np.arange(9) / 2, [0, 1])
    labels = label_segments(segments_s, np.array([[0.8, 1.6], [3.9, 4.0]]))
    assert labels.tolist() == [0, 1, 1, 0, -1, -1, 0, 1, -1]


def test_event_after_end_of_recording_is_rejected():
    with pytest.raises(EarmarkError, match=r"after the end of .array 0. \(6 s\)"):
        train_on_two_scenes([["a"], []], method="mi-svm", times={"array 0": [(60, 61, "a")]})


def make_noise_clips(clip_count):
    """Return clips of white noise, and tags that are independent of them."""
    clips = list(np.random.default_rng(0).normal(0, 0.1, (clip_count, RATE_HZ)))
    return clips, [["a"] if index % 2 else [] for index in range(clip_count)]


def test_report_is_at_chance_on_duplicated_noise():
    clips, tags = make_noise_clips(60)
    options = {"rate_hz": RATE_HZ, "method": "mi-svm", "C": 1, "components": 8}
    (report,) = earmark.train(clips * 3, tags * 3, **options).report
    assert report.held_out == 18
    assert report.average_precision < 0.8  # 0.5 is chance; with copies in training, it is 1


def test_selection_of_cost_excludes_validation_set(monkeypatch):
    is_validation = np.arange(30) >= 24
    fitted_masks, scored_counts = [], []
    fit_label_svm, compute_auc_and_ap = mi_svm._fit_label_svm, mi_svm.compute_auc_and_ap

    def record_fit(config, table, is_training, *args):
        fitted_masks.append(is_training)
        return fit_label_svm(config, table, is_training, *args)

    def record_scoring(scores, targets):
        scored_counts.append(len(targets))
        return compute_auc_and_ap(scores, targets)

    monkeypatch.setattr(base, "select_holdout", lambda *args: Holdout(is_validation))
    monkeypatch.setattr(mi_svm, "_fit_label_svm", record_fit)
    monkeypatch.setattr(mi_svm, "compute_auc_and_ap", record_scoring)
    earmark.train(*make_noise_clips(30), rate_hz=RATE_HZ, method="mi-svm", components=4)
    *other_masks, final_mask = fitted_masks
    assert final_mask.all()
    np.testing.assert_array_equal(np.any(other_masks, axis=0), ~is_validation)
    assert sum(scored_counts) == 24 * len(mi_svm.NORMALIZED_COSTS)
