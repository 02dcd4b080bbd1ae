"""Precomputed counts of a results directory, so that a review opens in constant time.

The `counts` table has one JSON value for each aggregate name and label. Event counts are stored as
the model's counts plus a correction for each recording with answers. A reader recomputes only the
corrections whose answers have changed, so the counts follow each answer without an export.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, NotRequired, TypedDict

import msgspec

from earmark.core.events import Event
from earmark.core.time_bins import QUARTER_HOUR_S, get_quarter_hour_index, split_at_quarter_hours
from earmark.storage.effort import get_effort_s, list_effort_intervals
from earmark.storage.records import RecordingKey, RecordingResult
from earmark.storage.results import ClusterSize, ResultsDatabase
from earmark.storage.reviewed_events import list_model_events

ALL_LABELS = ""  # the `label` of an aggregate that is not specific to one label
_UNDATED = ""  # the quarter hour of an event without a clock time
_AGGREGATES_VERSION = 2  # aggregates of another version are recomputed

_AggregateName = Literal[
    "totals", "clusters", "recorded_s", "events", "quarters", "corrections", "confidences"
]
_EventCounts = Counter[tuple[str, str]]  # by label, and by the ISO 8601 start of a quarter hour


@dataclass(frozen=True)
class Tally:
    """The totals of a results directory.

    Attributes:
        recordings: The number of analysed recordings.
        audio_s: The total duration of those recordings in seconds, without their gaps.
        events: The number of events, after thresholds and answers are applied.
        problems: By file name, why a file was skipped or only partly read.
        new: The number of recordings that this run analysed.
        unknown: The number of unknown events among `events`.
        clusters: The number of clusters among `events`.
    """

    recordings: int
    audio_s: float
    events: int
    problems: dict[str, str]
    new: int
    unknown: int
    clusters: int


@dataclass(frozen=True)
class Totals:
    """The stored totals. `answers_revision` identifies the answers that the aggregates include."""

    recording_count: int
    audio_s: float
    candidate_count: int
    answers_revision: str


class _TotalsJson(TypedDict):
    recordings: int
    audio_s: float
    candidates: int
    answers: str
    version: NotRequired[int]


class ConfidenceBin(NamedTuple):
    """One label's candidates within one percent of confidence. Stored as a JSON array."""

    percent: int  # the lower edge, from 0 to 99
    candidate_count: int
    event_count: int  # the candidates that reach the label's threshold


class _Correction(NamedTuple):
    """The effect of one recording's answers on the event counts. Stored as a JSON array."""

    name: str
    digest: str
    revision: tuple[int, int]  # of the recording's answers
    differences: list[tuple[str, str, int]]  # label, quarter hour, added minus removed events


class Aggregates(NamedTuple):
    tally: Tally
    rows: list[tuple[_AggregateName, str, object]]  # name, label, value


class _QuarterHours:
    """The quarter hours of a recorder's clock that one recording spans."""

    def __init__(self, start: datetime, duration_s: float) -> None:
        first_bin_start = start.replace(minute=start.minute // 15 * 15, second=0, microsecond=0)
        self._phase_s = (start - first_bin_start).total_seconds()
        self._timestamps = [
            (first_bin_start + timedelta(seconds=index * QUARTER_HOUR_S)).isoformat()
            for index in range(get_quarter_hour_index(duration_s, self._phase_s) + 1)
        ]

    def get_timestamp(self, time_s: float) -> str:
        return self._timestamps[get_quarter_hour_index(time_s, self._phase_s)]

    def iter_durations_s(self, start_s: float, end_s: float) -> Iterator[tuple[str, float]]:
        for segment in split_at_quarter_hours(start_s, end_s, self._phase_s):
            yield self._timestamps[segment.bin_index], segment.end_s - segment.start_s


def compute_aggregates(results: ResultsDatabase, new_recording_count: int = 0) -> Aggregates:
    """Compute all aggregates. `new_recording_count` becomes `Tally.new`."""
    # The revisions are read first, so that a concurrent answer marks the aggregates stale.
    answers_revision = results.answers.get_revision()
    revisions = results.answers.get_recording_revisions()
    recording_count = event_count = unknown_count = 0
    audio_s = 0.0
    durations_s: defaultdict[str, float] = defaultdict(float)
    model_counts: _EventCounts = Counter()
    corrections = []
    clusters: set[int | None] = set()
    ids_with_candidates = set(results.list_ids_with_candidates())  # few, in a search's results
    for recording in results.iter_analyzed_recordings():
        events, quarter_hours = [], _get_quarter_hours(recording)
        if recording.id in ids_with_candidates:
            events = list_model_events(results, recording)
            model_counts.update(_iter_count_keys(events, quarter_hours))
        if revision := revisions.get(recording.key):
            events, correction = _apply_answers(results, recording, events, revision)
            corrections.append(correction)
        recording_count += 1
        audio_s += get_effort_s(recording)
        event_count += len(events)
        for event in events:
            unknown_count += event.unknown
            clusters.add(event.cluster)
        if quarter_hours:
            for interval_s in list_effort_intervals(recording):
                for timestamp, duration_s in quarter_hours.iter_durations_s(*interval_s):
                    durations_s[timestamp] += duration_s
    histograms = _compute_confidence_histograms(results)
    totals: _TotalsJson = {
        "recordings": recording_count,
        "audio_s": audio_s,
        "candidates": sum(row.candidate_count for rows in histograms.values() for row in rows),
        "answers": answers_revision,
        "version": _AGGREGATES_VERSION,
    }
    tally = Tally(
        recordings=recording_count,
        audio_s=audio_s,
        events=event_count,
        problems={row.name: row.problem for row in results.list_recordings_with_problems()},
        new=new_recording_count,
        unknown=unknown_count,
        clusters=len(clusters - {None}),
    )
    rows: list[tuple[_AggregateName, str, object]] = [
        ("totals", ALL_LABELS, totals),
        ("clusters", ALL_LABELS, results.list_cluster_sizes()),
        ("recorded_s", ALL_LABELS, durations_s),
        ("corrections", ALL_LABELS, corrections),
        *_iter_event_count_rows(model_counts),
    ]
    rows += [("confidences", label, histogram) for label, histogram in histograms.items()]
    return Aggregates(tally, rows)


def stage_aggregates(results: ResultsDatabase, aggregates: Aggregates) -> None:
    """Replace all stored aggregates, as a pending change."""
    rows = ((name, label, json.dumps(value)) for name, label, value in aggregates.rows)
    results.connection.execute("DELETE FROM counts")
    results.connection.executemany("INSERT INTO counts (what, label, json) VALUES (?, ?, ?)", rows)


def update_aggregates(results: ResultsDatabase) -> Tally:
    """Recompute and commit all aggregates."""
    aggregates = compute_aggregates(results)
    stage_aggregates(results, aggregates)
    results.commit()
    return aggregates.tally


def get_totals(results: ResultsDatabase) -> Totals | None:
    """Return the stored totals, or None if the aggregates are missing or of another version."""
    stored = _get_aggregate(results, "totals", _TotalsJson)
    if stored is None or stored.get("version") != _AGGREGATES_VERSION:
        return None
    return Totals(stored["recordings"], stored["audio_s"], stored["candidates"], stored["answers"])


def count_events(results: ResultsDatabase) -> Counter[str]:
    """Return the number of events by label, with the current answers applied."""
    counts = Counter(_get_aggregate(results, "events", dict[str, int]))
    for label, _, difference in _iter_current_differences(results):
        counts[label] += difference
    return +counts


def get_cluster_sizes(results: ResultsDatabase) -> list[ClusterSize]:
    """Return the stored size of each cluster, starting with cluster 1."""
    return _get_aggregate(results, "clusters", list[ClusterSize]) or []


def get_confidence_histogram(results: ResultsDatabase, label: str) -> list[ConfidenceBin]:
    """Return the stored non-empty bins of `label`."""
    return _get_aggregate(results, "confidences", list[ConfidenceBin], label) or []


def get_quarter_hour_event_counts(
    results: ResultsDatabase, label: str = ALL_LABELS
) -> dict[str, int]:
    """Return the event counts of `label` by the ISO 8601 start of each quarter hour.

    The current answers are applied.
    """
    counts = Counter(_get_aggregate(results, "quarters", dict[str, int], label))
    for event_label, timestamp, difference in _iter_current_differences(results):
        if label in (event_label, ALL_LABELS):
            counts[timestamp] += difference
    del counts[_UNDATED]
    return +counts


def get_quarter_hour_durations_s(results: ResultsDatabase) -> dict[str, float]:
    """Return the stored effort in seconds by the ISO 8601 start of each quarter hour."""
    return _get_aggregate(results, "recorded_s", dict[str, float]) or {}


def _get_quarter_hours(recording: RecordingResult) -> _QuarterHours | None:
    return _QuarterHours(recording.start, recording.duration_s) if recording.start else None


def _iter_count_keys(
    events: Iterable[Event], quarter_hours: _QuarterHours | None
) -> Iterator[tuple[str, str]]:
    """Yield each event's key in `_EventCounts`."""
    if not quarter_hours:
        return ((event.label, _UNDATED) for event in events)
    return ((event.label, quarter_hours.get_timestamp(event.onset_s)) for event in events)


def _iter_event_count_rows(counts: _EventCounts) -> Iterator[tuple[_AggregateName, str, object]]:
    counts_by_label: Counter[str] = Counter()
    quarter_hour_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for (label, timestamp), count in counts.items():
        counts_by_label[label] += count
        quarter_hour_counts[label][timestamp] = count
        quarter_hour_counts[ALL_LABELS][timestamp] += count
    yield "events", ALL_LABELS, counts_by_label
    for label, label_counts in quarter_hour_counts.items():
        yield "quarters", label, label_counts


def _apply_answers(
    results: ResultsDatabase,
    recording: RecordingResult,
    model_events: list[Event],
    revision: tuple[int, int],
) -> tuple[list[Event], _Correction]:
    events = results.answers.get_recording_answers(recording.key).apply_to_events(model_events)
    quarter_hours = _get_quarter_hours(recording)
    counts = Counter(_iter_count_keys(events, quarter_hours))
    counts.subtract(_iter_count_keys(model_events, quarter_hours))
    differences = [(*key, difference) for key, difference in counts.items() if difference]
    return events, _Correction(*recording.key, revision, differences)


def _iter_current_differences(results: ResultsDatabase) -> Iterator[tuple[str, str, int]]:
    """Yield the `differences` of all recordings, recomputed if the stored ones are stale."""
    stored = _get_aggregate(results, "corrections", list[_Correction]) or []
    corrections = {RecordingKey(row.name, row.digest): row for row in stored}
    for key, revision in results.answers.get_recording_revisions().items():
        if key in corrections and corrections[key].revision == revision:
            yield from corrections[key].differences
        elif (recording := results.find_recording(key)) and recording.key == key:
            model_events = list_model_events(results, recording)
            yield from _apply_answers(results, recording, model_events, revision)[1].differences


def _compute_confidence_histograms(results: ResultsDatabase) -> dict[str, list[ConfidenceBin]]:
    query = """
        SELECT min(CAST(100 * confidence AS INTEGER), 99) AS percent, count(*), sum(confidence >= ?)
        FROM candidates WHERE label = ? GROUP BY percent
    """
    histograms = {}
    for label_index, label in enumerate(results.run.labels):
        rows = results.connection.execute(query, [results.run.thresholds[label_index], label_index])
        histograms[label] = [ConfidenceBin(*row) for row in rows]
    return histograms


def _get_aggregate[Schema](
    results: ResultsDatabase, name: _AggregateName, schema: type[Schema], label: str = ALL_LABELS
) -> Schema | None:
    query = "SELECT json FROM counts WHERE what = ? AND label = ?"
    row = results.connection.execute(query, [name, label]).fetchone()
    return msgspec.convert(json.loads(row[0]), schema) if row else None
