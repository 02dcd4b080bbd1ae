"""Matches the recordings of a run to the results stored in the output directory."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from earmark.audio.decoding import open_stream
from earmark.audio.fingerprint import (
    FileFingerprint,
    compute_file_fingerprint,
    get_sampled_digest,
    is_sampled_digest,
    match_digests,
    refresh_fingerprint,
    sample_file,
)
from earmark.core.recording import Recording
from earmark.exporters.frame_scores import get_scores_name
from earmark.exporters.staging import move_files, remove_files
from earmark.storage.answer_matching import ARCHIVE_SUBDIRECTORY
from earmark.storage.export_log import ExportLog
from earmark.storage.records import RecordingResult
from earmark.storage.results import ResultsDatabase, open_results
from earmark.storage.run import RunSettings
from earmark.utils.errors import AudioError, EarmarkError
from earmark.utils.path_index import PathIndex
from earmark.utils.progress import show_progress
from earmark.utils.text import format_truncated_list

logger = logging.getLogger("earmark")


class _Match(NamedTuple):
    """A stored result and the recording that it belongs to."""

    stored: RecordingResult
    recording: Recording
    fingerprint: FileFingerprint | None  # current; None if the file is unreadable


def find_pending_recordings(
    results: ResultsDatabase,
    run: RunSettings,
    recordings: Sequence[Recording],
    has_output: Callable[[RecordingResult], bool],
) -> list[Recording]:
    """Return the `recordings` without an up-to-date result, and update the rows of `results`.

    A moved file's result gets the new path, a changed file's result is archived, and an absent
    file's result is kept. The changes to `results` are not committed.

    Args:
        results: The database of the output directory.
        run: The settings of the run that is about to start.
        recordings: The input of `run`.
        has_output: Returns whether the part of a result that is stored outside `results` exists.
    """
    recordings_by_path = {
        str(recording.source): replace(recording, timestamp_format=run.timestamp_format)
        for recording in recordings
    }
    pending = dict(recordings_by_path)
    has_new_timestamp_format = run.timestamp_format != results.run.timestamp_format
    updates: list[tuple[RecordingResult, RecordingResult]] = []  # before, after
    stale_results: list[RecordingResult] = []
    with show_progress("Checking files", len(pending)) as advance_progress:
        for stored, recording, fingerprint in _iter_matches(results, list(pending.values())):
            advance_progress(1)
            updated = _update_location(stored, recording)
            is_current = False
            if not (fingerprint and stored.duration_s):
                # A file that is unreadable at the moment, as on a failing card, keeps its result.
                is_current = bool(stored.duration_s)
            elif not match_digests(fingerprint.digest, stored.digest):
                _check_same_recorder(results.directory, stored, recording)
                stale_results.append(updated)
            elif _is_unchanged(updated.fingerprint, fingerprint):
                updated = updated.with_fingerprint(fingerprint)
                if has_new_timestamp_format or is_sampled_digest(stored.digest):
                    updated = _update_start(updated, recording)
                is_current = has_output(stored)
            if _get_file_fields(updated) != _get_file_fields(stored):
                updates.append((stored, updated))
            if is_current:
                del pending[updated.path]
            elif updated.name != recording.name:
                pending[updated.path] = replace(recording, name=updated.name)
    for result in _rename_scores(results, updates):
        pending.setdefault(result.path, replace(recordings_by_path[result.path], name=result.name))
    for _, updated in updates:
        results.update_recording(updated)
    if stale_results:
        _archive_stale_results(results, run, stale_results)
    return list(pending.values())


def _rename_scores(
    results: ResultsDatabase, updates: Iterable[tuple[RecordingResult, RecordingResult]]
) -> list[RecordingResult]:
    """Rename the tables of frame scores, and return the results whose tables were removed instead.

    An edited table is backed up. A table whose new name is another's old name is deleted, so that
    no interruption can swap two tables.
    """
    renamed = {
        before.name: after
        for before, after in updates
        if before.name != after.name and results.run.write_scores
    }
    log = ExportLog(results)
    deleted = {
        name: result
        for name, result in renamed.items()
        if result.name in renamed or log.has_known_edit(get_scores_name(name))
    }
    remove_files(log, list(map(get_scores_name, deleted)))
    move_files(log, ((get_scores_name(n), get_scores_name(r.name)) for n, r in renamed.items()))
    return list(deleted.values())


def _get_file_fields(result: RecordingResult) -> tuple[object, ...]:
    return result.path, result.name, result.fingerprint, result.start


def _is_unchanged(stored: FileFingerprint, current: FileFingerprint) -> bool:
    """Return whether a file with a matching digest needs no new analysis.

    A sampled digest is evidence only together with the modification time.
    """
    if is_sampled_digest(stored.digest):
        return stored.modified_ns == current.modified_ns
    return stored.modified_ns is not None


def _update_start(stored: RecordingResult, recording: Recording) -> RecordingResult:
    """Return `stored` with the clock time that the file's name and header give now."""
    with suppress(AudioError), open_stream(recording) as stream:
        return replace(stored, start=stream.start)
    return stored


def _iter_matches(results: ResultsDatabase, recordings: Iterable[Recording]) -> Iterator[_Match]:
    """Match each stored result to the recording with the same path, or else the same digest."""
    unmatched_recordings = {str(recording.source): recording for recording in recordings}
    unmatched_results, used_names = [], set()
    for stored in results.iter_recordings():
        if recording := unmatched_recordings.pop(stored.path, None):
            used_names.add(_resolve_name(stored, recording))
            yield _Match(stored, recording, refresh_fingerprint(stored.path, stored.fingerprint))
        else:
            unmatched_results.append(stored)
    if unmatched_results:
        used_names.update(recording.name for recording in unmatched_recordings.values())
        yield from _iter_digest_matches(
            results, unmatched_results, unmatched_recordings.values(), used_names
        )


def _iter_digest_matches(
    results: ResultsDatabase,
    stored_results: Iterable[RecordingResult],
    recordings: Iterable[Recording],
    used_names: Collection[str],
) -> Iterator[_Match]:
    """Match `stored_results` whose files may have moved to `recordings` with the same digest.

    An unmatched result of a skipped file is removed from `results`. An unmatched result of an
    analysed file raises `EarmarkError` if its name is in `used_names`.
    """
    movable_results: dict[int | None, RecordingResult] = {}  # by ID
    results_by_name: dict[str, RecordingResult] = {}
    renamed_results: defaultdict[str, PathIndex[RecordingResult]] = defaultdict(PathIndex)
    for stored in stored_results:
        # With a recorder's serial number, an equal digest implies a copy even if the file exists.
        if stored.name in used_names or stored.recorder or not os.path.lexists(stored.path):
            movable_results[stored.id] = results_by_name[stored.name] = stored
            if stored.name not in used_names:
                renamed_results[stored.digest].insert_item(stored.path, stored)
    if not movable_results:
        return
    sampled_digests = set(map(get_sampled_digest, renamed_results))
    for recording in recordings:
        path, match = str(recording.source), None
        if stored_result := results_by_name.get(recording.name):
            fingerprint = refresh_fingerprint(path, stored_result.fingerprint)
            if fingerprint and match_digests(fingerprint.digest, stored_result.digest):
                match = _Match(stored_result, recording, fingerprint)
        elif (sampled := sample_file(path)) and sampled.digest in sampled_digests:
            match = _pop_renamed_result(renamed_results, recording)
        if match and movable_results.pop(match.stored.id, None):
            yield match
    for stored in movable_results.values():
        if not stored.duration_s:
            results.remove_recording(stored)  # so that it is no longer listed as a problem
        elif stored.name in used_names:
            raise EarmarkError(
                f'"{results.directory}" has results for another "{stored.name}", from '
                f'"{stored.path}". Pass a common parent directory, so that the names differ, '
                "or choose another output directory."
            )


def _pop_renamed_result(
    results_by_digest: Mapping[str, PathIndex[RecordingResult]], recording: Recording
) -> _Match | None:
    """Remove and return the result with the content of `recording` and the most similar path."""
    if fingerprint := compute_file_fingerprint(path := str(recording.source)):
        digests = fingerprint.digest, get_sampled_digest(fingerprint.digest)
        for index in filter(None, map(results_by_digest.get, digests)):
            if stored := next(index.iter_similar_items(path), None):
                index.remove_item(stored.path)
                return _Match(stored, recording, fingerprint)
    return None


def _resolve_name(stored: RecordingResult, recording: Recording) -> str:
    """Return `recording.name`, or `stored.name` if that only adds leading directories.

    A later run on one site's subdirectory therefore keeps the site in the names.
    """
    is_same_path = str(recording.source) == stored.path
    is_name_suffix = stored.name.endswith(f"/{recording.name}")
    return stored.name if is_same_path and is_name_suffix else recording.name


def _update_location(stored: RecordingResult, recording: Recording) -> RecordingResult:
    """Return `stored` with the path and name of `recording`.

    A new base name may encode another clock time, so `modified_ns` is reset to force a new read.
    """
    path = str(recording.source)
    is_renamed = os.path.basename(path) != os.path.basename(stored.path)
    modified_ns = None if is_renamed else stored.modified_ns
    return replace(
        stored, path=path, name=_resolve_name(stored, recording), modified_ns=modified_ns
    )


def _archive_stale_results(
    results: ResultsDatabase, run: RunSettings, stale_results: Sequence[RecordingResult]
) -> None:
    """Move results into a new results directory, since a changed file may be another recording."""
    directories = (results.directory / ARCHIVE_SUBDIRECTORY / str(index) for index in count(1))
    archive_directory = next(directory for directory in directories if not directory.exists())
    archive_run = replace(run, finished=True)
    with open_results(archive_directory, writable=True, new_run=archive_run) as archive:
        for stored in stale_results:
            archive.insert_recording(stored, results.list_candidates(stored))
        archive.save_run(archive_run)
    for stored in stale_results:
        results.remove_recording(stored)
    logger.warning(
        'changed files (%d) are analysed again: %s. Their previous results are in "%s".',
        len(stale_results),
        format_truncated_list([stored.name for stored in stale_results]),
        archive_directory,
    )


def _check_same_recorder(directory: Path, stored: RecordingResult, recording: Recording) -> None:
    """Raise if the recorders of `stored` and `recording` differ, as after a memory card swap."""
    if not stored.recorder:
        return
    try:
        with open_stream(recording) as stream:
            recorder = stream.recorder
    except AudioError:
        return
    if recorder and recorder != stored.recorder:
        raise EarmarkError(
            f'"{directory}" has results for "{stored.name}" by {stored.recorder}, but that file is '
            f"now by {recorder}. Choose a separate output directory for each memory card."
        )
