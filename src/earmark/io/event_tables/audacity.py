"""Audacity's label tracks: start, end and label, with no header."""

from dataclasses import replace

from earmark.io.cell_lists import CommaMeaning
from earmark.io.event_tables.base import ParsedTable, TableContext
from earmark.io.event_tables.rows import Layout, parse_rows
from earmark.io.tables import Table, is_numeric

HEADER = ["start", "end", "label"]
FREQUENCY_MARKER = "\\"  # the first cell of a row with the previous label's frequencies


def parse_table(table: Table, context: TableContext, *, has_tabs: bool) -> ParsedTable | None:
    if table.key_column or len(table.header) > len(HEADER):
        return None
    for _, cells in table.rows:
        cells += [""] * (len(HEADER) - len(cells))
    table = replace(table, header=HEADER)
    # Audacity writes tabs. Other programs' three numbers may be a time, a value and a duration.
    if not has_tabs and all(map(is_numeric, table.get_column(2))):
        return None
    layout = Layout(
        format_name="Audacity labels",
        file_column=None,
        onset_column=0,
        end_column=1,
        label_columns=(2,),
        comma_meaning=CommaMeaning.PART_OF_NAME,
    )
    return parse_rows(table, context, layout)
