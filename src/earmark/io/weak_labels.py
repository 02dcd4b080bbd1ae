"""Reads a table of weak labels (tags): a known format by its header, or any other by its names."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from earmark.io.recording_tables import check_quotes_closed, find_file_column, find_recording_table
from earmark.io.table_readings import TableReading
from earmark.io.tables import (
    FILE_COLUMNS,
    FileRecord,
    Table,
    TableSource,
    find_header,
    normalize_column_name,
    open_table_sources,
)
from earmark.io.tag_formats import (
    audioset,
    birdclef,
    darwin_core,
    dcase,
    esc50,
    fsd50k,
    inaturalist,
    kaleidoscope,
    macaulay,
    xeno_canto,
)
from earmark.io.tag_formats.base import (
    ColumnsInput,
    NamedCells,
    TableTags,
    TagFormat,
    TagTableOptions,
    list_column_names,
    make_column_error,
    match_columns,
)
from earmark.io.tag_formats.column_roles import ColumnRole, classify_column
from earmark.io.tag_formats.filenames import PATH_COLUMNS, check_one_site_per_path, read_paths
from earmark.io.tag_formats.named_columns import (
    check_no_extra_cells,
    read_named_columns,
    read_selected_columns,
)
from earmark.utils.errors import EarmarkError, format_option

# In order of precedence: GBIF's tables also have the columns by which warbleR's are recognized.
FORMATS = (
    darwin_core.FORMAT,
    macaulay.FORMAT,
    inaturalist.FORMAT,
    birdclef.FORMAT,
    xeno_canto.FORMAT,
    kaleidoscope.FORMAT,
    esc50.FORMAT,
    fsd50k.FORMAT,
    audioset.FORMAT,
    dcase.FORMAT,
)
# A column with one of these roles that a user added to a known format could change the tags.
CONFLICTING_ROLES = (
    ColumnRole.TAGS,
    ColumnRole.FURTHER_TAGS,
    ColumnRole.PRESENCE,
    ColumnRole.VERDICT,
)


@dataclass(frozen=True, slots=True)
class WeakLabelRecord(FileRecord):
    tags: tuple[str, ...]
    is_complete: bool = True  # false if the row has a sound that nobody identified


class TagTable(NamedTuple):
    """A table of tags whose rows are matched to file names.

    Attributes:
        table: All rows and columns.
        format: The known format, if it has one.
        filenames_by_row: The names of each row's recordings, which need not exist.
        file_columns: The columns that those names come from.
        columns: The other named columns, except those that the user excluded.
    """

    table: Table
    format: TagFormat | None
    filenames_by_row: list[list[str]]
    file_columns: list[int]
    columns: list[int]


def open_tag_table(
    path: Path, is_recording: Callable[[str], bool], options: TagTableOptions
) -> TagTable:
    """Recognize the format of the table at `path`, and determine each row's recordings."""
    sources = open_table_sources(path)
    tag_format, signature = _recognize_format(sources)
    table = None
    if tag_format and tag_format.build_filenames and not options.file_column:
        table = find_header(sources, signature[:1], companion_names=signature[1:])
    if table is None:
        table = find_recording_table(sources, is_recording, options.file_column)
        file_column: int | None = table.key_column
    else:
        check_quotes_closed(table, is_recording)
        file_column = find_file_column(table)
        # An archive's own column of file names has URLs, or the names of the uploaded files.
        if file_column is not None and not any(map(is_recording, table.get_column(file_column))):
            file_column = None
    excluded_columns = {  # a name may also refer to a table of times, so it need not match
        column
        for name in list_column_names(options.ignore_column)
        for column in _find_named_columns(table, name)
    }
    columns = [i for i, name in enumerate(table.header) if name and i not in excluded_columns]
    if file_column is None:
        assert tag_format
        filenames_by_row, file_columns = _build_filenames(table, tag_format, columns, is_recording)
    else:
        if options.file_column:  # other columns of file names are then no alternatives
            alternatives = table.find_columns(FILE_COLUMNS - PATH_COLUMNS)
            columns = [column for column in columns if column not in alternatives]
        paths, file_columns = read_paths(table, file_column, columns, is_recording)
        filenames_by_row = [[path] for path in paths]
        columns = [column for column in columns if column not in file_columns]
    check_one_site_per_path(
        table, [names[0] if names else "" for names in filenames_by_row], columns
    )
    return TagTable(table, tag_format, filenames_by_row, file_columns, columns)


def read_weak_labels(
    path: Path, is_recording: Callable[[str], bool], options: TagTableOptions
) -> tuple[list[WeakLabelRecord], TableReading]:
    """Return a record for each row and recording of the table at `path`, and how it was read."""
    table, tag_format, filenames_by_row, file_columns, columns = open_tag_table(
        path, is_recording, options
    )
    selected_columns = _find_selected_columns(table, options.tag_column, columns)
    if tag_format and (tag_format.parses_any_column or not selected_columns):
        result = _read_known_format(table, tag_format, selected_columns, columns)
    elif selected_columns:
        result = read_selected_columns(table, selected_columns, columns, options.tag_separator)
    else:
        result = read_named_columns(table, columns, options.tag_separator)
    records = [
        WeakLabelRecord(table.format_location(row), filename, tuple(tags), is_complete)
        for row, filenames, (tags, is_complete) in zip(
            table.rows, filenames_by_row, result.rows, strict=True
        )
        for filename in filenames
        if filename or tags  # a row with only a note is no error
    ]
    format_name = tag_format.name if tag_format else result.layout_name
    used_columns = [*file_columns, *result.used_columns]
    return records, TableReading.from_table(table, format_name, used_columns)


def _recognize_format(sources: Sequence[TableSource]) -> tuple[TagFormat | None, Sequence[str]]:
    """Return the first of `FORMATS` whose signature is in a possible header, and that signature."""
    headers = [
        {normalize_column_name(name) for name in cells}
        for source in sources
        for _, cells in source.read_first_rows()
    ]
    for tag_format in FORMATS:
        for signature in tag_format.signatures:
            for names in headers:
                if names.issuperset(signature) and (
                    tag_format.allows_other_columns or len(names) == len(signature)
                ):
                    return tag_format, signature
    return None, ()


def _find_named_columns(table: Table, name: str) -> list[int]:
    """Return the columns that the user's `name` refers to. An exact spelling takes precedence."""
    exact_matches = [column for column, text in enumerate(table.header) if text == name]
    return exact_matches or table.find_columns({normalize_column_name(name)} - {""})


def _find_selected_columns(
    table: Table, names: ColumnsInput, candidates: Sequence[int]
) -> list[int]:
    """Return the columns with `names`, which may be wildcard patterns for the `candidates`."""
    columns = []
    for name in list_column_names(names):
        matches = [column for column in candidates if fnmatchcase(table.header[column], name)]
        if "*" not in name or not matches:
            matches = _find_named_columns(table, name)
        if not matches:
            raise EarmarkError(
                f'{table.name} has no column "{name}" for {format_option("tag_column")}. '
                f"The columns are: {table.format_header()}"
            )
        columns += matches
    return list(dict.fromkeys(columns))


def _iter_named_cells(table: Table, columns: Sequence[int]) -> Iterator[NamedCells]:
    """Yield each row's non-empty cells in `columns`. Raise if columns of one name disagree."""
    table.check_cells(columns)
    names = {column: normalize_column_name(table.header[column]) for column in columns}
    for row in table.rows:
        cells: dict[str, str] = {}
        for column, name in names.items():
            if (text := row.cells[column]) and cells.setdefault(name, text) != text:
                raise EarmarkError(
                    f'{table.format_cell(row, column)} differs from "{cells[name]}" in another '
                    "column of that name. Delete one of them."
                )
        yield cells


def _build_filenames(
    table: Table, tag_format: TagFormat, columns: Sequence[int], is_recording: Callable[[str], bool]
) -> tuple[list[list[str]], list[int]]:
    """Return each row's possible names that exist, or else the first; and the columns used."""
    assert tag_format.build_filenames
    file_columns = match_columns(table, columns, tag_format.file_pattern)
    candidates = list(map(tag_format.build_filenames, _iter_named_cells(table, file_columns)))
    if table.rows and not any(candidates):
        raise EarmarkError(
            f"{table.name} has no column that names any of the recordings. Specify "
            f"{format_option('file_column')}. The columns are: {table.format_header()}"
        )
    return [list(filter(is_recording, names)) or names[:1] for names in candidates], file_columns


def _read_known_format(
    table: Table, tag_format: TagFormat, selected_columns: Sequence[int], columns: Sequence[int]
) -> TableTags:
    """Read `selected_columns`, or else the format's own columns of tags."""
    tag_columns = selected_columns or match_columns(table, columns, tag_format.tag_pattern)
    if not any(map(table.has_values, tag_columns)) and tag_format.parses_any_column:
        raise EarmarkError(
            f"{table.name} has no reviewed row. To use other tags, specify "
            f"{format_option('tag_column')}. The columns are: {table.format_header()}"
        )
    own_columns = {*tag_columns, *match_columns(table, columns, tag_format.unused_pattern)}
    for column in () if selected_columns else columns:
        is_conflicting = classify_column(table.header[column]) in CONFLICTING_ROLES
        if is_conflicting and column not in own_columns and table.has_values(column):
            problem = f"is not part of {tag_format.name}, and could change the tags"
            raise make_column_error(table, column, problem)
    check_no_extra_cells(table)
    rows = []
    for row, cells in zip(table.rows, _iter_named_cells(table, tag_columns), strict=True):
        try:
            rows.append(tag_format.parse_tags(cells))
        except EarmarkError as error:
            raise EarmarkError(f"{table.format_location(row)}: {error}") from None
    return TableTags(tag_format.name, rows, tag_columns)
