"""Reads lists of labels, each with optional synonyms."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path

from earmark.io.cell_lists import split_list
from earmark.io.tables import (
    TABLE_SUFFIXES,
    Table,
    TableRow,
    TableSource,
    find_header,
    is_comment,
    normalize_column_name,
    open_table_sources,
    select_headerless_source,
)
from earmark.io.tag_formats.column_roles import TAG_COLUMNS, ColumnRole, classify_column
from earmark.utils.errors import EarmarkError
from earmark.utils.text import casefold_label, normalize_label

LabelsInput = str | os.PathLike[str] | Iterable[str] | Mapping[str, Iterable[str]]
_LabelWithSynonyms = tuple[str, list[str]]

LABEL_LIST_COLUMNS = TAG_COLUMNS | {"name"}
SYNONYM_COLUMN_PATTERN = re.compile(r"(synonym|alias|keyword|word).*|.+name|")  # or unnamed


def read_label_list(labels: LabelsInput) -> dict[str, list[str]]:
    """Return each label's synonyms.

    `labels` is a table's path, text such as `dog=puppy|hound, cat`, an iterable of labels, or a
    mapping from label to synonyms.
    """
    synonyms_by_label: dict[str, list[str]] = {}
    spellings: dict[str, str] = {}
    for label, synonyms in _iter_labels(labels):
        if key := casefold_label(label):
            spelling = spellings.setdefault(key, normalize_label(label))
            synonyms_by_label.setdefault(spelling, []).extend(synonyms)
    if not synonyms_by_label:
        raise EarmarkError("the list of labels is empty")
    return synonyms_by_label


def _iter_labels(labels: LabelsInput) -> Iterator[_LabelWithSynonyms]:
    if isinstance(labels, Mapping):
        for label, synonyms in labels.items():
            yield label, [synonyms] if isinstance(synonyms, str) else list(synonyms)
    elif isinstance(labels, os.PathLike) or str(labels).lower().endswith(TABLE_SUFFIXES):
        yield from _iter_table_labels(Path(str(labels)))
    elif isinstance(labels, str):
        for row in csv.reader(labels.splitlines(), skipinitialspace=True):
            yield from map(_parse_label_definition, row)
    else:
        yield from ((label, []) for label in labels)


def _parse_label_definition(text: str) -> _LabelWithSynonyms:
    """Parse `label`, `label=synonyms` or `label: synonyms`."""
    label, *remainder = re.split(r"(?<=\w)\s*(?:=|:\s)", normalize_label(text), maxsplit=1)
    return label, split_list("".join(remainder))


def _iter_table_labels(path: Path) -> Iterator[_LabelWithSynonyms]:
    """Yield one label for each row. Without a header, all later cells of a row are synonyms."""
    sources = open_table_sources(path)
    source = select_headerless_source(sources)
    table = find_header(sources, TAG_COLUMNS) or find_header(sources, {"name"})
    if table and _is_header(table, source):
        synonym_columns = [
            column
            for column, name in enumerate(table.header)
            if SYNONYM_COLUMN_PATTERN.fullmatch(normalize_column_name(name))
        ]
        table.check_cells([table.key_column, *synonym_columns])
        for row in table.rows:
            label = row.cells[table.key_column]
            yield label, _read_synonyms(table.name, row, label, synonym_columns)
        return
    rows = [row for row in source.iter_rows() if not is_comment(row.cells)]
    for row in _skip_single_column_header(source.name, rows):
        label, synonyms = _parse_label_definition(row.cells[0])
        yield label, synonyms + _read_synonyms(source.name, row, label, range(1, len(row.cells)))


def _read_synonyms(name: str, row: TableRow, label: str, columns: Iterable[int]) -> list[str]:
    """Return the synonyms of `label` in `columns`. Raise if there are any but `label` is empty."""
    synonyms = [synonym for column in columns for synonym in split_list(row.cells[column])]
    if synonyms and not label:
        raise EarmarkError(f'{name}, row {row.row_number}: synonym "{synonyms[0]}" has no label')
    return synonyms


def _is_header(table: Table, source: TableSource) -> bool:
    """Return whether `table.header` is not a row of a headerless list, such as `noise,sound`."""
    for column, name in enumerate(table.header):
        if (
            name
            and column != table.key_column
            and (
                SYNONYM_COLUMN_PATTERN.fullmatch(normalize_column_name(name))
                or classify_column(name) not in (ColumnRole.UNKNOWN, ColumnRole.ATTRIBUTE)
            )
        ):
            return True
    is_first_row = source.read_first_rows()[0].cells[:1] == table.header[:1]
    # Unlike "label" or "species", these names of columns are also plausible synonyms.
    name = normalize_column_name(table.header[table.key_column])
    return (is_first_row and table.key_column == 0) or name not in ("sound", "sounds", "name")


def _skip_single_column_header(name: str, rows: list[TableRow]) -> list[TableRow]:
    """Return `rows` without a header and the title above it. Raise if a title has no header."""
    gaps = [i for i, (a, b) in enumerate(pairwise(rows), 1) if b.row_number > a.row_number + 1]
    for index in (0, *gaps[:1]):
        if rows and normalize_column_name(rows[index].cells[0]) in LABEL_LIST_COLUMNS:
            return rows[index + 1 :]
    if gaps == [1] and len(rows) > 2:
        raise EarmarkError(
            f'{name}, row {rows[0].row_number}: "{rows[0].cells[0]}" could be a title or a label. '
            "Delete it, or the empty row below it."
        )
    return rows
