"""The two multiple-instance SVMs of Andrews, Tsochantaridis and Hofmann 2002."""

from abc import abstractmethod
from typing import Any

import numpy as np
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_class_weight

from earmark.mil.base import NO_BAG, BagClassifier
from earmark.mil.linear_svm import fit_linear_svm
from earmark.utils.types import BoolArray, FloatArray, IntArray


class _AlternatingSVM(BagClassifier):
    """Alternates between fitting an SVM and selecting the positive instances by its margins.

    The selections may cycle without converging, so training stops at the first repeated selection.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: str = "linear",
        gamma: float | str = "scale",
        loss: str = "hinge",
        class_weight: str | dict[bool, float] | None = None,
        max_iter: int = 50,
        standardize: bool = True,
    ) -> None:
        """Store the hyperparameters.

        Args:
            C: The cost of a margin violation.
            kernel: "linear", which uses LIBLINEAR, or any other kernel of `sklearn.svm.SVC`.
            gamma: The kernel coefficient, as in `SVC`.
            loss: For the linear kernel, "hinge" or "squared_hinge".
            class_weight: As in `SVC`, for the instance classes False and True.
            max_iter: The maximum number of SVMs to fit.
            standardize: Whether to scale each feature to zero mean and unit variance first.
        """
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.loss = loss
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.standardize = standardize

    @abstractmethod
    def _build_training_set(
        self,
        instances: FloatArray,
        bag_indices: IntArray,
        candidate_rows: IntArray,
        is_selected: BoolArray | None,
    ) -> tuple[FloatArray, IntArray]:
        """Return the next SVM's instances and their signs: 1, -1, or 0 to exclude one.

        `candidate_rows` are the instances of positive bags. `is_selected` has one entry per
        candidate row, or is None in the first iteration.
        """

    @abstractmethod
    def _select_positives(self, margins: FloatArray, bag_indices: IntArray) -> BoolArray:
        """Return which of the positive bags' instances to label positive."""

    def fit_instances(
        self, instances: FloatArray, bag_indices: IntArray, is_positive_bag: BoolArray
    ) -> None:
        if self.max_iter < 1 or not self.C > 0:
            raise ValueError(f"max_iter and C must be above 0, not {self.max_iter} and {self.C}")
        candidate_rows = np.flatnonzero(is_positive_bag[bag_indices] & (bag_indices != NO_BAG))
        # Applying a linear model to all rows is faster than copying the candidate rows.
        candidate_instances = None if self.kernel == "linear" else instances[candidate_rows]
        is_selected = previous_svm = None
        previous_selections: set[bytes] = set()
        self.n_iter_ = 0
        while self.n_iter_ < self.max_iter:
            self.n_iter_ += 1
            examples, signs = self._build_training_set(
                instances, bag_indices, candidate_rows, is_selected
            )
            self.svm_ = previous_svm = self._fit_svm(examples, signs, previous_svm)
            if candidate_instances is None:
                margins = self.compute_margins(instances)[candidate_rows]
            else:
                margins = self.compute_margins(candidate_instances)
            is_selected = self._select_positives(margins, bag_indices[candidate_rows])
            selection = np.packbits(is_selected).tobytes()
            if selection in previous_selections:
                break
            previous_selections.add(selection)

    def compute_margins(self, instances: FloatArray) -> FloatArray:
        margins: FloatArray = self.svm_.decision_function(instances)
        return margins

    def _fit_svm(self, instances: FloatArray, signs: IntArray, previous_svm: Any) -> Any:
        """Return a `LinearModel`, warm-started from `previous_svm`, or else a fitted `SVC`."""
        is_included = signs != 0
        targets = signs[is_included] > 0
        classes = np.array([False, True])
        class_weights = compute_class_weight(self.class_weight, classes=classes, y=targets)
        costs = self.C * class_weights[(signs > 0).astype(int)] * is_included
        if self.kernel == "linear":
            return fit_linear_svm(instances, signs, costs, self.loss, previous_svm)
        svm = SVC(kernel=self.kernel, gamma=self.gamma)
        return svm.fit(instances[is_included], targets, costs[is_included])


class miSVM(_AlternatingSVM):
    """mi-SVM: imputes every instance's label and refits (Kumar and Raj 2016, algorithm 1)."""

    def _build_training_set(
        self,
        instances: FloatArray,
        bag_indices: IntArray,
        candidate_rows: IntArray,
        is_selected: BoolArray | None,
    ) -> tuple[FloatArray, IntArray]:
        signs = np.where(bag_indices == NO_BAG, 0, -1)
        signs[candidate_rows if is_selected is None else candidate_rows[is_selected]] = 1
        return instances, signs

    def _select_positives(self, margins: FloatArray, bag_indices: IntArray) -> BoolArray:
        # Every positive bag must contain a positive instance (eq. 7).
        return (margins > 0) | _find_top_instances(margins, bag_indices)


class MISVM(_AlternatingSVM):
    """MI-SVM: represents a positive bag by its top instance, and initially by its mean."""

    def _build_training_set(
        self,
        instances: FloatArray,
        bag_indices: IntArray,
        candidate_rows: IntArray,
        is_selected: BoolArray | None,
    ) -> tuple[FloatArray, IntArray]:
        signs = np.where(bag_indices == NO_BAG, 0, -1)
        if is_selected is not None:
            signs[candidate_rows] = is_selected
            return instances, signs
        signs[candidate_rows] = 0
        _, bag_starts, bag_sizes = np.unique(
            bag_indices[candidate_rows], return_index=True, return_counts=True
        )
        means = np.add.reduceat(instances[candidate_rows], bag_starts) / bag_sizes[:, None]
        return np.vstack([instances, means]), np.concatenate([signs, np.ones_like(bag_sizes)])

    def _select_positives(self, margins: FloatArray, bag_indices: IntArray) -> BoolArray:
        return _find_top_instances(margins, bag_indices)


def _find_top_instances(margins: FloatArray, bag_indices: IntArray) -> BoolArray:
    """Return a mask of the first instance with the maximum margin in each bag."""
    order = np.lexsort((-margins, bag_indices))
    is_top = np.zeros(len(bag_indices), bool)
    is_top[order[np.diff(bag_indices[order], prepend=-1) > 0]] = True
    return is_top
