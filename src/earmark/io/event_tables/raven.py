"""Raven's selection tables, for one file or for a sequence of files.

In a sequence, `Begin Time (s)` and `End Time (s)` count from the start of the first file, and
`File Offset (s)` is the begin time within `Begin File`.
"""

import math
import re
from bisect import bisect_left
from dataclasses import replace

from earmark.io.cell_lists import CommaMeaning
from earmark.io.event_tables.base import ParsedTable, TableContext
from earmark.io.event_tables.columns import find_file_column, find_label_columns
from earmark.io.event_tables.rows import Layout, Span, parse_rows
from earmark.io.event_tables.seconds import SecondsParser, add_seconds, is_time
from earmark.io.tables import Table, TableRow, normalize_column_name
from earmark.io.tag_formats.column_roles import ColumnRole, classify_column
from earmark.utils.errors import EarmarkError

FORMAT_NAME = "a Raven selection table"
FILE_OFFSET_TOLERANCE_S = 0.01  # Raven writes that column with fewer decimals
DURATION_TOLERANCE_S = 0.25  # between two decoders' durations of one file

# Raven's measurements end in their unit, apart from those in `NON_LABEL_PATTERN`.
UNIT_PATTERN = re.compile(
    r"\((m?s|k?Hz(/m?s)?|dB[^()]*|bits|U|frames|samples|deg|%|.?Pa[^()]*)\)$", re.IGNORECASE
)
NON_LABEL_PATTERN = re.compile(
    r"selection|view|channel|(beg|end|delta|fileoffset|pfc|snr).*|.*(hz|db|dbfs|bits|times|rel)"
    r"|.*(entropy|energy|power|freq).*|occupancy|threshold|detector|"
)


def parse_table(table: Table, context: TableContext) -> ParsedTable | None:
    if layout := find_layout(table, context, FORMAT_NAME):
        if not context.is_export:
            layout = replace(
                layout, channel_column=next(iter(table.find_columns({"channel"})), None)
            )
        return parse_selections(table, context, layout, spans_files=not context.is_export)
    return None


def _has_header(table: Table) -> bool:
    """Return whether the table has Raven's names for the times. Both contain their unit."""
    return bool(
        table.find_columns({"begintimes"}) and table.find_columns({"endtimes", "deltatimes"})
    )


def find_layout(table: Table, context: TableContext, format_name: str) -> Layout | None:
    if not _has_header(table):
        return None
    offset_columns = table.find_columns({"endtimes"})
    file_columns = _find_filled_column(table, "beginpath", "beginfile")
    file_column = file_columns[0] if file_columns else find_file_column(table, context.options)
    if not _find_filled_column(table, "fileoffsets") and file_column is not None:
        _check_single_file(table, file_column)
    annotation_columns = [
        column
        for column, name in enumerate(table.header)
        if column != file_column and _may_be_label_name(name)
    ]
    return Layout(
        format_name=format_name,
        file_column=file_column,
        onset_column=table.find_columns({"begintimes"})[0],
        end_column=(offset_columns or table.find_columns({"deltatimes"}))[0],
        has_durations=not offset_columns,
        label_columns=find_label_columns(table, context, annotation_columns),
        lists_only_events=True,
        comma_meaning=CommaMeaning.PART_OF_NAME,
    )


def parse_selections(
    table: Table, context: TableContext, layout: Layout, *, spans_files: bool
) -> ParsedTable:
    """Return the records. If `spans_files` is set, a selection may continue in the next file."""
    offset_columns = _find_filled_column(table, "fileoffsets")
    if not offset_columns:
        return parse_rows(table, context, layout)
    sequence = _FileSequence(table, context, layout, offset_columns[0])
    return parse_rows(
        table,
        context,
        replace(layout, other_columns=offset_columns + sequence.end_file_columns),
        locate_span=sequence.split_selection if spans_files else sequence.locate_selection,
    )


class _FileSequence:
    """Converts times in a sequence of files to times within each file."""

    def __init__(
        self, table: Table, context: TableContext, layout: Layout, file_offset_column: int
    ) -> None:
        self._table, self._options, self._layout = table, context.options, layout
        self._file_offset_column = file_offset_column
        time_columns = layout.onset_column, file_offset_column
        self._seconds = SecondsParser(table, time_columns)
        self.end_file_columns = _find_filled_column(table, "endpath", "endfile")
        self._starts_s: dict[str, float] = {}  # of the files in the sequence
        for row in table.rows:
            if layout.file_column is not None and all(is_time(row.cells[i]) for i in time_columns):
                onset_s, offset_s = (self._seconds.parse_cell(row, i) for i in time_columns)
                self._starts_s.setdefault(row.cells[layout.file_column], onset_s - offset_s)
        self._files = sorted((start_s, name) for name, start_s in self._starts_s.items())

    def locate_selection(self, row: TableRow, span: Span) -> list[Span]:
        """Return the selection with times from the start of the file in which it begins."""
        onset_s = self._seconds.parse_cell(row, self._file_offset_column)
        if abs(onset_s - span.onset_s) <= FILE_OFFSET_TOLERANCE_S:
            return [span]
        if self._layout.file_column is None:
            raise _make_missing_column_error(self._table, "Begin Path")
        return [Span(span.filename, onset_s, add_seconds(onset_s, span.offset_s - span.onset_s))]

    def split_selection(self, row: TableRow, sequence_span: Span) -> list[Span]:
        """Return the selection's part in each of the files that it overlaps."""
        (span,) = self.locate_selection(row, sequence_span)
        end_filename = self._get_end_filename(row, span.filename)
        if self._layout.file_column is None or end_filename == span.filename:
            return [span]
        start_s = sequence_span.onset_s - span.onset_s
        end_file_start_s = self._starts_s.get(end_filename)
        duration_s = self._options.get_playback_duration_s(span.filename)
        if not duration_s and not self._options.is_recording(end_filename):
            return [span]
        if not duration_s and end_file_start_s:  # only the end file is among the recordings
            duration_s = end_file_start_s - start_s
        excess_s = add_seconds(span.offset_s, -duration_s)
        if excess_s <= FILE_OFFSET_TOLERANCE_S:
            return [span]
        next_filename = self._find_file(start_s + duration_s)
        if not next_filename and end_file_start_s is None:
            next_filename = end_filename
        if duration_s and next_filename and end_filename in ("", next_filename):
            max_excess_s = self._options.get_playback_duration_s(next_filename) or math.inf
            if excess_s <= max_excess_s + DURATION_TOLERANCE_S:
                return [span._replace(offset_s=duration_s), Span(next_filename, 0.0, excess_s)]
        if excess_s <= DURATION_TOLERANCE_S:
            return [span]
        remedy = "Split it" if end_filename else 'Add the column "End File", or split it'
        raise EarmarkError(
            f"{self._table.format_location(row)}: cannot locate the part of the selection after "
            f'the end of "{span.filename}". {remedy} at the ends of the files.'
        )

    def _get_end_filename(self, row: TableRow, begin_filename: str) -> str:
        """Return the file in which the selection ends, spelled as `begin_filename`, or ""."""
        if not self.end_file_columns or not (text := row.cells[self.end_file_columns[0]]):
            return ""
        basename = _get_basename(begin_filename)
        if _get_basename(text) == text or basename == begin_filename:
            return begin_filename.removesuffix(basename) + _get_basename(text)
        return text

    def _find_file(self, start_s: float) -> str:
        """Return the file that starts at `start_s`, or "" unless the table lists exactly one."""
        first, last = (
            bisect_left(self._files, (start_s + margin_s,))
            for margin_s in (-DURATION_TOLERANCE_S, DURATION_TOLERANCE_S)
        )
        return self._files[first][1] if last - first == 1 else ""


def _may_be_label_name(name: str) -> bool:
    """Return whether `name` is neither a measurement nor metadata. An ID may be a species."""
    key = normalize_column_name(name)
    is_metadata = classify_column(name) in (ColumnRole.METADATA, ColumnRole.FILE, ColumnRole.SCORE)
    if is_metadata and not key.endswith(("id", "description", "title")):
        return False
    return not (UNIT_PATTERN.search(name) or NON_LABEL_PATTERN.fullmatch(key))


def _find_filled_column(table: Table, *names: str) -> tuple[int, ...]:
    """Return the first non-empty column in the order of `names`, if there is one."""
    columns = [column for name in names for column in table.find_columns({name})]
    return tuple(i for i in columns if table.has_values(i) or not table.rows)[:1]


def _check_single_file(table: Table, file_column: int) -> None:
    """Raise if Raven wrote the table for a sequence, whose times then run on across its files."""
    paths = set(table.get_column(file_column)) - {""}
    basenames = set(map(_get_basename, paths))
    for column in _find_filled_column(table, "endpath", "endfile"):
        basenames.update(map(_get_basename, filter(None, table.get_column(column))))
    is_from_raven = table.find_columns({"selection", "beginfile", "beginpath"})
    if is_from_raven and max(len(paths), len(basenames)) > 1:
        raise _make_missing_column_error(table, "File Offset (s)")


def _get_basename(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def _make_missing_column_error(table: Table, missing_column: str) -> EarmarkError:
    return EarmarkError(
        f'{table.name} covers several files, so it needs the column "{missing_column}"'
    )
