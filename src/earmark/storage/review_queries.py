"""The queries of the review queues and of the list of recordings.

Results are read lazily through an index, so the cost of a query depends on the number of rows that
are consumed and not on the size of the run.
"""

import json
import os
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from earmark.core.events import Event
from earmark.storage.name_search import NAME_CONTAINS, register_name_search
from earmark.storage.results import CANDIDATE_COLUMNS, ResultsDatabase, decode_candidate

# An SQL condition whose parameter is a JSON array of [recording ID, start, end].
_ONSET_IN_INTERVALS = """
    (recording, onset_s, offset_s, label) IN (
        SELECT recording, onset_s, offset_s, label FROM json_each(?) CROSS JOIN candidates
        ON recording = json_extract(value, '$[0]')
        AND onset_s >= json_extract(value, '$[1]') AND onset_s < json_extract(value, '$[2]')
    )
"""


class StoredCandidate(NamedTuple):
    recording_id: int
    event: Event


class RecordingInterval(NamedTuple):
    """A half-open time range of one recording."""

    recording_id: int
    start_s: float
    end_s: float


def search_recording_ids(results: ResultsDatabase, name_substring: str) -> list[int]:
    """Return the IDs of the analysed recordings whose names contain `name_substring`, by name."""
    register_name_search(results.connection)
    query = f"SELECT id FROM recordings WHERE duration_s AND {NAME_CONTAINS} ORDER BY name, id"
    rows = results.connection.execute(query, [os.fsencode(name_substring)])
    return [recording_id for (recording_id,) in rows]


class CandidateReader:
    """Reads the candidates of `results` by confidence, time or cluster.

    `name_substring` limits `iter_by_confidence` and `iter_in_intervals` to the recordings whose
    names contain that text. Confidence bounds are inclusive.
    """

    def __init__(self, results: ResultsDatabase, name_substring: str = "") -> None:
        self._connection = results.connection
        self._run = results.run
        self._name_substring = name_substring

    def iter_by_confidence(
        self,
        label: str,
        min_confidence: float,
        max_confidence: float,
        *,
        descending: bool,
        excluded_clusters: Collection[int],
    ) -> Iterator[StoredCandidate]:
        """Yield the candidates of `label`, sorted by confidence."""
        clauses = f"""
            WHERE label = ? AND confidence BETWEEN ? AND ?
            AND coalesce(cluster, 0) NOT IN ({", ".join(map(str, excluded_clusters))})
            AND {self._recording_condition}
            ORDER BY confidence {"DESC" if descending else "ASC"}
        """
        return self._select_candidates(
            clauses, self._run.label_indices[label], min_confidence, max_confidence
        )

    def iter_in_intervals(
        self,
        intervals: Sequence[RecordingInterval],
        label: str,
        min_confidence: float,
        max_confidence: float,
    ) -> Iterator[StoredCandidate]:
        """Yield the candidates of `label` that start in `intervals`, by descending confidence."""
        # Each unary plus stops SQLite from scanning the whole run's index on label and confidence.
        clauses = f"""
            WHERE {_ONSET_IN_INTERVALS} AND +label = ? AND +confidence BETWEEN ? AND ?
            AND {self._recording_condition}
            ORDER BY +confidence DESC
        """
        label_index = self._run.label_indices[label]
        encoded_intervals = json.dumps(intervals)
        return self._select_candidates(
            clauses, encoded_intervals, label_index, min_confidence, max_confidence
        )

    def get_max_confidences(self, intervals: Sequence[RecordingInterval]) -> dict[str, float]:
        """Return, by label, the highest confidence of the candidates that start in `intervals`."""
        query = f"""
            SELECT label, max(confidence) FROM candidates WHERE {_ONSET_IN_INTERVALS} GROUP BY label
        """
        rows = self._connection.execute(query, [json.dumps(intervals)])
        return {self._run.labels[label_index]: confidence for label_index, confidence in rows}

    def iter_cluster_members(self, cluster_id: int) -> Iterator[StoredCandidate]:
        """Yield a cluster's examples by rank, and then its other members in pseudorandom order."""
        clauses = """
            WHERE cluster = ?
            ORDER BY example IS NULL, example, CAST(1e9 * confidence AS INTEGER) % 1000
        """
        return self._select_candidates(clauses, cluster_id)

    def iter_cluster_examples(self, first_id: int, last_id: int) -> Iterator[StoredCandidate]:
        """Yield the examples of the clusters from `first_id` to `last_id`, by cluster and rank."""
        clauses = "WHERE cluster BETWEEN ? AND ? AND example > 0 ORDER BY cluster, example"
        return self._select_candidates(clauses, first_id, last_id)

    @cached_property
    def _recording_condition(self) -> str:
        """The SQL condition for `name_substring`. A temporary table holds the matching IDs."""
        if not self._name_substring:
            return "TRUE"
        register_name_search(self._connection)
        execute = self._connection.execute
        execute("CREATE TEMP TABLE IF NOT EXISTS matching_recordings (id INTEGER PRIMARY KEY)")
        execute("DELETE FROM matching_recordings")
        execute(
            f"INSERT INTO matching_recordings SELECT id FROM recordings WHERE {NAME_CONTAINS}",
            [os.fsencode(self._name_substring)],
        )
        return "recording IN matching_recordings"

    def _select_candidates(self, clauses: str, *parameters: object) -> Iterator[StoredCandidate]:
        query = f"SELECT recording, {CANDIDATE_COLUMNS} FROM candidates {clauses}"
        for recording_id, *columns in self._connection.execute(query, parameters):
            yield StoredCandidate(recording_id, decode_candidate(columns, self._run.labels))
