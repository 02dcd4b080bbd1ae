"""Determines which recordings each row of a table of tags refers to."""

import os
from collections.abc import Callable, Sequence
from pathlib import PureWindowsPath

from earmark.io.tables import Table, normalize_column_name
from earmark.io.tag_formats.base import make_column_error
from earmark.io.tag_formats.column_roles import (
    DIRECTORY_COLUMNS,
    SITE_COLUMN_PATTERN,
    ColumnRole,
    classify_column,
)
from earmark.utils.text import casefold_label

PATH_COLUMNS = DIRECTORY_COLUMNS | {"path", "filepath"}


def read_paths(
    table: Table, file_column: int, columns: Sequence[int], is_recording: Callable[[str], bool]
) -> tuple[list[str], list[int]]:
    """Return each row's path, and the columns that the paths consist of.

    Another of `columns` may have the directory of the name in `file_column`, or its whole path.
    """
    paths, used_columns = table.get_column(file_column), [file_column]
    for column in columns:
        if column == file_column or classify_column(table.header[column]) is not ColumnRole.FILE:
            continue
        pairs = list(zip(table.get_column(column), paths, strict=True))
        if normalize_column_name(table.header[column]) in PATH_COLUMNS:
            paths = [_join_path(directory, path) for directory, path in pairs]
            used_columns.append(column)
        elif any(_get_stem(text) != _get_stem(path) and is_recording(text) for text, path in pairs):
            problem = f'names other recordings than "{table.header[file_column]}"'
            raise make_column_error(table, column, problem, suggest_tag_column=False)
    table.check_cells(used_columns)
    return paths, used_columns


def check_one_site_per_path(table: Table, paths: Sequence[str], columns: Sequence[int]) -> None:
    """Raise if rows with one path have different sites, whose recorders name files alike."""
    for column in columns:
        if SITE_COLUMN_PATTERN.fullmatch(normalize_column_name(table.header[column])):
            sites_by_path: dict[str, str] = {}
            for path, text in zip(paths, table.get_column(column), strict=True):
                site = casefold_label(text)
                if path and site and sites_by_path.setdefault(path, site) != site:
                    problem = (
                        f'differs between the rows of "{path}", so they may be different files. '
                        'If it has their directories, rename it to "folder"'
                    )
                    raise make_column_error(table, column, problem, suggest_tag_column=False)


def _get_stem(path: str) -> str:
    return os.path.splitext(PureWindowsPath(path).name)[0].casefold()  # either type of slash


def _join_path(directory: str, path: str) -> str:
    """Return `path` below `directory`, which may already include it."""
    if not (directory and path) or PureWindowsPath(path).parent.name:
        return path
    if PureWindowsPath(directory).suffix and _get_stem(directory) == _get_stem(path):
        return directory
    return f"{directory}/{path}"
