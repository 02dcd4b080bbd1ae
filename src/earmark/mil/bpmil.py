"""BP-MIL (Kumar and Raj 2016, section 4.3) as a scikit-learn estimator."""

import numpy as np
from sklearn.utils import check_random_state

from earmark.mil.base import BagArrays, BagClassifier
from earmark.mil.mlp import PerLabelMlp, compute_learning_rates
from earmark.utils.arrays import sigmoid
from earmark.utils.types import BoolArray, FloatArray, IntArray


class BPMIL(BagClassifier):
    """A network with one hidden layer, trained by backpropagation through each bag's top instance.

    The defaults are those of the paper.

    Args:
        hidden: The number of hidden units.
        learning_rate: The step size of stochastic gradient descent, with one step per bag.
        schedule: "constant", or "falling": linear decay to a tenth over the last half of `epochs`.
        epochs: The maximum number of passes over the bags.
        tol: Training stops once an epoch's loss (eq. 9) is below this value.
        standardize: Whether to scale each feature to zero mean and unit variance first.
        random_state: Seeds the initial weights and the order of the bags.
    """

    def __init__(
        self,
        hidden: int = 50,
        *,
        learning_rate: float = 0.1,
        schedule: str = "constant",
        epochs: int = 60,
        tol: float = 0.0,
        standardize: bool = True,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.hidden = hidden
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.epochs = epochs
        self.tol = tol
        self.standardize = standardize
        self.random_state = random_state

    def fit_instances(
        self, instances: FloatArray, bag_indices: IntArray, is_positive_bag: BoolArray
    ) -> None:
        if min(self.hidden, self.epochs) < 1 or not self.learning_rate > 0:
            raise ValueError(
                "hidden, epochs and learning_rate must be above 0, "
                f"not {self.hidden}, {self.epochs} and {self.learning_rate}"
            )
        learning_rates = compute_learning_rates(self.learning_rate, self.schedule, self.epochs)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        self.network_ = PerLabelMlp.from_random_weights(1, instances.shape[1], self.hidden, rng)
        bags = np.split(instances.astype(np.float32), np.flatnonzero(np.diff(bag_indices)) + 1)
        self.loss_curve_: list[float] = []
        for loss in self.network_.train_epochs(bags, is_positive_bag[:, None], learning_rates, rng):
            self.loss_curve_.append(loss)
            if loss < self.tol:
                break

    def compute_margins(self, instances: FloatArray) -> FloatArray:
        return self.network_.decision_function(instances)[:, 0]

    def predict_proba(self, X: BagArrays) -> FloatArray:
        """Return shape (bags, 2). Column 1 is the network's output for each bag's top instance."""
        probabilities = sigmoid(self.decision_function(X))
        return np.column_stack([1 - probabilities, probabilities])
