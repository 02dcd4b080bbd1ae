"""Matches the file names in a table to recordings, and reports those that do not match."""

import difflib
import logging
import os
import re
import unicodedata
from collections.abc import Collection, Container, Iterable, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

from earmark.audio.discovery import MEDIA_SUFFIXES
from earmark.core.recording import Recording
from earmark.io.tables import FileRecord
from earmark.utils.errors import EarmarkError

logger = logging.getLogger("earmark")

MAX_UNMATCHED_WARNING_COUNT = 5
MAX_SUGGESTION_CANDIDATE_COUNT = 5000
MIN_SUGGESTION_SIMILARITY = 0.9
INDEXED_OUTER_DIRECTORY_COUNT = 3  # directories above the one where a recording's name starts
SIBLING_SEARCH_DEPTH = 4  # ancestor directories that `_refers_to_other_file` searches
# The stem of an AudioSet clip: `[Y]<video ID>[_<start>_<end>]`, or yt-dlp's `<title> [<video ID>]`.
VIDEO_STEM_PATTERN = re.compile(
    r"y?(?P<id>[\w-]{11})(?P<times>_[\d.]+_[\d.]+)?|.*\[(?P<bracketed_id>[\w-]{11})\]"
)
# The stem of a download from xeno-canto or the Macaulay Library: its catalogue number and a title.
CATALOGUE_STEM_PATTERN = re.compile(r"((?:xc|ml)\d+)[ -].*")
# A numeric stem that a spreadsheet or a data frame stored as a floating-point number.
FLOAT_ID_PATTERN = re.compile(r"[1-9]\d*\.0|\d\.\d+[eE]\+\d\d")

PathKey = tuple[str, ...]  # a case-folded stem, then its directories from the innermost outwards


def make_path_key(path: str) -> PathKey:
    """Return a comparison key that ignores case, the type of slash and a media extension."""
    return _split_path(path)[0]


class FilenameIndex:
    """Looks up `recordings` by the file names that tables use for them."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self.recordings = recordings
        self._by_exact_name = {recording.name: recording for recording in recordings}

    def find_recordings(self, filename: str) -> list[Recording]:
        """Return the recordings that `filename` may refer to.

        Case, the type of slash, a missing extension and outer directories are ignored.
        """
        if filename in self._by_exact_name:
            return [self._by_exact_name[filename]]
        if FLOAT_ID_PATTERN.fullmatch(filename):
            filename = f"{float(filename):.0f}"
        key, extension = _split_path(filename)

        def filter_by_extension(recordings: Iterable[Recording]) -> list[Recording]:
            return [r for r in recordings if not extension or r.name.casefold().endswith(extension)]

        if matches := filter_by_extension(self._by_path_suffix.get(key, ())):
            return matches
        for depth in range(len(key), 0, -1):
            if matches := filter_by_extension(self._by_name_key.get(key[:depth], ())):
                return [match for match in matches if not _refers_to_other_file(filename, match)]
        return []

    def has_match(self, filename: str) -> bool:
        return bool(self.find_recordings(filename))

    def group_records[Record: FileRecord](
        self, records: Iterable[Record], description: str
    ) -> dict[Recording, list[Record]]:
        """Return the records of each recording that has any, in the order of `self.recordings`.

        Warns about records that match no recording. Raises if a record is ambiguous or if no record
        matches. `description` names the records in that error, such as "tags".
        """
        groups: dict[Recording, list[Record]] = {}
        unmatched: list[Record] = []
        records = list(records)
        filenames = {record.filename for record in records}
        directories: set[PathKey] = set()
        if not filenames <= self._by_exact_name.keys():  # parsing every path is slow
            directories = {make_path_key(filename)[1:2] for filename in filenames} - {()}
        for record in records:
            if not record.filename:
                raise EarmarkError(f"{record.location}: no file name. Write it in each row.")
            matches = self.find_recordings(record.filename)
            match [m for m in matches if not _has_other_directory(record, m, directories)]:
                case []:
                    unmatched.append(record)
                case [recording]:
                    group = groups.setdefault(recording, [])
                    group.append(record)
                    _check_same_file(record, group[0], recording)
                case [first, second, *_]:
                    raise EarmarkError(
                        f'{record.location}: "{record.filename}" could be "{first.name}" or '
                        f'"{second.name}". Use its full path.'
                    )
        if not groups:
            cause = "the table has no rows"
            if unmatched:
                cause = f'{unmatched[0].location} names "{unmatched[0].filename}"'
            raise EarmarkError(
                f"the {description} match no file: {cause}, and the files have names such as "
                f'"{self.recordings[0].name}"'
            )
        for record in unmatched[:MAX_UNMATCHED_WARNING_COUNT]:
            suggestion = self._suggest_name(record.filename, excluded=groups)
            hint = f' Did you mean "{suggestion}"?' if suggestion else ""
            logger.warning('%s: no file "%s".%s', record.location, record.filename, hint)
        if len(unmatched) > MAX_UNMATCHED_WARNING_COUNT:
            logger.warning("skipped %d rows in total that match no file", len(unmatched))
        return {
            recording: groups[recording] for recording in self.recordings if recording in groups
        }

    @cached_property
    def _by_path_suffix(self) -> dict[PathKey, list[Recording]]:
        """The recordings by each trailing part of their full paths."""
        recordings_by_key: dict[PathKey, list[Recording]] = {}
        for recording in self.recordings:
            source = recording.source
            key = make_path_key(source if isinstance(source, str) else recording.name)
            max_depth = len(recording.name.split("/")) + INDEXED_OUTER_DIRECTORY_COUNT
            for depth in range(1, min(len(key), max_depth) + 1):
                recordings_by_key.setdefault(key[:depth], []).append(recording)
        return recordings_by_key

    @cached_property
    def _by_name_key(self) -> dict[PathKey, list[Recording]]:
        """The recordings by name and by catalogue number; clips of videos also by their IDs."""
        recordings_by_key: dict[PathKey, list[Recording]] = {}
        for recording in self.recordings:
            name_key = make_path_key(recording.name)
            keys = {name_key}
            if video := VIDEO_STEM_PATTERN.fullmatch(name_key[0]):
                keys.add((video["id"] or video["bracketed_id"],))
                if video["times"]:
                    keys.add((video["id"] + video["times"],))
            if download := CATALOGUE_STEM_PATTERN.fullmatch(name_key[0]):
                keys.add((download[1],))
            for key in keys:
                recordings_by_key.setdefault(key, []).append(recording)
        return recordings_by_key

    def _suggest_name(self, filename: str, excluded: Container[Recording]) -> str | None:
        """Return the name of a recording that is similar to `filename`, if there is one.

        Numbered files are all similar, so recordings that already have a record are `excluded`.
        """
        for recording in self._by_path_suffix.get(make_path_key(filename)[:1], ()):
            if recording not in excluded:
                return recording.name
        names = (recording.name for recording in self.recordings if recording not in excluded)
        candidates = list(islice(names, MAX_SUGGESTION_CANDIDATE_COUNT))
        matches = difflib.get_close_matches(filename, candidates, 1, MIN_SUGGESTION_SIMILARITY)
        return matches[0] if matches else None


def _split_path(path: str) -> tuple[PathKey, str]:
    """Return the key of `path`, and its case-folded media extension or an empty string."""
    normalized = unicodedata.normalize("NFC", path).casefold().replace("\\", "/")
    *directories, filename = normalized.split("/")
    stem, extension = os.path.splitext(filename)
    if extension not in MEDIA_SUFFIXES:
        stem, extension = filename, ""
    return (stem, *[name for name in reversed(directories) if name not in ("", ".")]), extension


def _refers_to_other_file(filename: str, recording: Recording) -> bool:
    """Return whether `filename`, relative to an ancestor of `recording`, is a different file.

    Recorders at different sites write files with identical, time-based names.
    """
    relative_path = filename.replace("\\", "/")
    source = recording.source
    if "/" not in relative_path or os.path.isabs(relative_path) or not isinstance(source, str):
        return False
    paths = (parent / relative_path for parent in Path(source).parents[:SIBLING_SEARCH_DEPTH])
    return any(
        os.path.isfile(path) and os.path.realpath(path) != os.path.realpath(source)
        for path in paths
    )


def _has_other_directory(
    record: FileRecord, recording: Recording, table_directories: Collection[PathKey]
) -> bool:
    """Return whether the table names the directory of `recording`, but `record` names another."""
    if record.filename == recording.name:
        return False
    if len(table_directories) < 2 or not isinstance(recording.source, str):
        return False
    directory = make_path_key(recording.source)[1:2]
    record_directory = make_path_key(record.filename)[1:2]
    is_named_exactly = make_path_key(recording.name)[1:2] == record_directory  # a symbolic link
    return (
        directory in table_directories
        and record_directory not in (directory, ())
        and not is_named_exactly
    )


def _check_same_file(record: FileRecord, first_record: FileRecord, recording: Recording) -> None:
    """Raise if two records that both match `recording` have conflicting directories."""
    if record.filename == first_record.filename:
        return
    directories = [make_path_key(r.filename)[1:] for r in (first_record, record)]
    shorter, longer = sorted(directories, key=len)
    if longer[: len(shorter)] != shorter:
        raise EarmarkError(
            f'{record.location}: "{record.filename}" and "{first_record.filename}" both match '
            f'"{recording.name}". Use the audio directory that the table\'s paths are relative to.'
        )
