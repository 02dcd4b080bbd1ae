"""DCASE's table of events, earmark's own, and any other table whose column names are certain."""

from dataclasses import replace

from earmark.io.event_tables.base import ParsedTable, TableContext
from earmark.io.event_tables.columns import (
    DURATION_COLUMNS,
    OFFSET_COLUMNS,
    ONSET_COLUMNS,
    find_file_column,
    find_label_columns,
    find_unique_column,
)
from earmark.io.event_tables.rows import Layout, parse_rows
from earmark.io.event_tables.seconds import is_time
from earmark.io.tables import Table

DCASE_HEADER = ["filename", "onset", "offset", "event_label"]


def parse_table(table: Table, context: TableContext) -> ParsedTable | None:
    layout = find_layout(table, context)
    return parse_rows(table, context, layout) if layout else None


def find_layout(table: Table, context: TableContext) -> Layout | None:
    """Return the layout if the header names the onsets, and the offsets or the durations."""
    onset_column = find_unique_column(table, ONSET_COLUMNS, "onsets")
    end_column = find_unique_column(table, OFFSET_COLUMNS, "offsets")
    has_durations = end_column is None
    if has_durations:
        end_column = find_unique_column(table, DURATION_COLUMNS, "durations")
    if onset_column is None or end_column is None:
        return None
    file_column = find_file_column(table, context.options)
    is_dcase = set(DCASE_HEADER) <= set(table.header)
    return Layout(
        format_name="a DCASE table" if is_dcase else "a table of events",
        file_column=file_column,
        onset_column=onset_column,
        end_column=end_column,
        has_durations=has_durations,
        label_columns=find_label_columns(table, context),
        uses_playback_time=file_column is None,  # an audio editor writes one table for each file
    )


def add_header(table: Table, context: TableContext) -> Table | None:
    """Name the columns of a DCASE table without a header."""
    if len(table.header) != len(DCASE_HEADER):
        return None
    # Other formats start with a time, which looks like a file name such as `64760`.
    filenames = set(table.get_column(0))
    if all(map(is_time, filenames)) and not any(map(context.options.is_recording, filenames)):
        return None
    return replace(table, header=DCASE_HEADER)
