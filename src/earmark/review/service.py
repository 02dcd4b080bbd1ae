"""The operations of a review, independent of HTTP."""

import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from earmark.core.answers import IMPORTED_QUEUE, SIMILAR_QUEUE, Answer, AnswerVerdict
from earmark.core.events import Event, Threshold
from earmark.core.hierarchy import UNKNOWN_PREFIX
from earmark.datasets.sites import SitesInput, create_site_resolver
from earmark.exporters.answer_recovery import check_answers_not_lost
from earmark.exporters.api import export, rewrite_tables
from earmark.reporting.time_zones import TimeZones
from earmark.review.clusters import iter_cluster_answers
from earmark.review.items import (
    ItemKey,
    ReviewItem,
    create_item,
    read_items,
    resolve_handle,
    resolve_item_key,
)
from earmark.review.queues import (
    PRESENCE_QUEUE,
    QUEUE_ORDERS,
    CandidateQuery,
    QueueFilter,
    SiteDayIntervals,
    order_by_site_and_day,
    split_by_site_and_day,
)
from earmark.review.recall_audit import Minute, build_completion_answers
from earmark.review.relocation import RelocationCounts, relocate_recordings
from earmark.review.similarity import SimilarityRanker
from earmark.search.api import update_search
from earmark.storage.aggregates import get_totals, update_aggregates
from earmark.storage.records import RecordingKey, RecordingResult
from earmark.storage.results import ResultsDatabase, open_results
from earmark.utils.errors import EarmarkError, check_choices
from earmark.utils.text import casefold_label, normalize_label
from earmark.utils.types import PathLike

_MAX_LABEL_LENGTH = 200
# The cost of an export is measured in candidates. At the maximum, it takes about one second.
_EXPORT_COST_PER_RECORDING = 20
_MAX_AUTOMATIC_EXPORT_COST = 100_000


class SavedAnswer(NamedTuple):
    step_id: str  # for `undo_step`; empty if nothing was stored
    item: ReviewItem  # with its current answer


class SavedClusterAnswers(NamedTuple):
    step_id: str
    answer_count: int


class ThresholdChange(NamedTuple):
    previous: float
    current: float


class ReviewService:
    """Serves queues, stores answers and updates the exports of one results directory.

    Every call opens new database connections, so any thread may call any method. `sites` and
    `zones` define the sites and days of the presence queue and of the activity.
    `index_directory` is the index in which similar sounds are found, if it is not the run's own.

    Each change is one undo step. A client may choose the `step_id`, so that it can undo a change
    whose response it never received.
    """

    def __init__(
        self,
        results_directory: Path,
        sites: SitesInput | None = None,
        zones: TimeZones | None = None,
        index_directory: Path | None = None,
    ) -> None:
        self.results_directory = results_directory
        self.zones = zones or TimeZones()
        self.ranker = SimilarityRanker(index_directory)
        self._has_ranking_changed = False
        self._sites = sites
        self._write_lock = threading.Lock()
        self._step_lock = threading.Lock()
        self._undone_step_ids: set[str] = set()
        self._finished_step_ids: set[str] = set()
        self._site_days_cache: tuple[object, SiteDayIntervals] = (None, {})  # with its revision
        with open_results(results_directory) as results:
            check_answers_not_lost(results)
            if sites is not None:  # reports an invalid table at startup
                create_site_resolver(sites, results.iter_analyzed_recordings)
            if index_directory:  # likewise
                self.ranker.load_index(results)
            results.warn_if_unfinished()
            self.run = results.run  # as of startup: the thresholds may change later
            totals = get_totals(results)
            if results.run.finished and totals:
                self._exports_stale = totals.answers_revision != results.answers.get_revision()
            else:
                update_aggregates(results)
                self._exports_stale = bool(results.answers.recording_keys)

    @property
    def exports_stale(self) -> bool:
        """Whether answers or recording paths have changed since the tables were written."""
        return self._exports_stale

    def open_results(self) -> AbstractContextManager[ResultsDatabase]:
        """Open one snapshot of the results. Exports wait for it, so never nest one in the block."""
        return open_results(self.results_directory, snapshot=True)

    def can_export_automatically(self) -> bool:
        """Return whether the run is finished, and small enough to export in about one second."""
        with self.open_results() as results:
            totals = get_totals(results)
            if not (results.run.finished and totals):
                return False
        cost = totals.candidate_count + _EXPORT_COST_PER_RECORDING * totals.recording_count
        return cost <= _MAX_AUTOMATIC_EXPORT_COST

    def get_queue(
        self,
        queue: str,
        queue_filter: QueueFilter,
        max_count: int,
        excluded_keys: Collection[ItemKey] = (),
    ) -> list[ReviewItem]:
        """Return the first `max_count` items of the named `queue`, except `excluded_keys`."""
        check_choices([queue], [*QUEUE_ORDERS, PRESENCE_QUEUE, SIMILAR_QUEUE], "queue")
        if queue == SIMILAR_QUEUE:  # without a snapshot, which would block exports during a scan
            with open_results(self.results_directory) as results:
                return self.ranker.list_items(results, queue_filter, max_count, excluded_keys)
        with self.open_results() as results:
            query = CandidateQuery(results, queue_filter, excluded_keys)
            if queue == PRESENCE_QUEUE:
                items = order_by_site_and_day(query, self._get_site_days(results))
            else:
                items = QUEUE_ORDERS[queue](query)
            return list(islice(items, max_count))

    def read_items(self, keys: Iterable[ItemKey]) -> list[ReviewItem]:
        """Return the item of each key, with its current answer."""
        with self.open_results() as results:
            return read_items(results, keys, self.ranker.offered_hits)

    def submit_answer(
        self,
        key: ItemKey,
        verdict: AnswerVerdict,
        confirmed_event: Event | None = None,
        queue: str = "",
        *,
        step_id: str = "",
    ) -> SavedAnswer:
        """Store an answer about the item `key`. A "skip" never replaces an existing verdict.

        With "yes", `confirmed_event` may correct the item's current label or boundaries.
        """
        with self._begin_step(step_id), self.open_results() as results:
            (item,) = read_items(results, [key], self.ranker.offered_hits)
            previous = item.answer
            if verdict == "yes":
                event = confirmed_event or item.current_event
                event = _validate_event(results, item.recording, event)
                answer = item.build_confirmation(event, queue)
            elif verdict == "no" or previous is None:
                answer = Answer(item.event, verdict, queue=queue)
            elif previous.is_pending:
                answer = replace(previous, verdict=verdict)  # keeps the cluster's name
            else:
                return SavedAnswer("", item)
            if previous and previous.user_added:
                answer = replace(answer, user_added=True)
            elif not (answer.is_cluster_name or results.find_candidate(item.recording, item.event)):
                is_hit = key in self.ranker.offered_hits
                answer = replace(answer, queue=SIMILAR_QUEUE if is_hit else IMPORTED_QUEUE)
            self._has_ranking_changed |= queue == SIMILAR_QUEUE
            return self._save_answer(results, item.recording, answer, step_id)

    def add_event(self, key: ItemKey, queue: str = "", *, step_id: str = "") -> SavedAnswer:
        """Store an event that the model missed, with the recording, times and label of `key`."""
        with self._begin_step(step_id), self.open_results() as results:
            recording, event = resolve_item_key(results, key)
            event = _validate_event(results, recording, event)
            answer = Answer(event, "yes", event, user_added=True, queue=queue)
            return self._save_answer(results, recording, answer, step_id)

    def name_cluster(
        self, example_key: ItemKey, event_count: int, name: str | None, *, step_id: str = ""
    ) -> SavedClusterAnswers:
        """Give `name` to a cluster's members, except individually rejected or relabelled ones.

        If `name` is None, reject the members that have no individual answer. Cluster IDs change
        between runs, so the cluster is identified by one member and verified by `event_count`.
        """
        with self._begin_step(step_id), self.open_results() as results:
            (example,) = read_items(results, [example_key])
            label = None if name is None else _canonicalize_label(results, name)
            answers = list(iter_cluster_answers(results, example.event.cluster, event_count, label))
            return SavedClusterAnswers(self._save_step(results, answers, step_id), len(answers))

    def complete_minute(self, handle: str, start_s: float, *, step_id: str = "") -> str:
        """Mark a minute of the recall audit as exhaustively reviewed, and return the step ID."""
        with self._begin_step(step_id), self.open_results() as results:
            recording = resolve_handle(results, handle)
            if not 0 <= start_s < recording.duration_s:
                raise EarmarkError(f'"{recording.name}" has no minute at {start_s:g} s')
            answers = build_completion_answers(results, Minute(recording, start_s))
            return self._save_step(results, [(recording.key, a) for a in answers], step_id)

    def set_thresholds(self, thresholds: Threshold, *, step_id: str = "") -> None:
        """Store `thresholds` and write the tables, as `earmark.export` does."""
        with self._begin_step(step_id), self._guard_export():
            export(self.results_directory, threshold=thresholds)

    def undo_step(
        self, step_id: str, threshold_changes: Mapping[str, ThresholdChange] | None = None
    ) -> bool:
        """Revert the undo step `step_id`, and return whether anything changed.

        This deletes its answers, and reverts those of its `threshold_changes` that are still in
        effect. If the step's own request is delayed and arrives later, it is rejected.
        """
        with self._step_lock:
            self._undone_step_ids.add(step_id)
            with self.open_results() as results:
                had_answers = results.answers.delete_step(step_id)
                if had_answers:
                    self._exports_stale = True
                thresholds = dict(zip(results.run.labels, results.run.thresholds, strict=True))
        previous_thresholds: dict[str | None, float] = {
            label: change.previous
            for label, change in (threshold_changes or {}).items()
            if thresholds.get(label) == change.current
        }
        if previous_thresholds:
            self.set_thresholds(previous_thresholds)
        return had_answers or bool(previous_thresholds)

    def is_step_finished(self, step_id: str) -> bool:
        """Return whether the change `step_id` was saved, refused or undone."""
        return step_id in self._finished_step_ids or step_id in self._undone_step_ids

    def relocate_audio(self, directory: PathLike) -> RelocationCounts:
        """Search `directory` for the recordings that are missing, and store their new paths."""
        with self._write_lock:
            counts = relocate_recordings(self.results_directory, directory)
        self._exports_stale = True  # Raven tables contain the paths
        return counts

    def write_tables(self) -> None:
        """Write the exported tables and the aggregates with the current answers."""
        with self._guard_export(), open_results(self.results_directory, writable=True) as results:
            rewrite_tables(results)

    def store_ranking(self) -> bool:
        """Repeat a search whose ranking has changed on the page, and return whether that was done.

        A search with chosen thresholds is kept, because they apply to its present confidences.
        """
        with self.open_results() as results:
            run, index_directory = results.run, self.ranker.locate_index(results)
        if run.command != "search" or run.threshold_overrides or not self._has_ranking_changed:
            return False
        with self._guard_export():
            update_search(self.results_directory, index_directory)
        self._has_ranking_changed = False
        return True

    @contextmanager
    def _begin_step(self, step_id: str) -> Iterator[None]:
        """Serialize changes with their undos. Raises if `step_id` was undone before it arrived."""
        with self._step_lock:
            if step_id and step_id in self._undone_step_ids:
                raise EarmarkError("the change was undone before it was saved")
            try:
                yield
            finally:
                self._finished_step_ids.add(step_id)

    @contextmanager
    def _guard_export(self) -> Iterator[None]:
        """Serialize exports, and clear `exports_stale` unless the block raises."""
        with self._write_lock:
            was_stale = self._exports_stale
            self._exports_stale = False  # cleared first, so that a concurrent answer sets it again
            try:
                yield
            except BaseException:
                self._exports_stale |= was_stale
                raise

    def _get_site_days(self, results: ResultsDatabase) -> SiteDayIntervals:
        cached_revision, site_days = self._site_days_cache
        revision = results.get_recordings_revision()
        if revision != cached_revision:
            site_days = split_by_site_and_day(results, self._sites, self.zones)
            self._site_days_cache = revision, site_days
        return site_days

    def _save_answer(
        self, results: ResultsDatabase, recording: RecordingResult, answer: Answer, step_id: str
    ) -> SavedAnswer:
        step_id = self._save_step(results, [(recording.key, answer)], step_id)
        answers = results.answers.get_recording_answers(recording.key)
        return SavedAnswer(step_id, create_item(recording, answer.candidate, answers))

    def _save_step(
        self, results: ResultsDatabase, answers: Iterable[tuple[RecordingKey, Answer]], step_id: str
    ) -> str:
        step_id = results.answers.insert_answers(answers, step_id)
        self._exports_stale = True
        return step_id


def _canonicalize_label(results: ResultsDatabase, label: str) -> str:
    """Return the run's or an earlier answer's spelling of `label`, or validate it as a new one."""
    existing_labels = (*results.answers.count_confirmed_labels(), *results.run.labels)
    spellings = {casefold_label(existing): existing for existing in existing_labels}
    label_key = casefold_label(label)
    if label_key in spellings:
        return spellings[label_key]
    label = normalize_label(label)
    if not 0 < len(label) <= _MAX_LABEL_LENGTH:
        raise EarmarkError(
            f"a label must have 1 to {_MAX_LABEL_LENGTH} characters, not {len(label)}"
        )
    if label_key.startswith(UNKNOWN_PREFIX):
        raise EarmarkError(
            f'cannot create the label "{label}": the prefix "{UNKNOWN_PREFIX}" is reserved for '
            'the model. Use a name such as "type 1".'
        )
    return label


def _validate_event(results: ResultsDatabase, recording: RecordingResult, event: Event) -> Event:
    """Return `event` with a canonical label, and its offset limited to the recording's end."""
    offset_s = min(event.offset_s, recording.duration_s)
    if not 0 <= event.onset_s < offset_s:
        raise EarmarkError(
            "an event must start before it ends and within its recording of "
            f"{recording.duration_s:g} s, not span {event.onset_s:g} to {event.offset_s:g} s"
        )
    is_run_label = event.label in results.run.label_indices
    label = event.label if is_run_label else _canonicalize_label(results, event.label)
    return replace(event, offset_s=offset_s, label=label)
