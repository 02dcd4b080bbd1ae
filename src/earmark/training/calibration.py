"""Fits the mapping from logits to probabilities, and the thresholds, on the validation set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from earmark.inference.postprocessing import (
    Calibration,
    PostprocessingConfig,
    RecordingScores,
    concatenate_candidates,
)
from earmark.utils.arrays import sigmoid
from earmark.utils.types import BoolArray, FloatArray, IntArray

MIN_THRESHOLD = 0.2  # otherwise a model that is no better than chance would report everything
MIN_LABEL_FREQUENCY = 0.25  # the lowest P(tagged | present) that is assumed for incomplete tags
LABEL_FREQUENCY_GRID_SIZE = 16

# The Gaussian priors of the calibration, whose means are the identity mapping.
SLOPE_PRIOR_PRECISION = 4.0
SHARED_OFFSET_PRIOR_PRECISION = 0.1
LABEL_OFFSET_PRIOR_STD = 0.5  # of a label's offset around the shared offset, in logits
MIN_CALIBRATION_SLOPE = 0.1


@dataclass(frozen=True)
class _RegressionFit:
    calibration: Calibration
    loss: float  # the negative log posterior, up to a constant


def flatten_tag_matrix(tag_matrix: BoolArray) -> tuple[IntArray, BoolArray]:
    """Return the label index and the value of each entry of `tag_matrix`, in row-major order."""
    return np.arange(tag_matrix.size) % tag_matrix.shape[1], tag_matrix.ravel()


def fit_postprocessing(
    scores: Sequence[RecordingScores],
    tag_matrix: BoolArray,
    smoothing_frames: int,
    max_gap_frames: int,
    *,
    incomplete: bool = False,
    use_max_pooling: bool = False,
    has_target: BoolArray | None = None,
) -> PostprocessingConfig:
    """Fit the calibrations and the threshold to the validation recordings' `scores`.

    `tag_matrix` has the shape (recordings, labels). With `incomplete`, a false entry may be a
    missing tag. `has_target` has the same shape, and selects the entries to use; by default all.

    Weak labels do not determine whether an event is correct, but they bound that probability.
    Predicting a recording's tag from its peak logit gives a lower bound, and counting every
    candidate in a tagged recording as correct gives an upper bound. The event calibration is the
    mean of these two calibrations.
    """
    label_count = tag_matrix.shape[1]
    has_target = np.ones_like(tag_matrix) if has_target is None else has_target
    is_used = has_target.ravel()
    label_indices, targets = has_target.nonzero()[1], tag_matrix[has_target]
    peak_logits = np.ravel([recording.peak_logits for recording in scores])[is_used]
    label_frequency = 1.0
    if incomplete:
        label_frequency = estimate_label_frequency(peak_logits, label_indices, targets, label_count)

    peak_calibration = fit_calibration(
        peak_logits, label_indices, targets, label_count, label_frequency=label_frequency
    )
    candidate_calibration = _fit_candidate_calibration(
        scores, tag_matrix, has_target, label_frequency
    )
    event_calibration = _average_calibrations([peak_calibration, candidate_calibration])

    recording_calibration = peak_calibration
    if not use_max_pooling:
        pooled_logits = np.ravel([recording.pooled_logits for recording in scores])[is_used]
        recording_calibration = fit_calibration(
            pooled_logits, label_indices, targets, label_count, label_frequency=label_frequency
        )

    confidences = peak_calibration.compute_probabilities(peak_logits, label_indices)
    # P(present | not tagged), by Bayes' rule.
    posteriors = (1 - label_frequency) * confidences / (1 - label_frequency * confidences + 1e-12)
    threshold = select_f1_threshold(confidences, np.where(targets, 1, posteriors))
    return PostprocessingConfig(
        smoothing_frames=smoothing_frames,
        max_gap_frames=max_gap_frames,
        event_calibration=event_calibration,
        recording_calibration=recording_calibration,
        thresholds=(threshold,) * label_count,
        use_max_pooling=use_max_pooling,
    )


def average_postprocessing(configs: Sequence[PostprocessingConfig]) -> PostprocessingConfig:
    """Return the first of `configs`, with the mean of their calibrations and thresholds."""
    return replace(
        configs[0],
        event_calibration=_average_calibrations([c.event_calibration for c in configs]),
        recording_calibration=_average_calibrations([c.recording_calibration for c in configs]),
        thresholds=tuple(np.mean([c.thresholds for c in configs], axis=0).tolist()),
    )


def _average_calibrations(calibrations: Sequence[Calibration]) -> Calibration:
    return Calibration(
        slope=float(np.mean([calibration.slope for calibration in calibrations])),
        offsets=tuple(np.mean([c.offsets for c in calibrations], axis=0).tolist()),
    )


def _fit_candidate_calibration(
    scores: Sequence[RecordingScores],
    tag_matrix: BoolArray,
    has_target: BoolArray,
    label_frequency: float,
) -> Calibration:
    """Fit a calibration that takes a candidate as correct if its recording has its tag."""
    candidates = concatenate_candidates([recording.candidates for recording in scores])
    candidate_counts = [len(recording.candidates) for recording in scores]
    recording_indices = np.repeat(np.arange(len(scores)), candidate_counts)
    is_used = has_target[recording_indices, candidates.label_indices]
    candidates, recording_indices = candidates[is_used], recording_indices[is_used]
    # A false candidate lies in a tagged recording at the tag's base rate.
    tag_rates = (tag_matrix & has_target).sum(axis=0) / (has_target.sum(axis=0) + 1)
    base_rates = tag_rates[candidates.label_indices]
    return fit_calibration(
        candidates.peak_logits,
        candidates.label_indices,
        tag_matrix[recording_indices, candidates.label_indices],
        label_count=tag_matrix.shape[1],
        chance_positive_rate=base_rates * (base_rates < label_frequency),
        label_frequency=label_frequency,
    )


def compute_calibration_loss(
    scores: Sequence[RecordingScores], tag_matrix: BoolArray, has_target: BoolArray
) -> float:
    """Return the loss with which the calibrated pooled logits predict `tag_matrix[has_target]`."""
    pooled_logits = np.ravel([recording.pooled_logits for recording in scores])[has_target.ravel()]
    label_indices, targets = has_target.nonzero()[1], tag_matrix[has_target]
    return _fit_regression(pooled_logits, label_indices, targets, tag_matrix.shape[1]).loss


def estimate_label_frequency(
    logits: FloatArray, label_indices: IntArray, targets: BoolArray, label_count: int
) -> float:
    """Return the posterior mean of P(tagged | present), as in positive-unlabelled learning.

    That is the value at which the fraction of true `targets` saturates for high `logits`.
    """
    frequencies = np.linspace(MIN_LABEL_FREQUENCY, 1, LABEL_FREQUENCY_GRID_SIZE)
    fits = [
        _fit_regression(logits, label_indices, targets, label_count, label_frequency=frequency)
        for frequency in frequencies
    ]
    losses = np.array([fit.loss for fit in fits])
    return float(np.average(frequencies, weights=np.exp(losses.min() - losses)))


def fit_calibration(
    logits: FloatArray,
    label_indices: IntArray,
    targets: BoolArray,
    label_count: int,
    chance_positive_rate: FloatArray | float = 0.0,
    label_frequency: float = 1.0,
) -> Calibration:
    """Fit Platt scaling with a shared slope, and offsets that are shrunk towards a shared offset.

    A label with one or two examples therefore gets nearly the shared offset. With no examples at
    all, the priors leave the logits unchanged.

    Args:
        logits: One value per example.
        label_indices: Each example's label, below `label_count`.
        targets: Each example's noisy target.
        label_count: The number of offsets to fit.
        chance_positive_rate: P(target is true | example is negative).
        label_frequency: P(target is true | example is positive).
    """
    return _fit_regression(
        logits, label_indices, targets, label_count, chance_positive_rate, label_frequency
    ).calibration


def _fit_regression(
    logits: FloatArray,
    label_indices: IntArray,
    targets: BoolArray,
    label_count: int,
    chance_positive_rate: FloatArray | float = 0.0,
    label_frequency: float = 1.0,
) -> _RegressionFit:
    """Return the maximum a posteriori estimate for `fit_calibration`, with its loss."""
    positive_count, negative_count = targets.sum(), (~targets).sum()
    # Platt's target smoothing keeps the fit finite on separable data.
    soft_targets = np.where(
        targets, (positive_count + 1) / (positive_count + 2), 1 / (negative_count + 2)
    )
    rate_range = label_frequency - chance_positive_rate
    # The weights are the slope, the shared offset, and each label's deviation from that offset.
    prior_mean = np.concatenate([[1.0, 0.0], np.zeros(label_count)])
    prior_precision = np.concatenate(
        [
            [SLOPE_PRIOR_PRECISION, SHARED_OFFSET_PRIOR_PRECISION],
            np.full(label_count, LABEL_OFFSET_PRIOR_STD**-2),
        ]
    )

    def compute_loss_and_gradient(weights: FloatArray) -> tuple[float, FloatArray]:
        calibrated_logits = weights[0] * logits + weights[1] + weights[2:][label_indices]
        p_positive, p_negative = sigmoid(calibrated_logits), sigmoid(-calibrated_logits)
        p_true = chance_positive_rate + rate_range * p_positive
        p_false = 1 - label_frequency + rate_range * p_negative
        cross_entropy = -soft_targets @ np.log(p_true) - (1 - soft_targets) @ np.log(p_false)
        probability_gradients = (1 - soft_targets) / p_false - soft_targets / p_true
        logit_gradients = probability_gradients * rate_range * p_positive * p_negative
        data_gradient = [
            logit_gradients @ logits,
            logit_gradients.sum(),
            *np.bincount(label_indices, logit_gradients, label_count),
        ]
        prior_gradient = prior_precision * (weights - prior_mean)
        loss = cross_entropy + prior_gradient @ (weights - prior_mean) / 2
        return float(loss), data_gradient + prior_gradient

    bounds = [(MIN_CALIBRATION_SLOPE, None)] + [(None, None)] * (label_count + 1)
    optimum = minimize(compute_loss_and_gradient, prior_mean, jac=True, bounds=bounds)
    slope, shared_offset, *deviations = optimum.x.tolist()
    offsets = tuple(shared_offset + deviation for deviation in deviations)
    return _RegressionFit(Calibration(slope, offsets), optimum.fun)


def select_f1_threshold(confidences: FloatArray, targets: BoolArray | FloatArray) -> float:
    """Return the threshold that maximizes F1. `targets` may be probabilities.

    For calibrated confidences that is half the maximum F1 (Lipton, Elkan and Narayanaswamy 2014),
    which has a much lower variance on a small validation set than the empirical argmax.
    """
    if not targets.any():
        return 0.5
    true_positive_counts = targets[np.argsort(-confidences)].cumsum()
    predicted_counts = np.arange(1, len(targets) + 1)
    max_f1 = (2 * true_positive_counts / (predicted_counts + targets.sum())).max()
    return max(float(max_f1) / 2, MIN_THRESHOLD)
