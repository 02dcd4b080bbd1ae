"""The results database, which holds every candidate and is the source of all exports."""

import logging
import math
import os
import sqlite3
import struct
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from earmark.audio.fingerprint import is_sampled_digest
from earmark.core.events import Event
from earmark.io.filenames import RESULTS_DATABASE_FILENAME
from earmark.storage.answers import AnswersDatabase, open_answers
from earmark.storage.connection import NO_LIMIT, open_database
from earmark.storage.records import RecordingKey, RecordingResult
from earmark.storage.results_schema import MIGRATIONS
from earmark.storage.run import RunSettings, decode_run, encode_run
from earmark.utils.errors import EarmarkError
from earmark.utils.files import lock_directory
from earmark.utils.types import FloatArray

logger = logging.getLogger("earmark")

RECORDING_COLUMNS = """
    path, name, digest, modified_ns, problem, duration_s, rate_hz, expansion, start, recorder,
    scores_bytes, probabilities, changed_ns, damaged, gaps_s, id
"""
CANDIDATE_COLUMNS = """
    onset_s, offset_s, label, confidence, general, specific, nearest, cluster, out_of_context,
    sketch
"""
_LABEL_COLUMN_INDEX, _CONFIDENCE_COLUMN_INDEX = 2, 3  # indices in `CANDIDATE_COLUMNS`
_EMBEDDING_DTYPE = "<f2"  # of the `sketch` column
FLOAT_DTYPE = "<f8"  # of the `probabilities` and `gaps_s` columns
_HAS_CANDIDATES = "EXISTS (SELECT 1 FROM candidates WHERE recording = id)"
_PAGE_SIZE = 500  # rows per query, so that a reader's lock never blocks a running detection


class ClusterSize(NamedTuple):
    event_count: int
    recording_count: int


class EmbeddedCandidates(NamedTuple):
    """Candidates as arrays with one row each. The first four arrays form the primary key."""

    recording_ids: FloatArray
    onsets_s: FloatArray
    offsets_s: FloatArray
    label_indices: FloatArray
    confidences: FloatArray
    embeddings: FloatArray  # (candidates, dimensions)


class ResultsDatabase:
    """The repository of a run's recordings and candidates. Changes are pending until `commit`.

    Attributes:
        directory: The results directory.
        run: The run's settings. `save_run` replaces them.
        answers: The directory's answers database.
        connection: For the modules of `earmark.storage` only.
    """

    def __init__(
        self,
        directory: Path,
        connection: sqlite3.Connection,
        run: RunSettings,
        answers: AnswersDatabase,
    ) -> None:
        self.directory = directory
        self.connection = connection
        self.run = run
        self.answers = answers

    def commit(self) -> None:
        self.connection.commit()

    def stage_run(self, run: RunSettings) -> None:
        """Replace the run's settings, as a pending change."""
        self.connection.execute("DELETE FROM run")
        self.connection.execute("INSERT INTO run (json) VALUES (?)", [encode_run(run)])
        self.run = run

    def save_run(self, run: RunSettings) -> None:
        """Store `run`, and commit it together with all pending changes."""
        self.stage_run(run)
        self.commit()

    def warn_if_unfinished(self) -> None:
        if not self.run.finished:
            logger.warning(
                '`earmark %s` has not finished in "%s", so the results are incomplete',
                self.run.command,
                self.directory,
            )

    def insert_recording(self, recording: RecordingResult, candidates: Iterable[Event]) -> None:
        """Insert `recording` under a new ID, replacing any result for the same path."""
        self.remove_recording(recording)
        recording_query = f"""
            INSERT INTO recordings ({RECORDING_COLUMNS})
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)
        """
        cursor = self.connection.execute(recording_query, _encode_recording(recording))
        self.insert_candidates((cursor.lastrowid, event) for event in candidates)

    def insert_candidates(self, candidates: Iterable[tuple[int | None, Event]]) -> None:
        """Insert pairs of a recording's ID and a candidate."""
        query = f"""
            INSERT INTO candidates (recording, {CANDIDATE_COLUMNS})
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
        """
        rows = ((key, *_encode_candidate(event, self.run)) for key, event in candidates)
        self.connection.executemany(query, rows)

    def delete_candidates(self) -> None:
        self.connection.execute("DELETE FROM candidates")

    def remove_recording(self, recording: RecordingResult) -> None:
        """Delete the result for the path of `recording`, with its candidates."""
        query = "DELETE FROM recordings WHERE path = ?"
        self.connection.execute(query, [os.fsencode(recording.path)])

    def update_recording(self, recording: RecordingResult) -> None:
        """Replace the row with the ID of `recording`, and keep its candidates."""
        values = _encode_recording(recording)
        query = f"""
            UPDATE recordings SET ({RECORDING_COLUMNS}) = ({"?, " * len(values)} id) WHERE id = ?
        """
        self.connection.execute(query, [*values, recording.id])

    def iter_recordings(self) -> Iterator[RecordingResult]:
        """Yield all recordings, skipped ones included, sorted by name."""
        return self._iter_recordings_where("TRUE")

    def iter_recordings_with_events(self) -> Iterator[RecordingResult]:
        """Yield the recordings that have candidates or may have answers, sorted by name."""
        digests = {key.digest for key in self.answers.recording_keys}
        self.connection.create_function("is_answered", 1, digests.__contains__)
        return self._iter_recordings_where(
            f"duration_s AND ({_HAS_CANDIDATES} OR is_answered(digest))"
        )

    def _iter_recordings_where(self, condition: str) -> Iterator[RecordingResult]:
        clauses = f"WHERE (name, id) > (?, ?) AND {condition} ORDER BY name, id LIMIT ?"
        page = self._select_recordings(clauses, b"", 0, _PAGE_SIZE)
        while page:
            yield from page
            last_name, last_id = os.fsencode(page[-1].name), page[-1].id
            page = self._select_recordings(clauses, last_name, last_id, _PAGE_SIZE)

    def iter_analyzed_recordings(self) -> Iterator[RecordingResult]:
        """Yield the recordings that were not skipped, sorted by name."""
        return (recording for recording in self.iter_recordings() if recording.duration_s)

    def list_ids_with_candidates(self) -> list[int]:
        """Return the IDs of the recordings that have candidates."""
        query = f"SELECT id FROM recordings WHERE {_HAS_CANDIDATES}"
        return [recording_id for (recording_id,) in self.connection.execute(query)]

    def get_recording(self, recording_id: int) -> RecordingResult:
        (recording,) = self._select_recordings("WHERE id = ?", recording_id)
        return recording

    def find_recording(self, key: RecordingKey) -> RecordingResult | None:
        """Return an analysed recording with the digest of `key`, preferably with its name too."""
        # The unary plus makes SQLite use the index on `name`.
        match = self._find_analyzed_recording(
            "name = ? AND +digest = ?", os.fsencode(key.name), key.digest
        )
        return match or self.find_recording_by_digest(key.digest)

    def find_recording_by_digest(self, digest: str) -> RecordingResult | None:
        """Return any analysed recording with `digest`, unless it is sampled and may collide."""
        if is_sampled_digest(digest):
            return None
        return self._find_analyzed_recording("digest = ?", digest)

    def list_recordings_by_sampled_digest(self, digest: str) -> list[RecordingResult]:
        """Return the analysed recordings whose digest is `digest`, or completes it."""
        clauses = "WHERE (digest = ? OR digest BETWEEN ? AND ?) AND duration_s ORDER BY +name"
        return self._select_recordings(clauses, digest, f"{digest}-", f"{digest}.")

    def find_recording_by_id(self, recording_id: int | str, digest: str) -> RecordingResult | None:
        """Return the analysed recording with `recording_id` and `digest`; IDs may be reused."""
        return self._find_analyzed_recording("id = ? AND digest = ?", recording_id, digest)

    def list_recordings_by_name(self, name: str) -> list[RecordingResult]:
        """Return the analysed recordings with exactly this `name`."""
        return self._select_recordings("WHERE duration_s AND name = ?", os.fsencode(name))

    def list_recordings_with_problems(self, limit: int | None = None) -> list[RecordingResult]:
        """Return the recordings that were skipped or partly read, sorted by name."""
        clauses = "WHERE problem != '' ORDER BY name, id LIMIT ?"
        return self._select_recordings(clauses, NO_LIMIT if limit is None else limit)

    def count_recordings_with_problems(self) -> int:
        query = "SELECT count(*) FROM recordings WHERE problem != ''"
        (recording_count,) = self.connection.execute(query).fetchone()
        return int(recording_count)

    def list_recording_durations(self) -> list[tuple[int, float]]:
        """Return the ID and the duration in seconds of each analysed recording."""
        query = "SELECT id, duration_s FROM recordings WHERE duration_s"
        return self.connection.execute(query).fetchall()

    def get_recordings_revision(self) -> tuple[int, float]:
        """Return a cache key for the set of recordings: their count and the sum of their IDs."""
        query = "SELECT count(*), total(id) FROM recordings"
        recording_count, id_sum = self.connection.execute(query).fetchone()
        return recording_count, id_sum

    def list_candidates(
        self,
        recording: RecordingResult,
        thresholds: Sequence[float] = (),
        interval_s: tuple[float, float] = (-1, math.inf),
    ) -> list[Event]:
        """Return the candidates that overlap `interval_s`, by onset, offset and label index.

        `thresholds`, if not empty, has each label's minimum confidence.
        """
        labels = self.run.labels
        thresholds = thresholds or [0.0] * len(labels)
        query = f"""
            SELECT {CANDIDATE_COLUMNS} FROM candidates
            WHERE recording = ? AND confidence >= ? AND offset_s > ? AND onset_s < ?
            ORDER BY onset_s, offset_s, label
        """
        parameters = [recording.id, min(thresholds), *interval_s]
        rows = self.connection.execute(query, parameters).fetchall()
        return [
            decode_candidate(row, labels)
            for row in rows
            if row[_CONFIDENCE_COLUMN_INDEX] >= thresholds[row[_LABEL_COLUMN_INDEX]]
        ]

    def find_candidate(self, recording: RecordingResult, event: Event) -> Event | None:
        """Return the candidate with the onset, offset and label of `event`."""
        query = f"""
            SELECT {CANDIDATE_COLUMNS} FROM candidates
            WHERE (recording, onset_s, offset_s, label) = (?, ?, ?, ?)
        """
        label_index = self.run.label_indices.get(event.label)
        parameters = [recording.id, event.onset_s, event.offset_s, label_index]
        row = self.connection.execute(query, parameters).fetchone()
        return decode_candidate(row, self.run.labels) if row else None

    def read_embeddings(self) -> EmbeddedCandidates:
        """Return the candidates with embeddings that reach their thresholds, by recording name."""
        query = """
            SELECT recording, onset_s, offset_s, label, confidence, sketch FROM recordings
            CROSS JOIN candidates ON id = recording WHERE sketch NOT NULL AND confidence >= ?
            ORDER BY name, id, onset_s, offset_s, label
        """
        thresholds = self.run.thresholds
        # Flat buffers, since millions of rows would take far more memory as Python objects.
        keys, confidences, embedding_bytes = array("d"), array("d"), bytearray()
        rows = self.connection.execute(query, [min(thresholds)])
        for recording_id, onset_s, offset_s, label_index, confidence, embedding in rows:
            if confidence >= thresholds[label_index]:
                keys.extend((recording_id, onset_s, offset_s, label_index))
                confidences.append(confidence)
                embedding_bytes += embedding
        event_count = len(confidences)
        embeddings = np.frombuffer(embedding_bytes, _EMBEDDING_DTYPE)
        recording_ids, onsets_s, offsets_s, label_indices = np.reshape(keys, (-1, 4)).T
        return EmbeddedCandidates(
            recording_ids,
            onsets_s,
            offsets_s,
            label_indices,
            np.asarray(confidences),
            embeddings.reshape(event_count, -1 if event_count else 1),
        )

    def replace_clusters(
        self,
        candidates: EmbeddedCandidates,
        clusters: Iterable[int],
        example_ranks: Iterable[int | None],
    ) -> None:
        """Clear all clusters, and assign each of `candidates` a cluster and an example rank.

        `clusters` and `example_ranks` count from 1. A rank of None marks a non-example.
        """
        self.connection.execute(
            "UPDATE candidates SET cluster = NULL, example = NULL WHERE cluster > 0"
        )
        query = """
            UPDATE candidates SET cluster = ?, example = ?
            WHERE recording = ? AND onset_s = ? AND offset_s = ? AND label = ?
        """
        rows = zip(
            clusters,
            example_ranks,
            candidates.recording_ids,
            candidates.onsets_s,
            candidates.offsets_s,
            candidates.label_indices,
            strict=True,
        )
        self.connection.executemany(query, rows)

    def list_cluster_sizes(self) -> list[ClusterSize]:
        """Return the size of each cluster, starting with cluster 1."""
        query = """
            SELECT count(*), count(DISTINCT recording) FROM candidates WHERE cluster > 0
            GROUP BY cluster ORDER BY cluster
        """
        return [ClusterSize(*row) for row in self.connection.execute(query)]

    def iter_cluster_examples(self) -> Iterator[tuple[str, Event]]:
        """Yield each example with its recording's name, sorted by cluster and rank."""
        query = f"""
            SELECT name, {CANDIDATE_COLUMNS} FROM candidates JOIN recordings ON id = recording
            WHERE cluster > 0 AND example ORDER BY cluster, example
        """
        for name, *columns in self.connection.execute(query).fetchall():
            yield os.fsdecode(name), decode_candidate(columns, self.run.labels)

    def _select_recordings(self, clauses: str, *parameters: object) -> list[RecordingResult]:
        query = f"SELECT {RECORDING_COLUMNS} FROM recordings {clauses}"
        return [_decode_recording(row) for row in self.connection.execute(query, parameters)]

    def _find_analyzed_recording(
        self, condition: str, *parameters: object
    ) -> RecordingResult | None:
        matches = self._select_recordings(f"WHERE {condition} AND duration_s LIMIT 1", *parameters)
        return matches[0] if matches else None


@contextmanager
def open_results(
    directory: Path,
    *,
    writable: bool = False,
    snapshot: bool = False,
    new_run: RunSettings | None = None,
) -> Iterator[ResultsDatabase]:
    """Open the databases of a results directory.

    Args:
        directory: The results directory.
        writable: Lock the directory against other writers.
        snapshot: Read one consistent state. A writer's commit waits until the block ends.
        new_run: The settings for a directory without a run. If None, results must exist.
    """
    path = directory / RESULTS_DATABASE_FILENAME
    no_results_error = EarmarkError(
        f'no results in "{directory}". Pass the output directory of `earmark detect`.'
    )
    if new_run is None and not path.is_file():
        raise no_results_error
    with ExitStack() as exit_stack:
        if writable:
            exit_stack.enter_context(lock_directory(directory))
        answers = exit_stack.enter_context(open_answers(directory))
        database = open_database(path, MIGRATIONS, create=new_run is not None)
        if (connection := exit_stack.enter_context(database)) is None:
            raise no_results_error
        if snapshot:
            connection.execute("BEGIN")
        if (run := _read_run(connection, path) or new_run) is None:
            raise no_results_error
        yield ResultsDatabase(directory, connection, run, answers)


def _read_run(connection: sqlite3.Connection, path: Path) -> RunSettings | None:
    row = connection.execute("SELECT json FROM run").fetchone()
    try:
        return decode_run(row[0]) if row else None
    except ValueError as error:
        raise EarmarkError(
            f'"{path}" has invalid run settings ({error}). Restore it from a copy.'
        ) from error


def _encode_recording(recording: RecordingResult) -> tuple[object, ...]:
    """Return the values of `RECORDING_COLUMNS`, except `id`."""
    return (
        os.fsencode(recording.path),
        os.fsencode(recording.name),
        recording.digest,
        recording.modified_ns,
        recording.problem,
        recording.duration_s,
        recording.rate_hz,
        recording.time_expansion,
        recording.start.isoformat() if recording.start else None,
        recording.recorder,
        recording.scores_bytes,
        recording.probabilities.astype(FLOAT_DTYPE).tobytes(),
        recording.changed_ns,
        recording.damaged,
        np.array(recording.gaps_s, FLOAT_DTYPE).tobytes(),
    )


def _decode_recording(columns: Sequence[Any]) -> RecordingResult:
    """Return the recording whose `RECORDING_COLUMNS` have these values."""
    (
        path,
        name,
        digest,
        modified_ns,
        problem,
        duration_s,
        rate_hz,
        time_expansion,
        start,
        recorder,
        scores_bytes,
        probabilities,
        changed_ns,
        damaged,
        gaps_s,
        recording_id,
    ) = columns
    return RecordingResult(
        path=os.fsdecode(path),
        name=os.fsdecode(name),
        digest=digest,
        modified_ns=modified_ns,
        changed_ns=changed_ns,
        problem=problem,
        duration_s=duration_s,
        rate_hz=rate_hz,
        time_expansion=time_expansion,
        start=datetime.fromisoformat(start) if start else None,
        recorder=recorder,
        scores_bytes=scores_bytes,
        probabilities=np.frombuffer(probabilities, FLOAT_DTYPE),
        damaged=bool(damaged),
        gaps_s=tuple(struct.iter_unpack("<2d", gaps_s)) if gaps_s else (),
        id=recording_id,
    )


def _encode_candidate(event: Event, run: RunSettings) -> tuple[object, ...]:
    """Return the values of `CANDIDATE_COLUMNS`."""
    return (
        event.onset_s,
        event.offset_s,
        run.label_indices[event.label],
        event.confidence,
        event.general,
        event.specific,
        None if event.nearest is None else run.label_indices.get(event.nearest),
        None,  # clusters are assigned per directory, by `replace_clusters`
        event.out_of_context,
        None if event.embedding is None else event.embedding.astype(_EMBEDDING_DTYPE).tobytes(),
    )


def decode_candidate(columns: Sequence[Any], labels: Sequence[str]) -> Event:
    """Return the event whose `CANDIDATE_COLUMNS` have these values, in a run with `labels`."""
    (
        onset_s,
        offset_s,
        label_index,
        confidence,
        general,
        specific,
        nearest_index,
        cluster,
        out_of_context,
        embedding,
    ) = columns
    return Event(
        onset_s,
        offset_s,
        labels[label_index],
        confidence,
        general,
        specific,
        None if nearest_index is None else labels[nearest_index],
        cluster,
        bool(out_of_context),
        None if embedding is None else np.frombuffer(embedding, _EMBEDDING_DTYPE),
    )
