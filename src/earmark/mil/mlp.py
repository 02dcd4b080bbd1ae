"""The multilayer perceptron of BP-MIL (Kumar and Raj 2016, section 4.3), in NumPy only."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from earmark.utils.arrays import sigmoid
from earmark.utils.types import BoolArray, FloatArray

LR_SCHEDULES = ("constant", "falling")
FINAL_LEARNING_RATE_SCALE = 0.1  # of the "falling" schedule
# Relative to LeCun initialization. Few bags give too few updates to overcome larger weights.
HIDDEN_INIT_SCALE = 0.1
INITIAL_OUTPUT_BIAS = -2.0  # most instances are negative


def compute_learning_rates(initial_rate: float, schedule: str, epoch_count: int) -> FloatArray:
    """Return one learning rate per epoch. "falling" decays linearly over the second half."""
    if schedule not in LR_SCHEDULES:
        raise ValueError(f'schedule must be {" or ".join(LR_SCHEDULES)}, not "{schedule}"')
    final_scale = FINAL_LEARNING_RATE_SCALE if schedule == "falling" else 1.0
    epoch_numbers = np.arange(1, epoch_count + 1)
    return initial_rate * np.interp(epoch_numbers, [epoch_count / 2, epoch_count], [1, final_scale])


@dataclass(eq=False)
class PerLabelMlp:
    """An independent network for each label, with one hidden layer and sigmoid activations.

    The networks are stacked, because training them together is many times faster.
    """

    hidden_weights: FloatArray  # (labels, hidden units, features)
    hidden_bias: FloatArray  # (labels, hidden units)
    output_weights: FloatArray  # (labels, hidden units)
    output_bias: FloatArray  # (labels,)

    @classmethod
    def from_random_weights(
        cls, label_count: int, feature_count: int, hidden_size: int, rng: np.random.Generator
    ) -> Self:
        hidden_weights = rng.standard_normal((label_count, hidden_size, feature_count), np.float32)
        output_weights = rng.standard_normal((label_count, hidden_size), np.float32)
        hidden_weights *= HIDDEN_INIT_SCALE / feature_count**0.5
        output_weights *= hidden_size**-0.5
        hidden_bias = np.zeros((label_count, hidden_size), np.float32)
        output_bias = np.full(label_count, INITIAL_OUTPUT_BIAS, np.float32)
        return cls(hidden_weights, hidden_bias, output_weights, output_bias)

    def decision_function(self, instances: FloatArray) -> FloatArray:
        """Return the output logits, of shape (instances, labels)."""
        _, logits = self.forward(instances)
        return logits.T

    def forward(self, instances: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return activations (labels, hidden units, instances) and logits (labels, instances)."""
        products = self.hidden_weights.reshape(-1, instances.shape[1]) @ instances.T
        products = products.reshape(*self.hidden_bias.shape, -1)
        activations = sigmoid(products + self.hidden_bias[..., None])
        logits = (self.output_weights[:, None] @ activations)[:, 0] + self.output_bias[:, None]
        return activations, logits

    def train_epochs(
        self,
        bags: Sequence[FloatArray],
        is_positive: BoolArray,
        learning_rates: FloatArray,
        rng: np.random.Generator,
    ) -> Iterator[float]:
        """Train one epoch at each learning rate, and yield the epoch loss (eq. 9).

        `is_positive` has shape (bags, labels).
        """
        for learning_rate in learning_rates.tolist():
            order = rng.permutation(len(bags))
            yield sum(self.train_step(bags[i], is_positive[i], learning_rate) for i in order)

    def train_step(self, bag: FloatArray, targets: BoolArray, learning_rate: float) -> float:
        """Backpropagate through each label's top instance, and return the initial loss (eq. 8)."""
        activations, logits = self.forward(bag)
        label_indices, top_instances = np.arange(len(logits)), logits.argmax(axis=1)
        outputs = sigmoid(logits[label_indices, top_instances])
        top_activations = activations[label_indices, :, top_instances]
        output_deltas = learning_rate * (outputs - targets) * outputs * (1 - outputs)
        hidden_deltas = (
            output_deltas[:, None] * self.output_weights * top_activations * (1 - top_activations)
        )
        self.output_weights -= output_deltas[:, None] * top_activations
        self.output_bias -= output_deltas
        self.hidden_weights -= hidden_deltas[..., None] * bag[top_instances, None]
        self.hidden_bias -= hidden_deltas
        return float(np.square(outputs - targets).sum() / 2)
