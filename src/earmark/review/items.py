"""The unit of review, an event with its recording and answer, and the keys that identify it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from earmark.core.answers import NAMED_MEMBER_QUEUE, Answer, RecordingAnswers, get_event_key
from earmark.core.events import Event
from earmark.storage.effort import find_undetectable_labels
from earmark.storage.records import RecordingResult
from earmark.storage.results import ResultsDatabase
from earmark.utils.errors import EarmarkError

ItemKey = tuple[str, float, float, str]  # recording handle, onset_s, offset_s, label


@dataclass(frozen=True, slots=True)
class ReviewItem:
    """An event that is shown to the reviewer.

    Attributes:
        recording: The recording that contains the event.
        event: The candidate, or the event that the reviewer added.
        answer: The latest answer about `event`, if any.
        overridden: Whether answers about overlapping events remove `event` from the tables.
        note: Why the queue selected the item, such as the site and date to confirm.
    """

    recording: RecordingResult
    event: Event
    answer: Answer | None = None
    overridden: bool = False
    note: str = ""

    @property
    def handle(self) -> str:
        return get_handle(self.recording)

    @property
    def key(self) -> ItemKey:
        return self.handle, *get_event_key(self.event)

    @property
    def current_event(self) -> Event:
        """`event` with the corrections of `answer`."""
        if self.answer and self.answer.confirmed_event:
            return self.answer.confirmed_event
        return self.event

    def build_confirmation(self, confirmed_event: Event, queue: str) -> Answer:
        """Return a "yes" to this candidate. If it keeps its cluster's name, it follows a rename."""
        if self.answer and self.answer.cluster_name == confirmed_event.label:
            queue = NAMED_MEMBER_QUEUE
        return Answer(self.event, "yes", confirmed_event, queue=queue)


def create_item(recording: RecordingResult, event: Event, answers: RecordingAnswers) -> ReviewItem:
    """Return the item of `event`, given the `answers` about its `recording`."""
    return ReviewItem(recording, event, answers.get_answer(event), answers.is_overridden(event))


def get_handle(recording: RecordingResult) -> str:
    """Return a recording's identifier for clients. A later run may reuse the row ID alone."""
    return f"{recording.id}-{recording.digest}"


def resolve_handle(results: ResultsDatabase, handle: str) -> RecordingResult:
    """Return the recording of `handle`, or else any analysed recording with the same digest."""
    recording_id, _, digest = handle.partition("-")
    recording = results.find_recording_by_id(recording_id, digest)
    recording = recording or results.find_recording_by_digest(digest)
    if recording is None:
        raise EarmarkError("the recording is no longer in the results. Reload the page.")
    return recording


def resolve_item_key(results: ResultsDatabase, key: ItemKey) -> tuple[RecordingResult, Event]:
    """Return the recording of `key`, and an event with its times and label and confidence 1."""
    handle, onset_s, offset_s, label = key
    return resolve_handle(results, handle), Event(onset_s, offset_s, label, 1.0)


def read_items(
    results: ResultsDatabase, keys: Iterable[ItemKey], hits: Mapping[ItemKey, Event] | None = None
) -> list[ReviewItem]:
    """Return the item of each key, with its current answer. `hits` has further candidates."""
    get_answers = cache(results.answers.get_recording_answers)
    items = []
    for key in keys:
        recording, event = resolve_item_key(results, key)
        answers = get_answers(recording.key)
        candidate = results.find_candidate(recording, event)
        if candidate is None:
            # The event was added by the reviewer, or detected in an earlier run.
            answer = answers.answers.get(get_event_key(event))
            candidate = answer.candidate if answer else (hits or {}).get(key)
        if candidate is None:
            raise EarmarkError("the event is no longer in the results. Reload the page.")
        items.append(create_item(recording, candidate, answers))
    return items


def list_detections(
    results: ResultsDatabase,
    recording: RecordingResult,
    interval_s: tuple[float, float],
    min_confidence: float | None = None,
) -> list[Event]:
    """Return the candidates in `interval_s` that reach their threshold or `min_confidence`."""
    thresholds = [
        threshold if min_confidence is None else min(threshold, min_confidence)
        for threshold in results.run.thresholds
    ]
    undetectable_labels = find_undetectable_labels(results.run, recording)
    candidates = results.list_candidates(recording, thresholds, interval_s)
    return [event for event in candidates if event.label not in undetectable_labels]


def list_timeline_items(
    results: ResultsDatabase,
    recording: RecordingResult,
    interval_s: tuple[float, float],
    min_confidence: float | None = None,
) -> list[ReviewItem]:
    """Return the items that overlap `interval_s`: answered ones, then by descending confidence.

    A candidate without a verdict must reach the lower of its label's threshold and
    `min_confidence`. Overridden items are omitted, as in the tables.
    """
    start_s, end_s = interval_s
    answers = results.answers.get_recording_answers(recording.key)
    answered_items = (
        create_item(recording, answer.candidate, answers)
        for answer in answers.answers.values()
        if (answer.confirmed_event or answer.is_about_detection) and not answer.is_pending
    )
    items = [
        item
        for item in answered_items
        if item.current_event.onset_s < end_s
        and item.current_event.offset_s > start_s
        and not item.overridden
    ]
    candidates = list_detections(results, recording, interval_s, min_confidence)
    candidates.sort(key=lambda event: -event.confidence)
    unanswered = filter(answers.needs_review, candidates)
    return items + [create_item(recording, event, answers) for event in unanswered]
