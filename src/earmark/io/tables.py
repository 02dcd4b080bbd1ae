"""Reads delimited text and Excel tables, detecting the delimiter or sheet and the header row."""

import csv
import math
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from earmark.io.table_writer import unescape_cell
from earmark.utils.errors import EarmarkError
from earmark.utils.text import casefold_label, strip_padding

MAX_TABLE_BYTES = 1 << 29
MAX_CELL_COUNT = 100_000_000
HEADER_SEARCH_ROW_COUNT = 50  # the header must be among this many non-empty rows

TABLE_SUFFIXES = (".txt", ".csv", ".tsv", ".xlsx")
DELIMITERS = "\t;,"  # in order of preference
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what Excel writes; UTF-16 needs its byte order mark
XLSX_SIGNATURE, XLS_SIGNATURE = b"PK\3\4", b"\xd0\xcf\x11\xe0"
LINE_PATTERN = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
NUMERIC_PATTERN = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")

# Excel's declaration of the delimiter, or a Markdown code fence.
MARKUP_PATTERN = re.compile(r"sep=.?|```\w*")
MISSING_VALUE = "NA"  # as R writes an empty cell
END_OF_FILE = "\0"  # a last line, which shows whether a quote is still open
UNCACHED_FORMULA = "\0formula"  # replaces a formula whose result a workbook does not store
SPREADSHEET_ERROR_PATTERN = re.compile(r"#(N/A|DIV/0!|NAME\?|(NULL|NUM|REF|VALUE|SPILL|CALC)!)")
DITTO_PATTERN = re.compile(
    r"""-? ?(["\u201c-\u201e\u2033\u3003]+|''|\u2019\u2019|,,) ?-?|\^+|\u2191|do\."""
    r"|(ditto|dito|idem|same|(same as|as|see) above)\.?",
    re.IGNORECASE,
)

# All sets of column names are in the form that `normalize_column_name` returns.
FILE_COLUMNS_BY_PRIORITY = (
    "filename filenames fname file audiofilename audiofile soundfile soundfiles wavfile filepath "
    "audiopath wavfilename slicefilename recordingname clipname path recording audio clip wav ytid"
).split()
FILE_COLUMNS = set(FILE_COLUMNS_BY_PRIORITY)


class TableRow(NamedTuple):
    row_number: int  # counted from 1, including empty rows
    cells: list[str]


@dataclass(frozen=True, slots=True)
class FileRecord:
    """The base class of parsed rows that refer to a recording."""

    location: str  # for messages, such as "tags.csv, row 14"
    filename: str  # as the table spells it


@dataclass(frozen=True)
class TableSource:
    """One candidate parse of the file `name`: with one delimiter, or one sheet of a workbook."""

    name: str
    iter_cell_rows: Callable[[], Iterable[list[str]]]
    sheet: str = ""

    def iter_rows(self) -> Iterator[TableRow]:
        """Yield the non-empty rows, with their cells stripped and unescaped."""
        for row in self._iter_unchecked_rows():
            if UNCACHED_FORMULA in row.cells:
                raise EarmarkError(
                    f"{self.name}, row {row.row_number}: the workbook stores no result for the "
                    f"formula in column {row.cells.index(UNCACHED_FORMULA) + 1}. "
                    "Open it in a spreadsheet program, and save it."
                )
            yield row

    def _iter_unchecked_rows(self) -> Iterator[TableRow]:
        row_number = cell_count = 0
        try:
            for row_number, raw_cells in enumerate(self.iter_cell_rows(), 1):
                cell_count += len(raw_cells)
                _check_cell_count(self.name, cell_count)
                cells = [unescape_cell(strip_padding(text)) for text in raw_cells]
                if any(cells) and not _is_markup(cells):
                    yield TableRow(row_number, cells)
        except csv.Error as error:
            raise EarmarkError(
                f"{self.name}, row {row_number + 1}: a quote is never closed, "
                f"or a cell exceeds the limit of {csv.field_size_limit():,} characters"
            ) from error

    def read_first_rows(self) -> list[TableRow]:
        """Return the rows that may be the header, stopping silently at a parse error."""
        return self._first_rows

    @cached_property
    def _first_rows(self) -> list[TableRow]:
        rows = []
        with suppress(EarmarkError):
            for row in islice(self._iter_unchecked_rows(), HEADER_SEARCH_ROW_COUNT):
                rows.append(row)
        return rows


@dataclass(frozen=True)
class Table:
    """The data rows of the file `name`, each as wide as `header`.

    `key_column` is the index of the column by which the table was recognized.
    `header_cell_count` is the length of the header before padding, or 0 in a workbook.
    """

    name: str
    header: list[str]
    rows: list[TableRow]
    key_column: int
    header_cell_count: int = 0

    def find_columns(self, names: Container[str]) -> list[int]:
        """Return the indices of the columns whose normalized name is in `names`."""
        return [i for i, name in enumerate(self.header) if normalize_column_name(name) in names]

    def get_column(self, column: int) -> list[str]:
        return [cells[column] for _, cells in self.rows]

    def has_values(self, column: int) -> bool:
        """Return whether any cell of `column` is non-empty."""
        return any(cells[column] for _, cells in self.rows)

    def check_cells(self, columns: Iterable[int]) -> None:
        """Raise if one of `columns` has a ditto mark or a spreadsheet's error value."""
        for column in columns:
            for text in dict.fromkeys(self.get_column(column)):
                if DITTO_PATTERN.fullmatch(text):
                    problem = "is a ditto mark. Write the value in each row"
                elif SPREADSHEET_ERROR_PATTERN.fullmatch(text):
                    problem = "is a spreadsheet's error value. Correct or clear the cell"
                else:
                    continue
                row = next(row for row in self.rows if row.cells[column] == text)
                raise EarmarkError(f"{self.format_cell(row, column)} {problem}.")

    def format_cell(self, row: TableRow, column: int) -> str:
        """Return the start of a message about a cell: its row, its text and its column."""
        name = f'"{self.header[column]}"' if self.header[column] else column + 1
        return f'{self.format_location(row)}: "{row.cells[column]}" in column {name}'

    def format_location(self, row: TableRow) -> str:
        return f"{self.name}, row {row.row_number}"

    def format_header(self) -> str:
        return ", ".join(filter(None, self.header))


def normalize_column_name(name: str) -> str:
    """Return `name` case-folded, without whitespace and punctuation."""
    return re.sub(r"[\W_]", "", casefold_label(name))


def is_numeric(text: str) -> bool:
    """Return whether `text` is a decimal literal, with a point or a comma as its separator."""
    return bool(NUMERIC_PATTERN.fullmatch(text))


def read_table_bytes(path: Path) -> bytes:
    """Return the file's content, or raise if it exceeds `MAX_TABLE_BYTES`."""
    try:
        with path.open("rb") as file:
            # A pipe reports a size of 0, so the length of the content is checked too.
            if path.stat().st_size <= MAX_TABLE_BYTES:
                content = file.read(MAX_TABLE_BYTES + 1)
                if len(content) <= MAX_TABLE_BYTES:
                    return content
    except OSError as error:
        raise EarmarkError(f'cannot read the table "{path}": {error.strerror}') from error
    raise EarmarkError(f"{path.name} exceeds the limit for a table, {MAX_TABLE_BYTES >> 20} MiB")


def open_table_sources(
    path: Path, *, multiline_cells: bool = True, na_is_empty: bool = True
) -> list[TableSource]:
    """Return a source for each visible sheet of a workbook, or for each of `DELIMITERS`.

    If `multiline_cells` is false, a quote that is not closed on its line is a literal character.
    If `na_is_empty` is true, an unquoted `MISSING_VALUE` is an empty cell.
    """
    content = read_table_bytes(path)
    if content.startswith((XLSX_SIGNATURE, XLS_SIGNATURE)):
        from earmark.io.excel import ExcelWorkbook  # importing openpyxl is slow

        workbook = ExcelWorkbook(path.name, content, MAX_TABLE_BYTES)
        replacements = {None: UNCACHED_FORMULA} | ({MISSING_VALUE: ""} if na_is_empty else {})

        def iter_sheet_rows(sheet: str) -> Iterator[list[str]]:
            for cells in workbook.iter_cell_rows(sheet):
                yield [replacements.get(text and text.strip(), text or "") for text in cells]

        return [
            TableSource(path.name, partial(iter_sheet_rows, sheet), sheet)
            for sheet in workbook.visible_sheet_names
        ]
    text = _decode_text(path.name, content)
    parse_rows = _parse_csv if multiline_cells else _parse_csv_by_line

    def iter_text_rows(delimiter: str) -> Iterator[list[str]]:
        lines: Iterator[str] = (match[0] for match in LINE_PATTERN.finditer(text))
        return parse_rows(_clear_na_cells(lines, delimiter) if na_is_empty else lines, delimiter)

    return [TableSource(path.name, partial(iter_text_rows, delimiter)) for delimiter in DELIMITERS]


def select_headerless_source(sources: Sequence[TableSource]) -> TableSource:
    """Return the source whose delimiter occurs earliest in the rows, for a list with no header."""

    def get_first_column_length(source: TableSource) -> float:
        return sum(len(cells[0]) for _, cells in source.read_first_rows()) or math.inf

    return min(sources, key=get_first_column_length)


class _HeaderCandidate(NamedTuple):
    source: TableSource
    row_index: int  # among the non-empty rows
    cells: list[str]
    key_column: int


def find_header(
    sources: Sequence[TableSource],
    column_names: Container[str],
    min_column_count: int = 2,
    *,
    companion_names: Container[str] = (),
) -> Table | None:
    """Return the table whose header is the first row with one of `column_names`, if there is one.

    The header needs `min_column_count` non-empty cells. A row that also has one of
    `companion_names` is preferred, and a title such as `Site:, North` is the last choice. In a tie,
    the widest parse is chosen.
    """
    candidates = [
        _HeaderCandidate(source, row_index, cells, column)
        for source in sources
        for row_index, (_, cells) in enumerate(source.read_first_rows())
        for column, name in enumerate(cells)
        if normalize_column_name(name) in column_names and sum(map(bool, cells)) >= min_column_count
    ]
    if not candidates:
        return None
    candidates = [
        candidate
        for candidate in candidates
        if any(normalize_column_name(name) in companion_names for name in candidate.cells)
    ] or candidates
    sheets = sorted({candidate.source.sheet for candidate in candidates})
    if len(sheets) > 1:
        raise EarmarkError(
            f"{sources[0].name} has a matching table on several sheets: {', '.join(sheets)}. "
            "Put the rows on one sheet, or hide the others."
        )

    def rank_candidate(candidate: _HeaderCandidate) -> tuple[int, ...]:
        _, row_index, cells, column = candidate
        is_title = cells[column].endswith(":") and any(name[-1:] not in ":" for name in cells)
        return is_title, row_index, -len(cells), column

    best = min(candidates, key=rank_candidate)
    header_row, *rows = islice(best.source.iter_rows(), best.row_index, None)
    header, key_column = header_row.cells, best.key_column
    if not best.source.sheet and _has_row_numbers(header, rows):
        header, key_column = ["", *header], key_column + 1
    table = build_table(best.source.name, header, rows, key_column)
    return table if best.source.sheet else replace(table, header_cell_count=len(header))


def _has_row_numbers(header: list[str], rows: Sequence[TableRow]) -> bool:
    """Return whether each row starts with a number that `header` omits, as in R's tables."""
    return (
        all(len(cells) == len(header) + 1 and cells[0].isdecimal() for _, cells in rows)
        and any(cells[-1] for _, cells in rows)
        and len({cells[0] for _, cells in rows}) == len(rows)
    )


def build_table(name: str, header: list[str], rows: Iterable[TableRow], key_column: int) -> Table:
    """Return a table of `rows` without comments and repeated headers.

    The rows are padded to equal width in place, since a copy would double the peak memory.
    """
    data_rows = [row for row in rows if row.cells != header and not is_comment(row.cells)]
    column_count = max(len(header), max((len(cells) for _, cells in data_rows), default=0))
    _check_cell_count(name, column_count * len(data_rows))
    for _, cells in data_rows:
        cells += [""] * (column_count - len(cells))
    return Table(name, header + [""] * (column_count - len(header)), data_rows, key_column)


def _check_cell_count(name: str, cell_count: int) -> None:
    if cell_count > MAX_CELL_COUNT:
        raise EarmarkError(f"{name} exceeds the limit of {MAX_CELL_COUNT:,} cells")


def _decode_text(name: str, content: bytes) -> str:
    # With no chunk to score, the first valid encoding wins. Scores misjudge short files.
    match = charset_normalizer.from_bytes(
        content, steps=1, chunk_size=0, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None or "\0" in str(match):
        raise EarmarkError(f'{name} is not a text table. Save it as "CSV UTF-8" or as .xlsx.')
    return str(match)


def _clear_na_cells(lines: Iterable[str], delimiter: str) -> Iterator[str]:
    """Remove each unquoted `MISSING_VALUE`: `csv.reader` does not tell which cells had quotes."""
    cell_pattern = re.compile(
        rf'(?<![^{delimiter}])(?:( *+(?:"[^"]*+")++)| *+{MISSING_VALUE} *+(?![^{delimiter}\r\n]))'
    )
    return (cell_pattern.sub(r"\1", line) if MISSING_VALUE in line else line for line in lines)


def _parse_csv(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """Yield the rows. Raise `csv.Error` if a lone quote, such as a ditto mark, opens a cell."""
    # Two lone quotes enclose the end of one row and the start of another.
    stray_pattern = re.compile(rf"[\r\n{delimiter}].*{delimiter}|{delimiter}.*\n", re.DOTALL)
    reader = csv.reader(chain(lines, [END_OF_FILE]), delimiter=delimiter, skipinitialspace=True)
    line_count = 0
    for cells in reader:
        is_multiline, line_count = reader.line_num > line_count + 1, reader.line_num
        if is_multiline and (END_OF_FILE in cells[-1] or any(map(stray_pattern.fullmatch, cells))):
            raise csv.Error
        if cells != [END_OF_FILE]:
            yield cells


def _parse_csv_by_line(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    for line in lines:
        if '"' in line and line.count('"') % 2 == 0:
            yield next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        else:
            yield line.split(delimiter)


def _is_markup(cells: list[str]) -> bool:
    return bool(MARKUP_PATTERN.fullmatch(cells[0])) and not any(cells[1:])


def is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("# ") and not any(cells[1:])
