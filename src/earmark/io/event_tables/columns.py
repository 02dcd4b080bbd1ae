"""Selects the columns of times, file names and labels by their names."""

import re
from collections.abc import Container, Sequence
from itertools import product

from earmark.io.event_tables.base import ReadOptions, TableContext
from earmark.io.event_tables.verdicts import get_verdict_meaning
from earmark.io.tables import FILE_COLUMNS, Table, is_numeric, normalize_column_name
from earmark.io.tag_formats.column_roles import (
    ColumnRole,
    classify_column,
    find_label_candidates,
    is_derived_column,
    is_species_column,
)
from earmark.io.tag_formats.indicator_columns import parse_verdict
from earmark.utils.errors import EarmarkError, format_option


def _add_time_units(*stems: str) -> set[str]:
    units = "", "s", "sec", "secs", "seconds", "inseconds", "mss", "mmss", "hmmss", "hhmmss"
    return set(map("".join, product(("", "t", "time"), stems, ("", "time"), units)))


ONSET_COLUMNS = _add_time_units("onset", "start", "begin")
OFFSET_COLUMNS = _add_time_units("offset", "end", "stop")
DURATION_COLUMNS = _add_time_units("duration", "dur", "delta") - {"delta", "deltas"}
EVENT_FILE_COLUMNS = FILE_COLUMNS | {"audiofilename", "audiopath", "infile", "segmentid"}
LOCATION_COLUMNS = ONSET_COLUMNS | OFFSET_COLUMNS | DURATION_COLUMNS | EVENT_FILE_COLUMNS

LABEL_ROLES = ColumnRole.TAGS, ColumnRole.TAG_NAME
SPECIES_COLUMNS = {"commonname", "speciescode"}  # these may be the labels beside "annotation"
SPECIES_LIST_COLUMN = "specieslist"  # a setting of BirdNET
CORRECTION_PATTERN = re.compile(r"(true|correct(ed)?|final|verified)(id|name)|correction")


def find_unique_column(table: Table, names: Container[str], content: str) -> int | None:
    """Return the column with one of `names`, if any. `content` describes it in the error."""
    columns = table.find_columns(names)
    if len(columns) > 1:
        raise EarmarkError(
            f"{table.name}: each of the columns {_format_names(table, columns)} could hold the "
            f"{content}. Exclude all but one with {format_option('ignore_column')}."
        )
    return columns[0] if columns else None


def find_file_column(table: Table, options: ReadOptions) -> int | None:
    """Return the column of file names, or None if the table's name identifies its recording."""
    if columns := table.find_columns({normalize_column_name(options.file_column or "")} - {""}):
        return columns[0]
    columns = table.find_columns(EVENT_FILE_COLUMNS)

    def rank_column(column: int) -> tuple[bool, bool]:
        return not table.has_values(column), "path" in table.header[column].casefold()

    return min(columns, key=rank_column, default=None)


def find_label_columns(
    table: Table, context: TableContext, annotation_columns: Sequence[int] | None = None
) -> tuple[int, ...]:
    """Return the column of labels, followed by any columns of secondary labels.

    `annotation_columns` are those that a format reserves for the user's annotations under any name.
    Values never select a column, but they may show that the selected one has no labels.
    """
    if not table.rows:
        return ()
    names = list(map(normalize_column_name, table.header))
    filled_columns = [column for column, name in enumerate(names) if table.has_values(column)]
    standard_columns = find_standard_label_columns(table, annotation_columns)
    if requested_name := context.options.label_column:
        if columns := table.find_columns({normalize_column_name(requested_name)}):
            return (_get_only_column(table, columns),)
        # A directory may also hold tables that have no other column to choose.
        spare_columns = annotation_columns
        if spare_columns is None:
            spare_columns = [i for i, name in enumerate(names) if name not in LOCATION_COLUMNS]
        if not standard_columns or {*spare_columns} & {*filled_columns} - {*standard_columns}:
            raise EarmarkError(
                f'{table.name} has no column "{requested_name}". '
                f"The columns are: {table.format_header()}"
            )
    secondary_columns = [
        i for i in filled_columns if classify_column(table.header[i]) is ColumnRole.FURTHER_TAGS
    ]
    if columns := [column for column in filled_columns if column in standard_columns]:
        columns += [i for i in filled_columns if _may_have_labels(table, i, columns[0])]
    else:
        columns = standard_columns[:1] + [
            column
            for column in annotation_columns or ()
            if column in filled_columns and not get_verdict_meaning(table.header[column])
        ]
    column = _get_only_column(table, sorted({*columns} - {*secondary_columns}))
    if not context.is_export and names[column] != "eventlabel":
        _check_has_labels(table, column, allow_numbers=column in standard_columns)
    return column, *secondary_columns


def find_standard_label_columns(
    table: Table, annotation_columns: Sequence[int] | None = None
) -> list[int]:
    """Return the columns whose names denote labels. The parameters are `find_label_columns`'s."""
    columns = [
        column
        for column, name in enumerate(table.header)
        if name
        and normalize_column_name(name) not in LOCATION_COLUMNS
        and not get_verdict_meaning(name)
        and (annotation_columns is None or column in annotation_columns)
    ]
    candidates = find_label_candidates(table, list(filter(table.has_values, columns)))
    # An empty column "Species" gives way to other names of species, but not to "Call Type".
    has_species_column = any(is_species_column(table.header[column]) for column in columns)
    is_certain = any(classify_column(table.header[column]) in LABEL_ROLES for column in candidates)
    if candidates and (is_certain or not has_species_column):
        return candidates
    return find_label_candidates(table, columns)


def _may_have_labels(table: Table, column: int, label_column: int) -> bool:
    """Return whether `column` could add to the labels or supersede them, as `true label` could."""
    name = normalize_column_name(table.header[column])
    if name in SPECIES_COLUMNS and column != label_column:
        is_species = is_species_column(table.header[label_column])
        return not (is_species and is_derived_column(table, column, label_column))
    has_label_name = classify_column(table.header[column]) is ColumnRole.POSSIBLE_TAGS
    return (
        (has_label_name or bool(CORRECTION_PATTERN.fullmatch(name)))
        and name != SPECIES_LIST_COLUMN
        and not get_verdict_meaning(name)
        and not all(map(is_numeric, filter(None, table.get_column(column))))
    )


def _format_names(table: Table, columns: Sequence[int]) -> str:
    return ", ".join(f'"{table.header[column]}"' for column in columns)


def _get_only_column(table: Table, label_columns: Sequence[int]) -> int:
    if len(label_columns) == 1:
        return label_columns[0]
    problem = f"has no label column among: {table.format_header()}"
    if label_columns:
        problem = f"has several possible label columns: {_format_names(table, label_columns)}"
    raise EarmarkError(f"{table.name} {problem}. Specify {format_option('label_column')}.")


def _check_has_labels(table: Table, column: int, *, allow_numbers: bool) -> None:
    """Raise if all values are booleans or numbers, which may be verdicts or measurements."""
    values = set(table.get_column(column)) - {""}
    has_booleans = None not in map(parse_verdict, values)
    if values and (has_booleans or (not allow_numbers and all(map(is_numeric, values)))):
        raise EarmarkError(
            f'{table.name} has no label column: "{table.header[column]}" has only values such as '
            f'"{min(values)}". If those are labels, specify {format_option("label_column")}.'
        )
