"""Sonic Visualiser's exported layers of boxes and of regions."""

from dataclasses import replace

from earmark.io.event_tables.base import ParsedTable, TableContext
from earmark.io.event_tables.columns import find_file_column, find_label_columns
from earmark.io.event_tables.rows import Layout, parse_rows
from earmark.io.tables import Table, is_numeric, normalize_column_name

BOX_HEADER = ["START", "END", "EXTENT START", "EXTENT END", "LABEL"]
REGION_HEADER = ["TIME", "VALUE", "DURATION", "LABEL"]
MAX_NOTE_LEVEL = 1  # a layer of notes also has five columns, of which the fourth is a level


def parse_table(table: Table, context: TableContext) -> ParsedTable | None:
    names = list(map(normalize_column_name, table.header))
    for header, time_names in (BOX_HEADER, ("start", "end")), (REGION_HEADER, ("time", "duration")):
        if all(names.count(normalize_column_name(name)) == 1 for name in header):
            layout = Layout(
                format_name="a Sonic Visualiser layer",
                file_column=find_file_column(table, context.options),
                onset_column=names.index(time_names[0]),
                end_column=names.index(time_names[1]),
                unused_columns=tuple(table.find_columns({"value"})),
                has_durations=header is REGION_HEADER,
                label_columns=find_label_columns(table, context),
            )
            return parse_rows(table, context, layout)
    return None


def add_header(table: Table) -> Table | None:
    """Name the columns of a layer of boxes without a header."""

    def is_box(low: str, high: str) -> bool:
        if not (is_numeric(low) and is_numeric(high)):
            return False
        low_hz, high_hz = (float(text.replace(",", ".")) for text in (low, high))
        return low_hz <= high_hz > MAX_NOTE_LEVEL

    if len(table.header) == len(BOX_HEADER) and all(is_box(*row.cells[2:4]) for row in table.rows):
        return replace(table, header=BOX_HEADER)
    return None
