"""A query's examples and answers, and the similarity function that they define."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from earmark.search.similarity import Metric
from earmark.utils.arrays import normalize_rows
from earmark.utils.types import FloatArray, IntArray

NEGATIVE_MEAN_WEIGHT = 0.3  # Rocchio's gamma
NEAREST_POSITIVE_WEIGHT = 0.5  # the rest is that of the positives' mean
NEAREST_NEGATIVE_PENALTY = 0.5  # times the lead of the nearest negative over the nearest positive
MAX_COMPARED_COUNT = 500  # of the positives, and of the negatives
# Query expansion: a query with few sounds is shifted towards its nearest segments in the index.
MAX_EXPANDED_SOUND_COUNT = 4
NEIGHBOR_COUNT, MIN_NEIGHBOR_SIMILARITY, NEIGHBOR_WEIGHT_EXPONENT = 10, 0.35, 3


@dataclass(frozen=True, eq=False)
class Query:
    """What to search for.

    Attributes:
        positives: The full vectors of at least one sound to find.
        negatives: Those of sounds to avoid.
        duration_s: The typical duration of the sound, if it may have pauses.
    """

    positives: Sequence[FloatArray]
    negatives: Sequence[FloatArray] = ()
    duration_s: float = 0.0

    @property
    def needs_expansion(self) -> bool:
        return len(self.positives) + len(self.negatives) <= MAX_EXPANDED_SOUND_COUNT


@dataclass(frozen=True)
class QueryModel:
    """The features of a query's positives and negatives, one row each."""

    positives: FloatArray
    negatives: FloatArray

    @classmethod
    def from_query(cls, query: Query, metric: Metric) -> Self:
        features = metric.compute_features(np.array([*query.positives, *query.negatives]))
        return cls(*np.split(features, [len(query.positives)]))

    @property
    def direction(self) -> FloatArray:
        """The unit vector towards the positives' mean, and away from the negatives'."""
        negative_mean = self.negatives.sum(axis=0) / max(len(self.negatives), 1)
        return normalize_rows(self.positives.mean(axis=0) - NEGATIVE_MEAN_WEIGHT * negative_mean)

    def compute_similarities(self, features: FloatArray) -> FloatArray:
        """Return a similarity of at most 1 for each row of `features`.

        The nearest positive counts besides the mean, since a label may have several kinds of sound.
        """
        nearest = _compute_nearest_similarities(self.positives, features)
        similarities: FloatArray = NEAREST_POSITIVE_WEIGHT * nearest
        similarities += (1 - NEAREST_POSITIVE_WEIGHT) * (features @ self.direction)
        if len(self.negatives):
            leads = _compute_nearest_similarities(self.negatives, features) - nearest
            similarities -= NEAREST_NEGATIVE_PENALTY * leads.clip(0)
        return similarities

    def shift_to_neighbors(
        self, vectors: IntArray, similarities: FloatArray, metric: Metric
    ) -> Self:
        """Return a copy that is shifted towards those of `vectors` with the best `similarities`."""
        indices = np.argsort(-similarities)[:NEIGHBOR_COUNT]
        indices = indices[similarities[indices] >= MIN_NEIGHBOR_SIMILARITY]
        weights = similarities[indices].astype(np.float32) ** NEIGHBOR_WEIGHT_EXPONENT
        shift = normalize_rows(weights @ metric.compute_features(vectors[indices]))
        return replace(self, positives=normalize_rows(self.positives + shift))


def _compute_nearest_similarities(sounds: FloatArray, features: FloatArray) -> FloatArray:
    step = math.ceil(len(sounds) / MAX_COMPARED_COUNT)
    similarities: FloatArray = (sounds[::step] @ features.T).max(axis=0)
    return similarities
