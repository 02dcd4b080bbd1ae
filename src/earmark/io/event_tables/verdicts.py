"""Interprets the columns that say whether a row's event occurred."""

import re
from collections.abc import Iterable
from enum import Enum, auto

from earmark.io.tables import Table, TableRow, normalize_column_name
from earmark.io.tag_formats.column_roles import (
    ACCEPTANCE_PATTERN,
    DENIAL_PATTERN,
    REVIEW_PATTERN,
    ColumnRole,
    classify_column,
)
from earmark.io.tag_formats.indicator_columns import REJECTION_PATTERN, parse_number, parse_verdict
from earmark.utils.errors import EarmarkError, format_option

CHECK_MARK = "x"  # true, in a column whose other cells are empty


class Meaning(Enum):
    """What a column's values say about the event."""

    PRESENCE = auto()  # false: it did not occur
    ABSENCE = auto()  # true: it did not occur
    COUNT = auto()  # 0: it did not occur
    REVIEW = auto()  # false: it did not occur, or nobody has checked it
    EXCLUSION = auto()  # true: it did not occur, or it may have
    UNKNOWN = auto()  # by its values, the column could be any of those


_PATTERNS_BY_MEANING = {
    Meaning.PRESENCE: ACCEPTANCE_PATTERN,
    Meaning.ABSENCE: DENIAL_PATTERN,
    Meaning.REVIEW: REVIEW_PATTERN,
    Meaning.EXCLUSION: re.compile(
        "(is)?(excluded?|ignored?|deleted?|discard(ed)?|uncertain|unsure)"
    ),
}
_MEANINGS_BY_ROLE = {ColumnRole.PRESENCE: Meaning.PRESENCE, ColumnRole.COUNT: Meaning.COUNT}


def get_verdict_meaning(name: str) -> Meaning | None:
    """Return the meaning of the column `name`, or None if that is not the name of a verdict."""
    for meaning, pattern in _PATTERNS_BY_MEANING.items():
        if pattern.fullmatch(normalize_column_name(name)):
            return meaning
    return _MEANINGS_BY_ROLE.get(classify_column(name))


class Verdicts:
    """Those of the `columns` of `table` that have verdicts, or may have."""

    def __init__(self, table: Table, columns: Iterable[int]) -> None:
        self._table = table
        self._meanings: dict[int, Meaning] = {}
        self._check_mark_columns = set()
        for column in filter(table.has_values, columns):
            name, texts = table.header[column], set(table.get_column(column)) - {""}
            if meaning := get_verdict_meaning(name):
                self._meanings[column] = meaning
            elif _resembles_verdicts(name, texts):
                self._meanings[column] = Meaning.UNKNOWN
            if all(text.casefold() == CHECK_MARK for text in texts):
                self._check_mark_columns.add(column)
        self.columns = list(self._meanings)

    def is_present(self, row: TableRow) -> bool:
        """Return whether the row's event occurred. Raise if no column denies it, but one may."""
        values = {column: self._parse_cell(row, column) for column in self.columns}
        if False in values.values():
            return False
        for column, value in values.items():
            if value is None:
                raise EarmarkError(
                    f"{self._table.format_cell(row, column)} leaves open whether the event "
                    'occurred. Give each row 1 or 0 in a column "present", or exclude this '
                    f"column with {format_option('ignore_column')}."
                )
        return True

    def _parse_cell(self, row: TableRow, column: int) -> bool | None:
        """Return whether the cell says that the event occurred, or None if that is open."""
        text = row.cells[column]
        value = bool(text) if column in self._check_mark_columns else parse_verdict(text)
        match self._meanings[column]:
            case Meaning.PRESENCE:
                return value
            case Meaning.ABSENCE:  # a word such as "rejected" would be negated twice
                is_flag = value is not None and not REJECTION_PATTERN.fullmatch(text)
                return not text or (not value if is_flag else None)
            case Meaning.COUNT:
                return parse_number(text) != 0
            case Meaning.REVIEW:
                return value or None
            case Meaning.EXCLUSION:
                return not text or value is False or None
            case Meaning.UNKNOWN:
                return None if value is False or REJECTION_PATTERN.fullmatch(text) else True


def _resembles_verdicts(name: str, texts: set[str]) -> bool:
    """Return whether `texts` are true and false under a name of unknown meaning, or rejections."""
    if any(map(REJECTION_PATTERN.fullmatch, texts)):
        return True
    role = classify_column(name)
    is_code = role is ColumnRole.TAG_CODE and normalize_column_name(name) != "target"
    if not name or is_code or role in (ColumnRole.METADATA, ColumnRole.ATTRIBUTE):
        return False
    has_only_verdicts = all(parse_verdict(text) is not None for text in texts)
    return has_only_verdicts and len(set(map(parse_verdict, texts))) == 2
