"""Threshold-free ranking metrics: ROC curve, AUC, average precision and equal error rate."""

import numpy as np
from scipy.sparse import csr_array

from earmark.utils.arrays import divide_or_nan
from earmark.utils.types import BoolArray, FloatArray, IntArray


class WeightedRanking:
    """Scored items, grouped by recording, for ranking metrics under any recording weights.

    The metrics depend only on each item's rank relative to the positive items, so one sort serves
    all resamples.

    Args:
        scores: Shape (items,).
        is_positive: Shape (items,); the ground truth.
        recording_indices: Shape (items,); the recording of each item.
        recording_count: The number of columns in the weights.
    """

    def __init__(
        self,
        scores: FloatArray,
        is_positive: BoolArray,
        recording_indices: IntArray,
        recording_count: int,
    ) -> None:
        thresholds = np.unique(-scores[is_positive])
        # Rank 2n + 1 ties with the nth highest positive score; rank 2n lies just above that score.
        ranks = np.searchsorted(thresholds, -scores) + np.searchsorted(thresholds, -scores, "right")
        shape = (recording_count, 2 * len(thresholds) + 1)
        self._positive_counts, self._negative_counts = (
            csr_array((np.ones(mask.sum()), (recording_indices[mask], ranks[mask])), shape)
            for mask in (is_positive, ~is_positive)
        )

    def compute_auc_and_ap(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each resample's ROC AUC, in which a tie counts half, and average precision."""
        positive_counts = weights @ self._positive_counts
        negative_counts = weights @ self._negative_counts
        true_positives = positive_counts.cumsum(axis=1)
        false_positives = negative_counts.cumsum(axis=1)
        positive_total, negative_total = true_positives[:, -1], false_positives[:, -1]
        higher_positive_counts = true_positives - positive_counts / 2
        concordant_pair_counts = (negative_counts * higher_positive_counts).sum(axis=1)
        precisions = true_positives / np.maximum(true_positives + false_positives, 1)
        precision_sums = (positive_counts * precisions).sum(axis=1)
        return (
            divide_or_nan(concordant_pair_counts, positive_total * negative_total),
            divide_or_nan(precision_sums, positive_total * (negative_total > 0)),
        )

    def compute_roc(self) -> FloatArray | None:
        """Return (false positive rate, true positive rate) rows, or None if a class is empty."""
        counts = np.column_stack(
            [self._negative_counts.sum(axis=0), self._positive_counts.sum(axis=0)]
        )
        points: FloatArray = np.vstack([[0, 0], counts[counts.any(axis=1)].cumsum(axis=0)])
        return points / points[-1] if points[-1].all() else None


def compute_auc_and_ap(scores: FloatArray, is_positive: BoolArray) -> tuple[float, float]:
    """Return the ROC AUC and the average precision, with all items weighted equally."""
    auc, ap = _build_unweighted_ranking(scores, is_positive).compute_auc_and_ap(np.ones((1, 1)))
    return float(auc[0]), float(ap[0])


def compute_roc(scores: FloatArray, is_positive: BoolArray) -> FloatArray | None:
    """Return `WeightedRanking.compute_roc` with all items weighted equally."""
    return _build_unweighted_ranking(scores, is_positive).compute_roc()


def compute_equal_error_rate(roc: FloatArray) -> float:
    """Return the error rate at which the false positive and false negative rates are equal."""
    return float(np.interp(1, roc.sum(axis=1), roc[:, 0]))


def _build_unweighted_ranking(scores: FloatArray, is_positive: BoolArray) -> WeightedRanking:
    return WeightedRanking(scores, is_positive, np.zeros(len(scores), int), recording_count=1)
