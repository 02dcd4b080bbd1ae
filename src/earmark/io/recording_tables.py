"""Finds the header and the column of file names in a table whose rows refer to recordings."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import dropwhile, islice
from pathlib import Path

from earmark.io.tables import (
    FILE_COLUMNS,
    FILE_COLUMNS_BY_PRIORITY,
    HEADER_SEARCH_ROW_COUNT,
    Table,
    TableRow,
    TableSource,
    build_table,
    find_header,
    is_numeric,
    normalize_column_name,
    open_table_sources,
    select_headerless_source,
)
from earmark.utils.errors import EarmarkError, format_option

FILENAME_PATTERN = re.compile(r".+\.[A-Za-z]\w{1,3}")

# The names of the file column in a table that has none of `FILE_COLUMNS`.
IDENTIFIER_PATTERN = re.compile(
    r"(recording|clip|file|audio|sound|item|sample|track)(id|name)|(source|original)?file(name)?"
    r"|name|id|unnamed0|"
)


def read_recording_table(
    path: Path, is_recording: Callable[[str], bool], file_column: str | None = None
) -> Table:
    """Read the file at `path`, and return `find_recording_table` of it."""
    return find_recording_table(open_table_sources(path), is_recording, file_column)


def find_recording_table(
    sources: Sequence[TableSource],
    is_recording: Callable[[str], bool],
    file_column: str | None = None,
) -> Table:
    """Return the table whose key column holds the file names of recordings.

    That column is `file_column` if given, and otherwise one of `FILE_COLUMNS`, or else the only
    column of identifiers. In a table without a header, it is the first column.
    """
    if file_column:
        table = find_header(sources, {normalize_column_name(file_column)})
    elif table := find_header(sources, FILE_COLUMNS):
        table = _skip_title(table, is_recording)
        table = replace(table, key_column=find_file_column(table) or 0)
    else:
        table = _read_headerless_table(select_headerless_source(sources), is_recording)
        table = table or _find_identifier_table(sources, is_recording)
    if not table:
        raise EarmarkError(
            f'{sources[0].name} has no column "{file_column or "filename"}" in a header with at '
            f"least two columns. Give the column of file names that name, or specify "
            f"{format_option('file_column')}."
        )
    check_quotes_closed(table, is_recording)
    table.check_cells([table.key_column])
    return table


def find_file_column(table: Table) -> int | None:
    """Return the column with the most certain name among `FILE_COLUMNS`, if there is one."""
    columns = (column for name in FILE_COLUMNS_BY_PRIORITY for column in table.find_columns({name}))
    return next(columns, None)


def check_quotes_closed(table: Table, is_recording: Callable[[str], bool]) -> None:
    """Raise if a multiline cell contains the row of another recording."""
    for row in table.rows:
        for cell in row.cells:
            if "\n" in cell:
                continuation = cell.partition("\n")[2]
                if any(is_recording(text.strip()) for text in re.split("[\n\t,;]", continuation)):
                    raise EarmarkError(f"{table.format_location(row)}: a quote is never closed")


def _skip_title(table: Table, is_recording: Callable[[str], bool]) -> Table:
    """Return `table` from its real header on, if its header is a title such as `Recording,3`."""
    first_rows = table.rows[:HEADER_SEARCH_ROW_COUNT]
    for index, (_, cells) in enumerate(first_rows):
        if is_recording(cells[table.key_column]):
            break
        for column, name in enumerate(cells):
            if normalize_column_name(name) in FILE_COLUMNS and any(
                is_recording(row.cells[column]) for row in first_rows[index + 1 :]
            ):
                return build_table(table.name, cells, table.rows[index + 1 :], column)
    return table


def _find_identifier_table(
    sources: Sequence[TableSource], is_recording: Callable[[str], bool]
) -> Table | None:
    """Return the table if its only column of identifiers, or its row names, are recordings."""
    source = select_headerless_source(sources)
    if (len(sources) > 1 and source.sheet) or not (rows := list(source.iter_rows())):
        return None
    table = build_table(source.name, rows[0].cells, rows[1:], 0)
    keys = list(map(normalize_column_name, table.header))
    columns = [
        column
        for column, key in enumerate(keys)
        if (table.header[column] or not column) and IDENTIFIER_PATTERN.fullmatch(key)
    ]
    columns = [i for i in columns if keys[i] not in ("", "unnamed0")] or columns
    recording_columns = [
        column
        for column in range(len(keys))
        if any(is_recording(row.cells[column]) for row in table.rows[:HEADER_SEARCH_ROW_COUNT])
    ]
    if len(columns) != 1 or recording_columns != columns:
        return None
    return replace(table, key_column=columns[0])


def _read_headerless_table(
    source: TableSource, is_recording: Callable[[str], bool]
) -> Table | None:
    """Return a table of file names, each followed by its tags or by DCASE's times and label."""

    def has_filename(row: TableRow) -> bool:
        return bool(FILENAME_PATTERN.fullmatch(row.cells[0])) or is_recording(row.cells[0])

    def is_title(row: TableRow) -> bool:
        return not (has_filename(row) or any(row.cells[1:]))

    rows = list(dropwhile(is_title, source.iter_rows()))
    if not rows or not has_filename(rows[0]):
        return None
    table = build_table(source.name, [], rows, 0)
    column_count = max(filter(table.has_values, range(len(table.header)))) + 1
    has_times = all(is_numeric(text) for _, cells in rows for text in islice(cells, 1, 3) if text)
    if column_count == 4 and has_times:
        header = ["filename", "onset", "offset", "event_label"]
    elif column_count == 2 and not has_times:
        header = ["filename", "label"]
    else:
        raise EarmarkError(f"{table.name} has no header. Add a first row such as: filename, tags")
    return replace(table, header=header + table.header[column_count:])
