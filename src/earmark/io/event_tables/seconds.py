"""Parses the times in a table's cells."""

import math
import re
from collections.abc import Sequence

from earmark.io.tables import Table, TableRow, is_numeric
from earmark.utils.errors import EarmarkError

SEXAGESIMAL_PATTERN = re.compile(r"(?:\d{1,3}:(?=[0-5]\d:))?\d{1,5}:[0-5]\d(?:[.,]\d+)?")
THOUSANDS_PATTERN = re.compile(r"[1-9]\d{0,2},\d{3}")
WHOLE_MINUTE_PATTERN = re.compile(r"\d+:\d\d:00")
DECIMAL_COUNT = 9  # of a computed time, which removes the error of binary fractions


def is_time(text: str) -> bool:
    """Return whether `text` is a number, or has the form `m:ss` or `h:mm:ss`."""
    return is_numeric(text) or bool(SEXAGESIMAL_PATTERN.fullmatch(text))


def add_seconds(first_s: float, second_s: float) -> float:
    """Return the sum as a table would spell it, so that equal events in two tables are equal."""
    return round(first_s + second_s, DECIMAL_COUNT)


def _may_have_thousands_commas(texts: Sequence[str]) -> bool:
    """Return whether there are decimal points, or only numbers such as 950 and 1,020."""
    if any("." in text for text in texts):
        return True
    has_hundreds = any(text.isdigit() and len(text) == 3 for text in texts)
    return has_hundreds and all(THOUSANDS_PATTERN.fullmatch(t) for t in texts if "," in t)


class SecondsParser:
    """Parses the cells of `columns` as finite, non-negative times in seconds."""

    def __init__(self, table: Table, columns: Sequence[int]) -> None:
        self._table = table
        texts = [text for column in columns for text in table.get_column(column) if text]
        self._allows_decimal_comma = not _may_have_thousands_commas(texts)
        is_workbook = table.name.lower().endswith(".xlsx")
        if is_workbook and texts and all(map(WHOLE_MINUTE_PATTERN.fullmatch, texts)):
            raise EarmarkError(
                f'{table.name}: every time is a whole minute, such as "{texts[-1]}". A '
                "spreadsheet program stores m:ss as hours and minutes. Write seconds."
            )

    def parse_cell(self, row: TableRow, column: int) -> float:
        text = row.cells[column]
        if is_time(text) and (self._allows_decimal_comma or "," not in text):
            time_s = 0.0
            for part in text.replace(",", ".").split(":"):
                time_s = add_seconds(60 * time_s, float(part)) if time_s else float(part)
            if 0 <= time_s < math.inf:
                return time_s
        raise EarmarkError(
            f'{self._table.format_location(row)}: "{text}" is not a time in seconds, such as 12.5 '
            f'or 1:02.5. Correct the column "{self._table.header[column]}".'
        )
