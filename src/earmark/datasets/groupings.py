"""Determines which recordings share a site, a recordist or a source recording.

Such recordings share a background and often an individual, so a split that separates them
overestimates the accuracy on new audio.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from earmark.audio.decoding import open_stream
from earmark.audio.headers import read_file_header
from earmark.core.annotations import Bag
from earmark.core.recording import Recording
from earmark.datasets.duplicates import factorize_keys
from earmark.datasets.filename_index import FilenameIndex
from earmark.datasets.sites import DEFAULT_SITE, SitesInput, create_site_resolver
from earmark.datasets.splits import assign_groups, iter_column_values, open_group_table
from earmark.io.tables import normalize_column_name
from earmark.io.tag_formats.base import ColumnsInput, TagTableOptions
from earmark.storage.records import RecordingResult
from earmark.utils.errors import AudioError, EarmarkError
from earmark.utils.types import IntArray

NO_GROUPING = "none"
# The names of a tag table's columns, in the form that `normalize_column_name` returns, by priority.
COLUMN_PATTERNS_BY_UNIT = {
    "site": re.compile(r"(site|station|plot|location|locality|deployment)(name|id|code)?|loc"),
    "recordist": re.compile(r"(recordist|author)(name|id)?|rec|recordedby|user(login|name|id)"),
    "recorder": re.compile(r"(recorder|device|serial)(name|id|code|no|number)?"),
    "source": re.compile(r"(source|src)(file|filename|recording|id)?|(session|video)(id)?|fsid"),
}
GUANO_POSITION_FIELD = "Loc Position"  # latitude and longitude, in degrees
POSITION_DECIMALS = 2  # about a kilometre

_NUMBER = r"\d+(?:\.\d+)?(?:m?s|sec)?"
_EXCERPT_WORD = "part|pt|seg|segment|sel|selection|clip|chunk|split|slice|piece|cut|excerpt"
# What follows a source's name in its excerpt's name: a time range, or else an index or a start.
EXCERPT_SUFFIX_PATTERNS = (
    re.compile(rf"[-_ ]+{_NUMBER}[-_]{_NUMBER}$"),
    re.compile(rf"[-_ .]+(?:(?:{_EXCERPT_WORD})[-_ ]?)?{_NUMBER}$", re.IGNORECASE),
)


@dataclass(frozen=True)
class Grouping:
    """One criterion by which recordings are related.

    Attributes:
        description: What a group is and how it was determined, such as "site (from the paths)".
        keys: Each recording's group. The recordings whose group is unknown share the key "".
    """

    description: str
    keys: Mapping[Recording, str]

    def get_group_indices(self, recordings: Iterable[Recording]) -> IntArray:
        return factorize_keys(self.keys.get(recording, "") for recording in recordings)


def find_groupings(
    bags: Sequence[Bag],
    group: SitesInput | None,
    tags: object,
    file_column: str | None = None,
    ignore_column: ColumnsInput = None,
) -> tuple[Grouping, ...]:
    """Return the groupings of `bags`, by priority. The other parameters are those of `train`.

    If `group` is given, it is the only grouping. Otherwise they are inferred.
    """
    if group == NO_GROUPING:
        return ()
    recordings = [bag.recording for bag in bags if not bag.is_untagged]
    headers = read_headers(recordings)
    if group:
        indices = assign_groups(list(headers.values()), group, tags, file_column, ignore_column)
        is_name = isinstance(group, str) and not os.path.isfile(group)
        description = str(group) if is_name else "site (from the table of sites)"
        return (Grouping(description, dict(zip(headers, map(str, indices), strict=True))),)

    labels = {normalize_column_name(tag) for bag in bags for tag in bag.tags | bag.non_target_tags}
    paths = {r: _remove_class_directories(r.name, labels) for r in headers}
    options = TagTableOptions(file_column, ignore_column=ignore_column)
    candidates = (
        *_iter_column_groupings(recordings, tags, options),
        Grouping("site (from the GUANO position)", {r: _read_position(r) for r in headers}),
        Grouping("recorder (from its serial number)", {r: headers[r].recorder for r in headers}),
        _group_by_path(headers, paths),
        Grouping(
            "day (from the clock times)",
            {r: str(header.start.date()) for r, header in headers.items() if header.start},
        ),
        *(_group_by_source(paths, labels, pattern) for pattern in EXCERPT_SUFFIX_PATTERNS),
    )
    return tuple(filter(_is_informative, candidates))


def read_headers(recordings: Iterable[Recording]) -> dict[Recording, RecordingResult]:
    """Return the header fields of each recording that can be opened."""
    headers = {}
    for recording in recordings:
        with suppress(AudioError), open_stream(recording) as stream:
            headers[recording] = RecordingResult(
                path=recording.source if isinstance(recording.source, str) else recording.name,
                name=recording.name,
                duration_s=stream.expected_duration_s,
                start=stream.start,
                recorder=stream.recorder,
            )
    return headers


def _is_informative(grouping: Grouping) -> bool:
    """Return whether there are several known groups, and one has several recordings."""
    known_keys = list(filter(None, grouping.keys.values()))
    return 1 < len(set(known_keys)) < len(known_keys)


def _iter_column_groupings(
    recordings: Sequence[Recording], tags: object, options: TagTableOptions
) -> Iterator[Grouping]:
    index = FilenameIndex(recordings)
    tag_table = None
    with suppress(EarmarkError):  # a table without a header may be unrecognizable from a subset
        tag_table = open_group_table(tags, index, options)
    if tag_table is None:
        return
    for unit, pattern in COLUMN_PATTERNS_BY_UNIT.items():
        for column, name in enumerate(tag_table.table.header):
            if pattern.fullmatch(normalize_column_name(name)):
                keys = {r: value for _, r, value in iter_column_values(tag_table, index, column)}
                yield Grouping(f'{unit} (from the column "{name}")', keys)


def _read_position(recording: Recording) -> str:
    """Return the rounded coordinates in the file's GUANO metadata, or ""."""
    if not isinstance(recording.source, str):
        return ""
    try:
        with open(recording.source, "rb") as file:
            position = read_file_header(file).guano.get(GUANO_POSITION_FIELD, "")
        return " ".join(str(round(float(text), POSITION_DECIMALS)) for text in position.split())
    except OSError, ValueError:
        return ""


def _remove_class_directories(name: str, labels: Collection[str]) -> PurePosixPath:
    """Return the path `name` without directories such as `wren` or `robin,wren`."""
    *directories, filename = name.split("/")
    return PurePosixPath(
        *(
            directory
            for directory in directories
            if normalize_column_name(directory) not in labels
            and not all(normalize_column_name(item) in labels for item in directory.split(","))
        ),
        filename,
    )


def _group_by_path(
    headers: Mapping[Recording, RecordingResult], paths: Mapping[Recording, PurePosixPath]
) -> Grouping:
    """Group by directory and by the prefix before a clock time, as a summary does."""
    results = {r: replace(headers[r], name=str(path), path=f"/{path}") for r, path in paths.items()}
    get_site = create_site_resolver(None, results.values)
    sites = {recording: get_site(result) for recording, result in results.items()}
    return Grouping(
        "site (from the paths)", {r: site for r, site in sites.items() if site != DEFAULT_SITE}
    )


def _group_by_source(
    paths: Mapping[Recording, PurePosixPath], labels: Collection[str], suffix: re.Pattern[str]
) -> Grouping:
    """Group names that differ only in `suffix`, except a label's series such as wren_1, wren_2."""
    keys = {}
    for recording, path in paths.items():
        source = suffix.sub("", path.stem)
        is_excerpt = source != path.stem and normalize_column_name(source) not in labels
        keys[recording] = f"{path.parent}/{source}" if is_excerpt else recording.name
    return Grouping("source recording (from the file names)", keys)
