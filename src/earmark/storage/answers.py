"""The database of a reviewer's answers in a results directory.

Answers have a separate file because they cannot be recomputed, and because a running detection must
not block their insertion. A new answer never overwrites a row: the latest row for a candidate
applies, and an undo deletes the rows of one step.
"""

import os
import sqlite3
import time
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from earmark.core.answers import (
    CLUSTER_QUEUE,
    IMPORTED_QUEUE,
    SIMILAR_QUEUE,
    Answer,
    EventKey,
    RecordingAnswers,
)
from earmark.core.events import Event
from earmark.storage.connection import (
    NO_LIMIT,
    CorruptDatabaseError,
    open_database,
    wrap_sqlite_errors,
)
from earmark.storage.name_search import NAME_CONTAINS, register_name_search
from earmark.storage.records import RecordingKey
from earmark.utils.errors import EarmarkError

ANSWERS_FILENAME = "answers.sqlite"
ANSWERS_TABLE_NAME = "checked/answers.tsv"
_V1_TABLES = """
CREATE TABLE answers (
    name BLOB, digest TEXT, onset_s REAL, offset_s REAL, label TEXT, at_us INTEGER,
    confidence REAL, verdict TEXT, true_onset_s REAL, true_offset_s REAL, true_label TEXT,
    queue TEXT, step TEXT,
    PRIMARY KEY (name, digest, onset_s, offset_s, label, at_us)
) WITHOUT ROWID;
CREATE INDEX by_time ON answers (at_us);
CREATE INDEX by_step ON answers (step);
CREATE VIEW latest AS SELECT * FROM answers AS a WHERE NOT EXISTS (
    SELECT 1 FROM answers WHERE at_us > a.at_us AND (name, digest) = (a.name, a.digest)
    AND (onset_s, offset_s, label) = (a.onset_s, a.offset_s, a.label)
);
"""
# The keys of undone answers, which tell them from lost ones.
_V2_CHANGES = "CREATE TABLE undone (name BLOB, onset_s REAL, offset_s REAL, label TEXT)"
_MIGRATIONS = _V1_TABLES, _V2_CHANGES
# The order of `_encode_answer` and `_decode_answer`. A user-added event has no confidence.
_ANSWER_COLUMNS = (
    "onset_s, offset_s, label, confidence, verdict, true_onset_s, true_offset_s, true_label, queue"
)
_INSERT_ANSWER = f"""
    INSERT OR REPLACE INTO answers (name, digest, at_us, step, {_ANSWER_COLUMNS})
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
"""


class TimedAnswer(NamedTuple):
    timestamp_us: int  # Unix time
    answer: Answer


class AnswersDatabase:
    """The repository of answers. Each change is committed before its method returns.

    The file is created by the first change, and reads as empty until then.
    """

    def __init__(self, path: Path, exit_stack: ExitStack) -> None:
        self._path = path
        self._exit_stack = exit_stack
        self._connection: sqlite3.Connection | None = None
        self._recording_keys: frozenset[RecordingKey] | None = None

    @property
    def recording_keys(self) -> frozenset[RecordingKey]:
        """The recordings that have answers, cached until this object's next change."""
        if self._recording_keys is None:
            rows = self._fetch_rows("SELECT DISTINCT name, digest FROM answers")
            self._recording_keys = frozenset(_decode_key(name, digest) for name, digest in rows)
        return self._recording_keys

    def check_not_empty(self) -> None:
        if self.recording_keys:
            return
        directory = self._path.parent
        if (directory / ANSWERS_TABLE_NAME).is_file():
            raise EarmarkError(
                f'"{self._path}" has no answers. To restore them from {ANSWERS_TABLE_NAME}, run: '
                f"{format_restore_command(directory)}"
            )
        raise EarmarkError(f'"{directory}" has no answers. Add some with `earmark review`.')

    def get_revision(self) -> str:
        """Return a cache key for the aggregates, which changes with any insertion or deletion."""
        rows = self._fetch_rows("SELECT count(*), max(at_us) FROM answers")
        if not rows:
            return "[]"
        row_count, latest_us = rows[0]
        return f"[({row_count}, {latest_us})]"

    def get_recording_revisions(self) -> dict[RecordingKey, tuple[int, int]]:
        """Return the row count and the latest time of each recording that has answers."""
        query = "SELECT name, digest, count(*), max(at_us) FROM answers GROUP BY name, digest"
        return {
            _decode_key(name, digest): (row_count, latest_us)
            for name, digest, row_count, latest_us in self._fetch_rows(query)
        }

    def list_history(self, key: RecordingKey) -> list[TimedAnswer]:
        """Return all answers about a recording, oldest first, including superseded answers."""
        query = f"""
            SELECT at_us, {_ANSWER_COLUMNS} FROM answers WHERE name = ? AND digest = ?
            ORDER BY at_us
        """
        rows = self._fetch_rows(query, _encode_key(key))
        return [
            TimedAnswer(timestamp_us, _decode_answer(columns)) for timestamp_us, *columns in rows
        ]

    def get_recording_answers(self, key: RecordingKey) -> RecordingAnswers:
        return RecordingAnswers(entry.answer for entry in self.list_history(key))

    def list_candidate_answers(self) -> list[tuple[RecordingKey, Answer]]:
        """Return the latest "yes" and "no" answers to this run's individual candidates."""
        condition = "confidence NOT NULL AND verdict IN ('yes', 'no') AND queue NOT IN (?, ?, ?)"
        excluded_queues = CLUSTER_QUEUE, IMPORTED_QUEUE, SIMILAR_QUEUE
        return self._select_latest_answers(condition, excluded_queues)

    def count_verdicts(self) -> dict[str, tuple[int, int]]:
        """Return, by label, the numbers of individually confirmed and rejected events."""
        query = """
            SELECT coalesce(true_label, label), sum(verdict = 'yes'), sum(verdict = 'no')
            FROM latest WHERE queue != ?
            AND (verdict = 'yes' OR verdict = 'no' AND confidence NOT NULL) GROUP BY 1
        """
        rows = self._fetch_rows(query, [CLUSTER_QUEUE])
        return {label: (yes_count, no_count) for label, yes_count, no_count in rows}

    def search_answers(
        self,
        *,
        name_substring: str,
        label: str,
        min_confidence: float,
        max_confidence: float,
        limit: int,
    ) -> list[tuple[RecordingKey, Answer]]:
        """Return the latest answers that match all filters, newest first.

        `label` matches the candidate's or the confirmed label; "" matches any label. User-added
        events have confidence 1. Retracted events and "complete" verdicts are excluded.
        """
        condition = f"""
            verdict != 'complete' AND (confidence NOT NULL OR verdict != 'no') AND {NAME_CONTAINS}
            AND ? IN ('', label, true_label) AND coalesce(confidence, 1) BETWEEN ? AND ?
        """
        parameters = [os.fsencode(name_substring), label, min_confidence, max_confidence]
        return self._select_latest_answers(condition, parameters, limit)

    def list_completed_onsets(self, queues: Collection[str]) -> list[tuple[RecordingKey, float]]:
        """Return the recording and onset of each interval marked "complete" in one of `queues`."""
        query = "SELECT DISTINCT name, digest, onset_s, queue FROM answers WHERE verdict = ?"
        return [
            (_decode_key(name, digest), onset_s)
            for name, digest, onset_s, queue in self._fetch_rows(query, ["complete"])
            if queue in queues
        ]

    def count_confirmed_labels(self) -> dict[str, int]:
        """Return the number of latest answers that confirm each label or name a cluster so."""
        query = """
            SELECT true_label, count(*) FROM latest WHERE true_label NOT NULL GROUP BY true_label
        """
        return dict(self._fetch_rows(query))

    def get_cluster_names(self) -> dict[str, set[str]]:
        """Return, by a candidate label, the names that its clusters have or have had."""
        query = """
            SELECT DISTINCT label, true_label FROM answers WHERE queue = ? AND true_label NOT NULL
        """
        names: dict[str, set[str]] = {}
        for label, name in self._fetch_rows(query, [CLUSTER_QUEUE]):
            names.setdefault(label, set()).add(name)
        return names

    def list_all_answers(self) -> list[tuple[str, Answer]]:
        """Return every answer with its recording's name, even if it is superseded."""
        rows = self._fetch_rows(f"SELECT name, {_ANSWER_COLUMNS} FROM answers")
        return [(os.fsdecode(name), _decode_answer(columns)) for name, *columns in rows]

    def list_undone_keys(self) -> list[EventKey]:
        return self._fetch_rows("SELECT onset_s, offset_s, label FROM undone")

    def insert_answers(
        self, answers: Iterable[tuple[RecordingKey, Answer]], step_id: str = ""
    ) -> str:
        """Insert `answers` as one undo step, and return its ID: `step_id`, or else a random one."""
        step_id = step_id or uuid.uuid4().hex
        with self._begin_transaction() as connection:
            query = "SELECT coalesce(max(at_us), 0) FROM answers"
            (latest_us,) = connection.execute(query).fetchone()
            timestamp_us = max(time.time_ns() // 1000, latest_us + 1)  # strictly increasing
            rows = (
                (*_encode_key(key), timestamp_us, step_id, *_encode_answer(answer))
                for key, answer in answers
            )
            connection.executemany(_INSERT_ANSWER, rows)
        return step_id

    def delete_step(self, step_id: str) -> bool:
        """Delete the answers of one step, and return whether the step existed."""
        query = """
            INSERT INTO undone SELECT name, onset_s, offset_s, label FROM answers WHERE step = ?
        """
        with self._begin_transaction() as connection:
            connection.execute(query, [step_id])
            return connection.execute("DELETE FROM answers WHERE step = ?", [step_id]).rowcount > 0

    def update_keys(self, new_keys: Iterable[tuple[RecordingKey, RecordingKey]]) -> None:
        """Reassign the answers of each (old key, new key) pair."""
        query = "UPDATE OR IGNORE answers SET name = ?, digest = ? WHERE name = ? AND digest = ?"
        rows = ((*_encode_key(new_key), *_encode_key(old_key)) for old_key, new_key in new_keys)
        with self._begin_transaction() as connection:
            connection.executemany(query, rows)

    def copy_answers(
        self, source: AnswersDatabase, key_pairs: Iterable[tuple[RecordingKey, RecordingKey]]
    ) -> None:
        """Copy the latest answers of each (key in `source`, key in this database) pair.

        The copies keep their times and steps. Their queue is `IMPORTED_QUEUE`, unless it was
        `CLUSTER_QUEUE`.
        """
        query = f"SELECT at_us, step, {_ANSWER_COLUMNS} FROM latest WHERE name = ? AND digest = ?"

        def iter_rows() -> Iterator[tuple[object, ...]]:
            for source_key, target_key in key_pairs:
                for *columns, queue in source._fetch_rows(query, _encode_key(source_key)):
                    new_queue = CLUSTER_QUEUE if queue == CLUSTER_QUEUE else IMPORTED_QUEUE
                    yield *_encode_key(target_key), *columns, new_queue

        with self._begin_transaction() as connection:
            connection.executemany(_INSERT_ANSWER, iter_rows())

    def _select_latest_answers(
        self, condition: str, parameters: Sequence[object], limit: int = NO_LIMIT
    ) -> list[tuple[RecordingKey, Answer]]:
        query = f"""
            SELECT name, digest, {_ANSWER_COLUMNS} FROM latest WHERE {condition}
            ORDER BY at_us DESC LIMIT ?
        """
        return [
            (_decode_key(name, digest), _decode_answer(columns))
            for name, digest, *columns in self._fetch_rows(query, [*parameters, limit])
        ]

    def _get_connection(self, *, create: bool) -> sqlite3.Connection | None:
        """Connect on first use. Return None if there is no database and `create` is false."""
        if self._connection is None:
            database = open_database(self._path, _MIGRATIONS, create=create)
            self._connection = self._exit_stack.enter_context(database)
            if self._connection:
                register_name_search(self._connection)
        return self._connection

    def _fetch_rows(self, query: str, parameters: Sequence[object] = ()) -> list[Any]:
        try:
            with wrap_sqlite_errors(self._path):
                connection = self._get_connection(create=False)
                return connection.execute(query, parameters).fetchall() if connection else []
        except CorruptDatabaseError as error:
            command = format_restore_command(self._path.parent)
            raise EarmarkError(f"{error}. Move it away, and run: {command}") from error

    @contextmanager
    def _begin_transaction(self) -> Iterator[sqlite3.Connection]:
        connection = self._get_connection(create=True)
        assert connection
        with wrap_sqlite_errors(self._path), connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection
        self._recording_keys = None


@contextmanager
def open_answers(directory: Path) -> Iterator[AnswersDatabase]:
    with ExitStack() as exit_stack:
        yield AnswersDatabase(directory / ANSWERS_FILENAME, exit_stack)


def format_restore_command(directory: Path) -> str:
    return f'earmark export "{directory}" --restore-answers'


def _encode_key(key: RecordingKey) -> tuple[bytes, str]:
    return os.fsencode(key.name), key.digest


def _decode_key(name: bytes, digest: str) -> RecordingKey:
    return RecordingKey(os.fsdecode(name), digest)


def _encode_answer(answer: Answer) -> tuple[object, ...]:
    candidate, confirmed = answer.candidate, answer.confirmed_event
    return (
        candidate.onset_s,
        candidate.offset_s,
        candidate.label,
        None if answer.user_added else candidate.confidence,
        answer.verdict,
        confirmed.onset_s if confirmed else None,
        confirmed.offset_s if confirmed else None,
        confirmed.label if confirmed else None,
        answer.queue,
    )


def _decode_answer(columns: Sequence[Any]) -> Answer:
    onset_s, offset_s, label, confidence, verdict, *confirmed_columns, queue = columns
    true_onset_s, true_offset_s, true_label = confirmed_columns
    user_added = confidence is None
    candidate = Event(onset_s, offset_s, label, 1.0 if user_added else confidence)
    confirmed = None if true_label is None else Event(true_onset_s, true_offset_s, true_label, 1.0)
    return Answer(candidate, verdict, confirmed, user_added, queue)
