"""Finds the table of events in a file: its delimiter or sheet, its quoting and its header row."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, dropwhile
from pathlib import Path
from typing import NamedTuple

from earmark.io.event_tables.audacity import FREQUENCY_MARKER
from earmark.io.event_tables.columns import DURATION_COLUMNS, OFFSET_COLUMNS, ONSET_COLUMNS
from earmark.io.event_tables.seconds import is_time
from earmark.io.tables import Table, TableSource, build_table, find_header, open_table_sources
from earmark.utils.errors import EarmarkError

# With Kaleidoscope's file names and Sonic Visualiser's onsets.
KEY_COLUMNS = ONSET_COLUMNS | {"infile", "time"}
END_COLUMNS = OFFSET_COLUMNS | DURATION_COLUMNS


class EventTable(NamedTuple):
    """Without a header row, `table` has empty column names, and the onsets as its key column."""

    table: Table
    has_tabs: bool = True  # stated only without a header row, and true for a workbook


def open_event_table(path: Path, *, na_is_empty: bool) -> EventTable | None:
    """Return the table in the file, or None if it has no times.

    Raven and Audacity do not quote, so a quote may never be closed. It starts a multiline cell only
    if that cell would not contain another row's times.
    """

    def find_table(*, multiline_cells: bool) -> EventTable | None:
        sources = open_table_sources(path, multiline_cells=multiline_cells, na_is_empty=na_is_empty)
        table = find_header(sources, KEY_COLUMNS, companion_names=END_COLUMNS)
        if table and table.find_columns(END_COLUMNS):
            return EventTable(table)
        for source in sources:
            if table := _find_headerless_table(source):
                return EventTable(table, has_tabs=source is sources[0] or bool(source.sheet))
        is_empty = not any(any(source.iter_rows()) for source in sources)
        return EventTable(Table(path.name, [], [], 0)) if is_empty else None

    found = find_table(multiline_cells=False)
    if found and not any(text.startswith('"') for text in _iter_cells(found.table)):
        return found
    with suppress(EarmarkError):
        if multiline := find_table(multiline_cells=True):
            cells = [text for text in _iter_cells(multiline.table) if re.search("[\r\n]", text)]
            if cells and not any(map(_contains_times, cells)):
                return multiline
    return found


def _iter_cells(table: Table) -> Iterator[str]:
    return chain(table.header, chain.from_iterable(row.cells for row in table.rows))


def _contains_times(text: str) -> bool:
    return sum(is_time(part.strip()) for part in re.split("[\t,;]", text)) > 1


def _find_headerless_table(source: TableSource) -> Table | None:
    """Return the rows if most of the first ones start with two times, or with a name and two times.

    The other rows are then errors, which are reported with their location.
    """
    first_rows = [cells for _, cells in source.read_first_rows() if cells[0] != FREQUENCY_MARKER]
    for column in 0, 1:
        pairs = [cells[column : column + 2] for cells in first_rows if any(cells[column:])]
        is_interval = [len(pair) == 2 and all(map(is_time, pair)) for pair in pairs]
        if not 2 * sum(is_interval) >= len(pairs) > 0:
            continue
        if len(pairs[0]) == 2 and all(text and not is_time(text) for text in pairs[0]):
            return None  # a header with other names
        rows = [row for row in source.iter_rows() if row.cells[0] != FREQUENCY_MARKER]
        for _, cells in rows:
            while not cells[-1]:
                cells.pop()
        # Skip any title. With file names, a single cell is a recording without events.
        if column == 0:
            rows = list(
                dropwhile(lambda row: len(row.cells) == 1 and not is_time(row.cells[0]), rows)
            )
        return build_table(source.name, [], rows, column)
    return None
