"""A reviewer's answers about one recording, and their effect on its events."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from earmark.core.events import Event
from earmark.utils.intervals import IntervalSet

# "complete": the reviewer listened to the whole interval and marked all events of its label.
AnswerVerdict = Literal["yes", "no", "skip", "complete"]
EventKey = tuple[float, float, str]  # onset_s, offset_s, label

# Stored queue names that tell how an answer came about, instead of naming a review queue.
CLUSTER_QUEUE = "cluster"  # the candidate's whole cluster was named or rejected
NAMED_MEMBER_QUEUE = "named"  # confirmed individually, and labelled with its cluster's name
IMPORTED_QUEUE = "earlier"  # copied from another results directory
# The queue of an index's similar sounds, whose answers are about hits instead of stored candidates.
SIMILAR_QUEUE = "similar"


def get_event_key(event: Event) -> EventKey:
    return event.onset_s, event.offset_s, event.label


@dataclass(frozen=True, slots=True)
class Answer:
    """A verdict on a labelled interval of audio, which is valid for any model's run.

    Attributes:
        candidate: The interval and label that the verdict is about.
        verdict: The reviewer's decision.
        confirmed_event: With "yes", the event, possibly with a corrected label or boundaries.
            If `is_cluster_name`, the event with that name, which is not confirmed.
        user_added: The reviewer drew `candidate`. A "no" is then a retraction, not a negative.
        queue: The name of the queue in which the answer was given.
    """

    candidate: Event
    verdict: AnswerVerdict
    confirmed_event: Event | None = None
    user_added: bool = False
    queue: str = ""

    @property
    def key(self) -> EventKey:
        """The candidate's key. A later answer with the same key supersedes this answer."""
        return get_event_key(self.candidate)

    @property
    def is_about_detection(self) -> bool:
        """Whether a model detected `candidate`."""
        return not (self.user_added or self.verdict == "complete")

    @property
    def is_about_stored_candidate(self) -> bool:
        """Whether `candidate` was read from the results of the answer's own directory."""
        return self.is_about_detection and self.queue not in (IMPORTED_QUEUE, SIMILAR_QUEUE)

    @property
    def is_cluster_name(self) -> bool:
        """Whether this only gives the candidate its cluster's name, without confirming it."""
        return self.queue == CLUSTER_QUEUE and self.confirmed_event is not None

    @property
    def is_confirmation(self) -> bool:
        """Whether the reviewer heard `confirmed_event`."""
        return self.confirmed_event is not None and self.queue != CLUSTER_QUEUE

    @property
    def is_pending(self) -> bool:
        """Whether the candidate was named with its cluster, and has no verdict of its own."""
        return self.is_cluster_name and self.verdict != "skip"

    @property
    def cluster_name(self) -> str | None:
        """The label, if it is the name of the candidate's cluster, whether confirmed or not."""
        if self.confirmed_event and self.queue in (CLUSTER_QUEUE, NAMED_MEMBER_QUEUE):
            return self.confirmed_event.label
        return None

    @property
    def confirms_label(self) -> bool:
        """Whether the candidate's label is correct, even if its boundaries were corrected."""
        event = self.confirmed_event
        return event is not None and event.label == self.candidate.label

    @property
    def confirms_exactly(self) -> bool:
        """Whether the reviewer confirmed this individual detection without any correction."""
        if self.confirmed_event is None or self.user_added or self.is_cluster_name:
            return False
        onset_s, offset_s, label = self.key
        label = self.cluster_name or label
        return get_event_key(self.confirmed_event) == (onset_s, offset_s, label)

    @property
    def implies_absence(self) -> bool:
        """Whether the label is absent during `candidate`, except during confirmed events."""
        return not (self.user_added or self.is_cluster_name or self.verdict == "skip")

    @property
    def remark(self) -> str:
        """The value of the `remark` and `answer` columns in exported tables."""
        if not self.confirmed_event:
            return {"no": "rejected", "skip": "skipped"}.get(self.verdict, "listened through")
        if self.user_added:
            return "added"
        if self.is_cluster_name:
            return "named with its cluster"
        return "confirmed" if self.confirms_exactly else "corrected"


class EventCoverage:
    """The union of events' intervals for each label."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._intervals: defaultdict[str, IntervalSet] = defaultdict(IntervalSet)
        for event in sorted(events):
            self.add(event)

    def add(self, event: Event) -> None:
        self._intervals[event.label].add(event.onset_s, event.offset_s)

    def compute_overlap_s(self, event: Event) -> float:
        """Return the duration of `event` that is covered by events with the same label."""
        return self._intervals[event.label].compute_overlap(event.onset_s, event.offset_s)

    def covers_half(self, event: Event) -> bool:
        """Return whether events with the same label cover at least 50% of `event`."""
        return 2 * self.compute_overlap_s(event) >= event.offset_s - event.onset_s


class RecordingAnswers:
    """The latest answer for each key in one recording. `answers` must be in chronological order."""

    def __init__(self, answers: Iterable[Answer] = ()) -> None:
        self.answers: dict[EventKey, Answer] = {}
        for answer in answers:
            previous = self.answers.pop(answer.key, None)  # reinsertion keeps chronological order
            self.answers[answer.key] = keep_confirmation(previous, answer)

    def get_answer(self, candidate: Event) -> Answer | None:
        """Return the answer with the key of `candidate`, or else a cluster name that covers it.

        The latter applies a name that was given in another model's run.
        """
        if answer := self.answers.get(get_event_key(candidate)):
            return answer
        for name, coverage in self._coverage_by_cluster_name.items():
            if coverage.covers_half(candidate):
                return Answer(candidate, "yes", replace(candidate, label=name), queue=CLUSTER_QUEUE)
        return None

    @cached_property
    def confirmed_events(self) -> list[Event]:
        """The events that the reviewer heard and confirmed, sorted, with confidence 1."""
        return sorted(self._confirmed_events_by_key.values())

    @cached_property
    def named_events(self) -> list[Event]:
        """The unconfirmed events with a cluster's name, sorted, with the model's confidence."""
        return sorted(
            _apply_cluster_name(answer.candidate, answer)
            for answer in self.answers.values()
            if answer.is_cluster_name and not self.is_overridden(answer.candidate)
        )

    @property
    def negative_events(self) -> list[Event]:
        """The intervals in which a label is absent, except during `confirmed_events`."""
        return [answer.candidate for answer in self.answers.values() if answer.implies_absence]

    @cached_property
    def reviewed_coverage(self) -> EventCoverage:
        """The intervals in which each label's presence or absence is known."""
        return EventCoverage([*self.negative_events, *self.confirmed_events])

    def is_overridden(self, candidate: Event) -> bool:
        """Return whether answers about other intervals remove `candidate` from the events."""
        answer = self.get_answer(candidate)
        if answer and answer.is_confirmation:
            return answer.key not in self._confirmed_events_by_key
        if answer and answer.verdict == "no":
            return False
        named_event = _apply_cluster_name(candidate, answer)
        return any(map(self.reviewed_coverage.covers_half, {candidate, named_event}))

    def needs_review(self, candidate: Event) -> bool:
        """Return whether `candidate` has no verdict and is less than half covered by answers."""
        answer = self.get_answer(candidate)
        return (answer is None or answer.is_pending) and not self.is_overridden(candidate)

    def apply_to_events(self, events: Iterable[Event]) -> list[Event]:
        """Return `events` without those that answers override, plus the confirmed events.

        An event of a named cluster gets that name, and keeps its confidence.
        """
        # A confirmed detection keeps its open-set fields, which answers do not store.
        detections = {get_event_key(event): event for event in events}
        unconfirmed = [
            _apply_cluster_name(event, self.get_answer(event))
            for event in detections.values()
            if not (self.reviewed_coverage.covers_half(event) or self.is_overridden(event))
        ]
        confirmed = []
        for key, event in self._confirmed_events_by_key.items():
            detection = detections.get(get_event_key(event), event)
            cluster = detections.get(key, event).cluster if self.answers[key].cluster_name else None
            confirmed.append(
                replace(
                    detection,
                    confidence=1.0,
                    cluster=cluster or detection.cluster,
                    review_remark=event.review_remark,
                )
            )
        return sorted(unconfirmed + confirmed)

    @cached_property
    def _confirmed_events_by_key(self) -> dict[EventKey, Event]:
        """The confirmed events, by the key of their answer.

        An event is dropped as a duplicate if longer events with the same label cover at least 50%
        of it, which happens when two candidates for one sound are corrected to the same label.
        """
        confirmed, later_rejections = {}, EventCoverage()
        for answer in reversed(self.answers.values()):
            event = answer.confirmed_event if answer.is_confirmation else None
            if answer.verdict == "no" and answer.implies_absence:
                later_rejections.add(answer.candidate)
            # A later rejection of another model's candidate for the same sound takes precedence.
            elif event and not (answer.confirms_exactly and later_rejections.covers_half(event)):
                confirmed[answer.key] = replace(event, confidence=1.0, review_remark=answer.remark)
        unique_events, coverage = {}, EventCoverage()
        for key in sorted(confirmed, key=lambda k: confirmed[k].onset_s - confirmed[k].offset_s):
            if not coverage.covers_half(confirmed[key]):
                coverage.add(confirmed[key])
                unique_events[key] = confirmed[key]
        return unique_events

    @cached_property
    def _coverage_by_cluster_name(self) -> dict[str, EventCoverage]:
        coverages: defaultdict[str, EventCoverage] = defaultdict(EventCoverage)
        for answer in self.answers.values():
            if answer.is_cluster_name and answer.cluster_name:
                coverages[answer.cluster_name].add(answer.candidate)
        return coverages


def keep_confirmation(previous: Answer | None, answer: Answer) -> Answer:
    """Return `answer`, as a confirmation if it names an event that `previous` had confirmed."""
    if answer.is_cluster_name and previous and previous.is_confirmation:
        return replace(answer, queue=NAMED_MEMBER_QUEUE)
    return answer


def _apply_cluster_name(candidate: Event, answer: Answer | None) -> Event:
    """Return `candidate`, renamed if `answer` is a cluster name. It is then no longer unknown."""
    if answer and answer.is_cluster_name and answer.confirmed_event:
        return Event(
            *get_event_key(answer.confirmed_event),
            candidate.confidence,
            cluster=candidate.cluster,
            review_remark=answer.remark,
        )
    return candidate
