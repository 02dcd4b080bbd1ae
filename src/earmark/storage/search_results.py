"""Bulk transfers of recordings from an index's results database to that of a search."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from earmark.storage.records import RecordingKey
from earmark.storage.results import FLOAT_DTYPE, RECORDING_COLUMNS, ResultsDatabase
from earmark.utils.types import FloatArray


class RecordingEntry(NamedTuple):
    """The fields of an analysed recording that a search needs."""

    id: int
    key: RecordingKey
    duration_s: float


def list_recording_entries(results: ResultsDatabase) -> list[RecordingEntry]:
    """Return the analysed recordings, sorted by name."""
    query = "SELECT id, name, digest, duration_s FROM recordings WHERE duration_s ORDER BY name"
    return [
        RecordingEntry(recording_id, RecordingKey(os.fsdecode(name), digest), duration_s)
        for recording_id, name, digest, duration_s in results.connection.execute(query)
    ]


def replace_recordings(results: ResultsDatabase, source: ResultsDatabase) -> None:
    """Replace all recordings and candidates by the recordings of `source`, as a pending change.

    `results` must have no pending change. A copy in memory holds no lock on `source`.
    """
    connection = results.connection
    connection.execute("ATTACH ':memory:' AS source")
    connection.deserialize(source.connection.serialize(), name="source")
    connection.execute("DELETE FROM main.candidates")
    connection.execute("DELETE FROM main.recordings")
    connection.execute(f"""
        INSERT INTO main.recordings ({RECORDING_COLUMNS})
        SELECT {RECORDING_COLUMNS} FROM source.recordings
    """)


def update_probabilities(
    results: ResultsDatabase, digests: Iterable[str], probabilities: FloatArray
) -> None:
    """Give the recordings with each of `digests` a row of `probabilities`, as a pending change.

    Other analysed recordings are deleted.
    """
    rows = dict(zip(digests, map(bytes, probabilities.astype(FLOAT_DTYPE)), strict=True))
    results.connection.create_function("get_probabilities", 1, rows.get)
    query = "UPDATE recordings SET probabilities = get_probabilities(digest) WHERE duration_s"
    results.connection.execute(query)
    results.connection.execute("DELETE FROM recordings WHERE probabilities IS NULL")
