"""Earmark's `checked/answers.tsv`, of which only the confirmed events are ground truth."""

from dataclasses import replace

from earmark.io.event_tables.base import ParsedTable, TableContext
from earmark.io.event_tables.rows import Layout, parse_rows
from earmark.io.tables import Table

COLUMNS = "filename", "trueonset", "trueoffset", "truelabel", "answer"
CONFIRMATIONS = {"confirmed", "corrected", "added"}


def parse_table(table: Table, context: TableContext) -> ParsedTable | None:
    if not all(table.find_columns({name}) for name in COLUMNS):
        return None
    file_column, onset_column, offset_column, label_column, answer_column = (
        table.find_columns({name})[0] for name in COLUMNS
    )
    layout = Layout(
        format_name="the confirmed events of a review",
        file_column=file_column,
        onset_column=onset_column,
        end_column=offset_column,
        label_columns=(label_column,),
        other_columns=(answer_column,),
        uses_playback_time=False,
    )
    # A rejection does not show that its recording has no events.
    rows = [row for row in table.rows if row.cells[answer_column] in CONFIRMATIONS]
    return parse_rows(replace(table, rows=rows), replace(context, is_export=True), layout)
