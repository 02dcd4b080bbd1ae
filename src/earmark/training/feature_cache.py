"""A disk cache of the features extracted from each recording, so that none is decoded twice.

A cache file has four parts: the extractor's bulk data, its arrays in `.npy` format, a JSON index,
and the position of that index as a little-endian integer.
"""

import json
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from hashlib import blake2b
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, Protocol, TypedDict

import msgspec
import numpy as np
from numpy.typing import NDArray

from earmark.audio.fingerprint import compute_sampled_fingerprint
from earmark.core.recording import AudioStream, Recording
from earmark.parallel.executor import map_recordings
from earmark.training.config import ExecutorConfig
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.files import LOCK_FILENAME, TEMP_FILE_PATTERN, atomic_write, lock_directory
from earmark.utils.threads import Mapper
from earmark.utils.types import PathLike

logger = logging.getLogger("earmark")

CACHE_VERSION = 2  # part of every key: increment it when the features or the file layout change
CACHE_FILE_SUFFIX = ".features"
INDEX_POSITION_BYTES = 8
STALE_TEMP_FILE_AGE_S = 7 * 86_400  # a newer one may belong to a training that is still running

FeatureArrays = dict[str, NDArray[Any]]


class FeatureExtractor(Protocol):
    """Computes one recording's features. It must be picklable, to run on a cluster."""

    @property
    def cache_key(self) -> Mapping[str, object]:
        """A JSON object with the extractor's name and every setting that affects its output."""

    def __call__(self, stream: AudioStream, mapper: Mapper, bulk_file: BinaryIO) -> FeatureArrays:
        """Write the data that is too large for memory to `bulk_file`, and return the rest."""


@dataclass(frozen=True, eq=False)
class CachedFeatures:
    """One recording's cache entry. The extractor's bulk data is at the start of the file `path`."""

    path: Path
    rate_hz: int
    arrays: FeatureArrays
    problems: list[str]  # warnings from decoding


class _CacheFileIndex(TypedDict):
    rate_hz: int
    problems: list[str]
    array_positions: dict[str, int]


@dataclass(frozen=True)
class _FeatureExtractionTask:
    """Writes one recording's cache file, possibly on a cluster's worker."""

    directory: Path
    extractor: FeatureExtractor

    def get_cache_path(self, recording: Recording) -> Path:
        fingerprint = compute_sampled_fingerprint(recording)
        excerpt = recording.excerpt
        key = {
            "version": CACHE_VERSION,
            "extractor": self.extractor.cache_key,
            "path": recording.source if isinstance(recording.source, str) else None,
            "fingerprint": fingerprint
            and [fingerprint.digest, fingerprint.modified_ns, fingerprint.changed_ns],
            "time_expansion": recording.time_expansion,
            "channel": recording.channel,
            "excerpt": excerpt and [excerpt.start_s, excerpt.end_s, excerpt.damaged],
        }
        # `default` converts NumPy scalars, which a caller may pass as options.
        encoded_key = json.dumps(key, sort_keys=True, default=float).encode()
        digest = blake2b(encoded_key, digest_size=16).hexdigest()
        return self.directory / (digest + CACHE_FILE_SUFFIX)

    def __call__(self, recording: Recording, stream: AudioStream, mapper: Mapper) -> Path:
        if not self.directory.is_dir():
            raise EarmarkError(
                f'the cluster\'s workers cannot access "{self.directory}". '
                f"Set {format_option('cache')} to a shared directory."
            )
        path = self.get_cache_path(recording)
        with atomic_write(path, durable=False) as file:
            arrays = self.extractor(stream, mapper, file)
            _write_arrays_and_index(file, arrays, stream)
        return path


def _write_arrays_and_index(file: BinaryIO, arrays: FeatureArrays, stream: AudioStream) -> None:
    array_positions = {}
    for name, array in arrays.items():
        array_positions[name] = file.tell()
        np.save(file, array)
    index: _CacheFileIndex = {
        "rate_hz": int(stream.rate_hz),
        "problems": stream.problems,
        "array_positions": array_positions,
    }
    index_position = file.tell()
    file.write(json.dumps(index).encode())
    file.write(index_position.to_bytes(INDEX_POSITION_BYTES, "little"))


def _read_cache_file(path: Path) -> CachedFeatures | None:
    """Return the cache entry in `path`, or None if the file is missing or incomplete."""
    invalid_file_errors = OSError, ValueError, EOFError, OverflowError, msgspec.ValidationError
    with suppress(*invalid_file_errors), path.open("rb") as file:
        index_end = file.seek(-INDEX_POSITION_BYTES, os.SEEK_END)
        index_position = file.seek(int.from_bytes(file.read(), "little"))
        encoded_index = file.read(max(index_end - index_position, 0))
        index = msgspec.convert(json.loads(encoded_index), _CacheFileIndex)
        arrays = {}
        for name, position in index["array_positions"].items():
            file.seek(position)
            arrays[name] = np.load(file)
        return CachedFeatures(path, index["rate_hz"], arrays, index["problems"])
    return None


@dataclass(frozen=True)
class FeatureCache:
    """A directory with one file for each combination of a recording and an extractor."""

    directory: Path

    def extract_features(
        self,
        recordings: Sequence[Recording],
        extractor: FeatureExtractor,
        executor: ExecutorConfig,
        description: str,
        *,
        log_problems: bool = True,
    ) -> dict[Recording, CachedFeatures]:
        """Return the features of the readable `recordings` in order, computing the uncached ones.

        `description` labels the progress bar. With `log_problems`, each decoding problem and each
        unreadable recording is logged as a warning.
        """
        self.directory.mkdir(parents=True, exist_ok=True)
        task = _FeatureExtractionTask(self.directory.absolute(), extractor)
        entries = {
            recording: _read_cache_file(task.get_cache_path(recording)) for recording in recordings
        }
        uncached_recordings = [
            recording for recording, features in entries.items() if features is None
        ]
        failure_reasons = {}
        batches = map_recordings(
            task, uncached_recordings, description, executor.jobs, executor.cluster
        )
        with closing(batches):
            for outcome in chain.from_iterable(batches):
                if outcome.result:
                    entries[outcome.recording] = _read_cache_file(outcome.result)
                reason = "; ".join(outcome.problems) or "its cache file was deleted"
                failure_reasons[outcome.recording] = reason
        if log_problems:
            for recording, features in entries.items():
                if features is None:
                    logger.warning("%s: skipped: %s", recording.name, failure_reasons[recording])
                else:
                    for problem in features.problems:
                        logger.warning("%s: %s", recording.name, problem)
        return {recording: features for recording, features in entries.items() if features}

    def check_free_space(self, required_bytes: float) -> None:
        """Delete stale temporary files, and raise unless `required_bytes` of disk space are free.

        Existing cache files count as free space, since they may be the required ones.
        """
        for temp_path in self.directory.glob(TEMP_FILE_PATTERN):
            with suppress(FileNotFoundError):
                if time.time() - temp_path.stat().st_mtime > STALE_TEMP_FILE_AGE_S:
                    temp_path.unlink()
        cache_paths = self.directory.glob("*" + CACHE_FILE_SUFFIX)
        cached_bytes = sum(path.stat().st_size for path in cache_paths)
        available_bytes = shutil.disk_usage(self.directory).free + cached_bytes
        if required_bytes > available_bytes:
            raise EarmarkError(
                f'training needs {format_byte_count(required_bytes)} in "{self.directory}", but '
                f"only {format_byte_count(available_bytes)} are free. Use less audio with "
                f"{format_option('max_hours')}, or another disk with {format_option('cache')}."
            )


def format_byte_count(byte_count: float) -> str:
    if byte_count >= 1e9:
        return f"{byte_count / 1e9:.1f} GB"
    return f"{max(byte_count / 1e6, 1):.0f} MB"


@contextmanager
def open_feature_cache(
    directory: PathLike | None, executor: ExecutorConfig
) -> Iterator[FeatureCache]:
    """Yield the cache in `directory`, or if that is None, in a temporary directory."""
    if directory is not None:
        yield FeatureCache(Path(directory))
        return
    # A cluster's workers share the working directory, but not the system's temporary directory.
    parent_directory = Path.cwd() if executor.cluster else None
    with tempfile.TemporaryDirectory(prefix="earmark-", dir=parent_directory) as temp_directory:
        yield FeatureCache(Path(temp_directory))


@contextmanager
def keep_cache_until_success(directory: Path) -> Iterator[Path]:
    """Lock and yield a cache directory, and delete its features unless the block raises.

    The directory itself is deleted if nothing but the lock file is left in it.
    """
    with ExitStack() as lock:
        lock.enter_context(lock_directory(directory))
        _delete_files(directory, TEMP_FILE_PATTERN)
        try:
            yield directory
            _delete_files(directory, "*" + CACHE_FILE_SUFFIX)
        finally:
            if os.listdir(directory) == [LOCK_FILENAME]:
                lock.close()
                shutil.rmtree(directory)


def _delete_files(directory: Path, pattern: str) -> None:
    for path in directory.glob(pattern):
        path.unlink()
