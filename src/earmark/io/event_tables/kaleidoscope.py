"""Kaleidoscope's tables, and BirdNET's output in that format. `OFFSET` is the event's onset."""

import logging
from dataclasses import replace

from earmark.io.event_tables.base import ParsedTable, TableContext
from earmark.io.event_tables.columns import find_label_columns
from earmark.io.event_tables.rows import Layout, parse_rows
from earmark.io.tables import Table, TableRow
from earmark.io.tag_formats.kaleidoscope import parse_manual_ids
from earmark.utils.text import format_truncated_list

logger = logging.getLogger("earmark")


def parse_table(table: Table, context: TableContext) -> ParsedTable | None:
    names = "infile", "offset", "duration"
    if not all(len(table.find_columns({name})) == 1 for name in names):
        return None
    file_column, onset_column, duration_column = (table.find_columns({name})[0] for name in names)
    is_birdnet_output = not table.find_columns({"manualid", "autoid"})
    match_columns = table.find_columns({"top1match"})
    if is_birdnet_output and match_columns and not context.options.label_column:
        options = replace(context.options, label_column=table.header[match_columns[0]])
        context = replace(context, options=options)
    layout = Layout(
        format_name="a BirdNET table" if is_birdnet_output else "a Kaleidoscope table",
        file_column=file_column,
        root_column=next(iter(table.find_columns({"indir"})), None),
        onset_column=onset_column,
        end_column=duration_column,
        has_durations=True,
        label_columns=find_label_columns(table, context),
        unused_columns=tuple(table.find_columns({"pulses", "matching", "n", "files"})),
        uses_playback_time=is_birdnet_output,
        lists_only_events=is_birdnet_output,
    )
    if is_birdnet_output:
        return parse_rows(table, context, layout)

    def get_labels(row: TableRow) -> list[str] | None:
        cells = {table.header[column]: row.cells[column] for column in layout.label_columns}
        labels, is_complete = parse_manual_ids(cells)
        return list(labels) if is_complete else None

    return _skip_unreviewed_recordings(parse_rows(table, context, layout, get_labels=get_labels))


def _skip_unreviewed_recordings(table: ParsedTable) -> ParsedTable:
    """Remove the events of each recording with an unreviewed row, which could be of any class."""
    filenames = dict.fromkeys(record.filename for record in table.records if record.is_unlabelled)
    if filenames:
        logger.warning(
            "%s: skipped recordings with unreviewed or unidentified rows (%d): %s",
            table.reading.name,
            len(filenames),
            format_truncated_list(list(filenames)),
        )
    records = [r for r in table.records if r.is_unlabelled or r.filename not in filenames]
    return replace(table, records=records)
