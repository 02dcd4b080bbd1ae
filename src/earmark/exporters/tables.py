"""The tables of events, recordings, clusters, warnings and problems, as TSV and CSV."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import cache, partial
from itertools import chain
from typing import BinaryIO

from earmark.core.events import Event
from earmark.exporters.base import WARNING_COLUMN, ExportFile, ExportSource, Rows, make_tsv_file
from earmark.exporters.clusters import iter_reviewed_clusters
from earmark.io.table_writer import (
    choose_byte_order_mark,
    format_cell,
    make_label_columns,
    write_rows,
)
from earmark.storage.records import RecordingResult
from earmark.storage.results import ResultsDatabase
from earmark.storage.reviewed_events import compute_reviewed_probabilities
from earmark.storage.run import RunSettings

BASIC_EVENT_COLUMNS = ("filename", "onset", "offset", "event_label", "confidence")
_OPEN_SET_COLUMNS = ("general", "specific", "nearest")

_CellFormatter = Callable[[str], str]


def get_event_columns(source: ExportSource) -> tuple[str, ...]:
    open_set_columns = (*_OPEN_SET_COLUMNS, "cluster") if source.results.run.parents else ()
    warning_columns = (WARNING_COLUMN,) if source.label_warnings else ()
    return *BASIC_EVENT_COLUMNS, "clock_time", "remark", *open_set_columns, *warning_columns


def get_recording_columns(run: RunSettings) -> list[str]:
    return ["filename", *make_label_columns(run.labels, ["filename"])]


def format_clock_time(recording: RecordingResult, event: Event) -> str:
    """Return the event's onset by the recorder's clock in ISO 8601, or "" if that is unknown."""
    if not recording.start:
        return ""
    return (recording.start + timedelta(seconds=event.onset_s)).isoformat(timespec="milliseconds")


def get_remark(event: Event) -> str:
    """Return the value of the `remark` column."""
    return event.review_remark or ("out of context" if event.out_of_context else "")


def format_event_cells(event: Event, format_label: _CellFormatter) -> tuple[str, str, str, str]:
    """Return the cells for onset, offset, label and confidence."""
    return (
        f"{event.onset_s:.6f}",
        f"{event.offset_s:.6f}",
        format_label(event.label),
        f"{event.confidence:.4f}",
    )


def iter_tsv_files(source: ExportSource) -> Iterator[ExportFile]:
    for stem, rows in _build_tables(source, "\t").items():
        yield make_tsv_file(f"{stem}.tsv", rows)
    if not source.confirmed_only:
        yield make_tsv_file("problems.tsv", _iter_problem_rows(source.results))


def iter_csv_files(source: ExportSource) -> Iterator[ExportFile]:
    labels = chain(source.results.run.labels, source.results.answers.count_confirmed_labels())
    names = (recording.name for recording in source.iter_recordings())
    byte_order_mark = choose_byte_order_mark(chain(labels, names))

    def write_csv(rows: Rows, file: BinaryIO) -> None:
        file.write(byte_order_mark)
        write_rows(file, rows, ",")

    for stem, rows in _build_tables(source, ",").items():
        yield ExportFile(f"{stem}.csv", partial(write_csv, rows))


def _build_tables(source: ExportSource, delimiter: str) -> dict[str, Rows]:
    """Return each table's lazily generated rows, by the stem of its file name."""
    results, format_text = source.results, partial(format_cell, delimiter=delimiter)
    tables = {"events": _iter_event_rows(source, format_text)}
    if source.confirmed_only:
        return tables
    tables["recordings"] = _iter_recording_rows(results, format_text)
    if results.run.label_warnings or results.run.audio_warning:
        tables["warnings"] = _iter_warning_rows(results.run, format_text)
    if results.run.has_clusters:
        tables["clusters"] = _iter_cluster_rows(results, format_text)
    if results.run.write_inconsistent:
        tables["inconsistent"] = _iter_event_rows(source, format_text, inconsistent_only=True)
    return tables


def _iter_event_rows(
    source: ExportSource, format_text: _CellFormatter, *, inconsistent_only: bool = False
) -> Rows:
    run, format_label = source.results.run, cache(format_text)
    label_warnings = source.label_warnings
    yield get_event_columns(source)
    for recording, events in source.iter_events(skip_empty=True):
        filename = format_text(recording.name)
        for event in events:
            if inconsistent_only and not event.inconsistent:
                continue
            cells = [
                filename,
                *format_event_cells(event, format_label),
                format_clock_time(recording, event),
                get_remark(event),
            ]
            if run.parents:
                cells += *_format_open_set_cells(event, format_label), str(event.cluster or "")
            if label_warnings:
                cells.append(format_label(label_warnings.get(event.label, "")))
            yield cells


def _iter_recording_rows(results: ResultsDatabase, format_text: _CellFormatter) -> Rows:
    yield map(format_text, get_recording_columns(results.run))
    for recording in results.iter_analyzed_recordings():
        probabilities = compute_reviewed_probabilities(results, recording)
        yield format_text(recording.name), *("" if p is None else f"{p:.6g}" for p in probabilities)


def _iter_cluster_rows(results: ResultsDatabase, format_text: _CellFormatter) -> Rows:
    yield "cluster", "events", "recordings", *BASIC_EVENT_COLUMNS, *_OPEN_SET_COLUMNS
    format_label = cache(format_text)
    for cluster, size, examples in iter_reviewed_clusters(results):
        for filename, example in examples:
            yield (
                str(cluster),
                str(size.event_count),
                str(size.recording_count),
                format_text(filename),
                *format_event_cells(example, format_label),
                *_format_open_set_cells(example, format_label),
            )


def _iter_warning_rows(run: RunSettings, format_text: _CellFormatter) -> Rows:
    """Yield the warning about the audio, which has no label, and then those of the labels."""
    yield "label", WARNING_COLUMN
    if run.audio_warning:
        yield "", format_text(run.audio_warning)
    for label_and_warning in run.label_warnings.items():
        yield map(format_text, label_and_warning)


def _iter_problem_rows(results: ResultsDatabase) -> Rows:
    yield "filename", "problem"
    for recording in results.list_recordings_with_problems():
        yield format_cell(recording.name), format_cell(recording.problem)


def _format_open_set_cells(event: Event, format_label: _CellFormatter) -> tuple[str, str, str]:
    """Return the cells for `_OPEN_SET_COLUMNS`."""
    return (
        "" if event.general is None else f"{event.general:.4f}",
        "" if event.specific is None else f"{event.specific:.4f}",
        format_label(event.nearest or ""),
    )
