"""Matches strong labels (event times) to recordings, and attaches them to bags."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from earmark.audio.decoding import open_stream, read_duration_s
from earmark.audio.playback_times import create_silence_restorer
from earmark.core.annotations import Bag
from earmark.core.events import Event
from earmark.core.recording import Recording
from earmark.datasets.filename_index import FilenameIndex
from earmark.datasets.tags import canonicalize_tags
from earmark.io.event_tables.base import ReadOptions, StrongLabelRecord
from earmark.io.event_tables.discovery import is_export
from earmark.io.strong_labels import read_strong_labels
from earmark.io.table_readings import log_label_counts
from earmark.io.tag_formats.base import ColumnsInput, list_column_names
from earmark.utils.errors import AudioError, EarmarkError, format_option
from earmark.utils.text import casefold_label, format_truncated_list, normalize_label
from earmark.utils.types import PathLike

logger = logging.getLogger("earmark")

EventInput = Event | tuple[float, float, str]  # onset_s, offset_s, label
TimesInput = PathLike | Mapping[str, Iterable[EventInput]]
EventsByRecording = dict[Recording, list[Event]]


def _read_time_expansion(recording: Recording) -> float:
    with suppress(AudioError), open_stream(recording) as stream:
        return stream.time_expansion
    return 1


def load_strong_labels(
    recordings: Sequence[Recording],
    times: TimesInput,
    label_column: str | None = None,
    *,
    file_column: str | None = None,
    ignore_column: ColumnsInput = None,
    tag_separator: str | None = None,
    covered_recordings: Iterable[Recording] = (),
    get_time_expansion: Callable[[Recording], float] = _read_time_expansion,
    get_duration_s: Callable[[Recording], float] = read_duration_s,
) -> EventsByRecording:
    """Return the sorted, distinct events of each of the `recordings` that `times` refers to.

    A selection without a label is an event whose label is empty.

    Args:
        recordings: The recordings that the tables may name.
        times: A table, a directory of tables, or a mapping from file name to events.
        label_column, file_column, ignore_column, tag_separator: The options, as in `earmark.train`.
        covered_recordings: Those that have no events if a table omits them because its format
            lists only events, as a multi-file Raven table does. Others are then left out.
        get_time_expansion: The divisor of playback times, so that all results are in real time.
        get_duration_s: A recording's duration in real time, or 0 if it is unknown.
    """
    index, get_time_expansion = FilenameIndex(recordings), cache(get_time_expansion)

    @cache
    def get_playback_duration_s(filename: str) -> float:
        matches = index.find_recordings(filename)
        return get_duration_s(matches[0]) * get_time_expansion(matches[0]) if matches else 0.0

    if isinstance(times, Mapping):
        records = _convert_mapping(times)
    else:
        options = ReadOptions(
            label_column=label_column,
            file_column=file_column,
            ignored_columns=tuple(list_column_names(ignore_column)),
            tag_separator=tag_separator,
            is_recording=index.has_match,
            get_playback_duration_s=get_playback_duration_s,
        )
        records = read_strong_labels(Path(times), options)
    groups = _select_channel(index.group_records(records, "times"))
    is_exported = not isinstance(times, Mapping) and is_export(Path(times))
    events_by_recording = {}
    for recording, group in groups.items():
        events = _convert_to_real_times(recording, group, get_time_expansion, is_exported)
        if any(e.label for e in events) or not any(record.is_unlabelled for record in group):
            events_by_recording[recording] = events
    if not isinstance(times, Mapping):
        log_label_counts(_count_events(events_by_recording), "Events")
    if any(record.omits_empty_recordings for record in records):
        omitted = [recording for recording in covered_recordings if recording not in groups]
        events_by_recording |= {recording: [] for recording in omitted}
        if omitted:
            logger.warning(
                "recordings without a row in the times count as having no events (%d): %s",
                len(omitted),
                format_truncated_list([recording.name for recording in omitted]),
            )
    return events_by_recording


def _select_channel(
    groups: dict[Recording, list[StrongLabelRecord]],
) -> dict[Recording, list[StrongLabelRecord]]:
    """Drop the records that were annotated in another channel than the one that is read."""
    selected_groups = {
        recording: [
            r for r in group if not recording.channel or r.channel in (None, recording.channel)
        ]
        for recording, group in groups.items()
    }
    if not any(r.event for group in selected_groups.values() for r in group):
        for recording, group in groups.items():
            if record := next((record for record in group if record.event), None):
                raise EarmarkError(
                    f"no selection is in channel {recording.channel}: {record.location} has "
                    f"channel {record.channel}. To use the selections of all channels, specify "
                    f"{format_option('ignore_column')} Channel."
                )
    return selected_groups


def _convert_to_real_times(
    recording: Recording,
    records: Sequence[StrongLabelRecord],
    get_time_expansion: Callable[[Recording], float],
    is_exported: bool,
) -> list[Event]:
    """Return the sorted, distinct events of `records`. Exports already include omitted silences."""
    has_playback_times = any(record.event and record.uses_playback_time for record in records)
    factor = get_time_expansion(recording) if has_playback_times else 1
    has_stored_times = has_playback_times and not is_exported
    restore_silences = create_silence_restorer(recording) if has_stored_times else float
    events = set()
    for record in records:
        if event := record.event or record.unlabelled_event:
            onset_s, offset_s = (
                restore_silences(time_s / factor) if record.uses_playback_time else time_s
                for time_s in (event.onset_s, event.offset_s)
            )
            events.add(Event(onset_s, offset_s, normalize_label(event.label), 1.0))
    # Raven may have the label in only one of a selection's views.
    labelled_spans = {(event.onset_s, event.offset_s) for event in events if event.label}
    return sorted(e for e in events if e.label or (e.onset_s, e.offset_s) not in labelled_spans)


def _count_events(events_by_recording: EventsByRecording) -> Counter[str]:
    """Return the number of events by label, with a label's spellings merged."""
    labels = [
        event.label for events in events_by_recording.values() for event in events if event.label
    ]
    spellings = {casefold_label(label): label for label, _ in Counter(labels).most_common()[::-1]}
    return Counter(spellings[casefold_label(label)] for label in labels)


def attach_strong_labels(bags: Sequence[Bag], events_by_recording: EventsByRecording) -> list[Bag]:
    """Return a bag with its events for each recording in `bags` or `events_by_recording`.

    Every event's label also becomes a tag. A point annotation has no duration, so all events of
    its label in its recording are dropped, and only the tag remains.
    """
    tags_by_recording = {bag.recording: list(bag.tags) for bag in bags}
    for recording, events in events_by_recording.items():
        tags_by_recording.setdefault(recording, []).extend(event.label for event in events)
    unlabelled_by_recording = {bag.recording: bag.unlabelled_events for bag in bags}
    annotated_bags, point_label_count = [], 0
    for bag in canonicalize_tags(tags_by_recording.items()):
        if bag.recording not in events_by_recording:
            annotated_bags.append(
                replace(bag, unlabelled_events=unlabelled_by_recording[bag.recording])
            )
            continue
        events = events_by_recording[bag.recording]
        point_labels = {casefold_label(e.label) for e in events if e.offset_s == e.onset_s} - {""}
        point_label_count += len(point_labels)
        spellings = {casefold_label(tag): tag for tag in bag.tags}
        interval_events = tuple(
            replace(event, label=spellings[key])
            for event in events
            if (key := casefold_label(event.label)) and key not in point_labels
        )
        annotated_bags.append(
            replace(bag, events=interval_events, unlabelled_events=select_unlabelled(events))
        )
    if point_label_count:
        logger.warning(
            "%d labels have point annotations, so they are used as tags without times",
            point_label_count,
        )
    return annotated_bags


def select_unlabelled(events: Iterable[Event]) -> tuple[Event, ...]:
    """Return the `events` that have a duration, but no label."""
    return tuple(event for event in events if not event.label and event.offset_s > event.onset_s)


def clip_events(events: Sequence[Event], recording_name: str, duration_s: float) -> list[Event]:
    """Return `events` with their offsets limited to `duration_s`.

    Raises if an event starts at or after `duration_s`, which indicates a wrong table.
    """
    for event in events:
        if event.onset_s >= duration_s:
            raise EarmarkError(
                f'the event "{event.label}" at {event.onset_s:g} s is after the end of '
                f'"{recording_name}" ({duration_s:g} s). Use seconds from the start of the file.'
            )
    return [replace(event, offset_s=min(event.offset_s, duration_s)) for event in events]


def _convert_mapping(times: Mapping[str, Iterable[EventInput]]) -> list[StrongLabelRecord]:
    location = "the times"
    records = [StrongLabelRecord(location, os.fspath(filename)) for filename in times]
    for filename, items in times.items():
        for item in items:
            event = item if isinstance(item, Event) else Event(*item, 1.0)
            if not (0 <= event.onset_s <= event.offset_s and isinstance(event.label, str)):
                raise EarmarkError(
                    f'{location} of "{filename}": {item} is not (onset, offset, label)'
                )
            records.append(StrongLabelRecord(location, os.fspath(filename), event))
    return records
