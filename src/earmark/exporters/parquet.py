"""The tables of events and recordings as Parquet. Writing them requires the extra `parquet`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import batched
from typing import BinaryIO

from earmark.exporters.base import WARNING_COLUMN, ExportFile, ExportSource
from earmark.exporters.tables import (
    format_clock_time,
    get_event_columns,
    get_recording_columns,
    get_remark,
)
from earmark.io.filenames import escape_surrogates
from earmark.storage.results import ResultsDatabase
from earmark.storage.reviewed_events import compute_reviewed_probabilities

_ROW_GROUP_CELL_COUNT = 6 << 16  # bounds the memory, however many columns a table has
_EVENT_COLUMN_TYPES: Mapping[str, str] = {
    "filename": "string",
    "onset": "float64",
    "offset": "float64",
    "event_label": "string",
    "confidence": "float64",
    "clock_time": "string",
    "remark": "string",
    "general": "float64",
    "specific": "float64",
    "nearest": "string",
    "cluster": "int64",
    WARNING_COLUMN: "string",
}

_Row = tuple[str | float | None, ...]


def iter_parquet_files(source: ExportSource) -> Iterator[ExportFile]:
    run = source.results.run
    fields = [(column, _EVENT_COLUMN_TYPES[column]) for column in get_event_columns(source)]
    yield ExportFile("events.parquet", partial(_write_parquet, fields, _iter_event_values(source)))
    if source.confirmed_only:
        return
    filename_column, *label_columns = get_recording_columns(run)
    fields = [(filename_column, "string"), *((column, "float64") for column in label_columns)]
    rows = _iter_recording_values(source.results)
    yield ExportFile("recordings.parquet", partial(_write_parquet, fields, rows))


def _iter_event_values(source: ExportSource) -> Iterator[_Row]:
    has_open_set_columns = bool(source.results.run.parents)
    label_warnings = source.label_warnings
    for recording, events in source.iter_events():
        filename = escape_surrogates(recording.name)
        for event in events:
            row: _Row = (
                filename,
                event.onset_s,
                event.offset_s,
                event.label,
                event.confidence,
                format_clock_time(recording, event) or None,
                get_remark(event) or None,
            )
            if has_open_set_columns:
                row += (event.general, event.specific, event.nearest, event.cluster)
            if label_warnings:
                row += (label_warnings.get(event.label),)
            yield row


def _iter_recording_values(results: ResultsDatabase) -> Iterator[_Row]:
    for recording in results.iter_analyzed_recordings():
        yield escape_surrogates(recording.name), *compute_reviewed_probabilities(results, recording)


def _write_parquet(fields: Sequence[tuple[str, str]], rows: Iterable[_Row], file: BinaryIO) -> None:
    """Write `rows` under the (column name, Arrow type name) `fields`."""
    import pyarrow
    from pyarrow.parquet import ParquetWriter

    schema = pyarrow.schema(fields)
    with ParquetWriter(file, schema) as writer:
        for row_group in batched(rows, _ROW_GROUP_CELL_COUNT // len(fields), strict=False):
            writer.write_table(pyarrow.table(list(zip(*row_group, strict=True)), schema=schema))
