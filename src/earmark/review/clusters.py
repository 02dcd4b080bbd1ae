"""Clusters of unknown events: their list, and the answers that name or reject a whole cluster."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, takewhile
from typing import NamedTuple

from earmark.core.answers import CLUSTER_QUEUE, Answer, keep_confirmation
from earmark.review.items import ReviewItem
from earmark.review.queues import CandidateQuery, QueueFilter
from earmark.storage.aggregates import get_cluster_sizes
from earmark.storage.records import RecordingKey
from earmark.storage.results import ClusterSize, ResultsDatabase
from earmark.storage.reviewed_events import list_reviewed_events
from earmark.utils.errors import EarmarkError

_MAX_EXAMPLE_COUNT = 3


@dataclass(frozen=True)
class ClusterOverview:
    cluster_id: int
    member_count: int  # including the rejected members
    event_count: int  # after answers, as in clusters.tsv
    recording_count: int
    answer: Answer | None  # from naming or rejecting the whole cluster
    examples: list[ReviewItem]


class ClusterPage(NamedTuple):
    total_count: int
    clusters: list[ClusterOverview]


def list_clusters(results: ResultsDatabase, first_cluster_id: int, max_count: int) -> ClusterPage:
    """Return up to `max_count` clusters, starting at `first_cluster_id`. IDs count from 1."""
    sizes = get_cluster_sizes(results)
    query = CandidateQuery(results, QueueFilter())
    clusters, reviewed_sizes = [], _apply_answers_to_sizes(results, sizes)
    for cluster_id, size in enumerate(sizes[first_cluster_id - 1 :][:max_count], first_cluster_id):
        examples = list(query.iter_cluster_examples(cluster_id, cluster_id))
        # An answer to the cluster leaves no member unanswered, so the search can end at one.
        members = takewhile(_has_answer, query.iter_cluster_members(cluster_id))
        items = chain(examples, members) if all(map(_has_answer, examples)) else examples
        clusters.append(
            ClusterOverview(
                cluster_id=cluster_id,
                member_count=size.event_count,
                event_count=reviewed_sizes[cluster_id - 1].event_count,
                recording_count=reviewed_sizes[cluster_id - 1].recording_count,
                answer=_find_cluster_answer(items),
                examples=examples[:_MAX_EXAMPLE_COUNT],
            )
        )
    return ClusterPage(len(sizes), clusters)


def _apply_answers_to_sizes(
    results: ResultsDatabase, sizes: Sequence[ClusterSize]
) -> list[ClusterSize]:
    """Return the clusters' `sizes` without the events that answers remove."""
    event_changes: Counter[int | None] = Counter()
    recording_changes: Counter[int | None] = Counter()
    for key in results.answers.recording_keys if sizes else ():
        if (recording := results.find_recording(key)) and recording.key == key:
            before = Counter(event.cluster for event in results.list_candidates(recording))
            after = Counter(event.cluster for event in list_reviewed_events(results, recording))
            event_changes.update(after)
            event_changes.subtract(before)
            recording_changes.subtract(before.keys() - after.keys())
    return [
        ClusterSize(event_count + event_changes[index], recording_count + recording_changes[index])
        for index, (event_count, recording_count) in enumerate(sizes, 1)
    ]


def iter_cluster_answers(
    results: ResultsDatabase, cluster_id: int | None, event_count: int, name: str | None
) -> Iterator[tuple[RecordingKey, Answer]]:
    """Yield the answers that give `name` to a cluster's members, or reject them if it is None.

    Raises unless the cluster has `event_count` members.
    """
    members = list(CandidateQuery(results, QueueFilter()).iter_cluster_members(cluster_id))
    if len(members) != event_count:
        raise EarmarkError(
            f"the clusters have changed (expected {event_count} events, "
            f"not {len(members)}). Reload the page."
        )
    cluster_answer = _find_cluster_answer(members)
    previous_name = cluster_answer.cluster_name if cluster_answer else None
    for item in members:
        if name is None:
            if _is_undecided(item):
                yield item.recording.key, Answer(item.event, "no", queue=CLUSTER_QUEUE)
        elif _is_undecided(item) or _confirms_membership(item, previous_name):
            named_event = replace(item.current_event, label=name)  # keeps corrected boundaries
            answer = Answer(item.event, "yes", named_event, queue=CLUSTER_QUEUE)
            yield item.recording.key, keep_confirmation(item.answer, answer)


def _has_answer(item: ReviewItem) -> bool:
    return item.answer is not None or item.overridden


def _find_cluster_answer(members: Iterable[ReviewItem]) -> Answer | None:
    """Return the first answer to the whole cluster, or else a confirmation of its name."""
    confirmation = None
    for answer in (item.answer for item in members if item.answer):
        if answer.queue == CLUSTER_QUEUE:
            return answer
        if answer.cluster_name:
            confirmation = confirmation or answer
    return confirmation


def _is_undecided(item: ReviewItem) -> bool:
    """Return whether the member `item` has no "yes" or "no" of its own."""
    if item.answer is None:
        return not item.overridden
    return item.answer.verdict == "skip" or item.answer.queue == CLUSTER_QUEUE


def _confirms_membership(item: ReviewItem, cluster_name: str | None) -> bool:
    """Return whether `item` was confirmed as unknown, or under the name of its cluster."""
    if not (item.answer and item.answer.is_confirmation):
        return False
    name = cluster_name or item.answer.cluster_name  # a rejected cluster has lost its name
    return item.current_event.label in (item.event.label, name)
