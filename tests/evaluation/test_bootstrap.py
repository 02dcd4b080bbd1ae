import numpy as np
import pytest

import earmark
from tests.evaluation.helpers import draw_probabilities, write_single_label_run

TRUE_AUC = 0.7602  # the normal CDF at 1 / sqrt(2), for a separation of one standard deviation


def test_confidence_intervals_have_nominal_coverage(tmp_path):
    rng, is_covered = np.random.default_rng(0), []
    for trial in range(60):
        probabilities, tags = draw_probabilities(rng, 80, separation=1)
        directory = write_single_label_run(tmp_path / str(trial), probabilities)
        auc = earmark.evaluate(directory, tags).overall["auc"]
        is_covered.append(auc.low < TRUE_AUC < auc.high)
        assert 0.1 < auc.high - auc.low < 0.3
    assert np.mean(is_covered) > 0.85


def test_paired_bootstrap_detects_difference_within_overlapping_intervals(tmp_path):
    baseline_probabilities, tags = draw_probabilities(np.random.default_rng(0), 100, separation=1)
    probabilities, _ = draw_probabilities(np.random.default_rng(0), 100, separation=1.2)
    directory = write_single_label_run(tmp_path / "new", probabilities)
    baseline_directory = write_single_label_run(tmp_path / "old", baseline_probabilities, "Dog")
    evaluation = earmark.evaluate(directory, tags, against=baseline_directory)
    auc, baseline_auc = evaluation.overall["auc"], evaluation.against.overall["auc"]
    difference = evaluation.difference.overall["auc"]
    assert auc.low < baseline_auc.value < auc.value
    assert difference.excludes_zero
    assert difference.value == pytest.approx(auc.value - baseline_auc.value)
    self_comparison = earmark.evaluate(directory, tags, against=directory)
    assert self_comparison.difference.overall["auc"] == (0, 0, 0)


def test_group_sets_resampling_unit(tmp_path):
    probabilities, tags = draw_probabilities(np.random.default_rng(0), 100, separation=1)
    directory = write_single_label_run(tmp_path, probabilities)
    assert earmark.evaluate(directory, tags, group="folder").group_count == 10
