"""Terminal output and exit statuses."""

import logging
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Exit

if TYPE_CHECKING:
    from earmark import Evaluation, Tally

EXIT_ERROR = 1  # Typer uses 2 for an invalid command line, and 130 for Ctrl-C
EXIT_WITH_PROBLEMS = 3
MAX_PRINTED_PROBLEM_COUNT = 5


def escape_control_characters(text: str | Path) -> str:
    """Return the user's `text` on one line, without anything that a terminal would interpret."""
    return re.sub(
        "[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], str(text)
    )


def print_diagnostic(severity: str, message: str) -> None:
    print(f"{severity}: {escape_control_characters(message)}", file=sys.stderr)


def print_path(description: str, path: Path) -> None:
    print(description, escape_control_characters(path))


@contextmanager
def report_resumable_interrupt() -> Iterator[None]:
    """Say how to resume if Ctrl-C interrupts the block."""
    try:
        yield
    except KeyboardInterrupt:
        print_diagnostic(
            "stopped", "finished recordings are saved. Run the command again to resume."
        )
        raise


class ConsoleLogHandler(logging.Handler):
    """Prints warnings to standard error, and other records to standard output."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            print(escape_control_characters(record.getMessage()), flush=True)
        else:
            print_diagnostic("warning", record.getMessage())


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Align the first column left and the others right. Cells beyond `header` are unaligned."""
    from rich.cells import cell_len, set_cell_size

    lines = [[escape_control_characters(cell) for cell in row] for row in (header, *rows)]
    name_width, *widths = (max(cell_len(line[i]) for line in lines) for i in range(len(header)))
    for name, *cells in lines:
        aligned_cells = [*map(str.rjust, cells, widths, strict=False), *cells[len(widths) :]]
        print("  ".join([set_cell_size(name, name_width), *aligned_cells]).rstrip())


def print_evaluation(evaluation: Evaluation, report_path: Path) -> None:
    from earmark.evaluation.report import format_estimate

    metric_names = evaluation.per_label_metrics
    # Tagging metrics and event metrics get separate tables.
    split_index = metric_names.index("events") if "events" in metric_names else len(metric_names)
    for columns in filter(None, (metric_names[:split_index], metric_names[split_index:])):
        rows = [
            [label, *(format_estimate(name, metrics[name]) for name in columns)]
            for label, metrics in evaluation.labels.items()
        ]
        print_table(["label", *columns], rows)
        print()
    _print_overall_metrics(evaluation)
    if evaluation.score_source == "candidates":
        print(
            "\nSegment AUC and PSDS use the candidate events. "
            "To use frame scores, run detect with --scores."
        )
    path_text = escape_control_characters(report_path)
    print(f"\nRecordings: {evaluation.recording_count}. Report: {path_text}, and .json")


def _print_overall_metrics(evaluation: Evaluation) -> None:
    from earmark.evaluation.report import format_estimate, format_interval

    against, difference = evaluation.against, evaluation.difference
    compared_columns = [*evaluation.run_names, "difference"] if difference else [""]
    header, rows = ["overall", *compared_columns, "95% interval"], []
    for name, estimate in evaluation.overall.items():
        row = [name, format_estimate(name, estimate)]
        if against and difference and name in difference.overall:
            delta = difference.overall[name]
            row.append(format_estimate(name, against.overall[name]))
            row.append(format_estimate(name, delta, signed=True))
            row.append(format_interval(name, delta, signed=True))
            if delta and delta.excludes_zero:
                row.append("clear")
        else:
            row.append(format_interval(name, estimate))
        rows.append(row + [""] * (len(header) - len(row)))
    print_table(header, rows)


def format_recording_count(tally: Tally) -> str:
    earlier_count = tally.recordings - tally.new
    earlier_text = f"; {earlier_count} analysed earlier" if earlier_count else ""
    return f"Recordings: {tally.recordings} ({tally.audio_s / 60:.1f} min{earlier_text})."


def print_tally(tally: Tally, results_directory: Path) -> None:
    description = f"{format_recording_count(tally)} Events: {tally.events}. Results:"
    print_path(description, results_directory)
    if tally.unknown:
        cluster_text = f", in {tally.clusters} clusters: see clusters.tsv" if tally.clusters else ""
        print(f"Unknown events: {tally.unknown}{cluster_text}")
    print_problems(tally.problems, results_directory / "problems.tsv")


def print_problems(problems: Mapping[str, str], table_path: Path) -> None:
    """Print the first `problems`, which are keyed by file name, their count and `table_path`."""
    for name, problem in list(problems.items())[:MAX_PRINTED_PROBLEM_COUNT]:
        print_diagnostic("warning", f"{name}: {problem}")
    if problems:
        print_diagnostic("warning", f"files with problems: {len(problems)}; see {table_path}")


def exit_if_problems(problem_count: int) -> None:
    if problem_count:
        raise Exit(EXIT_WITH_PROBLEMS)
