"""Cuts the answered parts out of a recording that has no tags, and may last for hours."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from earmark.core.annotations import Bag
from earmark.core.events import Event, merge_event_intervals
from earmark.storage.records import RecordingResult

MAX_ANSWERED_SPAN_S = 60  # of one excerpt, so that parts of a single recording can be held out


def iter_excerpt_bags(
    result: RecordingResult,
    channel: int | None,
    confirmed_events: Sequence[Event],
    negative_events: Sequence[Event],
    margin_s: float,
) -> Iterator[Bag]:
    """Yield an untagged bag for each group of nearby events, with `margin_s` on each side.

    The excerpts do not overlap, and no event is split.
    """
    spans_s = _group_events([*confirmed_events, *negative_events], 2 * margin_s)
    previous_ends_s = [-math.inf, *(end_s for _, end_s in spans_s)]
    next_starts_s = [*(start_s for start_s, _ in spans_s[1:]), math.inf]
    for (onset_s, offset_s), previous_end_s, next_start_s in zip(
        spans_s, previous_ends_s, next_starts_s, strict=False
    ):
        start_s = max(onset_s - margin_s, (previous_end_s + onset_s) / 2, 0)
        end_s = min(offset_s + margin_s, (offset_s + next_start_s) / 2)
        confirmed = _select_shifted_events(confirmed_events, start_s, end_s)
        recording = result.to_recording(channel, (start_s, end_s))
        yield Bag(
            replace(recording, name=f"{result.name} at {start_s:.0f} s"),
            frozenset(event.label for event in confirmed),
            confirmed_events=confirmed,
            negative_events=_select_shifted_events(negative_events, start_s, end_s),
            is_untagged=True,
        )


def _group_events(events: Sequence[Event], max_gap_s: float) -> list[tuple[float, float]]:
    """Return the sorted, disjoint (onset_s, offset_s) of each group of `events`."""
    spans_s: list[tuple[float, float]] = []
    for onset_s, offset_s in merge_event_intervals(events).tolist() if events else ():
        start_s, end_s = spans_s[-1] if spans_s else (-math.inf, -math.inf)
        if onset_s - end_s <= max_gap_s and offset_s - start_s <= MAX_ANSWERED_SPAN_S:
            spans_s[-1] = start_s, offset_s
        else:
            spans_s.append((onset_s, offset_s))
    return spans_s


def _select_shifted_events(
    events: Sequence[Event], start_s: float, end_s: float
) -> tuple[Event, ...]:
    """Return the events that begin from `start_s` to `end_s`, with times relative to `start_s`."""
    return tuple(
        Event(event.onset_s - start_s, event.offset_s - start_s, event.label, 1.0)
        for event in sorted(events)
        if start_s <= event.onset_s < end_s
    )
