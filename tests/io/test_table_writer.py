import csv
import io

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from earmark import EarmarkError
from earmark.io.table_writer import (
    check_table_path,
    format_cell,
    format_unquoted_cell,
    unescape_cell,
    write_table,
)


@given(st.text("'\"=+-@(1a ,\t\n鳥", max_size=6), st.sampled_from(",\t"))
@example("'\"", ",")
def test_format_cell_escapes_formulas_and_round_trips(text, delimiter):
    (row,) = csv.reader(io.StringIO(format_cell(text, delimiter) + delimiter), delimiter=delimiter)
    assert not row[0].lstrip().startswith(("=", "+", "@"))
    assert unescape_cell(row[0]) == text


@given(st.text("'\"=+-@(1a ,鳥", max_size=6))
@example("'\"")
def test_format_unquoted_cell_escapes_formulas_and_round_trips(text):
    cell = format_unquoted_cell(text)
    assert not cell.lstrip().startswith(("=", "+", "@"))
    assert not cell.startswith('"')
    assert unescape_cell(cell) == text


@pytest.mark.parametrize(
    ("filename", "text", "expected"),
    [
        ("a.csv", "x,y", 'a,"x,y"\n'),
        ("a.CSV", "é", "\ufeffa,é\n"),
        ("a.tsv", "é,y", "a\té,y\n"),
    ],
)
def test_write_table_selects_delimiter_and_byte_order_mark(tmp_path, filename, text, expected):
    write_table(tmp_path / filename, [("a", text)])
    assert (tmp_path / filename).read_bytes() == expected.encode()


def test_check_table_path_rejects_edited_table_and_excel_suffix(tmp_path):
    path = tmp_path / "a.csv"
    check_table_path(path)
    write_table(path, [("site", "label"), ("é", "wren")])
    check_table_path(path)
    path.write_bytes(path.read_bytes().replace(b"wren", b"rook"))
    with pytest.raises(EarmarkError, match="exists"):
        check_table_path(path)
    with pytest.raises(EarmarkError, match=r"\.csv"):
        check_table_path(tmp_path / "a.xlsx")
