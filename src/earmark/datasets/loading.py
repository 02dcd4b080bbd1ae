"""Builds bags from the user's audio and its tags, times or class directories."""

import logging
import os
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from earmark.audio.discovery import AudioInput, collect_recordings, create_recording
from earmark.core.annotations import Bag
from earmark.core.events import Event
from earmark.core.recording import Recording
from earmark.datasets.filename_index import FilenameIndex
from earmark.datasets.presumed_negatives import add_presumed_negatives
from earmark.datasets.strong_labels import (
    EventsByRecording,
    TimesInput,
    attach_strong_labels,
    load_strong_labels,
    select_unlabelled,
)
from earmark.datasets.tags import canonicalize_tags
from earmark.io.cell_lists import split_list
from earmark.io.strong_labels import is_event_table
from earmark.io.table_readings import log_table_readings
from earmark.io.tag_formats.base import ColumnsInput, TagTableOptions, list_column_names
from earmark.io.tag_formats.directories import parse_directory_names
from earmark.io.weak_labels import WeakLabelRecord, read_weak_labels
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.text import casefold_label, format_truncated_list
from earmark.utils.types import PathLike

logger = logging.getLogger("earmark")

# Directories are classes if more than this fraction of the recordings with events have an event
# whose label is their directory's name.
MIN_DIRECTORY_AGREEMENT = 0.8

TagsInput = PathLike | Mapping[str, Iterable[str]] | Sequence[Iterable[str]]


def load_bags(
    audio: PathLike | Sequence[AudioInput],
    tags: TagsInput | None,
    *,
    times: TimesInput | None = None,
    rate_hz: int | None = None,
    channel: int | None = None,
    time_expansion: float | None = None,
    file_column: str | None = None,
    tag_column: ColumnsInput = None,
    ignore_column: ColumnsInput = None,
    tag_separator: str | None = None,
    label_column: str | None = None,
    incomplete: bool = False,
    are_directories_classes: Callable[[set[str]], bool] | None = None,
) -> list[Bag]:
    """Return a bag for each recording that has tags or times, and warn about the others.

    With `are_directories_classes`, tags are optional: the other recordings get bags with
    `is_untagged`. It is called with the tags that the directories' names would give.
    The other parameters are those of `earmark.train`.
    """

    def load_events(recordings: Sequence[Recording]) -> EventsByRecording:
        if times is None:
            return {}
        return load_strong_labels(
            recordings,
            times,
            label_column,
            file_column=file_column,
            ignore_column=ignore_column,
            tag_separator=tag_separator,
        )

    if tags is None or isinstance(tags, str | os.PathLike | Mapping):
        recordings = collect_recordings(audio, rate_hz, channel, time_expansion=time_expansion)
        events = load_events(recordings)
        if tags is None and events and not _has_class_directories(events):
            bags = []
        elif tags is None and not events and are_directories_classes:
            bags = _load_optional_directory_tags(recordings, tag_separator, are_directories_classes)
        else:
            bags = load_weak_labels(
                recordings, tags, file_column, tag_column, ignore_column, tag_separator, incomplete
            )
    elif isinstance(audio, str | os.PathLike) or len(audio) != len(tags):
        raise EarmarkError("a list of tags needs a list of recordings of the same length")
    else:
        recordings = [
            create_recording(item, rate_hz, channel, f"array {i}", time_expansion=time_expansion)
            for i, item in enumerate(audio)
        ]
        events = load_events(recordings)
        bags = canonicalize_tags(zip(recordings, map(_parse_tags, tags), strict=True))
    if events:
        bags = attach_strong_labels(bags, events)
    if incomplete and tags is not None and not are_directories_classes:
        options = TagTableOptions(file_column, ignore_column=ignore_column)
        bags = add_presumed_negatives(bags, recordings, tags, options)
    tagged_recordings = {bag.recording for bag in bags}
    if are_directories_classes:
        untagged = (recording for recording in recordings if recording not in tagged_recordings)
        return [*bags, *(Bag(recording, frozenset(), is_untagged=True) for recording in untagged)]
    warn_about_untagged_recordings(recordings, tagged_recordings)
    return bags


def load_weak_labels(
    recordings: Sequence[Recording],
    tags: PathLike | Mapping[str, Iterable[str]] | None,
    file_column: str | None = None,
    tag_column: ColumnsInput = None,
    ignore_column: ColumnsInput = None,
    tag_separator: str | None = None,
    incomplete: bool = False,
) -> list[Bag]:
    """Return a bag for each of the `recordings` that `tags` refers to.

    `tags` is a table of tags or times, a directory of tables of times, or a mapping by file name.
    If `tags` is None, the first directory in a recording's name has its tags. The other parameters
    are those of `earmark.train`.
    """
    index = FilenameIndex(recordings)
    if tags is None:
        records = _derive_directory_tags(recordings, tag_separator)
    elif isinstance(tags, Mapping):
        records = [
            WeakLabelRecord("the tags", os.fspath(filename), _parse_tags(value))
            for filename, value in tags.items()
        ]
    else:
        options = TagTableOptions(file_column, tag_column, ignore_column, tag_separator)
        if Path(tags).is_dir() or is_event_table(Path(tags)):
            return _load_event_labels(recordings, Path(tags), options)
        records, reading = read_weak_labels(Path(tags), index.has_match, options)
        log_table_readings([reading])
    groups = index.group_records(records, "tags")
    groups = _drop_unidentified_recordings(groups, incomplete)
    return canonicalize_tags(
        (recording, (tag for record in group for tag in record.tags))
        for recording, group in groups.items()
    )


def warn_about_untagged_recordings(
    recordings: Sequence[Recording], tagged_recordings: Container[Recording]
) -> None:
    names = [recording.name for recording in recordings if recording not in tagged_recordings]
    if names:
        logger.warning(
            "skipped recordings with no annotation (%d): %s",
            len(names),
            format_truncated_list(names),
        )


def _parse_tags(value: object) -> tuple[str, ...]:
    """Return one recording's tags from an iterable of strings, or from text as in a table cell."""
    if isinstance(value, str):
        return tuple(split_list(value))
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        tags = tuple(value)
        if all(isinstance(tag, str) for tag in tags):
            return tuple(map(str, tags))
    raise EarmarkError(
        f"a recording's tags must be a list of strings, which may be empty, not {value!r}"
    )


def _get_top_directory(recording: Recording) -> str:
    return recording.name.partition("/")[0]


def _load_event_labels(
    recordings: Sequence[Recording], path: Path, options: TagTableOptions
) -> list[Bag]:
    """Return bags whose tags are the labels in the tables of times at `path`."""
    label_columns = list_column_names(options.tag_column)
    if len(label_columns) > 1:
        raise EarmarkError(f"a table of times takes only one {format_option('tag_column')}")
    events = load_strong_labels(
        recordings,
        path,
        next(iter(label_columns), None),
        file_column=options.file_column,
        ignore_column=options.ignore_column,
        tag_separator=options.tag_separator,
    )
    bags = canonicalize_tags((key, [event.label for event in events[key]]) for key in events)
    return [replace(b, unlabelled_events=select_unlabelled(events[b.recording])) for b in bags]


def _drop_unidentified_recordings(
    groups: Mapping[Recording, list[WeakLabelRecord]], incomplete: bool
) -> dict[Recording, list[WeakLabelRecord]]:
    """Drop the recordings that have an unreviewed or unidentified sound, which may be of any class.

    If `incomplete` is true, a missing tag is no negative anyway, so those with tags are kept.
    """
    kept_groups = {
        recording: group
        for recording, group in groups.items()
        if all(r.is_complete for r in group) or (incomplete and any(r.tags for r in group))
    }
    if dropped_groups := [group for key, group in groups.items() if key not in kept_groups]:
        locations = [next(r.location for r in g if not r.is_complete) for g in dropped_groups]
        message = (
            f"recordings with an unreviewed or unidentified sound ({len(locations)}), such as "
            f"{locations[0]}."
        )
        if any(record.tags for group in dropped_groups for record in group):
            message += f" {format_option('incomplete')} keeps those that also have tags."
        if not kept_groups:
            raise EarmarkError(f"there are only {message}")
        logger.warning("skipped %s", message)
    return kept_groups


def _load_optional_directory_tags(
    recordings: Sequence[Recording], separator: str | None, are_classes: Callable[[set[str]], bool]
) -> list[Bag]:
    """Return bags tagged by their directories, unless `are_classes` rejects those tags."""
    directories = {_get_top_directory(r) for r in recordings if "/" in r.name}
    if not directories:
        return []
    if are_classes(set().union(*parse_directory_names(directories, separator).values())):
        return load_weak_labels(recordings, None, tag_separator=separator)
    logger.info("The subdirectories are not named after labels, so their recordings are untagged.")
    return []


def _derive_directory_tags(
    recordings: Sequence[Recording], separator: str | None
) -> list[WeakLabelRecord]:
    directories = {r.name: _get_top_directory(r) for r in recordings if "/" in r.name}
    if not directories:
        raise EarmarkError(
            f"no tags: specify a table with {format_option('tags')}, "
            "or use one directory for each class"
        )
    tags_by_directory = parse_directory_names(directories.values(), separator)
    logger.info("Read the names of the subdirectories as tags.")
    if negative_names := [name for name, tags in tags_by_directory.items() if not tags]:
        logger.info("Directories with no class: %s", format_truncated_list(negative_names))
    return [
        WeakLabelRecord("", name, tuple(tags_by_directory[directory]))
        for name, directory in directories.items()
    ]


def _has_class_directories(events_by_recording: EventsByRecording) -> bool:
    """Return whether the directories are named after classes, as opposed to sites, for example.

    Class directories also supply the tags of the recordings that have no times.
    """

    def names_any_label(directory: str, events: Iterable[Event]) -> bool:
        keys = {casefold_label(name) for name in (directory, *split_list(directory))}
        return any(casefold_label(event.label) in keys for event in events)

    agreements = [
        names_any_label(_get_top_directory(recording), events)
        for recording, events in events_by_recording.items()
        if events
    ]
    return sum(agreements) > MIN_DIRECTORY_AGREEMENT * len(agreements)
