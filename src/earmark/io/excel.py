"""Streams the cells of an .xlsx workbook as text."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import column_index_from_string

from earmark.utils.errors import EarmarkError

MERGED_RANGE_PATTERN = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
# A cell's attributes, its formula, and the formula's cached result if there is one.
FORMULA_CELL_PATTERN = re.compile(
    rb"<(?:\w+:)?c( [^<>]*+)>\s*+<(?:\w+:)?f\b[^<>]*+>[^<]*+(?:</(?:\w+:)?f>\s*+)?"
    rb"(?:<(?:\w+:)?v\b[^<>]*+>([^<\s]*+))?"
)
CELL_REFERENCE_PATTERN = re.compile(rb' r="([A-Z]+)(\d+)"')
RECALCULATION_PATTERN = re.compile(rb'fullCalcOnLoad="(1|true)"')


class _MergedRange(NamedTuple):
    first_row: int  # rows are counted from 1
    column: int  # the index of the leftmost column
    last_row: int


class ExcelWorkbook:
    """The workbook in `content`, the bytes of the file `name`.

    In openpyxl's read-only mode, which is used here, memory does not grow with a sheet's extent.
    """

    def __init__(self, name: str, content: bytes, max_uncompressed_bytes: int) -> None:
        self._name = name
        with self._wrap_parse_errors():
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                uncompressed_bytes = sum(member.file_size for member in archive.infolist())
            if uncompressed_bytes > max_uncompressed_bytes:
                raise EarmarkError(
                    f"{name} exceeds the limit for a table, "
                    f"{max_uncompressed_bytes >> 20} MiB, when uncompressed"
                )
            self._reader = ExcelReader(io.BytesIO(content), read_only=True, data_only=True)
            with warnings.catch_warnings(action="ignore"):  # about unsupported styles
                self._reader.read()
                sheets = self._reader.parser.find_sheets()
                self._member_names = {sheet.name: relation.Target for sheet, relation in sheets}

    @property
    def visible_sheet_names(self) -> list[str]:
        sheets = self._reader.wb.worksheets
        return [sheet.title for sheet in sheets if sheet.sheet_state == "visible"]

    def iter_cell_rows(self, sheet_name: str) -> Iterator[list[str | None]]:
        """Yield the cells of every row, including empty rows, with merged cells filled down.

        A formula without a cached result is None.
        """
        sheet = self._reader.wb[sheet_name]
        sheet.reset_dimensions()  # the dimensions that a file declares can be wrong
        with self._wrap_parse_errors():
            rows = (
                ["" if value is None else str(value) for value in values]
                for values in sheet.iter_rows(values_only=True)
            )
            # openpyxl reports merged cells only after a slow, full load, and never reports both
            # a formula and its result.
            xml = self._reader.archive.read(self._member_names[sheet_name])
            uncached_columns = self._find_uncached_formulas(xml)
            for row_number, cells in enumerate(_fill_merged_cells(rows, xml), 1):
                columns = uncached_columns.get(row_number, ())
                yield [None if column in columns else text for column, text in enumerate(cells)]

    def _find_uncached_formulas(self, sheet_xml: bytes) -> dict[int, set[int]]:
        """Return, by row number, the columns of the formulas that were never calculated.

        Libraries write no result for them, or write 0 and request a calculation on loading.
        """
        workbook_xml = self._reader.archive.read(self._reader.parser.workbook_part_name)
        placeholders = (b"", b"0") if RECALCULATION_PATTERN.search(workbook_xml) else (b"",)
        columns_by_row = defaultdict(set)
        for attributes, result in FORMULA_CELL_PATTERN.findall(sheet_xml):
            if result in placeholders and b't="str"' not in attributes:
                for letters, row_number in CELL_REFERENCE_PATTERN.findall(attributes):
                    columns_by_row[int(row_number)].add(_parse_column_letters(letters))
        return columns_by_row

    @contextmanager
    def _wrap_parse_errors(self) -> Iterator[None]:
        try:
            yield
        except EarmarkError:
            raise
        except Exception as error:  # openpyxl propagates any exception from its parsers
            raise EarmarkError(
                f'cannot read {self._name}. Save it as .xlsx or as "CSV UTF-8".'
            ) from error


def _parse_column_letters(letters: bytes) -> int:
    return int(column_index_from_string(letters.decode())) - 1


def _fill_merged_cells(rows: Iterable[list[str]], sheet_xml: bytes) -> Iterator[list[str]]:
    """Copy the top left cell of each merged range into the range's other non-empty rows."""
    merged_ranges = (
        _MergedRange(int(first_row), _parse_column_letters(letters), int(last_row))
        for letters, first_row, last_row in MERGED_RANGE_PATTERN.findall(sheet_xml)
    )
    pending_ranges = sorted(merged_ranges, reverse=True)
    fills_by_column: dict[int, tuple[int, str]] = {}  # the last row and the text
    for row_number, cells in enumerate(rows, 1):
        while pending_ranges and pending_ranges[-1].first_row <= row_number:
            _, column, last_row = pending_ranges.pop()
            fills_by_column[column] = last_row, cells[column] if column < len(cells) else ""
        for column, (last_row, text) in fills_by_column.items():
            if row_number <= last_row and any(cells):
                cells += [""] * (column + 1 - len(cells))
                cells[column] = text
        yield cells
