"""BirdNET-Analyzer's result tables. In each of them, the label is the common name by default.

Its output for Kaleidoscope is in `kaleidoscope.py`.
"""

import re
from dataclasses import replace

from earmark.io.event_tables import named_columns, raven
from earmark.io.event_tables.base import ParsedTable, TableContext
from earmark.io.event_tables.rows import parse_rows
from earmark.io.tables import Table, TableRow, build_table, is_numeric
from earmark.utils.text import normalize_label

FORMAT_NAME = "a BirdNET table"
# In the output for Audacity, version 3 joins the two names by `_`, and earlier ones by a comma.
NAME_SEPARATOR_PATTERN = re.compile(r"_|, ")
BINOMIAL_PATTERN = re.compile(r"[A-Z][a-z]+ [a-z-]+")
AUDACITY_HEADER = ["Start (s)", "End (s)", "Scientific name", "Common name", "Confidence"]


def parse_table(table: Table, context: TableContext) -> ParsedTable | None:
    """Parse the outputs named `table`, `csv` and `r`."""
    if not (table.find_columns({"commonname"}) and table.find_columns({"confidence"})):
        return None
    if layout := raven.find_layout(table, context, FORMAT_NAME):
        # A file's last window is padded: it does not continue in the next file.
        return raven.parse_selections(table, context, layout, spans_files=False)
    if layout := named_columns.find_layout(table, context):
        layout = replace(
            layout, format_name=FORMAT_NAME, uses_playback_time=True, lists_only_events=True
        )
        return parse_rows(table, context, layout)
    return None


def add_header(table: Table) -> Table | None:
    """Name the columns of the output for Audacity: start, end, both names, and confidence."""
    if len(table.header) != len(AUDACITY_HEADER) - 1:
        return None
    rows = []
    for row_number, (start, end, label, confidence) in table.rows:
        names = NAME_SEPARATOR_PATTERN.split(normalize_label(label), maxsplit=1)
        # A class that is no species, such as `Engine`, has one name twice.
        has_both_names = len(names) > 1 and (
            names[0] == names[1] or BINOMIAL_PATTERN.fullmatch(names[0])
        )
        is_label = has_both_names or "birdnet" in table.name.casefold()
        if not (is_label and is_numeric(confidence)):
            return None
        rows.append(TableRow(row_number, [start, end, names[0], names[-1], confidence]))
    return build_table(table.name, AUDACITY_HEADER, rows, 0)
