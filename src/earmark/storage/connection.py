"""Connections to versioned SQLite files."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from earmark.utils.errors import EarmarkError

LOCK_TIMEOUT_S = 600  # the longest wait for another process's lock
NO_LIMIT = -1  # as the parameter of LIMIT
_CORRUPTION_ERROR_NAMES = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


class CorruptDatabaseError(EarmarkError):
    """A database's file is damaged."""


# Raises a database's version by one. The first migration of a schema creates its tables.
type Migration = str  # SQL statements, separated by semicolons


@contextmanager
def open_database(
    path: Path, migrations: Sequence[Migration], *, create: bool = False, page_bytes: int = 4096
) -> Iterator[sqlite3.Connection | None]:
    """Yield a connection to `path`, whose version is then the number of `migrations`.

    A missing or uninitialized database yields None, unless `create` is set. A read-only database
    of an older version yields a migrated temporary copy. `page_bytes` applies to a new database.
    """
    if not create and not path.is_file():
        yield None
        return
    with wrap_sqlite_errors(path), ExitStack() as stack:
        connection = stack.enter_context(closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_S)))
        stored_version = _get_version(connection)
        if stored_version > len(migrations):
            raise EarmarkError(
                f'"{path}" is from a newer earmark (schema version {stored_version}; '
                f"this release reads up to {len(migrations)}). Upgrade earmark to use it."
            )
        if not (stored_version or create):
            yield None
            return
        if stored_version < len(migrations):
            connection.execute(f"PRAGMA page_size = {page_bytes}")
            try:
                _apply_migrations(connection, migrations)
            except sqlite3.OperationalError as error:
                if create or error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_READONLY:
                    raise
                connection.backup(copy := stack.enter_context(closing(sqlite3.connect(""))))
                _apply_migrations(connection := copy, migrations)
                connection.execute("PRAGMA query_only = ON")
        connection.execute("PRAGMA foreign_keys = ON")
        yield connection


def _get_version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _apply_migrations(connection: sqlite3.Connection, migrations: Sequence[Migration]) -> None:
    """Migrate in one transaction, so that a killed process leaves the old version intact."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        # Another process may have migrated the database while this one waited for the lock.
        for statement in ";".join(migrations[_get_version(connection) :]).split(";"):
            connection.execute(statement)  # `executescript` would commit first
        connection.execute(f"PRAGMA user_version = {len(migrations)}")


@contextmanager
def wrap_sqlite_errors(path: Path) -> Iterator[None]:
    """Convert an error of SQLite into an `EarmarkError` that names `path`."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        is_corrupt = getattr(error, "sqlite_errorname", "").startswith(_CORRUPTION_ERROR_NAMES)
        error_type = CorruptDatabaseError if is_corrupt else EarmarkError
        raise error_type(f'cannot use the database "{path}": {error}') from error
