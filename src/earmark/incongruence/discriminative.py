"""Novel-subclass detection by classifier margins (Weinshall et al. 2008, section 3.2).

The items are assumed to have been accepted by the classifier of their parent class.
"""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, OneClassSVM
from sklearn.utils import check_array, check_X_y, gen_batches
from sklearn.utils.validation import check_is_fitted

from earmark.utils.arrays import normalize_rows
from earmark.utils.types import FloatArray, IntArray

MAX_MARGINS_PER_BATCH = 1 << 22  # an item has one margin for each pair of classes


class MarginClassifier(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """Predicts each item's nearest known class, with a margin that is low for a novel class."""

    @abstractmethod
    def _fit_classes(self, items: FloatArray, class_indices: IntArray) -> None: ...

    @abstractmethod
    def _classify_items(self, items: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return each item's index into `classes_`, and its margin."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to items of the known classes.

        Args:
            X: Shape (items, features). The features are not scaled.
            y: Each item's class.

        Returns:
            This estimator.
        """
        items, labels = check_X_y(X, y)
        self.classes_, class_indices = np.unique(labels, return_inverse=True)
        self.n_features_in_ = items.shape[1]
        self._fit_classes(items, class_indices)
        return self

    def assign(self, X: ArrayLike) -> tuple[NDArray[Any], FloatArray]:
        """Compute `predict` and `score_samples` in one pass.

        Args:
            X: Shape (items, features).

        Returns:
            Each item's nearest known class, and each item's margin.
        """
        check_is_fitted(self)
        items = check_array(X)
        batch_size = max(MAX_MARGINS_PER_BATCH // len(self.classes_) ** 2, 1)
        batches = gen_batches(len(items), batch_size)
        results = [self._classify_items(items[batch]) for batch in batches]
        class_indices, margins = zip(*results, strict=True)
        return self.classes_[np.concatenate(class_indices)], np.concatenate(margins)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the nearest known class of each row of `X`."""
        return self.assign(X)[0]

    def score_samples(self, X: ArrayLike) -> FloatArray:
        """Return the margin of each row of `X`, which is low for a novel class."""
        return self.assign(X)[1]


class PairwiseMargins(MarginClassifier):
    """The paper's method: one-versus-one RBF SVMs vote, and the winning margins are averaged.

    Args:
        C: As in `sklearn.svm.SVC`.
        gamma: As in `SVC`.
        class_weight: As in `SVC`. By default all classes have the same total weight.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        gamma: float | str = "scale",
        class_weight: str | dict[Any, float] | None = "balanced",
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.class_weight = class_weight

    def _fit_classes(self, items: FloatArray, class_indices: IntArray) -> None:
        weights = self.class_weight
        if isinstance(weights, dict):
            weights = {index: weights.get(label, 1) for index, label in enumerate(self.classes_)}
        svm = SVC(C=self.C, gamma=self.gamma, class_weight=weights, decision_function_shape="ovo")
        self.svm_ = svm.fit(items, class_indices)

    def _classify_items(self, items: FloatArray) -> tuple[IntArray, FloatArray]:
        class_count, pair_margins = len(self.classes_), self.svm_.decision_function(items)
        if class_count == 2:  # scikit-learn inverts the sign for binary problems
            pair_margins = -pair_margins[:, None]
        margins = np.zeros((len(items), class_count, class_count))
        margins[:, *np.triu_indices(class_count, 1)] = pair_margins
        return select_by_majority_vote(margins - margins.transpose(0, 2, 1))


def select_by_majority_vote(margins: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return each item's class with the most positive margins, and the mean of those margins.

    `margins[item, a, b]` is the margin of class a over class b. The higher mean breaks a tie.
    """
    vote_counts = (margins > 0).sum(axis=2)
    means = margins.clip(min=0).sum(axis=2) / vote_counts.clip(min=1)
    means[vote_counts < vote_counts.max(axis=1, keepdims=True)] = -np.inf
    return means.argmax(axis=1), means.max(axis=1)


class OneClassMargins(MarginClassifier):
    """The paper's baseline: the maximum margin of a one-class SVM for each class.

    Args:
        nu: As in `sklearn.svm.OneClassSVM`.
        gamma: As in `OneClassSVM`, except that "scale" is computed over all classes.
    """

    def __init__(self, nu: float = 0.1, *, gamma: float | str = "scale") -> None:
        self.nu = nu
        self.gamma = gamma

    def _fit_classes(self, items: FloatArray, class_indices: IntArray) -> None:
        gamma = 1 / (items.shape[1] * (items.var() or 1)) if self.gamma == "scale" else self.gamma
        self.svms_ = [
            OneClassSVM(nu=self.nu, gamma=gamma).fit(items[class_indices == index])
            for index in range(len(self.classes_))
        ]

    def _classify_items(self, items: FloatArray) -> tuple[IntArray, FloatArray]:
        # Normalized, because LIBSVM's margins are proportional to the number of examples.
        margins = [svm.decision_function(items) / svm.dual_coef_.sum() for svm in self.svms_]
        return np.argmax(margins, axis=0), np.max(margins, axis=0)


class CosineMargins(MarginClassifier):
    """The cosine with the nearest class mean, after regularized within-class whitening.

    This method is not in the paper.

    Args:
        shrinkage: The regularizer of the whitening. A principal axis with the within-class variance
            v, in standardized units, is scaled by sqrt(shrinkage / (v + shrinkage)).
    """

    def __init__(self, shrinkage: float = 3.0) -> None:
        self.shrinkage = shrinkage

    def _fit_classes(self, items: FloatArray, class_indices: IntArray) -> None:
        class_count = len(self.classes_)
        means = np.array([items[class_indices == i].mean(axis=0) for i in range(class_count)])
        residuals = items - means[class_indices]
        stds = residuals.std(axis=0)
        self.center_ = means.mean(axis=0)
        self.scale_ = stds + 0.01 * stds.mean() + 1e-9
        _, singular_values, self.axes_ = np.linalg.svd(residuals / self.scale_, full_matrices=False)
        variances = singular_values**2 / len(items)
        self.attenuation_ = 1 - np.sqrt(self.shrinkage / (variances + self.shrinkage))
        self.means_ = self._whiten_items(means)

    def _whiten_items(self, items: FloatArray) -> FloatArray:
        """Return the whitened `items`, scaled to unit length."""
        scaled = (items - self.center_) / self.scale_
        return normalize_rows(scaled - (scaled @ self.axes_.T * self.attenuation_) @ self.axes_)

    def _classify_items(self, items: FloatArray) -> tuple[IntArray, FloatArray]:
        cosines = self._whiten_items(items) @ self.means_.T
        return cosines.argmax(axis=1), cosines.max(axis=1)


class Fusion(BaseEstimator):  # type: ignore[misc]
    """Standardizes the margins of several modalities, and averages them."""

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Estimate each modality's mean and standard deviation.

        Args:
            X: The margins of held-out items of known classes: shape (items, modalities), with NaN
                for a missing modality.
            y: Ignored.

        Returns:
            This estimator.
        """
        self.scaler_ = StandardScaler().fit(X)
        return self

    def score_samples(self, X: ArrayLike) -> FloatArray:
        """Return the mean standardized margin of each row of `X`; NaN if the row is all NaN."""
        check_is_fitted(self)
        standardized = np.ma.masked_invalid(self.scaler_.transform(X))
        fused: FloatArray = standardized.mean(axis=1).filled(np.nan)
        return fused
