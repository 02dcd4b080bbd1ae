"""Average-linkage clustering by cosine similarity, in linear time and memory."""

from typing import NamedTuple

import numpy as np

from earmark.utils.arrays import normalize_rows
from earmark.utils.types import FloatArray, IntArray

CLUSTERING_BATCH_SIZE = 1000
MAX_OPEN_CLUSTER_COUNT = 1000  # the number of largest clusters that later batches can join


class Clustering(NamedTuple):
    cluster_indices: IntArray  # for each item; cluster 0 is the largest
    centroid_similarities: FloatArray  # each item's cosine with the centroid of its cluster


def cluster_embeddings(embeddings: FloatArray, min_similarity: float) -> Clustering:
    """Merge clusters while their mean pairwise cosine is at least `min_similarity`.

    The result is exact for up to `CLUSTERING_BATCH_SIZE` rows.
    """
    embeddings = normalize_rows(embeddings.astype(np.float32))
    roots = _find_cluster_roots(embeddings, min_similarity)
    _, first_items, cluster_indices, sizes = np.unique(
        roots, return_index=True, return_inverse=True, return_counts=True
    )
    size_ranks = np.lexsort((first_items, -sizes)).argsort()
    cluster_indices = size_ranks[cluster_indices]
    sums = np.zeros((len(sizes), embeddings.shape[1]), np.float32)
    np.add.at(sums, cluster_indices, embeddings)
    similarities = np.einsum("ij,ij->i", embeddings, normalize_rows(sums)[cluster_indices])
    return Clustering(cluster_indices, similarities)


def _find_cluster_roots(embeddings: FloatArray, min_similarity: float) -> IntArray:
    """Return, for each unit-length row, the index of the row that represents its cluster."""
    item_count = len(embeddings)
    parents = np.arange(item_count)  # a disjoint-set forest
    roots, sums, sizes = parents[:0], embeddings[:0], np.empty(0, np.float32)  # of open clusters
    # In a random order, a frequent class occurs in every batch, so its cluster stays open.
    order = np.random.default_rng(0).permutation(item_count)
    batch_starts = range(CLUSTERING_BATCH_SIZE, item_count, CLUSTERING_BATCH_SIZE)
    for batch in np.array_split(order, batch_starts):
        if len(roots):
            similarities = embeddings[batch] @ (sums / sizes[:, None]).T
            is_assigned = similarities.max(axis=1) >= min_similarity
            targets = similarities.argmax(axis=1)[is_assigned]
            np.add.at(sums, targets, embeddings[batch[is_assigned]])
            np.add.at(sizes, targets, 1)
            parents[batch[is_assigned]] = roots[targets]
            batch = batch[~is_assigned]
        roots = np.append(roots, batch)
        sums = np.vstack([sums, embeddings[batch]])
        sizes = np.append(sizes, np.ones(len(batch), np.float32))
        while len(pairs := _find_mutual_nearest_pairs(sums / sizes[:, None], min_similarity)):
            targets, sources = pairs.T
            parents[roots[sources]] = roots[targets]
            sums[targets] += sums[sources]
            sizes[targets] += sizes[sources]
            remaining = np.delete(np.arange(len(roots)), sources)
            roots, sums, sizes = roots[remaining], sums[remaining], sizes[remaining]
        largest = np.argsort(-sizes, kind="stable")[:MAX_OPEN_CLUSTER_COUNT]
        roots, sums, sizes = roots[largest], sums[largest], sizes[largest]
    while (parents != parents[parents]).any():
        parents = parents[parents]
    return parents


def _find_mutual_nearest_pairs(means: FloatArray, min_similarity: float) -> IntArray:
    """Return the index pairs of reciprocal nearest neighbors.

    Average linkage merges each such pair regardless of other merges, so all can be merged at once.
    """
    similarities = means @ means.T
    np.fill_diagonal(similarities, -np.inf)
    indices = np.arange(len(means))
    nearest = similarities.argmax(axis=1) if len(means) else indices
    is_mutual = (nearest[nearest] == indices) & (indices < nearest)
    is_similar = similarities[indices, nearest] >= min_similarity
    pairs: IntArray = np.column_stack([indices, nearest])[is_mutual & is_similar]
    return pairs
