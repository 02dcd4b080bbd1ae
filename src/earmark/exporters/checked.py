"""The files in `checked/`: the confirmed events and the reviewer's answers."""

from collections.abc import Iterable, Iterator

from earmark.exporters.base import ExportFile, ExportSource, Rows, make_tsv_file
from earmark.exporters.formats import EXPORT_FORMATS
from earmark.exporters.tables import BASIC_EVENT_COLUMNS, format_event_cells
from earmark.io.table_writer import format_cell
from earmark.storage.answers import ANSWERS_TABLE_NAME, AnswersDatabase
from earmark.storage.results import ResultsDatabase


def iter_checked_files(results: ResultsDatabase, formats: Iterable[str]) -> Iterator[ExportFile]:
    """If there are answers, yield their table and the confirmed events in each of `formats`."""
    if not results.answers.recording_keys:
        return
    source = ExportSource(results, confirmed_only=True)
    for format_name in formats:
        for file in EXPORT_FORMATS[format_name](source):
            yield ExportFile(f"checked/{file.name}", file.write)
    yield make_tsv_file(ANSWERS_TABLE_NAME, _iter_answer_rows(results.answers))


def _iter_answer_rows(answers: AnswersDatabase) -> Rows:
    yield *BASIC_EVENT_COLUMNS, "answer", "true_onset", "true_offset", "true_label", "queue"
    for key in sorted(answers.recording_keys):
        latest_answers = answers.get_recording_answers(key).answers.values()
        for answer in sorted(latest_answers, key=lambda answer: answer.key):
            *candidate_cells, confidence = format_event_cells(answer.candidate, format_cell)
            confirmed_cells = ["", "", ""]
            if answer.confirmed_event:
                *confirmed_cells, _ = format_event_cells(answer.confirmed_event, format_cell)
            yield (
                format_cell(key.name),
                *candidate_cells,
                confidence if answer.is_about_detection else "",
                answer.remark,
                *confirmed_cells,
                answer.queue,
            )
