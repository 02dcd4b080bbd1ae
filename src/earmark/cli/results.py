"""The commands that use a results directory: review, export, summary and evaluate."""

import signal
import time
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import earmark
from earmark.cli.options import (
    TABLE_PANEL,
    FileColumnOption,
    FormatOption,
    IgnoreColumnOption,
    IncompleteOption,
    InconsistentOption,
    LabelColumnOption,
    ReferenceTimesOption,
    ResultsArgument,
    TagColumnOption,
    TagSeparatorOption,
    ThresholdOption,
    create_flag,
    parse_thresholds,
)
from earmark.cli.output import escape_control_characters, print_evaluation, print_path, print_tally

_create_site_option = partial(Option, rich_help_panel="Sites and time zones")
_create_bootstrap_option = partial(Option, rich_help_panel="Confidence intervals")

SitesOption = Annotated[
    str | None,
    _create_site_option(
        "--sites",
        metavar="RULE_OR_TABLE",
        help="How recordings map to sites: folder, prefix, recorder, none, or a table. "
        "Default: by directory and file name prefix.",
    ),
]
TimezoneOption = Annotated[
    str | None,
    _create_site_option(
        "--timezone",
        metavar="ZONE",
        help="Time zone for days and hours, such as Europe/London. Default: each recorder's.",
    ),
]
RecorderZoneOption = Annotated[
    str | None,
    _create_site_option(
        "--recorder-zone",
        metavar="ZONE",
        help="Time zone of timestamps that do not state one. Default: --timezone.",
    ),
]


def run_review_command(
    results_directory: ResultsArgument,
    port: Annotated[
        int | None,
        Option("--port", metavar="N", help="Local port. Default: 8327, or any free port."),
    ] = None,
    open_browser: Annotated[
        bool, create_flag("--browser/--no-browser", help="Open the page in a browser (default).")
    ] = True,
    audio_directory: Annotated[
        Path | None,
        Option("--audio", metavar="DIR", help="The recordings' directory, if they have moved."),
    ] = None,
    index_directory: Annotated[
        Path | None,
        Option(
            "--index",
            metavar="INDEX",
            help="The index in which to find similar sounds. Default: a search's, or OUT/index.",
        ),
    ] = None,
    sites: SitesOption = None,
    timezone: TimezoneOption = None,
    recorder_zone: RecorderZoneOption = None,
) -> None:
    """Confirm, correct or name events in the browser, find similar ones, and choose thresholds."""
    from earmark.review.web.browser import open_in_browser

    with (
        suppress(KeyboardInterrupt),
        earmark.reviewing(
            results_directory,
            port=port,
            audio=audio_directory,
            index=index_directory,
            sites=sites,
            timezone=timezone,
            recorder_zone=recorder_zone,
        ) as url,
    ):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        print(f"Review at {url}\nEach answer is saved immediately. Ctrl+C stops.", flush=True)
        with open_in_browser(url) if open_browser else nullcontext():
            while True:
                time.sleep(1)


def run_export_command(
    results_directory: ResultsArgument,
    thresholds: ThresholdOption = None,
    inconsistent: InconsistentOption = False,
    formats: FormatOption = None,
    restore_answers: Annotated[
        bool,
        create_flag(
            "--restore-answers", help="Restore lost answers from checked/answers.tsv first."
        ),
    ] = False,
) -> None:
    """Rewrite the tables at other thresholds or in more formats, without reading audio."""
    tally = earmark.export(
        results_directory,
        threshold=parse_thresholds(thresholds),
        formats=formats or (),
        inconsistent=inconsistent,
        restore_answers=restore_answers,
    )
    print_tally(tally, results_directory)


def run_summary_command(
    results_directory: ResultsArgument,
    table_path: Annotated[
        Path | None,
        Option(
            "--out",
            "-o",
            metavar="TABLE",
            help="Write a snapshot to this table. "
            "Default: OUT/summary.tsv, which is then kept up to date.",
        ),
    ] = None,
    labels: Annotated[
        str | None,
        Option("--labels", metavar="LIST", help="Count only these labels: dog,cat or a file."),
    ] = None,
    sites: SitesOption = None,
    timezone: TimezoneOption = None,
    recorder_zone: RecorderZoneOption = None,
) -> None:
    """Count events by site, day and label, and plot their activity over time."""
    summary = earmark.summarize(
        results_directory,
        sites=sites,
        timezone=timezone,
        recorder_zone=recorder_zone,
        labels=labels,
    )
    table_path = table_path or results_directory / "summary.tsv"
    summary.save(table_path)
    plot_directory = table_path.with_name(f"{table_path.stem}-pictures")
    plot_paths = summary.draw(plot_directory)
    zone_name = escape_control_characters(summary.zone_name)
    print_path(
        f"Sites: {len(summary.sites)}. Days: {len(summary.days)}, in {zone_name}. Table:",
        table_path,
    )
    if plot_paths:
        print_path(f"Plots ({len(plot_paths)}):", plot_directory)


def run_evaluate_command(
    results_directory: ResultsArgument,
    report_path: Annotated[
        Path | None,
        Option(
            "--out",
            "-o",
            metavar="NAME",
            help="Write NAME.json and NAME.html. Default: OUT/evaluation, or OUT/comparison.",
        ),
    ] = None,
    against: Annotated[
        Path | None,
        Option("--against", metavar="OTHER", help="Compare with another results directory."),
    ] = None,
    segment_s: Annotated[
        float, Option("--segment", metavar="SECONDS", help="Segment length of segment_auc.")
    ] = 1.0,
    tags: Annotated[
        Path | None,
        Option(
            "--tags",
            metavar="TABLE",
            help="Ground-truth weak labels. Default: the labels in --times.",
            rich_help_panel=TABLE_PANEL,
        ),
    ] = None,
    times: ReferenceTimesOption = None,
    incomplete: IncompleteOption = False,
    unlisted: Annotated[
        Literal["empty", "skip"] | None,
        Option(
            "--unlisted",
            metavar="empty|skip",
            help="Count recordings that no table lists as having no sounds, or skip them. "
            "Default: empty with only a multi-file Raven or BirdNET table, otherwise skip.",
            rich_help_panel=TABLE_PANEL,
        ),
    ] = None,
    novel: Annotated[
        str | None,
        Option(
            "--novel",
            metavar="LIST_OR_FILE",
            help="Labels outside the model's hierarchy that it should report as unknown.",
        ),
    ] = None,
    file_column: FileColumnOption = None,
    tag_column: TagColumnOption = None,
    ignore_column: IgnoreColumnOption = None,
    tag_separator: TagSeparatorOption = None,
    label_column: LabelColumnOption = None,
    group: Annotated[
        str | None,
        _create_bootstrap_option(
            "--group",
            metavar="NAME_OR_TABLE",
            help="Resample whole groups: site, day, a column of --tags, or a table of sites.",
        ),
    ] = None,
    resamples: Annotated[
        int,
        _create_bootstrap_option(
            "--resamples", metavar="N", help="Bootstrap resamples; 0 for no intervals."
        ),
    ] = 1000,
    seed: Annotated[
        int, _create_bootstrap_option("--seed", metavar="N", help="Random seed of the bootstrap.")
    ] = 0,
) -> None:
    """Compute tagging and event detection metrics against ground truth."""
    from earmark.evaluation.report import check_report_paths

    report_path = report_path or results_directory / ("comparison" if against else "evaluation")
    check_report_paths(report_path)
    evaluation = earmark.evaluate(
        results_directory,
        tags,
        times,
        against=against,
        group=group,
        incomplete=incomplete,
        unlisted=unlisted,
        novel=novel,
        segment_s=segment_s,
        resamples=resamples,
        seed=seed,
        file_column=file_column,
        tag_column=tag_column,
        ignore_column=ignore_column,
        tag_separator=tag_separator,
        label_column=label_column,
    )
    _, html_path = evaluation.save(report_path)
    print_evaluation(evaluation, html_path)
