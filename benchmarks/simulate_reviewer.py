#!/usr/bin/env python3
"""Simulate a reviewer from strong labels, through the service that the review page uses.

simulate_reviewer.py answer RESULTS TIMES QUEUE COUNT SEED
    Answer COUNT candidates. QUEUE is a review queue's name, or "random".
simulate_reviewer.py search RESULTS TIMES COUNT
    Answer yes or no to COUNT hits of each label of a search, in the order of the page.
simulate_reviewer.py name RESULTS TIMES LABEL...
    Name the largest cluster whose examples all have the same true label, which is a LABEL.
"""

import json
import random
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from harness import read_rows

from earmark import Event
from earmark.core.answers import SIMILAR_QUEUE, AnswerVerdict
from earmark.review.clusters import list_clusters
from earmark.review.items import ReviewItem
from earmark.review.queues import QueueFilter
from earmark.review.service import ReviewService

PAGE_SIZE = 12
MIN_IOU = 0.5  # at a lower IoU, the reviewer corrects the onset and offset
MAX_CLUSTER_COUNT = 100


def _read_references(times_path: str) -> dict[str, list[Event]]:
    events_by_filename = defaultdict(list)
    for row in read_rows(Path(times_path)):
        event = Event(float(row["onset"]), float(row["offset"]), row["event_label"], 1.0)
        events_by_filename[row["filename"]].append(event)
    return events_by_filename


def _compute_overlap_s(first: Event, second: Event) -> float:
    return max(min(first.offset_s, second.offset_s) - max(first.onset_s, second.onset_s), 0)


def _confirm_event(item: ReviewItem, references: dict[str, list[Event]]) -> Event | None:
    """Return the event that the reviewer confirms, or None if the candidate is rejected.

    The candidate's label is kept if a reference event with that label overlaps the candidate.
    Otherwise the label with the largest overlap is used, if the overlap is at least half the
    candidate's duration.
    """
    candidate = item.event
    overlapping_events = [
        event for event in references[item.recording.name] if _compute_overlap_s(candidate, event)
    ]
    if not overlapping_events:
        return None
    overlaps_s = {event.label: 0.0 for event in references[item.recording.name]}
    for event in overlapping_events:
        overlaps_s[event.label] += _compute_overlap_s(candidate, event)
    label = candidate.label
    if not overlaps_s.get(label):
        label = max(overlaps_s, key=overlaps_s.__getitem__)
        if overlaps_s[label] < (candidate.offset_s - candidate.onset_s) / 2:
            return None
    onset_s = min(event.onset_s for event in overlapping_events if event.label == label)
    offset_s = max(event.offset_s for event in overlapping_events if event.label == label)
    reference = Event(onset_s, offset_s, label, 1.0)
    union_s = max(offset_s, candidate.offset_s) - min(onset_s, candidate.onset_s)
    if _compute_overlap_s(reference, candidate) >= MIN_IOU * union_s:
        return Event(candidate.onset_s, candidate.offset_s, label, 1.0)
    return reference


def _get_true_label(item: ReviewItem, references: dict[str, list[Event]]) -> str | None:
    event = _confirm_event(item, references)
    return event.label if event else None


def _get_page(service: ReviewService, queue: str, max_count: int, seed: str) -> list[ReviewItem]:
    if queue != "random":
        return service.get_queue(queue, QueueFilter(), max_count)
    items = service.get_queue("surest", QueueFilter(), sys.maxsize)
    return random.Random(seed).sample(items, min(max_count, len(items)))


def answer_candidates(
    results_directory: str, times_path: str, queue: str, answer_count: str, seed: str
) -> None:
    service, references = ReviewService(Path(results_directory)), _read_references(times_path)
    remark_counts = Counter[str]()
    remaining_count = int(answer_count)
    while remaining_count > 0:
        page_seed = f"{seed} {remaining_count}"
        items = _get_page(service, queue, min(PAGE_SIZE, remaining_count), page_seed)
        if not items:
            break
        remaining_count -= len(items)
        for item in items:
            event = _confirm_event(item, references)
            submission = service.submit_answer(item.key, "yes" if event else "no", event, queue)
            assert submission.item.answer is not None
            remark_counts[submission.item.answer.remark] += 1
    print(json.dumps(remark_counts))


def _contains_label(item: ReviewItem, references: dict[str, list[Event]]) -> bool:
    """Return whether a reference event of its label shares half of the shorter one with `item`."""
    hit = item.event
    return any(
        event.label == hit.label
        and 2 * _compute_overlap_s(hit, event)
        >= min(hit.offset_s - hit.onset_s, event.offset_s - event.onset_s)
        for event in references[item.recording.name]
    )


def answer_search(results_directory: str, times_path: str, answer_count: str) -> None:
    """Answer as on the page, where each answer ranks all cards after the next one again."""
    service, references = ReviewService(Path(results_directory)), _read_references(times_path)
    verdict_counts, durations_s = Counter[str](), []
    for label in service.run.labels:
        queue_filter = QueueFilter(label=label)
        cards = service.get_queue(SIMILAR_QUEUE, queue_filter, PAGE_SIZE)
        for _ in range(int(answer_count)):
            if not cards:
                break
            item, kept_cards = cards[0], cards[1:2]
            verdict: AnswerVerdict = "yes" if _contains_label(item, references) else "no"
            verdict_counts[verdict] += 1
            service.submit_answer(item.key, verdict, queue=SIMILAR_QUEUE)
            start_s, kept_keys = time.perf_counter(), [card.key for card in kept_cards]
            cards = kept_cards + service.get_queue(
                SIMILAR_QUEUE, queue_filter, PAGE_SIZE, kept_keys
            )
            durations_s.append(time.perf_counter() - start_s)
    service.store_ranking()  # as when the review is stopped
    print(json.dumps({**verdict_counts, "max_ranking_s": max(durations_s)}))


def name_cluster(results_directory: str, times_path: str, *labels: str) -> None:
    """Name a cluster, selected only by the examples on the overview page, as a user would."""
    service, references = ReviewService(Path(results_directory)), _read_references(times_path)
    with service.open_results() as results:
        clusters = list_clusters(results, 1, MAX_CLUSTER_COUNT).clusters
    for cluster in clusters:
        example_labels = {_get_true_label(item, references) for item in cluster.examples}
        label = example_labels.pop() if len(example_labels) == 1 else None
        if label is None or label not in labels:
            continue
        event_count = cluster.event_count
        service.name_cluster(cluster.examples[0].key, event_count, label)
        members = service.get_queue("members", QueueFilter(cluster=cluster.cluster_id), event_count)
        correct_count = sum(_get_true_label(item, references) == label for item in members)
        summary = {
            "label": label,
            "cluster": cluster.cluster_id,
            "event_count": event_count,
            "purity": correct_count / event_count,
        }
        print(json.dumps(summary))
        return
    sys.exit(
        f"no cluster in {results_directory} has examples that all have the same true label "
        f"among: {', '.join(labels)}"
    )


COMMANDS: dict[str, Callable[..., None]] = {
    "answer": answer_candidates,
    "search": answer_search,
    "name": name_cluster,
}

if __name__ == "__main__":
    COMMANDS[sys.argv[1]](*sys.argv[2:])
