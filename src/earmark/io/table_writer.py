"""Writes CSV and TSV tables, with user-supplied text escaped against formula injection."""

import codecs
import re
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from earmark.utils.errors import EarmarkError
from earmark.utils.outputs import check_output, write_output

# Text that a spreadsheet would evaluate. A plain leading dash is harmless, and common in filenames.
FORMULA_PATTERN = re.compile(
    r"'*\s*([=+@]|-.*[(|!]|-[\d\s.]+[-+*/^][-+*/^\d\s.]*$)", flags=re.DOTALL
)
# `unescape_cell` removes the first apostrophe of such text, so writing must add another.
ESCAPED_QUOTE_PATTERN = re.compile(r"'+\"")
ROWS_PER_WRITE = 1024


def format_cell(text: str, delimiter: str = "\t") -> str:
    """Return `text` with an apostrophe before a formula, and in CSV quotes if required."""
    if _needs_escape(text):
        text = "'" + text
    needs_quotes = any(character in text for character in (delimiter, '"', "\r", "\n"))
    needs_quotes |= text == "NA"  # unquoted, it is R's missing value
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


@lru_cache(maxsize=4096)  # labels and paths repeat in many rows
def format_unquoted_cell(text: str) -> str:
    """Return `text` as a cell for Raven or Audacity, whose formats have no quoting."""
    text = re.sub(r"[\t\r\n]", " ", text)
    return "'" + text if _needs_escape(text) or text.startswith('"') else text


def unescape_cell(text: str) -> str:
    """Remove the apostrophe that `format_cell` or `format_unquoted_cell` added to `text`."""
    return text[1:] if text[:1] == "'" and _needs_escape(text) else text


def make_label_columns(labels: Iterable[str], reserved_columns: Container[str]) -> list[str]:
    """Return a column name for each label, suffixed if it is in `reserved_columns`."""
    return [f"{label} (label)" if label in reserved_columns else label for label in labels]


def choose_byte_order_mark(texts: Iterable[str]) -> bytes:
    """Return the UTF-8 byte order mark, or no bytes if all `texts` are ASCII.

    Excel needs the mark to decode non-ASCII text, but some other programs mishandle it.
    """
    return b"" if all(text.isascii() for text in texts) else codecs.BOM_UTF8


def check_table_path(path: Path) -> None:
    """Raise if `path` has an Excel suffix, or if the overwrite guard protects it."""
    if path.suffix.lower() in (".xls", ".xlsx"):
        raise EarmarkError(
            f'cannot write "{path}": tables are text. Use the extension .csv, which Excel opens.'
        )
    check_output(path)


def write_rows(file: BinaryIO, rows: Iterable[Iterable[str]], delimiter: str = "\t") -> None:
    """Write `rows` of already formatted cells as UTF-8."""
    lines = (delimiter.join(row) + "\n" for row in rows)
    while text := "".join(islice(lines, ROWS_PER_WRITE)):
        file.write(text.encode(errors="backslashreplace"))


def write_table(path: Path, rows: Sequence[Sequence[str]]) -> None:
    """Atomically write `rows` as CSV if `path` ends in .csv, and otherwise as TSV."""
    stream_table(path, rows, (text for row in rows for text in row))


def stream_table(path: Path, rows: Iterable[Iterable[str]], user_texts: Iterable[str]) -> None:
    """Like `write_table`, but iterate over `rows` only once.

    `user_texts` are the user-supplied strings in `rows`, which determine the byte order mark.
    """
    delimiter = "," if path.suffix.lower() == ".csv" else "\t"
    with write_output(path) as file:
        if delimiter == ",":
            file.write(choose_byte_order_mark(user_texts))
        formatted_rows = ([format_cell(text, delimiter) for text in row] for row in rows)
        write_rows(file, formatted_rows, delimiter)


def _needs_escape(text: str) -> bool:
    return bool(FORMULA_PATTERN.match(text) or ESCAPED_QUOTE_PATTERN.match(text))
