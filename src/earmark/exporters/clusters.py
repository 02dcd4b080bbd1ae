"""Clusters a run's unknown events, so that a reviewer can check each novel sound once."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from earmark.core.events import Event
from earmark.incongruence.clustering import cluster_embeddings
from earmark.storage.results import ClusterSize, ResultsDatabase
from earmark.storage.reviewed_events import iter_reviewed_events
from earmark.utils.types import FloatArray, IntArray

# The mean cosine similarity required to merge two clusters: of unknown events, and in an index.
_MIN_LINKAGE_SIMILARITY, MIN_INDEX_LINKAGE_SIMILARITY = 0.45, 0.65
_EXAMPLES_PER_CLUSTER = 5

_Example = tuple[str, Event]  # with its recording's name


def update_clusters(results: ResultsDatabase) -> None:
    """Recompute all clusters and their examples, as recordings or thresholds may have changed."""
    if not results.run.has_clusters:
        return
    candidates = results.read_embeddings()
    min_similarity = (
        MIN_INDEX_LINKAGE_SIMILARITY if results.run.is_index else _MIN_LINKAGE_SIMILARITY
    )
    clustering = cluster_embeddings(candidates.embeddings, min_similarity)
    example_scores = clustering.centroid_similarities * candidates.confidences
    ranks = _rank_examples(clustering.cluster_indices, candidates.recording_ids, example_scores)
    results.replace_clusters(
        candidates,
        clusters=(clustering.cluster_indices + 1).tolist(),
        example_ranks=(rank if rank <= _EXAMPLES_PER_CLUSTER else None for rank in ranks.tolist()),
    )


def iter_reviewed_clusters(
    results: ResultsDatabase,
) -> Iterator[tuple[int, ClusterSize, list[_Example]]]:
    """Yield the ID, size and examples of each cluster, without the events that answers remove.

    If the answers remove all stored examples, the cluster's first remaining event is its example.
    """
    ranks = {
        (name, event.onset_s, event.offset_s, event.cluster): rank
        for rank, (name, event) in enumerate(results.iter_cluster_examples())
    }
    event_counts: Counter[int] = Counter()
    recording_counts: Counter[int] = Counter()
    examples_by_rank: defaultdict[int, dict[int, _Example]] = defaultdict(dict)
    first_members: dict[int, _Example] = {}
    for recording, events in iter_reviewed_events(results):
        recording_counts.update({event.cluster for event in events if event.cluster})
        for event in events:
            if cluster := event.cluster:
                event_counts[cluster] += 1
                first_members.setdefault(cluster, (recording.name, event))
                rank = ranks.get((recording.name, event.onset_s, event.offset_s, cluster))
                if rank is not None:
                    examples_by_rank[cluster][rank] = recording.name, event
    for cluster in sorted(event_counts):
        size = ClusterSize(event_counts[cluster], recording_counts[cluster])
        examples = [example for _, example in sorted(examples_by_rank[cluster].items())]
        yield cluster, size, examples or [first_members[cluster]]


def _rank_examples(clusters: IntArray, recording_ids: FloatArray, scores: FloatArray) -> IntArray:
    """Rank the events of each cluster from 1, by descending score, round-robin over recordings."""
    order = np.lexsort((-scores, recording_ids, clusters))
    ranks_in_recording = _rank_within_groups(order, clusters, recording_ids)
    return _rank_within_groups(np.lexsort((-scores, ranks_in_recording, clusters)), clusters)


def _rank_within_groups(order: IntArray, *group_keys: IntArray | FloatArray) -> IntArray:
    """Return each item's rank from 1 among the items with equal, non-negative `group_keys`.

    `order` is a permutation that makes each group contiguous and sorts the items within it.
    """
    is_group_start = np.any([np.diff(key[order], prepend=-1) != 0 for key in group_keys], axis=0)
    positions = np.arange(len(order))
    group_starts = np.maximum.accumulate(positions * is_group_start)
    ranks: IntArray = (positions - group_starts + 1)[order.argsort()]
    return ranks
