"""The base class of multiple-instance classifiers, which score a bag by its top instance."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from earmark.utils.types import BoolArray, FloatArray, IntArray

BagArrays = Iterable[ArrayLike]  # each of shape (instances, features)
NO_BAG = -1  # the bag index of an instance that is excluded from training


class BagClassifier(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A binary classifier of bags. A bag of `classes_[1]` has at least one positive instance."""

    standardize: bool

    @abstractmethod
    def fit_instances(
        self, instances: FloatArray, bag_indices: IntArray, is_positive_bag: BoolArray
    ) -> None:
        """Fit to standardized `instances`, whose `bag_indices` index `is_positive_bag`."""

    @abstractmethod
    def compute_margins(self, instances: FloatArray) -> FloatArray:
        """Return the margin of each standardized instance: above 0 for a positive instance."""

    def fit(self, X: BagArrays, y: ArrayLike) -> Self:
        """Fit to labelled bags.

        Args:
            X: The bags, each of shape (instances, features).
            y: Each bag's class, one of two. The class that sorts last is the positive one.

        Returns:
            This estimator.
        """
        instances, bag_starts = _concatenate_bags(X)
        labels = column_or_1d(y)
        check_consistent_length(bag_starts, labels)
        self.classes_: NDArray[Any] = np.unique(labels)
        if len(self.classes_) != 2:
            raise ValueError(f"y must contain two classes, not {len(self.classes_)}")
        self.n_features_in_ = instances.shape[1]
        self.scaler_ = StandardScaler(with_mean=self.standardize, with_std=self.standardize)
        bag_indices = np.arange(len(bag_starts)).repeat(np.diff(bag_starts, append=len(instances)))
        standardized = self.scaler_.fit_transform(instances)
        self.fit_instances(standardized, bag_indices, labels == self.classes_[1])
        return self

    def instance_scores(self, X: BagArrays) -> list[FloatArray]:
        """Score every instance.

        Args:
            X: The bags, each of shape (instances, features).

        Returns:
            For each bag, the margins of its instances: above 0 for a positive instance.
        """
        check_is_fitted(self)
        instances, bag_starts = _concatenate_bags(X)
        return np.split(self.compute_margins(self.scaler_.transform(instances)), bag_starts[1:])

    def decision_function(self, X: BagArrays) -> FloatArray:
        """Return the maximum instance margin of each bag in `X` (Kumar and Raj 2016, eq. 3)."""
        return np.array([margins.max() for margins in self.instance_scores(X)])

    def predict(self, X: BagArrays) -> NDArray[Any]:
        """Return the class of each bag in `X`."""
        is_positive = self.decision_function(X) > 0
        return np.take(self.classes_, is_positive.astype(int))


def _concatenate_bags(bags: BagArrays) -> tuple[FloatArray, IntArray]:
    """Validate `bags`, and return all instances and each bag's start index."""
    arrays = [np.asarray(bag) for bag in bags]
    for index, bag in enumerate(arrays):
        if bag.ndim != 2 or not bag.size or bag.shape[1] != arrays[0].shape[1]:
            raise ValueError(
                f"bag {index} has shape {bag.shape}. Each bag must have shape (instances, "
                "features), with at least one instance and the same number of features."
            )
    instances = check_array(np.concatenate(arrays), dtype=[np.float64, np.float32])
    return instances, np.cumsum([0, *map(len, arrays[:-1])])
