"""`earmark.summarize`, and saving its result in the results directory or elsewhere."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from earmark.datasets.sites import SitesInput, load_sites
from earmark.datasets.tags import resolve_label_names
from earmark.exporters.answer_recovery import check_answers_not_lost
from earmark.exporters.api import update_outputs
from earmark.exporters.publishing import publish_subset
from earmark.exporters.summary_files import (
    PLOT_SUBDIRECTORY,
    SUMMARY_FILENAME,
    SUMMARY_PREFIX,
    get_plot_filename,
    iter_summary_files,
    iter_summary_rows,
    list_plotted_labels,
    render_plots,
)
from earmark.io.label_lists import LabelsInput, read_label_list
from earmark.io.table_writer import check_table_path, stream_table
from earmark.reporting.summary import SummaryTable, compute_summary
from earmark.storage.aggregates import get_totals
from earmark.storage.results import ResultsDatabase, open_results
from earmark.storage.reviewed_events import count_new_labels
from earmark.storage.run import SummaryOptions
from earmark.utils.outputs import remove_output, write_output
from earmark.utils.types import PathLike

logger = logging.getLogger("earmark")


@dataclass(frozen=True)
class Summary(SummaryTable):
    """The detections of a results directory by site, day and label.

    `lines` has the rows, and `duplicates` the recordings that are not counted in full.
    """

    _directory: Path  # absolute
    _options: SummaryOptions
    _revision: object  # of the results that were counted

    def save(self, path: PathLike) -> None:
        """Write `lines` as a table. No file that a user created or edited is overwritten.

        Args:
            path: The table's path. It is CSV if the name ends in .csv, and TSV otherwise.
                summary.tsv in the results directory also gets plots, and from then on is
                rewritten with the directory's other tables.
        """
        path = Path(path)
        if self._is_in_results(path, SUMMARY_FILENAME):
            self._publish_files(SUMMARY_PREFIX)
            return
        check_table_path(path)
        stream_table(path, iter_summary_rows(self), [*self.sites, *self.labels])

    def draw(self, folder: PathLike) -> list[Path]:
        """Save heat maps of the event rate, as one PNG file for each of the most frequent labels.

        Args:
            folder: The output directory. summary-pictures in the results directory belongs to
                summary.tsv, which is then saved too.

        Returns:
            The files' paths, at most 24, in descending order of event count.
        """
        directory, labels = Path(folder), list_plotted_labels(self)
        if self._is_in_results(directory, PLOT_SUBDIRECTORY):
            self._publish_files(PLOT_SUBDIRECTORY)
        else:
            for name, content in render_plots(self, labels).items():
                with write_output(directory / name) as file:
                    file.write(content)
            for label in set(self.labels) - set(labels):  # plots from another threshold
                remove_output(directory / get_plot_filename(label))
        return [directory / get_plot_filename(label) for label in labels]

    def _is_in_results(self, path: Path, name: str) -> bool:
        return path.name == name and path.parent.resolve() == self._directory

    def _publish_files(self, prefix: str) -> None:
        """Store the options, and write the files that start with `prefix` and any stale ones."""
        with open_results(self._directory, writable=True) as results:
            if results.run.summary != self._options:
                results.stage_run(replace(results.run, summary=self._options))
                prefix = SUMMARY_PREFIX
            if _get_revision(results) == self._revision and _has_current_tables(results):
                publish_subset(results, iter_summary_files(self, results), prefix)
            else:
                update_outputs(results)


def summarize(
    out: PathLike,
    *,
    sites: SitesInput | None = None,
    timezone: str | None = None,
    recorder_zone: str | None = None,
    labels: LabelsInput | None = None,
) -> Summary:
    """Count the events of a results directory by site, day and label.

    Args:
        out: The results directory.
        sites: "folder", "prefix", "recorder", "none", a table's path, or a mapping like the table.
            By default, sites are derived from directories and file name prefixes.
        timezone: The time zone in which days are counted. By default, each recorder's zone.
        recorder_zone: The time zone of clock times that have none. By default, `timezone`.
        labels: The labels to report. By default, all.

    Returns:
        The summary, with thresholds and review answers applied.
    """
    with open_results(Path(out)) as results:
        check_answers_not_lost(results)
        if labels is not None:
            known_labels = [*results.run.labels, *count_new_labels(results)]
            labels = resolve_label_names(read_label_list(labels), known_labels)
        options = SummaryOptions(load_sites(sites), timezone, recorder_zone, labels)
        results.warn_if_unfinished()
        revision = _get_revision(results)
        table = compute_summary(results, options)
    for note in table.notes:
        logger.warning("%s", note)
    return Summary(
        **vars(table), _directory=Path(out).resolve(), _options=options, _revision=revision
    )


def _get_revision(results: ResultsDatabase) -> object:
    """Return a value that changes with the thresholds, the answers and the recordings."""
    answers_revision = results.answers.get_revision()
    return results.run.thresholds, answers_revision, results.get_recordings_revision()


def _has_current_tables(results: ResultsDatabase) -> bool:
    totals = get_totals(results)
    return (
        results.run.finished
        and totals is not None
        and totals.answers_revision == results.answers.get_revision()
    )
