"""Estimates recall from randomly sampled minutes that the reviewer annotates exhaustively."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from earmark.core.answers import IMPORTED_QUEUE, Answer, EventCoverage
from earmark.core.events import Event
from earmark.review.items import create_item, get_handle, list_detections
from earmark.review.precision import ProportionEstimate
from earmark.storage.records import RecordingResult
from earmark.storage.results import ResultsDatabase

_MINUTES_QUEUE = "minutes"  # the stored queue name
_MINUTE_S = 60
_MIN_REMAINDER_S = 15  # a shorter remainder of a recording is merged into the preceding minute
_Z_95 = 1.96

MinuteKey = tuple[str, float]  # recording handle, start_s


class Minute(NamedTuple):
    """An interval to audit. A recording's last one may be shorter than 60 s, or up to 75 s."""

    recording: RecordingResult
    start_s: float

    @property
    def end_s(self) -> float:
        is_last = self.recording.duration_s - self.start_s < _MINUTE_S + _MIN_REMAINDER_S
        return self.recording.duration_s if is_last else self.start_s + _MINUTE_S

    @property
    def interval_s(self) -> tuple[float, float]:
        return self.start_s, self.end_s

    @property
    def key(self) -> MinuteKey:
        return get_handle(self.recording), self.start_s


class RecallCounts(NamedTuple):
    detected_count: int
    true_count: int


def list_completed_minutes(
    results: ResultsDatabase, *, include_imported: bool = False
) -> list[Minute]:
    """Return the minutes completed in this run, and optionally those copied from earlier runs."""
    queues = [_MINUTES_QUEUE, IMPORTED_QUEUE] if include_imported else [_MINUTES_QUEUE]
    return [
        Minute(recording, start_s)
        for key, start_s in results.answers.list_completed_onsets(queues)
        if (recording := results.find_recording(key))
    ]


def sample_minute(
    results: ResultsDatabase, skipped_keys: Collection[MinuteKey] = ()
) -> Minute | None:
    """Return a uniformly sampled minute that is neither completed nor skipped, if any is left.

    The seed is the number of excluded minutes, so the result changes only when that number does.
    """
    recording_ids, durations_s = np.reshape(results.list_recording_durations(), (-1, 2)).T
    minute_counts = ((durations_s - _MIN_REMAINDER_S) // _MINUTE_S + 1).clip(min=1).astype(int)
    first_minute_indices = np.append(0, minute_counts.cumsum())
    total_count = first_minute_indices[-1]
    completed_minutes = list_completed_minutes(results, include_imported=True)
    excluded_keys = {minute.key for minute in completed_minutes}.union(skipped_keys)
    rng = np.random.default_rng(len(excluded_keys))
    sample_size = min(total_count, len(excluded_keys) + 1)
    for minute_index in rng.choice(total_count, sample_size, replace=False).tolist():
        row = np.searchsorted(first_minute_indices, minute_index, "right") - 1
        recording = results.get_recording(int(recording_ids[row]))
        minute = Minute(recording, float(_MINUTE_S * (minute_index - first_minute_indices[row])))
        if minute.key not in excluded_keys:
            return minute
    return None


def build_completion_answers(results: ResultsDatabase, minute: Minute) -> list[Answer]:
    """Return answers that confirm the unanswered events in `minute` and mark it as complete.

    A label that has a skipped event in the minute is not marked as complete.
    """
    existing_answers = results.answers.get_recording_answers(minute.recording.key)
    unanswered_items = (
        create_item(minute.recording, event, existing_answers)
        for event in list_detections(results, minute.recording, minute.interval_s)
        if existing_answers.needs_review(event)
    )
    confirmations = [
        item.build_confirmation(item.current_event, _MINUTES_QUEUE) for item in unanswered_items
    ]
    skipped_labels = {
        label
        for answer in existing_answers.answers.values()
        for label in (answer.candidate.label, answer.cluster_name)
        if answer.verdict == "skip"
        and answer.candidate.onset_s < minute.end_s
        and answer.candidate.offset_s > minute.start_s
    }
    # One ULP longer, so that the key differs from that of an event that fills the minute exactly.
    end_s = math.nextafter(minute.end_s, math.inf)
    completions = [
        Answer(Event(minute.start_s, end_s, label, 0.0), "complete", queue=_MINUTES_QUEUE)
        for label in results.run.labels
        if label not in skipped_labels
    ]
    return confirmations + completions


def count_recalled_events(
    results: ResultsDatabase, minutes: Iterable[Minute]
) -> dict[str, RecallCounts]:
    """Count, by label, the confirmed events that are centered in one of `minutes`.

    A confirmed event counts as detected if any detection of its label overlaps it.
    """
    true_counts, detected_counts = Counter[str](), Counter[str]()
    for minute in minutes:
        coverage = EventCoverage(list_detections(results, minute.recording, minute.interval_s))
        for event in results.answers.get_recording_answers(minute.recording.key).confirmed_events:
            if minute.start_s <= (event.onset_s + event.offset_s) / 2 < minute.end_s:
                true_counts[event.label] += 1
                if coverage.compute_overlap_s(event):
                    detected_counts[event.label] += 1
    return {
        label: RecallCounts(detected_counts[label], true_count)
        for label, true_count in true_counts.items()
    }


def compute_wilson_interval(success_count: int, trial_count: int) -> ProportionEstimate:
    """Return the observed proportion with its 95% Wilson score interval."""
    proportion = success_count / trial_count
    z_squared = _Z_95 * _Z_95
    center = success_count + z_squared / 2
    half_width = _Z_95 * math.sqrt(success_count * (1 - proportion) + z_squared / 4)
    return ProportionEstimate(
        low=max((center - half_width) / (trial_count + z_squared), 0),
        value=proportion,
        high=min((center + half_width) / (trial_count + z_squared), 1),
    )
