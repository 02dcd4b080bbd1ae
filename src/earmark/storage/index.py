"""The index database, which holds the embeddings of each distinct file by its digest."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from earmark.io.filenames import INDEX_DATABASE_FILENAME
from earmark.storage.connection import open_database

_V1_TABLES = """
CREATE TABLE settings (json TEXT NOT NULL);
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY, digest TEXT NOT NULL, start_frame INTEGER NOT NULL,
    segment_count INTEGER NOT NULL, segments BLOB NOT NULL, windows BLOB NOT NULL
);
CREATE INDEX by_position ON chunks (digest, start_frame, segment_count);
"""
MIGRATIONS = (_V1_TABLES,)
_PAGE_BYTES = 16384  # a scan makes one system call for each page
_CHUNK_COLUMNS = "digest, start_frame, segment_count, segments, windows"


class Chunk(NamedTuple):
    """The embeddings of consecutive frames of a file. `earmark.search.segments` encodes them."""

    digest: str
    start_frame: int
    segment_count: int
    segments: bytes
    windows: bytes


class ChunkEntry(NamedTuple):
    """A chunk without its content."""

    id: int
    digest: str
    segment_count: int


class IndexDatabase:
    """The repository of chunks. Each change is committed before its method returns."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def read_settings(self) -> str | None:
        row = self._connection.execute("SELECT json FROM settings").fetchone()
        return str(row[0]) if row else None

    def save_settings(self, text: str) -> None:
        with self._connection:
            self._connection.execute("DELETE FROM settings")
            self._connection.execute("INSERT INTO settings (json) VALUES (?)", [text])

    def replace_chunks(self, chunks_by_digest: Mapping[str, Sequence[Chunk]]) -> None:
        """Replace all chunks of each digest. An empty sequence deletes them."""
        query = f"INSERT INTO chunks ({_CHUNK_COLUMNS}) VALUES (?, ?, ?, ?, ?)"
        with self._connection:
            for digest, chunks in chunks_by_digest.items():
                self._connection.execute("DELETE FROM chunks WHERE digest = ?", [digest])
                self._connection.executemany(query, chunks)

    def list_digests(self) -> list[str]:
        rows = self._connection.execute("SELECT DISTINCT digest FROM chunks")
        return [digest for (digest,) in rows]

    def list_entries(self) -> list[ChunkEntry]:
        """Return all chunks by digest and time, which is independent of the order of insertion."""
        query = "SELECT id, digest, segment_count FROM chunks ORDER BY digest, start_frame"
        return list(map(ChunkEntry._make, self._connection.execute(query)))

    def read_chunks(self, chunk_ids: Iterable[int]) -> list[Chunk]:
        """Return the chunks with `chunk_ids` that still exist, in that order."""
        query = f"""
            SELECT {_CHUNK_COLUMNS} FROM json_each(?) AS ids CROSS JOIN chunks ON chunks.id = value
        """
        return list(map(Chunk._make, self._connection.execute(query, [json.dumps([*chunk_ids])])))

    def find_chunks(self, digest: str, min_start_frame: int, max_start_frame: int) -> list[Chunk]:
        query = f"""
            SELECT {_CHUNK_COLUMNS} FROM chunks WHERE digest = ? AND start_frame BETWEEN ? AND ?
            ORDER BY start_frame
        """
        rows = self._connection.execute(query, [digest, min_start_frame, max_start_frame])
        return list(map(Chunk._make, rows))


@contextmanager
def open_index_database(directory: Path, *, create: bool = False) -> Iterator[IndexDatabase | None]:
    """Yield the index database in `directory`, or None if there is none and `create` is false."""
    path = directory / INDEX_DATABASE_FILENAME
    with open_database(path, MIGRATIONS, create=create, page_bytes=_PAGE_BYTES) as connection:
        yield None if connection is None else IndexDatabase(connection)
