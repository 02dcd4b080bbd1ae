"""Writes all the exports of a results directory."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from earmark.exporters.answer_recovery import check_answers_not_lost
from earmark.exporters.base import ExportFile, ExportSource
from earmark.exporters.checked import iter_checked_files
from earmark.exporters.formats import EXPORT_FORMATS
from earmark.exporters.staging import publish_files, remove_files, stage_file
from earmark.exporters.summary_files import (
    PLOT_SUBDIRECTORY,
    iter_current_summary_files,
)
from earmark.io.filenames import RESULTS_DATABASE_FILENAME
from earmark.storage.aggregates import Aggregates, stage_aggregates
from earmark.storage.export_log import ExportLog
from earmark.storage.results import ResultsDatabase
from earmark.utils.errors import EarmarkError
from earmark.utils.files import TEMP_FILE_PATTERN

_EXPORT_SUBDIRECTORIES = ("scores", "raven", "audacity", "checked", PLOT_SUBDIRECTORY)
_PROTECTED_NAMES = ("events.tsv", "recordings.tsv", "problems.tsv", "scores")


def check_no_orphaned_exports(directory: Path) -> None:
    """Raise if `directory` has exports but no database, since a new run would overwrite them."""
    has_database = (directory / RESULTS_DATABASE_FILENAME).exists()
    if not has_database and any((directory / name).exists() for name in _PROTECTED_NAMES):
        raise EarmarkError(
            f'"{directory}" has result tables but no {RESULTS_DATABASE_FILENAME}, '
            "so they would be overwritten. Choose another output directory."
        )


def publish_exports(results: ResultsDatabase, aggregates: Aggregates) -> None:
    """Rewrite all exports, and delete obsolete files, such as a removed recording's tables.

    `aggregates` are stored in the same transaction.
    """
    check_answers_not_lost(results)
    _publish_round(results, _iter_export_files(results), "", aggregates)


def publish_subset(results: ResultsDatabase, files: Iterable[ExportFile], prefix: str) -> None:
    """Replace the exports whose relative paths start with `prefix` by those of `files` that do."""
    _publish_round(results, (file for file in files if file.name.startswith(prefix)), prefix, None)


def _publish_round(
    results: ResultsDatabase, files: Iterable[ExportFile], scope: str, aggregates: Aggregates | None
) -> None:
    """Write `files`, and delete the other exports whose relative paths start with `scope`.

    The pending changes of `results` are committed only after every file has been generated, so a
    failure changes neither the database nor any table.
    """
    directory, log = results.directory, ExportLog(results)
    _remove_temp_files(directory)
    round_number, staged_files = log.start_round(), []
    try:
        for file in files:
            staged_files.append(stage_file(directory, file.name, file.write)[0])
        if aggregates:  # staged last, since a large pending change blocks readers
            stage_aggregates(results, aggregates)
        publish_files(log, staged_files, round_number)
    except BaseException:
        for staged_file in staged_files:
            staged_file.temp_path.unlink(missing_ok=True)
        raise
    remove_files(log, log.list_obsolete_files(round_number, scope))
    log.delete_earlier_rounds(round_number, scope)


def _remove_temp_files(directory: Path) -> None:
    """Delete the temporary files of a killed process or cluster worker."""
    temp_paths = list(directory.glob(TEMP_FILE_PATTERN))
    for name in _EXPORT_SUBDIRECTORIES:
        temp_paths += (directory / name).rglob(TEMP_FILE_PATTERN)
    for temp_path in temp_paths:
        temp_path.unlink(missing_ok=True)


def _iter_export_files(results: ResultsDatabase) -> Iterator[ExportFile]:
    for format_name in results.run.formats:
        yield from EXPORT_FORMATS[format_name](ExportSource(results))
    yield from iter_checked_files(results, results.run.formats)
    yield from iter_current_summary_files(results)
