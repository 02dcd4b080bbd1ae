"""What the readers of tags share: their options, their result, and the description of a format."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from earmark.io.cell_lists import split_list
from earmark.io.tables import Table, normalize_column_name
from earmark.utils.errors import EarmarkError, format_option

ColumnsInput = str | Sequence[str] | None
NamedCells = Mapping[str, str]  # the non-empty cells of one row, by normalized column name


@dataclass(frozen=True)
class TagTableOptions:
    """The parameters of `earmark.train` that control how a table of tags is read."""

    file_column: str | None = None
    tag_column: ColumnsInput = None
    ignore_column: ColumnsInput = None
    tag_separator: str | None = None


class RowTags(NamedTuple):
    tags: Sequence[str]
    is_complete: bool = True  # false if the row has a sound that nobody identified or assessed


class TableTags(NamedTuple):
    layout_name: str
    rows: list[RowTags]
    used_columns: Collection[int]


def parse_tag_lists(cells: NamedCells) -> RowTags:
    return RowTags([tag for text in cells.values() for tag in split_list(text)])


@dataclass(frozen=True, kw_only=True)
class TagFormat:
    """A known format. Its patterns are matched against whole, normalized column names.

    Attributes:
        name: For messages, with its article.
        signatures: The format is recognized by a header with all names of one signature.
        allows_other_columns: Whether the header may have more columns than its signature.
        tag_pattern: The columns that `parse_tags` receives.
        parse_tags: Returns one row's tags.
        parses_any_column: Whether `parse_tags` also applies to columns that the user selects.
        unused_pattern: The format's own columns whose names wrongly suggest an effect on the tags.
        file_pattern: The columns that `build_filenames` receives.
        build_filenames: Returns the names that a row's recordings may have, if the table has no
            column with their file names.
    """

    name: str
    signatures: Sequence[Sequence[str]]
    allows_other_columns: bool = True
    tag_pattern: str
    parse_tags: Callable[[NamedCells], RowTags] = parse_tag_lists
    parses_any_column: bool = False
    unused_pattern: str = ""
    file_pattern: str = ""
    build_filenames: Callable[[NamedCells], list[str]] | None = None


def list_column_names(columns: ColumnsInput) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns or ())


def match_columns(table: Table, columns: Iterable[int], pattern: str) -> list[int]:
    """Return those of `columns` whose whole normalized name matches `pattern`."""
    return [
        column
        for column in columns
        if pattern and re.fullmatch(pattern, normalize_column_name(table.header[column]))
    ]


def make_column_error(
    table: Table, column: int, problem: str, *, suggest_tag_column: bool = True
) -> EarmarkError:
    """Return the error for a `column` that could change the tags, with the options that help."""
    remedy = f"Specify {format_option('ignore_column')} to exclude it"
    if suggest_tag_column:
        remedy += f", or {format_option('tag_column')} for each column with tags"
    return EarmarkError(f'{table.name}: the column "{table.header[column]}" {problem}. {remedy}.')


def extract_url_filename(url: str) -> str:
    """Return the last segment of the path of `url`, which a downloaded file is named after."""
    return unquote(url.strip().partition("?")[0].rpartition("/")[2])
