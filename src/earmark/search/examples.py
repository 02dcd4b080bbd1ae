"""Reads the user's examples: clips, directories of clips, or intervals in a table of times."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from earmark.audio.decoding import open_stream, read_duration_s
from earmark.audio.discovery import find_recordings, list_paths
from earmark.core.annotations import Bag
from earmark.core.recording import Excerpt, Recording
from earmark.datasets.strong_labels import (
    EventsByRecording,
    TimesInput,
    clip_events,
    load_strong_labels,
)
from earmark.datasets.tags import canonicalize_tags
from earmark.io.filenames import escape_surrogates
from earmark.io.tag_formats.base import ColumnsInput
from earmark.io.tag_formats.directories import parse_directory_names
from earmark.search.clips import Sound
from earmark.search.index import Index
from earmark.storage.run import SearchExample
from earmark.utils.errors import AudioError, EarmarkError, format_option
from earmark.utils.text import casefold_label, format_truncated_list, normalize_label
from earmark.utils.types import PathLike

logger = logging.getLogger("earmark")

POINT_MARGIN_FRAMES = 10  # on each side of a point annotation


def load_examples(
    index: Index,
    paths: PathLike | Iterable[PathLike],
    *,
    times: TimesInput | None,
    label: str | None,
    label_column: str | None,
    ignore_column: ColumnsInput,
    time_expansion: float | None,
) -> tuple[SearchExample, ...]:
    """Embed the examples for `index`. The other parameters are those of `search_index`."""
    if label is not None and not (label := normalize_label(label)):
        raise EarmarkError(f"{format_option('label')} must not be empty")
    paths, time_expansion = list_paths(paths), time_expansion or index.time_expansion
    if times is None:
        examples = list(_iter_clip_examples(index, paths, label, time_expansion))
    else:
        recordings = find_recordings(paths, time_expansion=time_expansion)
        events = load_strong_labels(recordings, times, label_column, ignore_column=ignore_column)
        examples = list(_iter_marked_examples(index, events, label))
    counts = Counter(example.label for example in examples if example.label)
    if not counts:
        raise EarmarkError(
            "no example has a label. Put clips in a subdirectory for each label, or pass "
            f"{format_option('label')}."
        )
    descriptions = [f"{name} ({count})" for name, count in sorted(counts.items())]
    logger.info("Example sounds: %s", format_truncated_list(descriptions))
    return tuple(examples)


def _iter_clip_examples(
    index: Index, paths: Sequence[Path], label: str | None, time_expansion: float | None
) -> Iterator[SearchExample]:
    for bag in _label_clips(paths, label, time_expansion):
        recording = _select_channel(bag.recording, index.channel)
        for sound in index.clip_embedder.embed_clip(recording):
            for tag in sorted(bag.tags) or [""]:
                yield _create_example(tag, recording, sound)


def _label_clips(
    paths: Sequence[Path], label: str | None, time_expansion: float | None
) -> list[Bag]:
    """Tag each clip by its subdirectory of `paths`, or else by the last component of its path."""
    tags_by_recording = {}
    for path in paths:
        recordings = find_recordings(path, time_expansion=time_expansion)
        directories = {r: PurePosixPath(r.name).parts[0] for r in recordings if "/" in r.name}
        if path.is_dir() and not (directories or label):
            directories = dict.fromkeys(recordings, path.resolve().name)
        tags_by_directory = parse_directory_names(directories.values())
        for recording in recordings:
            if recording in directories:
                tags = tags_by_directory[directories[recording]]
            else:
                tags = [Path(recording.name).stem]
            tags_by_recording[recording] = [label or escape_surrogates(tag) for tag in tags]
    return canonicalize_tags(tags_by_recording.items())


def _iter_marked_examples(
    index: Index, events_by_recording: EventsByRecording, label: str | None
) -> Iterator[SearchExample]:
    spellings: dict[str, str] = {}
    for recording, events in events_by_recording.items():
        if not (events := [event for event in events if label or event.label]):
            continue
        recording = _select_channel(recording, index.channel)
        for event in clip_events(events, recording.name, read_duration_s(recording) or math.inf):
            margin_s = POINT_MARGIN_FRAMES / index.settings.front_end.frames_per_s
            margin_s *= event.onset_s == event.offset_s
            excerpt = Excerpt(max(event.onset_s - margin_s, 0), event.offset_s + margin_s)
            sound = index.clip_embedder.embed_excerpt(replace(recording, excerpt=excerpt))
            name = label or spellings.setdefault(casefold_label(event.label), event.label)
            yield _create_example(name, recording, sound)


def _select_channel(recording: Recording, channel: int | None) -> Recording:
    """Return `recording` with the index's `channel`, unless the file lacks that channel."""
    if channel:
        with suppress(AudioError), open_stream(replace(recording, channel=channel)) as stream:
            next(stream.blocks)
            return replace(recording, channel=channel)
    return recording


def _create_example(label: str, recording: Recording, sound: Sound) -> SearchExample:
    return SearchExample(
        label,
        str(recording.source),
        sound.interval_s,
        sound.time_expansion,
        sound.vector,
        recording.channel,
    )
