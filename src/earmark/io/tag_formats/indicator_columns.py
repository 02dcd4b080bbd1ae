"""Reads tables with one 0/1 column per tag.

A column's name is the only evidence that it is a tag, so each column must either be written like
the other tags or have the name of metadata.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, combinations

from earmark.io.tables import Table, is_numeric, normalize_column_name
from earmark.io.tag_formats.base import RowTags, TableTags, make_column_error
from earmark.io.tag_formats.column_roles import (
    ACCEPTANCE_PATTERN,
    REVIEW_PATTERN,
    ColumnRole,
    classify_column,
)
from earmark.utils.errors import EarmarkError, format_option

LAYOUT_NAME = "a table with one column per tag"
# Each notation has its words for true, and its words for false.
NOTATIONS = {
    "true/false": (("true", "t", "wahr", "vrai"), ("false", "f", "falsch", "faux")),
    "yes/no": (("yes", "y"), ("no", "n")),
    "present/absent": (("present",), ("absent",)),
    "x": (("x", "\u00d7", "\u2713", "\u2714"), ()),
}
NUMERIC_NOTATION = "1/0"
CONFIRMATION_PATTERN = re.compile(
    "correct|valid|accepted|confirmed|true positive|tp", re.IGNORECASE
)
REJECTION_PATTERN = re.compile(
    "absent|rejected|incorrect|wrong|false positive|fp|not (present|detected|heard)", re.IGNORECASE
)
_NOTATIONS_BY_WORD = {word: name for name, pair in NOTATIONS.items() for word in sum(pair, ())}
_TAG_ROLES = (
    ColumnRole.UNKNOWN,
    ColumnRole.ATTRIBUTE,
    ColumnRole.POSSIBLE_TAGS,
    ColumnRole.FURTHER_TAGS,
)
_INDEX_COLUMNS = {"", "no", "nr", "number", "x"}  # the first is "#", and the last is R's
_TAG_NAME_PATTERN = re.compile(r"sound|.*\d", re.IGNORECASE)  # unlike "label", these may be tags


def parse_number(text: str) -> float | None:
    return float(text.replace(",", ".")) if is_numeric(text) else None


def parse_boolean(text: str) -> bool | None:
    """Return the value of a cell in a 0/1 column, or None if `text` is not a boolean."""
    if notation := _NOTATIONS_BY_WORD.get(text.casefold()):
        return text.casefold() in NOTATIONS[notation][0]
    number = parse_number(text or "0")
    return bool(number) if number in (0, 1) else None


def parse_verdict(text: str) -> bool | None:
    """Return the value of a boolean or of a word such as "rejected", or None for other `text`."""
    if REJECTION_PATTERN.fullmatch(text) or text.casefold() == "invalid":
        return False
    return True if CONFIRMATION_PATTERN.fullmatch(text) else parse_boolean(text) if text else None


def compute_boolean_fraction(table: Table, column: int) -> float:
    """Return the fraction of the non-empty cells that are booleans, or 0 if there are none."""
    counts = Counter(filter(None, table.get_column(column)))
    boolean_count = sum(count for text, count in counts.items() if parse_boolean(text) is not None)
    return boolean_count / max(counts.total(), 1)


def confirms_all_rows(table: Table, column: int) -> bool:
    """Return whether `column` has a name such as "checked", and is true in every row."""
    key = normalize_column_name(table.header[column])
    has_name = ACCEPTANCE_PATTERN.fullmatch(key) or REVIEW_PATTERN.fullmatch(key)
    return bool(has_name) and all(map(parse_verdict, set(table.get_column(column))))


def read_boolean_column(table: Table, column: int, *, allow_counts: bool = False) -> list[bool]:
    """Return each row's value. With `allow_counts`, a positive integer is true."""
    texts = table.get_column(column)
    values = {}
    for text in dict.fromkeys(texts):
        value, number = parse_boolean(text), parse_number(text) or 0.0
        if value is None and not (allow_counts and number > 0 and number.is_integer()):
            raise EarmarkError(
                f"{table.format_cell(table.rows[texts.index(text)], column)} must be 0 or 1. "
                f"If the column is unrelated, exclude it with {format_option('ignore_column')}."
            )
        values[text] = value is not False
    return [values[text] for text in texts]


def read_indicator_columns(
    table: Table, columns: Sequence[int], *, allow_counts: bool = False
) -> list[list[str]]:
    """Return, for each row, the names of the `columns` that are true."""
    tags_by_row: list[list[str]] = [[] for _ in table.rows]
    for column in columns:
        values = read_boolean_column(table, column, allow_counts=allow_counts)
        for tags, is_true in zip(tags_by_row, values, strict=True):
            if is_true:
                tags.append(table.header[column])
    return tags_by_row


def find_incomplete_rows(table: Table, columns: Sequence[int]) -> set[int]:
    """Return the indices of the rows with an empty cell in `columns` that means "not assessed".

    An empty cell means absent only if absence is not usually written out, as 0 or `no`.
    """
    counts = Counter(chain.from_iterable(map(table.get_column, columns)))
    false_count = sum(n for text, n in counts.items() if text and parse_boolean(text) is False)
    if not 0 < counts[""] < false_count:
        return set()
    # A column that never has a 0 has its own notation.
    explicit_columns = [
        column
        for column in columns
        if False in map(parse_boolean, set(table.get_column(column)) - {""})
    ]
    return {
        index
        for index, (_, cells) in enumerate(table.rows)
        if not all(cells[column] for column in explicit_columns)
    }


def read_indicator_table(table: Table, columns: Sequence[int]) -> TableTags:
    """Read each of `columns` as a tag, except metadata. Raise if a column could be either."""
    tag_columns = []
    for column in filter(table.has_values, columns):
        name = table.header[column]
        role, boolean_fraction = classify_column(name), compute_boolean_fraction(table, column)
        is_attribute = role is ColumnRole.ATTRIBUTE or normalize_column_name(name) in _INDEX_COLUMNS
        if (is_attribute and _has_grades(table, column)) or confirms_all_rows(table, column):
            continue
        if role in (ColumnRole.METADATA, ColumnRole.SCORE, ColumnRole.FILE):
            if set(map(parse_boolean, set(table.get_column(column)))) == {True, False}:
                raise make_column_error(table, column, "could be a tag or metadata")
        elif boolean_fraction < 0.5:
            raise make_column_error(table, column, "is not 0/1, and could contain the tags")
        elif role in _TAG_ROLES or (role is ColumnRole.TAGS and _TAG_NAME_PATTERN.fullmatch(name)):
            tag_columns.append(column)
        else:
            raise make_column_error(table, column, "is 0/1, but its name is not that of a sound")
    if not tag_columns:
        raise EarmarkError(
            f"{table.name}: cannot identify the tag column. Specify {format_option('tag_column')}. "
            f"The columns are: {table.format_header()}"
        )
    tags_by_row = read_indicator_columns(table, tag_columns)
    _check_same_notation(table, tag_columns)
    incomplete_rows = find_incomplete_rows(table, tag_columns)
    rows = [RowTags(tags, index not in incomplete_rows) for index, tags in enumerate(tags_by_row)]
    return TableTags(LAYOUT_NAME, rows, tag_columns)


def _has_grades(table: Table, column: int) -> bool:
    """Return whether `column` has words or numbers, unlike 0/1 cells with a few typing errors."""
    boolean_fraction = compute_boolean_fraction(table, column)
    has_numbers = all(map(is_numeric, set(table.get_column(column)) - {""}))
    return boolean_fraction < (1 if has_numbers else 0.5)


def _check_same_notation(table: Table, columns: Sequence[int]) -> None:
    """Raise if two `columns` share no notation, as a yes/no column among 0/1 columns does."""
    columns_by_notations: dict[frozenset[str], list[int]] = {}
    for column in columns:
        texts = {text.casefold() for text in set(table.get_column(column)) if text}
        notations = frozenset(_NOTATIONS_BY_WORD.get(text, NUMERIC_NOTATION) for text in texts)
        columns_by_notations.setdefault(notations, []).append(column)
    by_frequency = sorted(columns_by_notations, key=lambda key: -len(columns_by_notations[key]))
    for common, rare in combinations(by_frequency, 2):
        if common.isdisjoint(rare):
            example = table.header[columns_by_notations[common][0]]
            problem = f'has the values {min(rare)}, but "{example}" has {min(common)}'
            raise make_column_error(table, columns_by_notations[rare][0], problem)
