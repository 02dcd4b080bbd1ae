"""Detects known labels that rarely co-occur with the others (Weinshall et al. 2008, section 4)."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

MAX_UNLIKELY_RATIO = 0.25


@dataclass(frozen=True)
class Context:
    """The ratio of each label pair's observed co-occurrence to that expected by chance.

    Each ratio is an upper confidence bound, so two rare labels that never co-occur are not
    unlikely. Only ratios below 1 are kept, so a likely pair cannot offset an unlikely pair.

    Attributes:
        log_ratios: The natural logarithm of the ratio, indexed by the two labels.
    """

    log_ratios: Mapping[str, Mapping[str, float]]

    @classmethod
    def learn(cls, tagged: ArrayLike, labels: Collection[str], confidence: float = 0.95) -> Self:
        """Estimate the ratios from weak labels.

        Args:
            tagged: Shape (examples, labels): whether each example contains each label.
            labels: The label of each column.
            confidence: The level of the upper bound on each pair's Poisson count.

        Returns:
            The fitted context.
        """
        from scipy.special import gammaincinv

        indicators, names = np.asarray(tagged, bool).astype(np.float32), list(labels)
        if indicators.ndim != 2 or indicators.shape[1] != len(names) or not len(indicators):
            raise ValueError(
                f"tagged must have shape (examples, {len(names)}) with at least one example, "
                f"not {indicators.shape}"
            )
        if not 0 < confidence < 1:
            raise ValueError(f"confidence must be between 0 and 1, not {confidence}")
        label_counts = indicators.sum(axis=0)
        observed = indicators.T @ indicators
        expected = np.outer(label_counts, label_counts) / len(indicators)
        np.fill_diagonal(observed, 0)
        np.fill_diagonal(expected, 0)
        # Scale to the observed total: in single-label data, a count of 0 is uninformative.
        expected *= min(observed.sum() / max(expected.sum(), 1e-9), 1)
        rows, columns = np.nonzero(observed + 1 < expected)
        upper_bounds = gammaincinv(observed[rows, columns] + 1, confidence)
        values = np.log(upper_bounds / expected[rows, columns]).round(4)
        log_ratios: dict[str, dict[str, float]] = {}
        for row, column, value in zip(rows, columns, values.tolist(), strict=True):
            if value < 0:
                log_ratios.setdefault(names[row], {})[names[column]] = value
        return cls(log_ratios)

    def ratios(self, present: Collection[str]) -> dict[str, float]:
        """Score each label against the others.

        Args:
            present: The labels of one example.

        Returns:
            By label, the geometric mean of its ratios with the other labels; at most 1.
        """
        labels = sorted(set(present))
        other_count = max(len(labels) - 1, 1)
        mean_ratios = {}
        for label in labels:
            log_ratios = self.log_ratios.get(label, {})
            log_sum = sum(log_ratios.get(other, 0) for other in labels)
            mean_ratios[label] = float(np.exp(log_sum / other_count))
        return mean_ratios

    def out_of_place(self, present: Collection[str]) -> set[str]:
        """Find the labels that are out of context.

        Args:
            present: The labels of one example.

        Returns:
            From each pair whose ratio is at most 0.25, the label with the lower value in `ratios`,
            or both labels in a tie.
        """
        if not self.log_ratios:
            return set()
        labels, max_log_ratio = set(present), np.log(MAX_UNLIKELY_RATIO)
        mean_ratios = self.ratios(labels)
        return {
            label
            for label in labels
            for other in labels.intersection(self.log_ratios.get(label, ()))
            if self.log_ratios[label][other] <= max_log_ratio
            and mean_ratios[label] <= mean_ratios[other]
        }
