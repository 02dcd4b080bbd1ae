"""The digests of the exported files, which distinguish them from files that a user has edited."""

import os
from collections.abc import Mapping
from pathlib import Path

from earmark.storage.results import ResultsDatabase
from earmark.utils.outputs import has_user_content

_DIGEST_BYTES = 16  # the stored prefix of a digest
_HAS_PREFIX = "instr(CAST(path AS TEXT), ?) = 1"


class ExportLog:
    """The `written` table, as a `DigestLog`.

    Each export has the next higher round number. Files that no export rewrites, such as the tables
    of frame scores, have none.
    """

    def __init__(self, results: ResultsDatabase) -> None:
        self.directory = results.directory
        self._connection = results.connection

    def start_round(self) -> int:
        """Return the number for a new export."""
        query = "SELECT coalesce(max(round), 0) + 1 FROM written"
        return int(self._connection.execute(query).fetchone()[0])

    def commit_digests(self, digests: Mapping[str, bytes], round_number: int | None = None) -> None:
        """Commit `digests` by relative path, with all pending changes. Earlier ones stay valid."""
        self.stage_digests(digests, round_number)
        self._connection.commit()

    def stage_digests(self, digests: Mapping[str, bytes], round_number: int | None) -> None:
        """Insert `digests` by relative path, as a pending change."""
        query = "INSERT OR REPLACE INTO written (path, digest, round) VALUES (?, ?, ?)"
        rows = (
            (os.fsencode(name), digest[:_DIGEST_BYTES], round_number)
            for name, digest in digests.items()
        )
        self._connection.executemany(query, rows)

    def has_digest(self, path: Path, digest: bytes) -> bool:
        query = "SELECT 1 FROM written WHERE path = ? AND digest = ?"
        name = path.relative_to(self.directory).as_posix()
        parameters = [os.fsencode(name), digest[:_DIGEST_BYTES]]
        return self._connection.execute(query, parameters).fetchone() is not None

    def has_known_edit(self, name: str) -> bool:
        """Return whether `name` was logged with other content. Version 1 logged no scores."""
        query = "SELECT 1 FROM written WHERE path = ?"
        is_logged = self._connection.execute(query, [os.fsencode(name)]).fetchone() is not None
        return is_logged and has_user_content(self.directory / name, self)

    def list_obsolete_files(self, round_number: int, prefix: str) -> list[str]:
        """Return the relative paths with `prefix` that only earlier rounds have written."""
        query = f"SELECT path FROM written WHERE {_HAS_PREFIX} GROUP BY path HAVING max(round) < ?"
        rows = self._connection.execute(query, [prefix, round_number])
        return [os.fsdecode(name) for (name,) in rows]

    def delete_earlier_rounds(self, round_number: int, prefix: str) -> None:
        query = f"DELETE FROM written WHERE {_HAS_PREFIX} AND round < ?"
        self._connection.execute(query, [prefix, round_number])
        self._connection.commit()
