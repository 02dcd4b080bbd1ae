"""Finds recordings that have moved since detection, by their fingerprints."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from earmark.audio.discovery import find_recordings
from earmark.audio.fingerprint import (
    compute_file_fingerprint,
    get_sampled_digest,
    has_fingerprint,
    is_sampled_digest,
    sample_file,
)
from earmark.storage.records import RecordingResult
from earmark.storage.results import open_results
from earmark.utils.errors import EarmarkError
from earmark.utils.path_index import PathIndex
from earmark.utils.types import PathLike


class MissingAudioError(EarmarkError):
    """A recording's file is missing or has changed. The page then asks for its new directory."""


class RelocationCounts(NamedTuple):
    relocated_count: int
    missing_count: int  # before the search


def check_audio_unchanged(recording: RecordingResult) -> None:
    """Raise unless the file at the path of `recording` still has its digest."""
    if not has_fingerprint(recording.path, recording.fingerprint):
        state = "has changed" if os.path.exists(recording.path) else "does not exist"
        raise MissingAudioError(
            f'"{recording.path}" {state}. If the audio has moved, enter its new directory.'
        )


def relocate_recordings(results_directory: Path, audio_directory: PathLike) -> RelocationCounts:
    """Search `audio_directory` recursively for the missing recordings, and store their new paths.

    Only files with the size of a missing recording are fingerprinted. Among identical copies, the
    one whose path is most similar to the old path is chosen.
    """
    paths_by_size = _index_paths_by_size(audio_directory)
    relocated_count = 0
    with open_results(results_directory, writable=True) as results:
        recordings = list(results.iter_recordings())
        stored_paths = {recording.path for recording in recordings}
        missing_recordings = [
            recording
            for recording in recordings
            if recording.duration_s and not has_fingerprint(recording.path, recording.fingerprint)
        ]
        paths_by_digest = _index_paths_by_digest(paths_by_size, missing_recordings, stored_paths)
        for recording in missing_recordings:
            paths = paths_by_digest[recording.digest].iter_similar_items(recording.path)
            if path := next((path for path in paths if path not in stored_paths), ""):
                paths_by_digest[recording.digest].remove_item(path)
                stored_paths.add(path)
                results.update_recording(replace(recording, path=path))
                relocated_count += 1
        results.commit()
    if missing_recordings and not relocated_count:
        raise EarmarkError(
            f'none of the {len(missing_recordings)} missing recordings is in "{audio_directory}"'
        )
    return RelocationCounts(relocated_count, len(missing_recordings))


def _index_paths_by_size(directory: PathLike) -> dict[int | None, list[str]]:
    """Return the media files below `directory` by their size in bytes."""
    paths_by_size: dict[int | None, list[str]] = {}
    for recording in find_recordings(os.path.expanduser(directory)):
        path = str(recording.source)
        with suppress(OSError):
            paths_by_size.setdefault(os.path.getsize(path), []).append(path)
    return paths_by_size


def _index_paths_by_digest(
    paths_by_size: Mapping[int | None, Iterable[str]],
    recordings: Iterable[RecordingResult],
    excluded_paths: Collection[str],
) -> defaultdict[str, PathIndex[str]]:
    """Return the paths that have the digest of one of `recordings`, by that digest."""
    fingerprints = [recording.fingerprint for recording in recordings]
    digests = {fingerprint.digest for fingerprint in fingerprints}
    completed_digests = {get_sampled_digest(d) for d in digests if not is_sampled_digest(d)}
    paths_by_digest: defaultdict[str, PathIndex[str]] = defaultdict(PathIndex)
    for size_bytes in {fingerprint.size_bytes for fingerprint in fingerprints}:
        for path in paths_by_size.get(size_bytes, ()):
            if path in excluded_paths or not (sampled := sample_file(path)):
                continue
            complete = sampled.digest in completed_digests and compute_file_fingerprint(path)
            for digest in digests & {sampled.digest, (complete or sampled).digest}:
                paths_by_digest[digest].insert_item(path, path)
    return paths_by_digest
