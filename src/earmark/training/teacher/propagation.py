"""Corrects the teacher's scores with those of similar windows in the user's other audio.

A classifier misses many faint calls that resemble one which it does recognize.
"""

import math

import numpy as np

from earmark.utils.arrays import normalize_rows, sigmoid
from earmark.utils.types import FloatArray, IntArray

COMPONENT_COUNT = 256
WHITENING_EXPONENT = 0.5  # 0 keeps each principal component's variance, and 1 equalizes them
NEIGHBOR_COUNT = 50
MAX_NEIGHBOR_FRACTION = 0.025  # of all windows, so that little audio does not blur the labels
NEIGHBOR_WEIGHT = 0.6  # of the neighbours' log probability, against the window's own logit
MAX_GRAPH_WINDOW_COUNT = 10_000  # more windows form several graphs, which keeps the time linear
BLOCK_WINDOW_COUNT = 1000


def reduce_embeddings(embeddings: FloatArray) -> FloatArray:
    """Return the partly whitened principal components of `embeddings`, (windows, features)."""
    centered = embeddings - embeddings.mean(axis=0)
    variances, axes = np.linalg.eigh(centered.T @ centered / len(centered))
    variances, axes = variances[::-1][:COMPONENT_COUNT], axes[:, ::-1][:, :COMPONENT_COUNT]
    scales = (variances.clip(min=0) + 1e-6 * variances[0] + 1e-20) ** (WHITENING_EXPONENT / 2)
    components: FloatArray = centered @ (axes / scales)
    return components


def propagate_logits(logits: FloatArray, embeddings: FloatArray, groups: IntArray) -> FloatArray:
    """Return each window's `logits`, averaged with the log of its neighbours' mean probability.

    Args:
        logits: Shape (windows, labels).
        embeddings: Shape (windows, features), from `reduce_embeddings`.
        groups: Shape (windows,). Windows of one group overlap, so they are not neighbours.
    """
    propagated = logits.copy()
    graph_count = math.ceil(len(logits) / MAX_GRAPH_WINDOW_COUNT)
    for indices in np.array_split(np.arange(len(logits)), graph_count):
        neighbor_count = min(NEIGHBOR_COUNT, int(MAX_NEIGHBOR_FRACTION * len(indices)))
        if not neighbor_count:
            continue
        directions, probabilities = normalize_rows(embeddings[indices]), sigmoid(logits[indices])
        for start in range(0, len(indices), BLOCK_WINDOW_COUNT):
            block = indices[start : start + BLOCK_WINDOW_COUNT]
            similarities = directions[start : start + BLOCK_WINDOW_COUNT] @ directions.T
            similarities[groups[block, None] == groups[indices]] = 0
            weights = _weight_nearest_neighbors(similarities, neighbor_count)
            neighbor_logits = np.log(weights @ probabilities)
            propagated[block] += NEIGHBOR_WEIGHT * (neighbor_logits - logits[block])
    return propagated


def _weight_nearest_neighbors(similarities: FloatArray, neighbor_count: int) -> FloatArray:
    """Return rows that sum to 1: the squares of the `neighbor_count` highest similarities."""
    cutoffs = np.partition(similarities, -neighbor_count, axis=1)[:, -neighbor_count, None]
    weights: FloatArray = (similarities >= cutoffs) * similarities.clip(min=1e-3) ** 2
    weights /= weights.sum(axis=1, keepdims=True)
    return weights
