"""OpenSoundscape's table of clips: `file`, `start_time`, `end_time`, and a 0/1 column per class."""

import logging
from dataclasses import replace
from functools import cache

import numpy as np

from earmark.io.event_tables.base import ParsedTable, StrongLabelRecord, TableContext
from earmark.io.event_tables.columns import LABEL_ROLES, find_standard_label_columns
from earmark.io.event_tables.rows import Layout, parse_rows
from earmark.io.event_tables.seconds import SecondsParser
from earmark.io.event_tables.verdicts import get_verdict_meaning
from earmark.io.tables import Table, TableRow
from earmark.io.tag_formats.column_roles import ColumnRole, classify_column
from earmark.io.tag_formats.indicator_columns import compute_boolean_fraction, parse_boolean
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.intervals import find_group_starts
from earmark.utils.text import format_truncated_list

logger = logging.getLogger("earmark")

INDEX_COLUMNS = "file", "starttime", "endtime"
NON_CLASS_ROLES = ColumnRole.METADATA, ColumnRole.SCORE, ColumnRole.FLAG, ColumnRole.FILE
MAX_CLIP_GAP_S = 0.01


def parse_table(table: Table, context: TableContext) -> ParsedTable | None:
    if not all(len(table.find_columns({name})) == 1 for name in INDEX_COLUMNS):
        return None
    label_columns = find_standard_label_columns(table)
    if context.options.label_column or any(
        classify_column(table.header[i]) in LABEL_ROLES or compute_boolean_fraction(table, i) < 1
        for i in label_columns
    ):
        return None
    file_column, onset_column, offset_column = (
        table.find_columns({name})[0] for name in INDEX_COLUMNS
    )
    class_columns = tuple(
        column
        for column, name in enumerate(table.header)
        if column not in (file_column, onset_column, offset_column)
        and name
        and not _is_metadata(table, column)
    )
    if not class_columns:
        return None
    _check_class_names(table, class_columns)

    parse_cell = cache(parse_boolean)

    def is_present(row: TableRow, column: int) -> bool:
        if (value := parse_cell(row.cells[column])) is None:
            raise EarmarkError(
                f"{table.format_cell(row, column)} must be 0 or 1. Specify "
                f"{format_option('label_column')} if the column has labels, or exclude it with "
                f"{format_option('ignore_column')}."
            )
        return value

    layout = Layout(
        format_name="an OpenSoundscape table of clips",
        file_column=file_column,
        onset_column=onset_column,
        end_column=offset_column,
        label_columns=class_columns,
    )
    parsed_table = parse_rows(
        table,
        context,
        layout,
        get_labels=lambda row: [table.header[i] for i in class_columns if is_present(row, i)],
    )
    filenames = _find_partly_listed_files(table, file_column, (onset_column, offset_column))
    if filenames:
        logger.warning(
            "%s: recordings with gaps between their clips get tags without times (%d): %s",
            table.name,
            len(filenames),
            format_truncated_list(sorted(filenames)),
        )
    records = [_remove_times(r) if r.filename in filenames else r for r in parsed_table.records]
    return replace(parsed_table, records=records)


def _is_metadata(table: Table, column: int) -> bool:
    """Return whether both the name and the values rule out a class."""
    has_booleans = table.has_values(column) and compute_boolean_fraction(table, column) == 1
    return classify_column(table.header[column]) in NON_CLASS_ROLES and not has_booleans


def _check_class_names(table: Table, class_columns: tuple[int, ...]) -> None:
    for column in class_columns:
        name = table.header[column]
        if classify_column(name) in NON_CLASS_ROLES or get_verdict_meaning(name):
            raise EarmarkError(
                f'{table.name}: the column "{name}" may not be a class. '
                f"Rename it, or exclude it with {format_option('ignore_column')}."
            )


def _find_partly_listed_files(
    table: Table, file_column: int, time_columns: tuple[int, int]
) -> set[str]:
    """Return the files with audio before or between their clips, as in a random subset of clips."""
    seconds = SecondsParser(table, time_columns)
    clips_by_file: dict[str, list[list[float]]] = {}
    for row in table.rows:
        clips = clips_by_file.setdefault(row.cells[file_column], [[0.0, 0.0]])
        clips.append([seconds.parse_cell(row, column) for column in time_columns])

    def has_gaps(clips: list[list[float]]) -> bool:
        onsets_s, offsets_s = np.transpose(sorted(clips))
        return len(find_group_starts(onsets_s, offsets_s, MAX_CLIP_GAP_S)) > 1

    return {filename for filename, clips in clips_by_file.items() if has_gaps(clips)}


def _remove_times(record: StrongLabelRecord) -> StrongLabelRecord:
    """Return a point annotation, which is only a tag. An unlisted clip is no negative."""
    if event := record.event:
        return replace(record, event=replace(event, offset_s=event.onset_s))
    return replace(record, is_unlabelled=True)
