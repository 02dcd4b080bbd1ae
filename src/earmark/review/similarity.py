"""The queue of an index's sounds that resemble a label's examples, or one event.

It is ranked in memory for each request, so it follows every answer and changes no stored result.
"""

import math
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from earmark.audio.fingerprint import get_sampled_digest
from earmark.core.answers import RecordingAnswers
from earmark.core.events import Event
from earmark.core.hierarchy import UNKNOWN_PREFIX
from earmark.review.items import ItemKey, ReviewItem, create_item, read_items
from earmark.review.queues import QueueFilter
from earmark.search.feedback import collect_queries
from earmark.search.index import Index, find_index, is_index, open_index
from earmark.search.query import Query
from earmark.search.ranking import Hit, Shortlist, create_shortlist
from earmark.storage.records import RecordingKey, RecordingResult
from earmark.storage.results import ResultsDatabase
from earmark.storage.review_queries import search_recording_ids
from earmark.storage.reviewed_events import find_answers
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.types import FloatArray

INDEX_SUBDIRECTORY = "index"  # of a results directory

_RANKED_HIT_COUNT = 1000  # beyond one for each example and answer
_MAX_SHORTLIST_COUNT = 4  # that stay in memory


class _CachedShortlist(NamedTuple):
    shortlist: Shortlist
    positives: frozenset[bytes]  # of the query for which the index was scanned


class SimilarityRanker:
    """Ranks the sounds of a results directory's index. Any thread may call any method.

    Attributes:
        index_directory: The user's choice; None for the run's own index.
        offered_hits: The event of each item that was returned. Most are not stored candidates.
    """

    def __init__(self, index_directory: Path | None = None) -> None:
        self.index_directory = index_directory
        self.offered_hits: dict[ItemKey, Event] = {}
        self._lock = threading.Lock()
        self._index: Index | None = None
        self._shortlists: dict[ItemKey | str, _CachedShortlist] = {}  # least recently used first

    def locate_index(self, results: ResultsDatabase) -> Path | None:
        """Return the index's directory, or None if the run has none, or it has moved."""
        defaults = find_index(results), results.directory / INDEX_SUBDIRECTORY
        return self.index_directory or next(filter(is_index, defaults), None)

    def load_index(self, results: ResultsDatabase) -> Index:
        """Return the index, which stays open once finished. Raises if it is missing or differs."""
        if self._index is None or not self._index.run.finished:
            directory = self.locate_index(results)
            if directory is None:
                raise EarmarkError(
                    "finding similar sounds requires an index of the audio. Run `earmark index`, "
                    f"and review with {format_option('index')}."
                )
            index, run = open_index(directory), results.run
            for option, value, run_value in (
                ("channel", index.channel, run.channel),
                ("time_expansion", index.time_expansion, run.time_expansion),
            ):
                if value != run_value:
                    raise EarmarkError(
                        f'the index "{directory}" has {format_option(option)} {value or "unset"}, '
                        f"but these results have {run_value or 'none'}. Index the audio likewise."
                    )
            self._index, self._shortlists = index, {}
        return self._index

    def list_items(
        self,
        results: ResultsDatabase,
        queue_filter: QueueFilter,
        max_count: int,
        excluded_keys: Collection[ItemKey],
    ) -> list[ReviewItem]:
        """Return the best unanswered hits, for the filter's `example_keys` or else its `label`."""
        with self._lock:
            index, label = self.load_index(results), queue_filter.label
            examples = read_items(results, queue_filter.example_keys, self.offered_hits)
            if examples:
                label = examples[0].current_event.label
            if label.startswith(UNKNOWN_PREFIX):
                raise EarmarkError(f'give the "{label}" a name before you search for it')
            if examples:
                query: Query | None = _build_example_query(index, examples)
            else:
                query = collect_queries(results, index, [label]).get(label)
            if query is None:
                return []
            hit_count = _RANKED_HIT_COUNT + len(query.positives) + len(query.negatives)
            search_key = examples[0].key if examples else label
            shortlist = self._get_shortlist(index, query, search_key, is_new=not excluded_keys)
            hits = shortlist.rank_hits(query, hit_count)

        shown_keys = {*excluded_keys, *(item.key for item in examples)}
        items = _iter_unanswered_items(results, hits, label, queue_filter, shown_keys)
        if not examples:
            items = iter(_vary_recordings(results, items, shown_keys))
        page = list(islice(items, max_count))
        self.offered_hits.update((item.key, item.event) for item in page)
        return page

    def _get_shortlist(
        self, index: Index, query: Query, search_key: ItemKey | str, *, is_new: bool
    ) -> Shortlist:
        """Return the shortlist of an example or a label. A scan of a large index takes seconds.

        So the scan is repeated only if the queue `is_new`, and the positives have changed.
        """
        positives = frozenset(positive.tobytes() for positive in query.positives)
        cached = self._shortlists.pop(search_key, None)
        if cached is None or (is_new and cached.positives != positives):
            cached = _CachedShortlist(create_shortlist(index, query), positives)
        self._shortlists[search_key] = cached
        if len(self._shortlists) > _MAX_SHORTLIST_COUNT:
            del self._shortlists[next(iter(self._shortlists))]
        return cached.shortlist


def _build_example_query(index: Index, examples: Sequence[ReviewItem]) -> Query:
    """Return the query for the first of `examples`, refined by the answers about the others.

    If the first is rejected, the search is for similar errors, so a rejection is a positive.
    """
    first, label = examples[0], examples[0].current_event.label

    def is_rejected(item: ReviewItem) -> bool:
        verdict = item.answer.verdict if item.answer else None
        return verdict == "no" or item.current_event.label != label

    answered = [item for item in examples[1:] if item.answer and item.answer.verdict != "skip"]
    positives: list[FloatArray] = []
    negatives: list[FloatArray] = []
    for item in first, *answered:
        event = item.current_event
        embedding = index.embed_interval(item.recording, event.onset_s, event.offset_s)
        (positives if is_rejected(item) == is_rejected(first) else negatives).append(embedding)
    return Query(positives, negatives)


def _iter_unanswered_items(
    results: ResultsDatabase,
    hits: Iterable[Hit],
    label: str,
    queue_filter: QueueFilter,
    shown_keys: Collection[ItemKey],
) -> Iterator[ReviewItem]:
    """Yield the `hits` that match the filter, except the sounds of answers and shown items."""
    recording_ids = None
    if queue_filter.filename:
        recording_ids = set(search_recording_ids(results, queue_filter.filename))
    shown_intervals_s: dict[str, list[tuple[float, float]]] = {}
    for handle, onset_s, offset_s, _ in shown_keys:
        shown_intervals_s.setdefault(handle, []).append((onset_s, offset_s))

    @cache
    def read_recording(key: RecordingKey) -> tuple[RecordingResult | None, RecordingAnswers]:
        # The results of version 1 have only a sampled digest.
        sampled_key = key._replace(digest=get_sampled_digest(key.digest))
        recording = results.find_recording(key) or results.find_recording(sampled_key)
        return recording, (recording and find_answers(results, recording)) or RecordingAnswers()

    for hit in hits:
        if not (queue_filter.min_confidence or 0) <= hit.confidence <= queue_filter.max_confidence:
            continue
        recording, answers = read_recording(hit.recording)
        if recording is None or not (recording_ids is None or recording.id in recording_ids):
            continue
        item = ReviewItem(recording, Event(hit.onset_s, hit.offset_s, label, hit.confidence))
        intervals_s = shown_intervals_s.get(item.handle, []) + _list_answered_intervals(
            answers, label
        )
        if not any(_is_same_sound(item.event, *interval_s) for interval_s in intervals_s):
            yield create_item(recording, item.event, answers)


def _list_answered_intervals(answers: RecordingAnswers, label: str) -> list[tuple[float, float]]:
    """Return the intervals that were confirmed, rejected or skipped as `label`."""
    candidates = [
        answer.candidate
        for answer in answers.answers.values()
        if not (answer.user_added or answer.is_pending)
    ]
    events = (*candidates, *answers.confirmed_events)
    return [(event.onset_s, event.offset_s) for event in events if event.label == label]


def _is_same_sound(event: Event, onset_s: float, offset_s: float) -> bool:
    """Return whether `event` and the interval share half of the shorter one. Hits' edges vary."""
    overlap_s = min(event.offset_s, offset_s) - max(event.onset_s, onset_s)
    return 2 * overlap_s >= min(event.offset_s - event.onset_s, offset_s - onset_s)


def _vary_recordings(
    results: ResultsDatabase, items: Iterable[ReviewItem], shown_keys: Collection[ItemKey]
) -> list[ReviewItem]:
    """Sort `items`, which are ranked, by confidence / sqrt(1 + earlier items of the recording).

    Earlier items are the label's answers, `shown_keys` and better hits. The calls of one recording
    are so alike that they would fill the queue, and add little to a search or a training.
    """
    earlier_counts = Counter(handle for handle, *_ in shown_keys)
    counted_handles, priorities = set(), {}
    for item in items:
        if item.handle not in counted_handles:
            counted_handles.add(item.handle)
            answers = find_answers(results, item.recording) or RecordingAnswers()
            intervals_s = _list_answered_intervals(answers, item.event.label)
            earlier_counts[item.handle] += len(set(intervals_s))
        earlier_counts[item.handle] += 1
        priorities[item] = item.event.confidence / math.sqrt(earlier_counts[item.handle])
    return sorted(priorities, key=priorities.__getitem__, reverse=True)
