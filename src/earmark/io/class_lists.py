"""Reads the list of a pretrained classifier's classes. A class's position is its output's index."""

import re
from contextlib import suppress
from pathlib import Path

from earmark.core.class_list import ClassList
from earmark.io.tables import (
    TABLE_SUFFIXES,
    TableRow,
    TableSource,
    is_comment,
    normalize_column_name,
    open_table_sources,
    select_headerless_source,
)
from earmark.utils.errors import EarmarkError

# Normalized column names. A class's display name comes from the earliest one.
NAME_COLUMNS = (
    "commonname comname englishname displayname scientificname sciname latinname species "
    "label labels name class classes classname category speciescode ebirdcode code"
).split()
# Beside other names, these columns hold a group such as Aves.
TAXONOMIC_RANK_COLUMNS = {"class", "category"}
INDEX_COLUMNS = ("index", "idx", "ix", "classindex")
INDEX_PATTERN = re.compile(r"\d{1,9}(\.0*)?")
PERCH_HEADER_PATTERN = re.compile(r"(inat|ebird)\d{4}[a-z\d]*")  # the name of its taxonomy
# A list's file name without its suffix: the model's name, a keyword, and possibly a language.
FILENAME_PATTERN = re.compile(r"(.*?)[-_. ]*(?:labels?|classes|class[-_]?(?:list|map|names))(.*)")
BUNDLED_LISTS = ("labels/en_us.txt", "assets/labels.csv")  # in BirdNET's and Perch's archives


def read_class_list(path: Path) -> ClassList:
    """Read one class on each row: as a name, as `Scientific name_Common name`, or as a table."""
    sources = open_table_sources(path, multiline_cells=path.suffix.lower() != ".txt")
    headers = [(header, source) for source in sources if (header := _find_header_row(source))]
    if headers:
        return _read_table(*max(headers, key=lambda candidate: len(candidate[0].cells)))
    # In a text file, a comma is part of a name, such as AudioSet's "Chirp, tweet".
    source = sources[0] if path.suffix.lower() == ".txt" else select_headerless_source(sources)
    rows = [row for row in source.iter_rows() if not is_comment(row.cells)]
    if all(row.cells[0].isdecimal() and any(row.cells[1:]) for row in rows):
        rows = [TableRow(number, cells[1:]) for number, cells in _sort_rows(source.name, rows, 0)]
    return _create_class_list(source.name, rows)


def find_class_list(weights_path: Path, class_count: int) -> ClassList:
    """Return the list beside `weights_path`, or else an empty list.

    A list that is named after the model must have `class_count` classes. One with a generic name,
    such as `labels.csv`, is otherwise taken to be an unrelated file.
    """
    model_name = weights_path.stem.lower()
    candidates = []
    for path in weights_path.parent.glob("*"):
        if path.suffix.lower() in TABLE_SUFFIXES and path.is_file():
            if match := FILENAME_PATTERN.fullmatch(path.stem.lower()):
                prefix, ending = match.groups()
                is_named = prefix and re.match(rf"{re.escape(prefix)}(?![a-z\d])", model_name)
                if is_named or not (prefix or ending):
                    candidates.append((len(prefix), ending, path))
            elif path.stem.lower() == model_name:
                candidates.append((0, "", path))
    candidates.sort(key=lambda c: (-c[0], c[1] != "", "en" not in c[1], c[2]))
    candidates += [(0, "", weights_path.parent / name) for name in BUNDLED_LISTS]
    for prefix_length, _, path in candidates:
        with suppress(*() if prefix_length else (EarmarkError,)):
            classes = read_class_list(path)
            classes.check_length(class_count, path.name)
            return classes
    return ClassList()


def _find_header_row(source: TableSource) -> TableRow | None:
    """Return the first row with a known column. Only rows without other cells can precede it."""
    for index, row in enumerate(source.read_first_rows()):
        names = list(filter(None, map(normalize_column_name, row.cells)))
        is_known = any(n in NAME_COLUMNS or PERCH_HEADER_PATTERN.fullmatch(n) for n in names)
        if is_known and (index == 0 or len(names) > 1):
            return row
    return None


def _read_table(header_row: TableRow, source: TableSource) -> ClassList:
    header = list(map(normalize_column_name, header_row.cells))
    rows = [
        TableRow(number, cells + [""] * (len(header) - len(cells)))
        for number, cells in source.iter_rows()
        if number > header_row.row_number and not is_comment(cells)
    ]
    for column in [header.index(name) for name in INDEX_COLUMNS if name in header][:1]:
        rows = _sort_rows(source.name, rows, column)
    names = [name for name in NAME_COLUMNS if name in header]
    names = [name for name in names if name not in TAXONOMIC_RANK_COLUMNS] or names
    columns = [header.index(name) for name in names] or [0]
    rows = [TableRow(number, [cells[column] for column in columns]) for number, cells in rows]
    return _create_class_list(source.name, rows)


def _sort_rows(name: str, rows: list[TableRow], column: int) -> list[TableRow]:
    """Return `rows` in the order of their indices in `column`."""
    rows_by_index: dict[int, TableRow] = {}
    for row in rows:
        text = row.cells[column]
        if (
            not INDEX_PATTERN.fullmatch(text)
            or rows_by_index.setdefault(int(float(text)), row) != row
        ):
            raise EarmarkError(
                f'{name}, row {row.row_number}: the index "{text}" is repeated or not a whole '
                "number. Number the classes in the order of the classifier's outputs."
            )
    return [row for _, row in sorted(rows_by_index.items())]


def _create_class_list(name: str, rows: list[TableRow]) -> ClassList:
    classes = []
    for row in rows:
        names = list(filter(None, row.cells))
        if not names:
            raise EarmarkError(f"{name}, row {row.row_number}: the class has no name. Add one.")
        classes.append(tuple(dict.fromkeys(names if names[1:] else _split_names(names[0]))))
    return ClassList(tuple(classes))


def _split_names(text: str) -> list[str]:
    """Split "Turdus merula_Eurasian Blackbird" and "Dog_Dog", but not Perch's "Bass_guitar"."""
    scientific_name, _, common_name = map(str.strip, text.partition("_"))
    is_pair = scientific_name and common_name and (" " in text or scientific_name == common_name)
    return [common_name, scientific_name] if is_pair else [text]
