"""Tests whether two recordings contain the same audio, by aligning their detections."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from earmark.core.events import Event

_MIN_CONFIDENCE = 0.5  # of a compared candidate; weaker ones vary with the codec and the channel
_MAX_COMPARED_COUNT = 16
_ANCHOR_COUNT = 3  # the candidates whose counterparts propose a shift
_MAX_BOUNDARY_ERROR_S = 0.1
_MIN_MATCHED_FRACTION = 0.6


class Alignment(NamedTuple):
    """The best position of one recording in another, with the evidence for it."""

    shift_s: float = 0.0
    matched_count: int = 0
    compared_count: int = 0

    def is_match(self, min_matched_count: int = 2) -> bool:
        """By default, one event is no evidence, since it may match by chance."""
        return (
            self.matched_count >= min_matched_count
            and self.matched_count > _MIN_MATCHED_FRACTION * self.compared_count
        )


def align_candidates(
    candidates: Sequence[Event],
    reference_candidates: Sequence[Event],
    min_shift_s: float,
    max_shift_s: float,
) -> Alignment:
    """Find the shift that maps most of the confident `candidates` onto `reference_candidates`.

    `reference_candidates` must be sorted by onset.
    """
    confident = [event for event in candidates if event.confidence >= _MIN_CONFIDENCE]
    compared = sorted(confident, key=lambda event: -event.confidence)[:_MAX_COMPARED_COUNT]
    references: defaultdict[str, list[Event]] = defaultdict(list)
    for event in reference_candidates:
        references[event.label].append(event)

    def list_counterparts(event: Event, low_s: float, high_s: float) -> list[Event]:
        start, stop = (
            bisect_left(references[event.label], event.onset_s + shift_s, key=_get_onset_s)
            for shift_s in (low_s - _MAX_BOUNDARY_ERROR_S, high_s + _MAX_BOUNDARY_ERROR_S)
        )
        return [
            other
            for other in references[event.label][start:stop]
            if abs(_get_duration_s(other) - _get_duration_s(event)) < 2 * _MAX_BOUNDARY_ERROR_S
        ]

    def evaluate_shift(shift_s: float) -> Alignment:
        matched_count = sum(bool(list_counterparts(e, shift_s, shift_s)) for e in compared)
        return Alignment(shift_s, matched_count, len(compared))

    shifts_s = (
        min(max(other.onset_s - event.onset_s, min_shift_s), max_shift_s)
        for event in compared[:_ANCHOR_COUNT]
        for other in list_counterparts(event, min_shift_s, max_shift_s)
    )
    return max(
        map(evaluate_shift, shifts_s),
        key=lambda alignment: alignment.matched_count,
        default=Alignment(compared_count=len(compared)),
    )


def _get_onset_s(event: Event) -> float:
    return event.onset_s


def _get_duration_s(event: Event) -> float:
    return event.offset_s - event.onset_s
