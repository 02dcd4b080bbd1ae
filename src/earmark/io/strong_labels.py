"""Reads strong labels (event times): finds the tables, and selects each one's format."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from earmark.io.cell_lists import (
    CommaMeaning,
    find_uncertain_label,
    make_ambiguous_list_error,
    split_column,
)
from earmark.io.event_tables import (
    answers,
    audacity,
    birdnet,
    kaleidoscope,
    named_columns,
    opensoundscape,
    raven,
    sonic_visualiser,
)
from earmark.io.event_tables.base import ParsedTable, ReadOptions, StrongLabelRecord, TableContext
from earmark.io.event_tables.discovery import find_table_paths, get_recording_name, is_export
from earmark.io.event_tables.headers import open_event_table
from earmark.io.table_readings import log_table_readings
from earmark.io.tables import (
    Table,
    normalize_column_name,
    open_table_sources,
)
from earmark.io.tag_formats.named_columns import check_no_extra_cells
from earmark.utils.errors import EarmarkError, format_option

logger = logging.getLogger("earmark")

# From the most specific header to the least.
FORMATS = answers, kaleidoscope, birdnet, raven, sonic_visualiser, opensoundscape, named_columns
EVENT_TABLE_SIGNATURES = (  # columns of Raven, BirdNET, OpenSoundscape and earmark's answers
    {"begintimes"},
    {"starts", "commonname", "confidence"},
    {"start", "commonname", "confidence"},
    {"file", "starttime", "endtime"},
    {"trueonset", "answer"},
)


def read_strong_labels(path: Path, options: ReadOptions | None = None) -> list[StrongLabelRecord]:
    """Read the table at `path`, or all tables below it, and log how they were read.

    A table without a file name column refers to the recording after which it is named.
    """
    options = options or ReadOptions()
    is_directory, is_exported = path.is_dir(), is_export(path)
    tables = []
    for table_path in find_table_paths(path) if is_directory else [path]:
        name = table_path.relative_to(path).as_posix() if is_directory else path.name
        context = TableContext(options, get_recording_name(name, options.is_recording), is_exported)
        if table := _read_table(table_path, context):
            tables.append(table)
        elif is_directory:
            logger.warning("%s: skipped, because it is not a table of event times", name)
    records = [record for table in tables for record in table.records]
    if not records:  # an empty table of one recording also has a record
        raise EarmarkError(
            f'no times in "{path}". Use tables of Raven, Audacity or BirdNET, or a table with '
            "the header filename, onset, offset, event_label, with times in seconds."
        )
    if any(r.is_unlabelled for r in records) and not any(r.event for r in records):
        raise EarmarkError(
            f'no row of "{path}" has a label. Add some, or specify {format_option("label_column")}.'
        )
    if not is_exported:
        _check_labels(records, options.tag_separator)
    log_table_readings(table.reading for table in tables)
    return records


def is_event_table(path: Path) -> bool:
    """Return whether `path` has the header of a format that can only be read as event times."""
    return path.is_file() and any(  # a pipe can be read only once
        any(map(set(map(normalize_column_name, cells)).issuperset, EVENT_TABLE_SIGNATURES))
        for source in open_table_sources(path, multiline_cells=False)
        for _, cells in source.read_first_rows()
    )


def _read_table(path: Path, context: TableContext) -> ParsedTable | None:
    """Return the parsed table, or None if the file has no times."""
    if not (found := open_event_table(path, na_is_empty=not context.is_export)):
        return None
    table, has_tabs = found
    if any(table.header):
        check_no_extra_cells(table)
        return _parse_table(table, context)
    if parsed_table := audacity.parse_table(table, context, has_tabs=has_tabs):
        return parsed_table
    if named_table := (
        birdnet.add_header(table)
        or named_columns.add_header(table, context)
        or sonic_visualiser.add_header(table)
    ):
        return _parse_table(named_table, context)
    raise EarmarkError(
        f"{table.name} has no header, and its {len(table.header)} columns fit no known format. "
        "Add a first row that names them, such as: onset, offset, label"
    )


def _parse_table(table: Table, context: TableContext) -> ParsedTable | None:
    """Parse `table` in the first of `FORMATS` that has its header, without the ignored columns."""
    ignored_columns = table.find_columns(
        set(map(normalize_column_name, context.options.ignored_columns))
    )
    ignored_names = tuple(table.header[column] for column in ignored_columns)
    table = replace(table, header=list(table.header))
    for column in reversed(ignored_columns):
        for cells in table.header, *(row.cells for row in table.rows):
            del cells[column]
    for table_format in FORMATS:
        if parsed_table := table_format.parse_table(table, context):
            reading = parsed_table.reading
            reading = replace(reading, ignored_columns=reading.ignored_columns + ignored_names)
            return ParsedTable(reading, parsed_table.records)
    return None


def _check_labels(records: Sequence[StrongLabelRecord], separator: str | None) -> None:
    """Raise if a label such as `robin, wren` or `robin?` is made of the labels of any table."""
    locations = {record.event.label: record.location for record in records if record.event}
    if label := find_uncertain_label(locations):
        raise EarmarkError(
            f'{locations[label]}: "{label}" is not a label. Remove the question mark, or clear '
            "the cell to exclude that time."
        )
    for label, items in split_column(locations, CommaMeaning.PART_OF_NAME, separator).items():
        if items is None or (len(items) > 1 and ", " in label):
            raise make_ambiguous_list_error(f'{locations[label]}: "{label}"', label)
