"""Converts rows to records, once a format has identified the columns."""

import logging
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import NamedTuple

from earmark.core.events import Event
from earmark.io.cell_lists import (
    EMPTY_CELL_PATTERN,
    NO_SOUND_LABEL,
    CommaMeaning,
    make_ambiguous_list_error,
    split_column,
)
from earmark.io.event_tables.base import ParsedTable, StrongLabelRecord, TableContext
from earmark.io.event_tables.seconds import SecondsParser, add_seconds
from earmark.io.event_tables.verdicts import Verdicts
from earmark.io.table_readings import TableReading
from earmark.io.tables import Table, TableRow, is_numeric
from earmark.io.tag_formats.column_roles import get_comma_meaning
from earmark.io.tag_formats.filenames import check_one_site_per_path, read_paths
from earmark.utils.errors import EarmarkError, format_option

logger = logging.getLogger("earmark")

MISSING_VALUES = {"", "NA", "NaN", "nan"}  # as R and pandas write a row without an event
# A cell without a separator or a quoted collection is one label as it is, such as `[noise]`.
# A comma between digits belongs to a number.
LIST_PATTERN = re.compile(r"""[;|\n]|(?<!\d),|,(?!\d)|^c?[\[({]\s*['"\]]""")


class Span(NamedTuple):
    """An interval in a recording."""

    filename: str
    onset_s: float
    offset_s: float


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The meaning of a table's columns.

    Attributes:
        format_name: For messages, such as "a Raven selection table".
        file_column: The file names, or None if the table is named after its recording.
        onset_column: The start times.
        end_column: The end times, or the durations if `has_durations` is set.
        label_columns: The columns that determine the labels.
        root_column: The directories that the file names and any folders are relative to.
        channel_column: The channel of each row, counted from 1.
        other_columns: Any other columns that the format uses.
        unused_columns: The format's own columns whose values may look like verdicts.
        uses_playback_time: The times include the file's time expansion.
        lists_only_events: The format has no row for a recording without events.
        comma_meaning: Applies to a column of labels whose name leaves it open.
    """

    format_name: str
    file_column: int | None
    onset_column: int
    end_column: int
    label_columns: tuple[int, ...]
    root_column: int | None = None
    channel_column: int | None = None
    other_columns: tuple[int, ...] = ()
    unused_columns: tuple[int, ...] = ()
    has_durations: bool = False
    uses_playback_time: bool = True
    lists_only_events: bool = False
    comma_meaning: CommaMeaning = CommaMeaning.UNKNOWN


def parse_rows(
    table: Table,
    context: TableContext,
    layout: Layout,
    *,
    get_labels: Callable[[TableRow], list[str] | None] | None = None,
    locate_span: Callable[[TableRow, Span], Iterable[Span]] = lambda row, span: [span],
) -> ParsedTable:
    """Return the distinct records of `table`.

    Args:
        table: The rows.
        context: The options, and the recording of a table without a file column.
        layout: The columns.
        get_labels: Returns a row's labels, or None if it is unlabelled. By default, those listed in
            `layout.label_columns`.
        locate_span: Converts a row's file name and times to intervals within recordings.
    """
    time_columns = layout.onset_column, layout.end_column
    filenames, used_columns = _read_filenames(table, context, layout)
    table.check_cells([*time_columns, *layout.label_columns])
    used_columns += [*time_columns, *layout.label_columns, *layout.other_columns]
    spare_columns = sorted({*range(len(table.header))} - {*used_columns, *layout.unused_columns})
    verdicts = Verdicts(table, () if context.is_export else spare_columns)
    seconds = SecondsParser(table, time_columns)
    reading = TableReading.from_table(table, layout.format_name, used_columns + verdicts.columns)
    if not table.rows:
        name = context.default_filename
        names_recording = layout.file_column is None or context.options.is_recording(name)
        return ParsedTable(reading, [StrongLabelRecord(table.name, name)] * names_recording)
    get_labels = get_labels or _create_label_parser(table, context, layout)
    omits_empty = layout.lists_only_events and not all(
        _is_named_after(context.default_filename, filename) for filename in set(filenames)
    )

    def parse_span(row: TableRow, filename: str) -> Span:
        onset_s, end_s = (seconds.parse_cell(row, column) for column in time_columns)
        if layout.has_durations:
            return Span(filename, onset_s, add_seconds(onset_s, end_s))
        if end_s < onset_s:
            raise EarmarkError(
                f"{table.format_location(row)}: the offset {end_s:g} s is before the onset "
                f'{onset_s:g} s. If "{table.header[layout.end_column]}" has durations, '
                'name that column "duration".'
            )
        return Span(filename, onset_s, end_s)

    records: dict[tuple[str, int | None, Event | Span | None], StrongLabelRecord] = {}

    def add_record(row: TableRow, filename: str, content: Event | Span | None = None) -> None:
        """Add an event, an unlabelled span, or only the recording. Raven repeats rows by view."""
        channel_text = "" if layout.channel_column is None else row.cells[layout.channel_column]
        record = StrongLabelRecord(
            table.format_location(row),
            filename,
            event=content if isinstance(content, Event) else None,
            uses_playback_time=layout.uses_playback_time,
            is_unlabelled=isinstance(content, Span),
            unlabelled_event=Event(content.onset_s, content.offset_s, "", 1.0)
            if isinstance(content, Span)
            else None,
            omits_empty_recordings=omits_empty,
            channel=int(channel_text) if re.fullmatch(r"[1-9]\d{0,3}", channel_text) else None,
        )
        records.setdefault((filename, record.channel, content), record)

    for row, filename in zip(table.rows, filenames, strict=True):
        labels = get_labels(row)
        is_empty = MISSING_VALUES.issuperset(
            [*(labels or ()), *(row.cells[column] for column in time_columns)]
        )
        if is_empty or labels == [] or not verdicts.is_present(row):
            add_record(row, filename)
            continue
        for span in locate_span(row, parse_span(row, filename)):
            if labels is None:
                add_record(row, span.filename, span)
            for label in labels or ():
                add_record(row, span.filename, Event(span.onset_s, span.offset_s, label, 1.0))
    if unlabelled_count := sum(record.is_unlabelled for record in records.values()):
        logger.warning("%s: excluded %d selections with no label", table.name, unlabelled_count)
    return ParsedTable(reading, list(records.values()))


def _create_label_parser(
    table: Table, context: TableContext, layout: Layout
) -> Callable[[TableRow], list[str] | None]:
    """Return the default `get_labels` of `parse_rows`."""
    columns, separator = layout.label_columns, context.options.tag_separator
    if context.is_export:
        return lambda row: [row.cells[i] for i in columns if row.cells[i]] or None
    texts = dict.fromkeys(text for column in columns for text in table.get_column(column))
    meaning = get_comma_meaning(table.header[columns[0]])
    meaning = layout.comma_meaning if meaning is CommaMeaning.UNKNOWN else meaning
    items_by_text = split_column(texts, meaning, separator)

    def get_labels(row: TableRow) -> list[str] | None:
        labels = []
        for column in columns:
            text = row.cells[column]
            if (items := items_by_text[text]) is None:
                raise make_ambiguous_list_error(table.format_cell(row, column), text)
            labels += items if separator or LIST_PATTERN.search(text) else [text] * bool(text)
        if any(label.startswith('"') and label.count('"') % 2 for label in labels):
            raise EarmarkError(f"{table.format_location(row)}: a quote is never closed")
        labels = [label for label in labels if not EMPTY_CELL_PATTERN.fullmatch(label)]
        if not any(label.strip("?") for label in labels):
            return [] if row.cells[columns[0]] == "[]" else None
        return [label for label in labels if label.casefold() != NO_SOUND_LABEL]

    return get_labels


def _read_filenames(
    table: Table, context: TableContext, layout: Layout
) -> tuple[list[str], list[int]]:
    """Return each row's file name, and the columns that it consists of."""
    columns, is_recording = range(len(table.header)), context.options.is_recording
    if layout.file_column is None:
        _check_no_filenames(table, context, [i for i in columns if i not in layout.label_columns])
        return [context.default_filename] * len(table.rows), []
    paths, used_columns = read_paths(table, layout.file_column, columns, is_recording)
    if layout.root_column is not None:
        roots = table.get_column(layout.root_column)
        paths = [path and f"{root}/{path}" for root, path in zip(roots, paths, strict=True)]
        used_columns.append(layout.root_column)
    check_one_site_per_path(table, paths, columns)
    return paths, used_columns


def _is_named_after(table_name: str, filename: str) -> bool:
    """Return whether `table_name` is `filename`, or its stem followed by any other words."""
    name, path = PureWindowsPath(table_name).name, PureWindowsPath(filename)  # either type of slash
    return bool(re.match(rf"{re.escape(path.stem)}([\W_]|$)", name, re.IGNORECASE))


def _check_no_filenames(table: Table, context: TableContext, columns: Iterable[int]) -> None:
    """Raise if one of `columns` names other recordings than the table's name does."""
    is_recording = context.options.is_recording
    for column in columns:
        texts = set(table.get_column(column))
        if not all(not is_numeric(text) and is_recording(text) for text in texts):
            continue
        other_files = [
            t for t in texts if "." in t and not _is_named_after(context.default_filename, t)
        ]
        if other_files or (texts and not is_recording(context.default_filename)):
            raise EarmarkError(
                f'{table.name}: the column "{table.header[column]}" could hold the file names. '
                f"Specify {format_option('file_column')}, or {format_option('ignore_column')}."
            )
