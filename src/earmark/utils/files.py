"""Atomic writes, file digests and directory locks."""

import hashlib
import os
import sqlite3
import stat
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from earmark.utils.errors import EarmarkError

TEMP_FILE_PATTERN = "." + "[0-9a-f]" * 32 + ".part"  # a glob for `make_temp_path`'s names
LOCK_FILENAME = ".lock"
DEFAULT_FILE_MODE = 0o666  # the umask removes permissions from it


def make_temp_path(path: Path) -> Path:
    """Return an unused path in the same directory as `path`, and create that directory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{uuid.uuid4().hex}.part")


@contextmanager
def atomic_write(
    path: Path, *, durable: bool = True, mode: int = DEFAULT_FILE_MODE
) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` only if the block raises no exception.

    `durable` calls fsync before the rename, so that a power failure cannot leave an empty file.
    `mode` applies only if `path` is new.
    """
    temp_path = make_temp_path(path)
    try:
        with create_replacement(temp_path, path, mode) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        replace_file(temp_path, path)
    finally:
        temp_path.unlink(missing_ok=True)


@contextmanager
def create_replacement(
    temp_path: Path, path: Path, mode: int = DEFAULT_FILE_MODE
) -> Iterator[BinaryIO]:
    """Create `temp_path` with the permissions of `path`, or with `mode` if `path` is new."""
    with open(temp_path, "wb", opener=partial(os.open, mode=mode)) as file:
        with suppress(OSError):  # some file systems have no permissions
            temp_path.chmod(stat.S_IMODE(path.stat().st_mode))
        yield file


def replace_file(source: Path, destination: Path) -> None:
    """Rename `source` to `destination`. Windows refuses that if another program has one open."""
    try:
        os.replace(source, destination)
    except PermissionError as error:
        raise EarmarkError(
            f'cannot replace "{destination}": {error.strerror}. '
            "If it is open in another program, such as Excel, close it and run again."
        ) from error


def compute_file_digest(path: Path) -> bytes:
    """Return the SHA-256 of the file's whole content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def read_file_prefix(path: Path, byte_count: int) -> bytes:
    with path.open("rb") as file:
        return file.read(byte_count)


def check_path_writable(path: Path) -> None:
    """Raise if a file cannot be created at `path`. Call this before any long computation."""
    if path.is_dir():
        raise EarmarkError(f'cannot write "{path}": it is a directory')
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise EarmarkError(f'cannot write "{path}": "{directory}" is not a writable directory')


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and hold an exclusive inter-process lock on it.

    SQLite's file lock is portable, and is released however the process ends.
    """
    lock_path = directory / LOCK_FILENAME
    check_path_writable(lock_path)
    directory.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            connection = sqlite3.connect(lock_path, timeout=1, isolation_level=None)
            stack.callback(connection.close)
            connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise EarmarkError(
                    f'cannot use "{lock_path}" as a lock file: {error}. '
                    "Move it, or choose another output directory."
                ) from error
            raise EarmarkError(
                f'another earmark process is writing to "{directory}". '
                "Wait for it, or choose another output directory."
            ) from error
        yield
