"""The overwrite guard: earmark replaces or deletes a file only if it wrote exactly that content.

The evidence is the file's SHA-256 in a log, which is appended before the file appears. A results
directory keeps the log in its database, and any other directory in the file `LOG_FILENAME`.
"""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Protocol

from earmark.utils.errors import EarmarkError
from earmark.utils.files import (
    DEFAULT_FILE_MODE,
    atomic_write,
    check_path_writable,
    compute_file_digest,
)

logger = logging.getLogger("earmark")

LOG_FILENAME = ".earmark-written"


class DigestLog(Protocol):
    """The content that earmark has written to each path."""

    def has_digest(self, path: Path, digest: bytes) -> bool: ...


class DirectoryLog:
    """A text file with one hash of a relative path and its content in each line.

    Lines are only appended, so concurrent processes need no lock.
    """

    def __init__(self, directory: Path) -> None:
        self._path = directory / LOG_FILENAME

    def has_digest(self, path: Path, digest: bytes) -> bool:
        return self._path.is_file() and self._format_line(path, digest) in self._path.read_bytes()

    def insert_digest(self, path: Path, digest: bytes) -> None:
        if not self.has_digest(path, digest):
            with self._path.open("ab") as file:
                file.write(self._format_line(path, digest))

    def _format_line(self, path: Path, digest: bytes) -> bytes:
        name = os.fsencode(path.relative_to(self._path.parent).as_posix())
        return hashlib.sha256(digest + name).hexdigest().encode() + b"\n"


def has_user_content(path: Path, log: DigestLog) -> bool:
    """Return whether replacing or deleting `path` would lose content that is not in `log`."""
    if not path.is_file():
        return path.exists()
    return path.stat().st_size > 0 and not log.has_digest(path, compute_file_digest(path))


def check_output(
    path: Path, log: DigestLog | None = None, description: str = "an unmodified output of earmark"
) -> None:
    """Raise unless `path` is writable and has no user content. Call this before long computations.

    By default, `log` is that of the parent directory. `description` names what may be replaced.
    """
    check_path_writable(path)
    if has_user_content(path, log or DirectoryLog(path.parent)):
        raise EarmarkError(
            f'"{path}" exists and is not {description}. Move it, or choose another output path.'
        )


@contextmanager
def write_output(
    path: Path, log: DirectoryLog | None = None, *, mode: int = DEFAULT_FILE_MODE
) -> Iterator[BinaryIO]:
    """Yield a file that atomically replaces `path`. Raise instead if user content would be lost.

    By default, `log` is that of the parent directory. `mode` applies only if `path` is new.
    """
    log = log or DirectoryLog(path.parent)
    check_path_writable(path)
    with atomic_write(path, mode=mode) as file:
        yield file
        file.flush()
        digest = compute_file_digest(Path(file.name))
        if not (path.is_file() and compute_file_digest(path) == digest):
            check_output(path, log)
        log.insert_digest(path, digest)


def remove_output(path: Path) -> None:
    """Delete an obsolete output. A file with user content is kept, with a warning."""
    if has_user_content(path, DirectoryLog(path.parent)):
        logger.warning('"%s" is kept, although it does not belong to the current results', path)
    else:
        path.unlink(missing_ok=True)
