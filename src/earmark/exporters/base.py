"""The input and the output of every exporter."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO, NamedTuple

from earmark.core.events import Event
from earmark.io.table_writer import write_rows
from earmark.storage.records import RecordingResult
from earmark.storage.results import ResultsDatabase
from earmark.storage.reviewed_events import list_reviewed_events

WARNING_COLUMN = "warning"  # the last of a table, and only if a label has a warning

Rows = Iterable[Iterable[str]]  # formatted cells


class ExportFile(NamedTuple):
    """A file to export. Its content is generated when `write` is called, at most once."""

    name: str  # the path relative to the results directory
    write: Callable[[BinaryIO], None]


@dataclass(frozen=True)
class ExportSource:
    """The recordings and events to export.

    Attributes:
        results: The results database.
        confirmed_only: Select only the recordings with answers and their confirmed events.
            Exporters then omit all files except those that list these events.
    """

    results: ResultsDatabase
    confirmed_only: bool = False

    @property
    def label_warnings(self) -> Mapping[str, str]:
        """The warnings to export with the events. Confirmed events need none."""
        return {} if self.confirmed_only else self.results.run.label_warnings

    def iter_recordings(self) -> Iterator[RecordingResult]:
        if not self.confirmed_only:
            yield from self.results.iter_analyzed_recordings()
            return
        for key in sorted(self.results.answers.recording_keys):
            recording = self.results.find_recording(key)
            if recording and recording.key == key:
                yield recording

    def iter_events(
        self, *, skip_empty: bool = False
    ) -> Iterator[tuple[RecordingResult, list[Event]]]:
        """Yield each recording with its events. `skip_empty` may omit those that have none."""
        if not self.confirmed_only:
            results = self.results
            recordings = (
                results.iter_recordings_with_events() if skip_empty else self.iter_recordings()
            )
            yield from ((r, list_reviewed_events(results, r)) for r in recordings)
            return
        for recording in self.iter_recordings():
            answers = self.results.answers.get_recording_answers(recording.key)
            yield recording, answers.confirmed_events


Exporter = Callable[[ExportSource], Iterator[ExportFile]]


def make_tsv_file(name: str, rows: Rows) -> ExportFile:
    return ExportFile(name, partial(write_rows, rows=rows))
