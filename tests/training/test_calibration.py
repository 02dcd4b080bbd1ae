import numpy as np
import pytest
from scipy.special import expit

from earmark.inference.postprocessing import Calibration, PostprocessingConfig
from earmark.training.calibration import (
    average_postprocessing,
    estimate_label_frequency,
    fit_calibration,
    select_f1_threshold,
)


@pytest.mark.parametrize("chance_positive_rate", [0, 0.3])
def test_calibration_recovers_synthetic_curve_and_extends_it_to_unseen_label(chance_positive_rate):
    rng, example_count = np.random.default_rng(0), 30_000
    logits, label_indices = rng.normal(0, 4, example_count), rng.integers(4, size=example_count)
    offsets = np.array([-2.3, -2, -2, -1.7, -2])
    is_positive = rng.random(example_count) < expit(0.5 * logits + offsets[label_indices])
    targets = is_positive | (rng.random(example_count) < chance_positive_rate)
    calibration = fit_calibration(logits, label_indices, targets, 5, chance_positive_rate)
    assert calibration.slope == pytest.approx(0.5, abs=0.03)
    np.testing.assert_allclose(calibration.offsets, offsets, atol=0.2)


def test_calibration_without_examples_is_the_identity():
    calibration = fit_calibration(np.empty(0), np.empty(0, int), np.empty(0, bool), 2)
    assert (calibration.slope, calibration.offsets) == (1, (0, 0))


@pytest.mark.parametrize("label_frequency", [0.5, 1])
def test_estimate_label_frequency_recovers_synthetic_value(label_frequency):
    rng, example_count = np.random.default_rng(0), 3000
    logits = rng.normal(0, 6, example_count)
    targets = rng.random(example_count) < label_frequency * expit(logits)
    estimate = estimate_label_frequency(logits, np.zeros(example_count, int), targets, 1)
    assert estimate == pytest.approx(label_frequency, abs=0.05)


def test_selected_threshold_is_nearly_optimal_for_f1():
    rng = np.random.default_rng(0)
    confidences = rng.beta(0.4, 2, 40_000)
    targets = rng.random(confidences.shape) < confidences

    def compute_f1(threshold):
        predictions = confidences >= threshold
        return 2 * targets[predictions].sum() / (predictions.sum() + targets.sum())

    max_f1 = max(map(compute_f1, np.arange(0.05, 1, 0.05)))
    assert compute_f1(select_f1_threshold(confidences, targets)) > max_f1 - 0.003


def test_average_postprocessing_averages_calibrations_and_thresholds():
    first = PostprocessingConfig(4, 2, Calibration(1, (0, 2)), Calibration(2, (4, 4)), (0.2, 0.2))
    second = PostprocessingConfig(4, 2, Calibration(2, (1, 0)), Calibration(4, (0, 2)), (0.3, 0.8))
    assert average_postprocessing([first]) == first
    assert average_postprocessing([first, second]) == PostprocessingConfig(
        4, 2, Calibration(1.5, (0.5, 1)), Calibration(3, (2, 3)), (0.25, 0.5)
    )
