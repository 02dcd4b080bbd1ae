"""Merges recordings that share audio, so that each second and each event counts once."""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from earmark.core.answers import EventCoverage
from earmark.core.events import Event
from earmark.reporting.duplicates import CLOCK_RESOLUTION_S, GroupPosition
from earmark.storage.effort import find_undetectable_labels, list_effort_intervals
from earmark.storage.records import RecordingResult
from earmark.storage.results import ResultsDatabase
from earmark.storage.reviewed_events import find_answers, list_reviewed_events
from earmark.utils.intervals import IntervalSet

_MAX_CODEC_DELAY_S = 0.1  # the shift of an event between two encodings with the same start time


class EffortInterval(NamedTuple):
    start_s: float
    end_s: float
    undetectable_labels: frozenset[str]


class Duplicate(NamedTuple):
    """A recording whose audio is, at least in part, also in another recording.

    Attributes:
        filename: The recording's name.
        same_audio_as: The name of the longest recording in its group.
        minutes_not_counted: The part of its effort that other recordings account for.
        events_not_counted: The number of its events that other recordings account for.
    """

    filename: str
    same_audio_as: str
    minutes_not_counted: float
    events_not_counted: int


@dataclass(frozen=True)
class DistinctAudio:
    """One recording, or a group of recordings that share audio.

    Attributes:
        recording: The recording from whose start all times are counted.
        span_s: The (start, end) of all the audio, including gaps.
        effort: The disjoint intervals that were analysed.
        events: The events, after thresholds and answers are applied.
        confirmed_events: Those of `events` that a reviewer heard.
        duplicates: The recordings of the group that are not counted in full.
    """

    recording: RecordingResult
    span_s: tuple[float, float]
    effort: Sequence[EffortInterval]
    events: Sequence[Event]
    confirmed_events: Sequence[Event]
    duplicates: Sequence[Duplicate] = ()


@dataclass
class _Version:
    """What one recording has for one sound: its events, after that recording's answers."""

    events: list[Event] = field(default_factory=list)
    confirmed_events: list[Event] = field(default_factory=list)
    is_answered: bool = False


class _Sound(NamedTuple):
    """An event of the first recording that has it, and its versions by recording index."""

    event: Event
    recording_span_s: tuple[float, float]
    versions: defaultdict[int, _Version]


def iter_distinct_audio(
    results: ResultsDatabase, positions: Mapping[int | None, GroupPosition]
) -> Iterator[DistinctAudio]:
    """Yield each recording that is not in `positions`, and then each group of those that are."""
    groups: defaultdict[int, list[RecordingResult]] = defaultdict(list)
    for recording in results.iter_analyzed_recordings():
        if position := positions.get(recording.id):
            groups[position.group_id].append(recording)
        else:
            yield _read_audio(results, recording)
    for recordings in groups.values():
        recordings.sort(key=lambda recording: -round(recording.duration_s))
        # The group's clock is that of a recording with a time zone, if there is one.
        origin = min(recordings, key=lambda r: (not r.start, not (r.start and r.start.tzinfo)))
        shifts_s = [positions[r.id].start_s - positions[origin.id].start_s for r in recordings]
        yield _merge_recordings(results, origin, recordings, shifts_s)


def _read_audio(
    results: ResultsDatabase, recording: RecordingResult, shift_s: float = 0
) -> DistinctAudio:
    """Return the audio of one recording, with `shift_s` added to all times."""
    labels = find_undetectable_labels(results.run, recording)
    answers = find_answers(results, recording)
    return DistinctAudio(
        recording,
        (shift_s, shift_s + recording.duration_s),
        [
            EffortInterval(start_s + shift_s, end_s + shift_s, labels)
            for start_s, end_s in list_effort_intervals(recording)
        ],
        _shift_events(list_reviewed_events(results, recording), shift_s),
        _shift_events(answers.confirmed_events if answers else [], shift_s),
    )


def _shift_events(events: list[Event], shift_s: float) -> list[Event]:
    if not shift_s:
        return events
    return [replace(e, onset_s=e.onset_s + shift_s, offset_s=e.offset_s + shift_s) for e in events]


def _merge_recordings(
    results: ResultsDatabase,
    origin: RecordingResult,
    recordings: Sequence[RecordingResult],
    shifts_s: Sequence[float],
) -> DistinctAudio:
    """Merge `recordings`, which are sorted by priority and start `shifts_s` after `origin`.

    Of each sound's versions, the one that counts has the most confirmed events, or else has an
    answer, or else is the first. So an answer in any recording applies to all of them.
    """
    members = [_read_audio(results, *pair) for pair in zip(recordings, shifts_s, strict=True)]
    events, confirmed_events = [], []
    counted_event_counts: Counter[int] = Counter()
    for sound in _match_sounds(results, members):
        index, version = max(
            sound.versions.items(),
            key=lambda item: (len(item[1].confirmed_events), item[1].is_answered),
        )
        events += version.events
        confirmed_events += version.confirmed_events
        counted_event_counts[index] += len(version.events)
    duplicates, counted_audio = [], IntervalSet()
    for index, member in enumerate(members):
        repeated_s = sum(
            counted_audio.compute_overlap(start, end) for start, end, _ in member.effort
        )
        for start_s, end_s, _ in member.effort:
            counted_audio.add(start_s, end_s)
        repeated_event_count = len(member.events) - counted_event_counts[index]
        if repeated_s or repeated_event_count:
            names = member.recording.name, recordings[0 if index else 1].name
            duplicates.append(Duplicate(*names, repeated_s / 60, repeated_event_count))
    span_s = min(shifts_s), max(member.span_s[1] for member in members)
    effort = list(_merge_effort(interval for member in members for interval in member.effort))
    return DistinctAudio(origin, span_s, effort, events, confirmed_events, duplicates)


def _merge_effort(intervals: Iterable[EffortInterval]) -> Iterator[EffortInterval]:
    """Yield the union of `intervals`. A label is undetectable only where it is so in all."""
    changes: defaultdict[float, Counter[frozenset[str]]] = defaultdict(Counter)
    for start_s, end_s, labels in intervals:
        changes[start_s][labels] += 1
        changes[end_s][labels] -= 1
    active_counts: Counter[frozenset[str]] = Counter()
    for start_s, end_s in pairwise(sorted(changes)):
        active_counts += changes[start_s]
        if active_counts:
            yield EffortInterval(start_s, end_s, frozenset.intersection(*active_counts))


def _match_sounds(results: ResultsDatabase, members: Sequence[DistinctAudio]) -> Iterator[_Sound]:
    """Assign each member's events, and the detections that its answers removed, to sounds."""
    sounds_by_label: defaultdict[str, list[_Sound]] = defaultdict(list)  # sorted by onset
    for index, member in enumerate(members):
        confirmed_events, new_sounds = set(member.confirmed_events), []
        removed_events = _find_removed_detections(results, member)
        for event in (*member.events, *removed_events):
            sound = _find_sound(sounds_by_label[event.label], event, member.span_s[0])
            if sound is None:
                new_sounds.append(sound := _Sound(event, member.span_s, defaultdict(_Version)))
            version = sound.versions[index]
            version.is_answered |= event in removed_events or bool(event.review_remark)
            if event not in removed_events:
                version.events.append(event)
            if event in confirmed_events:
                version.confirmed_events.append(event)
        for sound in new_sounds:  # inserted last, as a recording's own events are distinct sounds
            insort(sounds_by_label[sound.event.label], sound, key=_get_onset_s)
    for sounds in sounds_by_label.values():
        yield from sounds


def _find_removed_detections(results: ResultsDatabase, member: DistinctAudio) -> dict[Event, None]:
    """Return the candidates that the member's answers reject or rename, as an ordered set."""
    answers = find_answers(results, member.recording)
    if answers is None:
        return {}
    candidates = results.list_candidates(member.recording)
    remaining = EventCoverage(answers.apply_to_events(candidates))
    removed = [event for event in candidates if not remaining.compute_overlap_s(event)]
    return dict.fromkeys(_shift_events(removed, member.span_s[0]))


def _find_sound(sounds: Sequence[_Sound], event: Event, recording_start_s: float) -> _Sound | None:
    """Return the sound that `event` overlaps most, or is nearest to within the clock's error."""

    def get_distance_s(sound: _Sound) -> float:
        return max(sound.event.onset_s, event.onset_s) - min(sound.event.offset_s, event.offset_s)

    def is_match(sound: _Sound) -> bool:
        start_s, end_s = sound.recording_span_s
        tolerance_s = _MAX_CODEC_DELAY_S if start_s == recording_start_s else CLOCK_RESOLUTION_S
        is_shared = start_s < event.offset_s and event.onset_s < end_s
        return is_shared and get_distance_s(sound) < tolerance_s

    index = bisect_left(sounds, event.onset_s, key=_get_onset_s)
    neighbors = sounds[max(index - 1, 0) : index + 2]
    return min(filter(is_match, neighbors), key=get_distance_s, default=None)


def _get_onset_s(sound: _Sound) -> float:
    return sound.event.onset_s
