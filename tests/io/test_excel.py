import tracemalloc
import zipfile

import openpyxl
import pytest

from earmark import EarmarkError
from earmark.io import tables

MULTI_HOT_ROWS = [
    ["May"],
    [],
    ["File", "cat", "dog"],
    ["a.wav", 1, True],
    ["b", 0, 1.0],
    ["site/c.wav"],
]
MULTI_HOT_TAGS = {"a.wav": {"cat", "dog"}, "b.wav": {"dog"}, "site/c.wav": set()}


@pytest.fixture
def workbook_path(tmp_path):
    return tmp_path / "tags.xlsx"


def create_workbook(**rows_by_sheet):
    workbook = openpyxl.Workbook()
    for title, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return workbook


def test_table_is_found_among_other_sheets(load_tags, workbook_path):
    create_workbook(notes=[["nothing", "here"]], tags=MULTI_HOT_ROWS).save(workbook_path)
    assert load_tags(workbook_path) == MULTI_HOT_TAGS


def test_cells_are_read_as_text(load_tags, workbook_path):
    rows = [["file", "tag"], ["a.wav", "007"], ["a.wav", "NA"], ["a.wav", 7], ["a.wav", 1.5]]
    create_workbook(tags=rows).save(workbook_path)
    assert load_tags(workbook_path) == {"a.wav": {"007", "7", "1.5"}}


def save_formula_workbook(path, cell_xml):
    """Save a table whose cell B3 is `cell_xml`, since openpyxl cannot write a formula's result."""
    create_workbook(tags=[["file", "tags"], ["a.wav", "dog"], ["b.wav", 7]]).save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(b'<c r="B3" t="n"><v>7</v></c>', cell_xml))


@pytest.mark.parametrize("result_xml", [b"", b"<v />", b"<v></v>", b"<v>0</v>"])
def test_uncached_formula_is_rejected(load_tags, workbook_path, result_xml):
    save_formula_workbook(workbook_path, b'<c r="B3"><f>B2</f>%b</c>' % result_xml)
    with pytest.raises(EarmarkError, match=r"row 3: .* formula in column 2"):
        load_tags(workbook_path)


@pytest.mark.parametrize(("result", "expected"), [(b"dog", {"dog"}), (b"", set())])
def test_cached_result_of_formula_is_read(load_tags, workbook_path, result, expected):
    save_formula_workbook(workbook_path, b'<c r="B3" t="str"><f>B2</f><v>%b</v></c>' % result)
    assert load_tags(workbook_path) == {"a.wav": {"dog"}, "b.wav": expected}


def test_row_numbers_count_empty_rows(load_tags, workbook_path):
    create_workbook(tags=[*MULTI_HOT_ROWS, [], ["b", 0, 2]]).save(workbook_path)
    with pytest.raises(EarmarkError, match='row 8: "2"'):
        load_tags(workbook_path)


def test_second_matching_sheet_is_rejected_unless_hidden(load_tags, workbook_path):
    workbook = create_workbook(may=MULTI_HOT_ROWS, june=MULTI_HOT_ROWS)
    workbook.save(workbook_path)
    with pytest.raises(EarmarkError, match="several sheets: june, may"):
        load_tags(workbook_path)
    workbook["may"].sheet_state = "hidden"
    workbook.save(workbook_path)
    assert load_tags(workbook_path) == MULTI_HOT_TAGS


def test_merged_cell_applies_to_each_of_its_rows(load_tags, workbook_path):
    rows = [["May"], ["file", "tag"], ["a.wav", "dog"], ["b.wav"], ["site/c.wav"]]
    workbook = create_workbook(tags=rows)
    for cell_range in "A1:B1", "B3:B4":
        workbook["tags"].merge_cells(cell_range)
    workbook.save(workbook_path)
    assert load_tags(workbook_path) == {"a.wav": {"dog"}, "b.wav": {"dog"}, "site/c.wav": set()}


def test_truncated_workbook_is_rejected(load_tags, workbook_path):
    create_workbook(tags=MULTI_HOT_ROWS).save(workbook_path)
    workbook_path.write_bytes(workbook_path.read_bytes()[:900])
    with pytest.raises(EarmarkError, match=r"Save it as \.xlsx"):
        load_tags(workbook_path)


def test_workbook_over_size_limit_when_uncompressed_is_rejected(
    load_tags, workbook_path, monkeypatch
):
    create_workbook(tags=[["filename", "tags"]] * 500).save(workbook_path)
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 2 * workbook_path.stat().st_size)
    with pytest.raises(EarmarkError, match="uncompressed"):
        load_tags(workbook_path)


def test_memory_does_not_grow_with_area_of_sparse_sheet(workbook_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD5000"] = "x"
    workbook.save(workbook_path)
    (source,) = tables.open_table_sources(workbook_path)
    tracemalloc.start()
    try:
        row_numbers = [row.row_number for row in source.iter_rows()]
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert row_numbers == [1, 5000]
    assert peak_bytes < 10_000_000
