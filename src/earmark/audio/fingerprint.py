"""Fingerprints that identify a recording by its content.

A file's digest is `<size in bytes>-<hash of two blocks>-<XXH3-128 of the whole file>`. The first
two parts, the sampled digest, rule out most files without reading them. Results of database
version 1 have only these parts.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import blake2b

import numpy as np
from xxhash import xxh3_128

from earmark.core.recording import AudioStream, Recording, Waveform
from earmark.utils.types import FloatArray

SAMPLED_BLOCK_BYTES = 4096
_READ_BYTES = 1 << 17  # fits in the CPU's cache
_MIN_READ_AHEAD_BYTES = 1 << 22


@dataclass(frozen=True, slots=True)
class FileFingerprint:
    """The identity of a recording's content.

    Attributes:
        digest: The file's digest or sampled digest, or a waveform's hash.
        modified_ns: The file's modification time. None matches no file, which forces a reread.
        changed_ns: The file's status change time, which programs cannot preserve when they write.
    """

    digest: str
    modified_ns: int | None = None
    changed_ns: int | None = None

    @property
    def size_bytes(self) -> int | None:
        """The file's size, or None if `digest` is not that of a file."""
        size, separator, _ = self.digest.partition("-")
        return int(size) if separator and size.isdecimal() else None


def get_sampled_digest(digest: str) -> str:
    return "-".join(digest.split("-")[:2])


def is_sampled_digest(digest: str) -> bool:
    return digest.count("-") == 1


def match_digests(first: str, second: str) -> bool:
    """Return whether the digests are equal, as far as the shorter one tells."""
    return first in (second, get_sampled_digest(second)) or second == get_sampled_digest(first)


def compute_sampled_fingerprint(recording: Recording) -> FileFingerprint | None:
    """Like `compute_fingerprint`, but read only two blocks of a file."""
    source = recording.source
    if not isinstance(source, Waveform):
        return sample_file(source)
    hasher = blake2b(f"{source.rate_hz} {source.samples.dtype} {source.samples.shape}".encode())
    hasher.update(np.ascontiguousarray(source.samples).data)
    return FileFingerprint(hasher.hexdigest(), modified_ns=0)


def compute_fingerprint(recording: Recording) -> FileFingerprint | None:
    """Return the fingerprint of a waveform or a file, or None if the file cannot be read."""
    if isinstance(recording.source, Waveform):
        return compute_sampled_fingerprint(recording)
    return compute_file_fingerprint(recording.source)


def compute_file_fingerprint(path: str) -> FileFingerprint | None:
    """Return the fingerprint of a regular file, or None if it cannot be read."""
    sampled = sample_file(path)
    try:
        return sampled and _complete_fingerprint(path, sampled)
    except OSError:
        return None


def refresh_fingerprint(path: str, stored: FileFingerprint) -> FileFingerprint | None:
    """Return the file's fingerprint, reading no more than a comparison with `stored` requires.

    Equal times and sampled digests give `stored`. A different sampled digest is not completed.
    """
    sampled = sample_file(path)
    if not sampled or sampled.digest != get_sampled_digest(stored.digest):
        return sampled
    if replace(sampled, digest=stored.digest) == stored:
        return stored
    return compute_file_fingerprint(path)


def has_fingerprint(path: str, expected: FileFingerprint) -> bool:
    """Return whether the file at `path` is readable and has the content of `expected`."""
    is_sampled = is_sampled_digest(expected.digest)
    actual = sample_file(path) if is_sampled else refresh_fingerprint(path, expected)
    return actual is not None and actual.digest == expected.digest


def sample_file(path: str) -> FileFingerprint | None:
    """Return a regular file's times and sampled digest, or None if it cannot be read."""
    try:
        if not os.path.isfile(path):
            return None
        with open(path, "rb", buffering=0) as file:
            file_stat = os.fstat(file.fileno())
            hasher = blake2b(file.read(SAMPLED_BLOCK_BYTES), digest_size=8)
            file.seek(file_stat.st_size // 2)
            hasher.update(file.read(SAMPLED_BLOCK_BYTES))
    except OSError:
        return None
    digest = f"{file_stat.st_size}-{hasher.hexdigest()}"
    return FileFingerprint(digest, file_stat.st_mtime_ns, file_stat.st_ctime_ns)


class _FileHasher:
    """Hashes a file incrementally. After a concurrent write, the fingerprint forces a reread."""

    def __init__(self, path: str, sampled: FileFingerprint) -> None:
        self._path, self._sampled = path, sampled
        self._hasher, self._offset = xxh3_128(), 0

    def hash_prefix(self, fraction: float) -> None:
        """Hash at least the first `fraction` of the file."""
        size_bytes = self._sampled.size_bytes or 0
        if self._offset >= fraction * size_bytes:
            return
        stop = min(fraction * size_bytes + _MIN_READ_AHEAD_BYTES, size_bytes)
        with open(self._path, "rb", buffering=0) as file:
            file.seek(self._offset)
            buffer = memoryview(bytearray(_READ_BYTES))
            while self._offset < stop and (byte_count := file.readinto(buffer)):
                self._hasher.update(buffer[:byte_count])
                self._offset += byte_count
            file_stat = os.fstat(file.fileno())
        times_ns = file_stat.st_mtime_ns, file_stat.st_ctime_ns
        if times_ns != (self._sampled.modified_ns, self._sampled.changed_ns):
            self._sampled = FileFingerprint(self._sampled.digest)

    def finish_fingerprint(self) -> FileFingerprint:
        self.hash_prefix(1)
        return replace(self._sampled, digest=f"{self._sampled.digest}-{self._hasher.hexdigest()}")


@lru_cache(maxsize=1024)  # a review checks a file for each of its clips
def _complete_fingerprint(path: str, sampled: FileFingerprint) -> FileFingerprint:
    return _FileHasher(path, sampled).finish_fingerprint()


class StreamFingerprinter:
    """Hashes a file in step with its decoding, so that both share one read from the disk."""

    def __init__(self, recording: Recording, stream: AudioStream) -> None:
        """Wrap the blocks of `stream`, which must not have been read yet."""
        self._stream = stream
        self._sampled = compute_sampled_fingerprint(recording)
        self._hasher = None
        if self._sampled and isinstance(recording.source, str):
            self._hasher = _FileHasher(recording.source, self._sampled)
            if stream.expected_duration_s:
                stream.blocks = self._tee_blocks(stream.blocks, self._hasher)

    def finish_fingerprint(self) -> FileFingerprint:
        """Return the fingerprint. After a read error or a concurrent write, it forces a reread."""
        if not (self._sampled and self._hasher):
            return self._sampled or FileFingerprint("")
        try:
            fingerprint = self._hasher.finish_fingerprint()
        except OSError:
            return FileFingerprint(self._sampled.digest)
        return FileFingerprint(fingerprint.digest) if self._stream.io_failed else fingerprint

    def _tee_blocks(
        self, blocks: Iterator[FloatArray], hasher: _FileHasher
    ) -> Iterator[FloatArray]:
        for block in blocks:
            with suppress(OSError):  # `finish_fingerprint` tries again
                hasher.hash_prefix(self._stream.position_s / self._stream.expected_duration_s)
            yield block
