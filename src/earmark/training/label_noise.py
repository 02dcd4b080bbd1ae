"""Detection of missing and wrong tags from a model's recording-level logits.

`peak_logits` and `tag_matrix` have the shape (recordings, labels).
"""

import numpy as np

from earmark.training.calibration import (
    estimate_label_frequency,
    fit_calibration,
    flatten_tag_matrix,
)
from earmark.utils.types import BoolArray, FloatArray

MIN_MISSING_LABEL_LOGIT = -1.0  # the minimum logit of an active frame in post-processing


def find_likely_missing_labels(peak_logits: FloatArray, tag_matrix: BoolArray) -> BoolArray:
    """Return a mask of each label's highest-scoring recordings among those without its tag.

    For each label, at most as many recordings are selected as have the tag.
    """
    ranks = np.where(tag_matrix, np.inf, -peak_logits).argsort(axis=0).argsort(axis=0)
    is_top_ranked = ranks < tag_matrix.sum(axis=0)
    is_missing: BoolArray = ~tag_matrix & (peak_logits > MIN_MISSING_LABEL_LOGIT) & is_top_ranked
    return is_missing


def compute_label_noise_scores(
    peak_logits: FloatArray, tag_matrix: BoolArray, is_validation: BoolArray
) -> FloatArray:
    """Return, from 0 to 1, how strongly the logits contradict each entry of `tag_matrix`.

    A model is more confident on its training set than on the validation set, so the two are
    calibrated separately.
    """
    probabilities, label_count = np.empty(peak_logits.shape), tag_matrix.shape[1]
    for subset in is_validation, ~is_validation:
        logits = peak_logits[subset].ravel()
        label_indices, targets = flatten_tag_matrix(tag_matrix[subset])
        # Without the label frequency, incomplete tags would all get high noise scores.
        label_frequency = estimate_label_frequency(logits, label_indices, targets, label_count)
        calibration = fit_calibration(
            logits, label_indices, targets, label_count, label_frequency=label_frequency
        )
        probabilities[subset] = calibration.compute_probabilities(peak_logits[subset])
    return np.where(tag_matrix, 1 - probabilities, probabilities)
