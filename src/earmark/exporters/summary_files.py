"""The files of a summary: its table, its plots and its list of duplicates."""

import hashlib
import io
import logging
import pickle
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from earmark.exporters.base import WARNING_COLUMN, ExportFile, Rows, make_tsv_file
from earmark.io.filenames import append_suffix, make_portable_filename
from earmark.io.table_writer import format_cell, write_rows
from earmark.storage.export_log import ExportLog
from earmark.storage.results import ResultsDatabase
from earmark.storage.run import SummaryOptions
from earmark.utils.files import read_file_prefix

if TYPE_CHECKING:
    from earmark.plotting.activity import ActivityFigure
    from earmark.reporting.summary import SummaryTable

logger = logging.getLogger("earmark")

SUMMARY_PREFIX = "summary"  # of the names of all these files in a results directory
SUMMARY_FILENAME, PLOT_SUBDIRECTORY = "summary.tsv", "summary-pictures"
_DUPLICATES_FILENAME = "summary-duplicates.tsv"
_MAX_PLOT_COUNT = 24
_VERSION_1_COLUMNS = (
    "site",
    "date",
    "label",
    "minutes_analysed",
    "events",
    "minutes_with_detection",
    "nearest",
)
_VERSION_1_HEADER = "\t".join(_VERSION_1_COLUMNS).encode()
_VERSION_1_DEFAULT_ZONE_NAME = "the recorders' own time"
_VERSION_1_FIGURE_TEXTS = (
    "{label}: events in an hour analysed (grey: not recorded)",
    "all sites; {zone_name}",
)

# The latest summary's PNG files by a digest of their data. A review rewrites the summary after
# every few answers, which change few plots.
_plot_cache: dict[bytes, bytes] = {}


def iter_current_summary_files(results: ResultsDatabase) -> Iterator[ExportFile]:
    """Recompute the directory's summary, if it has one, and yield its files."""
    options = results.run.summary
    if options is None and _has_header(results.directory, _VERSION_1_HEADER):
        options = SummaryOptions()
    if options:
        from earmark.reporting.summary import compute_summary

        summary = compute_summary(results, options, allow_unlisted=True)
        yield from iter_summary_files(summary, results)


def iter_summary_files(summary: SummaryTable, results: ResultsDatabase) -> Iterator[ExportFile]:
    """Yield the files of `summary` for the directory of `results`."""
    labels = list_plotted_labels(summary)
    if _has_header(results.directory, _VERSION_1_HEADER + b"\n"):
        plot_directory = results.directory / PLOT_SUBDIRECTORY
        old_labels = [
            label
            for label in (summary.labels if summary.days else ())
            if (plot_directory / get_plot_filename(label)).is_file()
        ]
        _log_version_1_files(summary, results, old_labels)
        labels += [label for label in old_labels if label not in labels]  # which would become stale
    rows = (map(format_cell, row) for row in iter_summary_rows(summary))
    yield make_tsv_file(SUMMARY_FILENAME, rows)
    if summary.duplicates:
        yield make_tsv_file(_DUPLICATES_FILENAME, _iter_duplicate_rows(summary))
    for name, content in render_plots(summary, labels).items():
        yield ExportFile(f"{PLOT_SUBDIRECTORY}/{name}", partial(_write_content, content))


def iter_summary_rows(summary: SummaryTable) -> Iterator[tuple[str, ...]]:
    """Yield the table's header and rows, with unescaped text."""
    warnings = summary.label_warnings
    yield *_VERSION_1_COLUMNS, "confirmed", *([WARNING_COLUMN] if warnings else [])
    for row in summary.lines:
        yield (
            row.site,
            str(row.date or ""),
            row.label,
            f"{row.minutes_analysed:.6g}",
            _format_count(row.events),
            _format_count(row.minutes_with_detection),
            row.nearest,
            _format_count(row.confirmed),
            *([warnings.get(row.label, "")] if warnings else []),
        )


def list_plotted_labels(summary: SummaryTable) -> list[str]:
    return summary.find_most_frequent_labels(_MAX_PLOT_COUNT)


def get_plot_filename(label: str) -> str:
    return append_suffix(make_portable_filename(label), ".png")


def render_plots(summary: SummaryTable, labels: Sequence[str]) -> dict[str, bytes]:
    """Return the content of each label's PNG file, by file name."""
    global _plot_cache
    axes = summary.days, sorted(summary.sites), summary.zone_name

    @cache
    def get_figure() -> ActivityFigure:
        from earmark.plotting.activity import ActivityFigure

        return ActivityFigure(*axes)

    plots, contents_by_digest = {}, {}
    for label in labels:
        rates = summary.compute_event_rates(label)
        digest = hashlib.sha256(pickle.dumps((axes, label, rates))).digest()
        content = _plot_cache.get(digest) or get_figure().render_png(label, *rates)
        plots[get_plot_filename(label)] = contents_by_digest[digest] = content
    _plot_cache = contents_by_digest
    return plots


def _log_version_1_files(
    summary: SummaryTable, results: ResultsDatabase, labels: Sequence[str]
) -> None:
    """Log what version 1, which logged no summary, wrote for `summary` and the plots of `labels`.

    So only the files that were edited, or have other counts or options, are backed up.
    """
    rows = (map(format_cell, row[:-1]) for row in iter_summary_rows(summary))
    write_rows(table := io.BytesIO(), rows)
    contents = {SUMMARY_FILENAME: table.getvalue()}
    is_different = (results.directory / SUMMARY_FILENAME).read_bytes() != table.getvalue()
    if is_different and results.run.summary is None:
        logger.warning(
            "%s is from a release that stored no options, so it is rewritten with the default "
            "sites, time zone and labels. Run `earmark summary` to set others.",
            SUMMARY_FILENAME,
        )
    if labels:
        from earmark.plotting.activity import ActivityFigure, FigureTexts

        texts = FigureTexts(*_VERSION_1_FIGURE_TEXTS)
        zone_name = (results.run.summary or SummaryOptions()).timezone and summary.zone_name
        axes = summary.days, sorted(summary.sites), zone_name or _VERSION_1_DEFAULT_ZONE_NAME
        figure = ActivityFigure(*axes, texts)
        for label in labels:
            content = figure.render_png(label, *summary.compute_event_rates(label))
            contents[f"{PLOT_SUBDIRECTORY}/{get_plot_filename(label)}"] = content
    digests = {name: hashlib.sha256(content).digest() for name, content in contents.items()}
    ExportLog(results).stage_digests(digests, round_number=0)


def _has_header(directory: Path, header: bytes) -> bool:
    path = directory / SUMMARY_FILENAME
    return path.is_file() and read_file_prefix(path, len(header)) == header


def _iter_duplicate_rows(summary: SummaryTable) -> Rows:
    yield "filename", "same_audio_as", "minutes_not_counted", "events_not_counted"
    for filename, other_filename, minutes, event_count in summary.duplicates:
        yield format_cell(filename), format_cell(other_filename), f"{minutes:.6g}", str(event_count)


def _format_count(count: int | None) -> str:
    return "" if count is None else str(count)


def _write_content(content: bytes, file: BinaryIO) -> None:
    file.write(content)
