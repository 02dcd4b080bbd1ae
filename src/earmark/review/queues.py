"""Review queues: lazy orderings of a run's candidates, such as by uncertainty or by confidence."""

import heapq
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cache, cached_property, partial
from operator import itemgetter
from typing import NamedTuple

from earmark.core.answers import CLUSTER_QUEUE
from earmark.core.events import Event
from earmark.datasets.sites import SitesInput
from earmark.reporting.site_aliases import resolve_sites
from earmark.reporting.time_zones import TimeZones
from earmark.review.items import ItemKey, ReviewItem, create_item
from earmark.review.precision import PrecisionModel, build_precision_models
from earmark.storage.aggregates import get_cluster_sizes
from earmark.storage.effort import find_undetectable_labels
from earmark.storage.records import RecordingResult
from earmark.storage.results import ResultsDatabase
from earmark.storage.review_queries import CandidateReader, RecordingInterval, StoredCandidate

PRESENCE_QUEUE = "presence"

_LARGE_CLUSTER_SIZE = 100  # a rejected cluster with more events is excluded in SQL
_ANSWER_BATCH_SIZE = 2000  # the answers read per request, beyond those that are excluded
_INVERSE_GOLDEN_RATIO = 0.618034  # its multiples modulo 1 are a low-discrepancy sequence


@dataclass(frozen=True)
class QueueFilter:
    """Restricts the items of a queue. An empty string matches everything.

    Attributes:
        label: The items' label, or the name of their cluster.
        filename: A substring of the recordings' names, ignoring case and accents.
        min_confidence: By default 0, or each label's threshold in the queues "surest" and
            "presence".
        max_confidence: The inclusive upper bound.
        cluster: The cluster of the queue "members", which ignores the other fields.
        example_keys: For the queue "similar", the event to search for instead of `label`, followed
            by the items whose answers refine that search.
    """

    label: str = ""
    filename: str = ""
    min_confidence: float | None = None
    max_confidence: float = 1.0
    cluster: int | None = None
    example_keys: tuple[ItemKey, ...] = ()


class SiteDay(NamedTuple):
    site: str
    day: date | None  # None for recordings without a clock time


SiteDayIntervals = dict[SiteDay, list[RecordingInterval]]


class CandidateQuery:
    """Reads candidates as review items, for the duration of one request.

    Attributes:
        results: The open results database.
        filter: The request's filter.
        excluded_keys: The keys that the client has, plus those that `deduplicate_items` yielded.
    """

    def __init__(
        self,
        results: ResultsDatabase,
        queue_filter: QueueFilter,
        excluded_keys: Collection[ItemKey] = (),
    ) -> None:
        self.results = results
        self.filter = queue_filter
        self.excluded_keys = set(excluded_keys)
        self._reader = CandidateReader(results, queue_filter.filename)
        self._get_recording = cache(results.get_recording)
        self._find_undetectable_labels = cache(partial(find_undetectable_labels, results.run))
        self._get_answers = cache(results.answers.get_recording_answers)

    @cached_property
    def labels(self) -> list[str]:
        """The run's labels whose candidates can match `filter`."""
        labels = self.results.run.labels
        if not self.filter.label:
            return list(labels)
        return [label for label in labels if self.filter.label in self._list_item_labels(label)]

    @cached_property
    def precision_models(self) -> dict[str, PrecisionModel]:
        return build_precision_models(self.results)

    def get_event_threshold(self, label: str) -> float:
        """Return the filter's minimum confidence, or else the threshold of `label`."""
        if self.filter.min_confidence is not None:
            return self.filter.min_confidence
        return self.results.run.thresholds[self.results.run.label_indices[label]]

    def create_item(self, recording: RecordingResult, event: Event) -> ReviewItem:
        return create_item(recording, event, self._get_answers(recording.key))

    def deduplicate_items(self, items: Iterable[ReviewItem]) -> Iterator[ReviewItem]:
        """Yield the items whose keys are not in `excluded_keys`, and add those keys."""
        for item in items:
            if item.key not in self.excluded_keys:
                self.excluded_keys.add(item.key)
                yield item

    def iter_by_confidence(
        self, label: str, min_confidence: float, max_confidence: float, *, descending: bool
    ) -> Iterator[ReviewItem]:
        """Yield the unreviewed candidates of `label` that match the bounds and the filter."""
        candidates = self._reader.iter_by_confidence(
            label,
            max(min_confidence, self.filter.min_confidence or 0),
            min(max_confidence, self.filter.max_confidence),
            descending=descending,
            excluded_clusters=self._large_rejected_cluster_ids,
        )
        return self._iter_unreviewed_items(candidates)

    def iter_nearest_items(self, label: str, confidence: float) -> Iterator[ReviewItem]:
        """Yield the unreviewed candidates of `label` by increasing distance from `confidence`."""
        items_below = self.iter_by_confidence(label, 0, confidence, descending=True)
        items_above = self.iter_by_confidence(label, confidence, 1, descending=False)
        return heapq.merge(
            items_below, items_above, key=lambda item: abs(item.event.confidence - confidence)
        )

    def iter_top_events(
        self, intervals: list[RecordingInterval], excluded_labels: Collection[str]
    ) -> Iterator[ReviewItem]:
        """Yield the top unreviewed event that starts in `intervals`, by label or cluster name."""
        for label, max_confidence in self._reader.get_max_confidences(intervals).items():
            threshold = self.get_event_threshold(label)
            remaining_labels = self._list_item_labels(label).difference(excluded_labels)
            if not (label in self.labels and remaining_labels and max_confidence >= threshold):
                continue
            candidates = self._reader.iter_in_intervals(
                intervals, label, threshold, self.filter.max_confidence
            )
            for item in self._iter_unreviewed_items(candidates):
                if item.current_event.label in remaining_labels:
                    remaining_labels.remove(item.current_event.label)
                    yield item
                if not remaining_labels:
                    break

    def find_confirmed_labels(self, intervals: Iterable[RecordingInterval]) -> set[str]:
        """Return the labels of the confirmed events that start in `intervals`."""
        return {
            event.label
            for recording_id, start_s, end_s in intervals
            if recording_id in self._answered_recording_ids
            for event in self._get_answers(self._get_recording(recording_id).key).confirmed_events
            if start_s <= event.onset_s < end_s
        }

    def iter_cluster_members(self, cluster_id: int | None) -> Iterator[ReviewItem]:
        """Yield all members, answered or not: the examples, then the rest in pseudorandom order."""
        if cluster_id is not None:
            yield from self._iter_items(self._reader.iter_cluster_members(cluster_id))

    def iter_cluster_examples(self, first_id: int, last_id: int) -> Iterator[ReviewItem]:
        """Yield the examples of the clusters from `first_id` to `last_id`, by cluster and rank."""
        return self._iter_items(self._reader.iter_cluster_examples(first_id, last_id))

    @cached_property
    def _answered_recording_ids(self) -> set[int | None]:
        recordings = map(self.results.find_recording, self.results.answers.recording_keys)
        return {recording.id for recording in recordings if recording}

    @cached_property
    def _large_rejected_cluster_ids(self) -> set[int]:
        """The clusters that were rejected as a whole and are too large to skip event by event."""
        sizes = get_cluster_sizes(self.results)  # in descending order
        large_count = sum(size.event_count > _LARGE_CLUSTER_SIZE for size in sizes)
        return {
            item.event.cluster
            for item in self.iter_cluster_examples(1, large_count)
            if item.event.cluster
            and item.answer
            and (item.answer.queue, item.answer.verdict) == (CLUSTER_QUEUE, "no")
        }

    @cached_property
    def _cluster_names(self) -> dict[str, set[str]]:
        return self.results.answers.get_cluster_names()

    def _list_item_labels(self, label: str) -> set[str]:
        """Return the labels that an unreviewed candidate of `label` can have in the tables."""
        return {label, *self._cluster_names.get(label, ())}

    def _iter_items(self, candidates: Iterable[StoredCandidate]) -> Iterator[ReviewItem]:
        for recording_id, event in candidates:
            yield self.create_item(self._get_recording(recording_id), event)

    def _iter_unreviewed_items(self, candidates: Iterable[StoredCandidate]) -> Iterator[ReviewItem]:
        """Yield the items that need a review and have the filter's label."""
        for item in self._iter_items(candidates):
            has_label = self.filter.label in ("", item.event.label, item.current_event.label)
            if (
                has_label
                and self._get_answers(item.recording.key).needs_review(item.event)
                and item.event.label not in self._find_undetectable_labels(item.recording)
            ):
                yield item


def order_by_uncertainty(query: CandidateQuery) -> Iterator[ReviewItem]:
    """Uncertainty sampling: yield the candidates nearest to each label's decision boundary."""

    def iter_label_items(label: str) -> Iterator[ReviewItem]:
        return query.iter_nearest_items(label, query.precision_models[label].decision_boundary)

    def compute_variance(item: ReviewItem) -> float:
        model = query.precision_models[item.event.label]
        probability = model.predict_probability(item.event.confidence)
        return probability * (1 - probability)

    # Unknown events become training data only when they are named, which is done by cluster.
    labels = query.labels if query.filter.label else query.results.run.known_labels
    return _interleave_labels(query, labels, iter_label_items, compute_variance)


def sample_across_confidences(query: CandidateQuery) -> Iterator[ReviewItem]:
    """Yield candidates evenly over the confidence range, which suits threshold estimation."""
    min_confidence = query.filter.min_confidence or 0
    confidence_range = query.filter.max_confidence - min_confidence

    def iter_label_items(label: str) -> Iterator[ReviewItem]:
        for index in itertools.count(len(query.precision_models[label].answers) + 1):
            confidence = min_confidence + confidence_range * (index * _INVERSE_GOLDEN_RATIO % 1)
            nearest_items = query.iter_nearest_items(label, confidence)
            item = next((i for i in nearest_items if i.key not in query.excluded_keys), None)
            if item is None:
                return
            yield item

    return _interleave_labels(query, query.labels, iter_label_items, lambda item: 1)


def order_by_confidence(query: CandidateQuery) -> Iterator[ReviewItem]:
    """Yield the unreviewed events of all labels by descending confidence."""
    label_iterators = (
        query.iter_by_confidence(label, query.get_event_threshold(label), 1, descending=True)
        for label in query.labels
    )
    return query.deduplicate_items(
        heapq.merge(*label_iterators, key=lambda item: -item.event.confidence)
    )


def order_cluster_members(query: CandidateQuery) -> Iterator[ReviewItem]:
    """Yield the filter's cluster: its examples, then a shuffle of the rest to show its purity."""
    return query.deduplicate_items(query.iter_cluster_members(query.filter.cluster))


def order_answers_by_recency(query: CandidateQuery) -> Iterator[ReviewItem]:
    """Yield the answered items, skipped ones included, newest first."""
    answers = query.results.answers.search_answers(
        name_substring=query.filter.filename,
        label=query.filter.label,
        min_confidence=query.filter.min_confidence or 0,
        max_confidence=query.filter.max_confidence,
        limit=len(query.excluded_keys) + _ANSWER_BATCH_SIZE,
    )
    return query.deduplicate_items(
        query.create_item(recording, answer.candidate)
        for key, answer in answers
        if (recording := query.results.find_recording(key)) and recording.key == key
    )


# The keys are stored in the `queue` column of answers. `PRESENCE_QUEUE` needs another argument.
QUEUE_ORDERS: Mapping[str, Callable[[CandidateQuery], Iterator[ReviewItem]]] = {
    "teach": order_by_uncertainty,
    "sample": sample_across_confidences,
    "surest": order_by_confidence,
    "members": order_cluster_members,
    "answered": order_answers_by_recency,
}


def order_by_site_and_day(
    query: CandidateQuery, site_days: SiteDayIntervals
) -> Iterator[ReviewItem]:
    """Yield the most confident unreviewed event of each site, day and label, to confirm presence.

    One confirmed event removes its label from that site and day. After a rejection, the next
    most confident event is yielded.
    """
    for (site, day), intervals in site_days.items():
        for item in query.iter_top_events(intervals, query.find_confirmed_labels(intervals)):
            if item.key not in query.excluded_keys:
                yield replace(item, note=f"{site}, {day or 'no date'}")


def split_by_site_and_day(
    results: ResultsDatabase, sites: SitesInput | None, zones: TimeZones
) -> SiteDayIntervals:
    """Split the recordings at midnight as the summary does, and sort the parts by site and day."""
    get_site = resolve_sites(results, sites)
    site_days: SiteDayIntervals = {}
    for recording in results.iter_analyzed_recordings():
        assert recording.id is not None
        clock = zones.get_clock(recording.start)
        dated_segments = [
            (clock.get_hour_bin(start_s).day, start_s, end_s)
            for start_s, end_s in clock.split_recording(recording.duration_s)
        ]
        for day, group in itertools.groupby(dated_segments, itemgetter(0)):
            _, starts_s, ends_s = zip(*group, strict=True)
            interval = RecordingInterval(
                recording.id, starts_s[0] - clock.start_s, ends_s[-1] - clock.start_s
            )
            site_days.setdefault(SiteDay(get_site(recording), day), []).append(interval)
    sorted_keys = sorted(site_days, key=lambda key: (key.site, key.day or date.max))
    return {key: site_days[key] for key in sorted_keys}


def _interleave_labels(
    query: CandidateQuery,
    labels: Iterable[str],
    iter_label_items: Callable[[str], Iterator[ReviewItem]],
    compute_priority: Callable[[ReviewItem], float],
) -> Iterator[ReviewItem]:
    """Merge the labels' items by descending `compute_priority(item) / sqrt(rank)`.

    An item's rank within its label starts after the number of answers that the label has, so labels
    with few answers come first.
    """

    def iter_keyed_items(label: str) -> Iterator[tuple[float, ReviewItem]]:
        first_rank = len(query.precision_models[label].answers) + 1
        for rank, item in enumerate(query.deduplicate_items(iter_label_items(label)), first_rank):
            yield -compute_priority(item) / math.sqrt(rank), item

    return (item for _, item in heapq.merge(*map(iter_keyed_items, labels), key=itemgetter(0)))
