"""The options and results that all formats of event tables share."""

from collections.abc import Callable
from dataclasses import dataclass

from earmark.core.events import Event
from earmark.io.table_readings import TableReading
from earmark.io.tables import FileRecord


@dataclass(frozen=True, slots=True)
class StrongLabelRecord(FileRecord):
    """An event in a recording. If `event` is None, the recording is only marked as annotated.

    Attributes:
        uses_playback_time: The times include the file's time expansion.
        is_unlabelled: The row marks a sound without a label, so the recording is not known to be
            without events.
        unlabelled_event: The times of that sound, with an empty label, if they are known.
        omits_empty_recordings: The table covers several recordings, in a format that has no row
            for a recording without events.
        channel: The channel in which the row was annotated, counted from 1, if the table says so.
    """

    event: Event | None = None
    uses_playback_time: bool = False
    is_unlabelled: bool = False
    unlabelled_event: Event | None = None
    omits_empty_recordings: bool = False
    channel: int | None = None


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The user's options, and what the formats need to know about the recordings.

    Attributes:
        label_column: The name of the column of labels, if the user gave one.
        file_column: The name of the column of file names, for the tables that have it.
        ignored_columns: The names of the columns that the user excluded.
        tag_separator: The only separator between the labels in a cell, if the user gave one.
        is_recording: Returns whether a file name refers to a recording.
        get_playback_duration_s: Returns the duration of a file name's recording, including its time
            expansion, or 0 if that is unknown.
    """

    label_column: str | None = None
    file_column: str | None = None
    ignored_columns: tuple[str, ...] = ()
    tag_separator: str | None = None
    is_recording: Callable[[str], bool] = lambda filename: False
    get_playback_duration_s: Callable[[str], float] = lambda filename: 0.0


@dataclass(frozen=True)
class TableContext:
    """What is known about a table apart from its content.

    Attributes:
        options: The options for all tables.
        default_filename: The recording after which the table is named.
        is_export: Earmark wrote the table, so each cell of labels is exactly one label.
    """

    options: ReadOptions
    default_filename: str
    is_export: bool = False


@dataclass(frozen=True)
class ParsedTable:
    """A table's records, and how it was read."""

    reading: TableReading
    records: list[StrongLabelRecord]
