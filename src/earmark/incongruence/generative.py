"""Events with likely parts in an unlikely order (Weinshall et al. 2008, section 3.1)."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from earmark.utils.types import FloatArray

Parts = Sequence[Hashable]

_START_TOKEN = object()


class Grammar:
    """The event model L: a bigram model of parts, smoothed with their unigram model.

    Args:
        events: The training examples, each a sequence of parts of any hashable type.
        smoothing: The weight of the unigram model in each context, as a number of examples.
    """

    def __init__(self, events: Iterable[Parts], smoothing: float = 1.0) -> None:
        if not smoothing > 0:
            raise ValueError(f"smoothing must be above 0, not {smoothing}")
        self.smoothing = smoothing
        self._bigram_counts = Counter(bigram for event in events for bigram in _list_bigrams(event))
        self._context_counts, self._part_counts = Counter[Hashable](), Counter[Hashable]()
        for (context, part), count in self._bigram_counts.items():
            self._context_counts[context] += count
            self._part_counts[part] += count
        # Add-one smoothing, with one more count for all unseen parts.
        self._unigram_total = self._part_counts.total() + len(self._part_counts) + 1

    def compute_unigram_probabilities(self, event: Parts) -> FloatArray:
        """Return p(w) for each part w of `event`."""
        return np.array([(self._part_counts[part] + 1) / self._unigram_total for part in event])

    def compute_bigram_probabilities(self, event: Parts) -> FloatArray:
        """Return p(w | L) for each part w of `event`. Their product is eq. 3."""
        bigrams = _list_bigrams(event)
        counts = np.array([self._bigram_counts[bigram] for bigram in bigrams])
        totals = np.array([self._context_counts[context] for context, _ in bigrams])
        pseudo_counts = self.smoothing * self.compute_unigram_probabilities(event)
        probabilities: FloatArray = (counts + pseudo_counts) / (totals + self.smoothing)
        return probabilities

    def log_q(self, event: Parts, log_likelihood: float = 0.0) -> float:
        """Score an event under the model L.

        Args:
            event: The decoded parts u.
            log_likelihood: log p(X | u) of the measurement X. It cancels in `log_q - log_qg`.

        Returns:
            The logarithm of eq. 4.
        """
        return log_likelihood + float(np.log(self.compute_bigram_probabilities(event)).sum())

    def log_qg(self, event: Parts, log_likelihood: float = 0.0) -> float:
        """Score an event with its parts taken as independent.

        Args:
            event: The decoded parts u.
            log_likelihood: As in `log_q`.

        Returns:
            The logarithm of the lower bound in eq. 5.
        """
        return log_likelihood + float(np.log(self.compute_unigram_probabilities(event)).sum())

    def log_ratios(self, event: Parts) -> FloatArray:
        """Compare the two models part by part.

        Args:
            event: The decoded parts.

        Returns:
            Each part's term of eq. 6. The event is incongruent if a term is far below 0.
        """
        bigram_probabilities = self.compute_bigram_probabilities(event)
        return np.log(bigram_probabilities / self.compute_unigram_probabilities(event))


def _list_bigrams(event: Parts) -> list[tuple[Hashable, Hashable]]:
    return list(zip((_START_TOKEN, *event), event, strict=False))
