"""The commands of search by example: index and search."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import earmark
from earmark.cli.options import (
    TABLE_PANEL,
    AudioArgument,
    ChannelOption,
    ClusterOption,
    FormatOption,
    IgnoreColumnOption,
    JobsOption,
    LabelColumnOption,
    ResultsOption,
    ThresholdOption,
    TimeExpansionOption,
    TimestampFormatOption,
    parse_thresholds,
)
from earmark.cli.output import (
    exit_if_problems,
    format_recording_count,
    print_path,
    print_problems,
    print_tally,
    report_resumable_interrupt,
)


def run_index_command(
    audio: AudioArgument,
    index_directory: Annotated[
        Path, Option("--out", "-o", metavar="INDEX", help="The index directory to write.")
    ],
    encoder: Annotated[
        str | None,
        Option(
            "--encoder", metavar="NAME_OR_PATH", help="Also store a pretrained model's embeddings."
        ),
    ] = None,
    encoder_rate_hz: Annotated[
        int | None,
        Option("--encoder-rate", metavar="HZ", help="The encoder's sample rate, if it is unknown."),
    ] = None,
    band_hz: Annotated[
        tuple[float, float] | None,
        Option(
            "--band",
            metavar="LOW HIGH",
            help="The frequencies to index, in Hz. Default: all that the recordings have.",
        ),
    ] = None,
    frames_per_s: Annotated[
        int | None,
        Option(
            "--frame-rate",
            metavar="N",
            help="Frames per second, from 50 to 800. Default: 100, or more for ultrasound.",
        ),
    ] = None,
    channel: ChannelOption = None,
    time_expansion: TimeExpansionOption = None,
    timestamp_format: TimestampFormatOption = None,
    jobs: JobsOption = None,
    cluster: ClusterOption = None,
) -> None:
    """Embed recordings once, for search by example, and cluster their recurring sounds.

    Run the same command again to resume after an interruption, or to add new files.
    """
    with report_resumable_interrupt():
        tally = earmark.build_index(
            audio,
            index_directory,
            encoder=encoder,
            encoder_rate_hz=encoder_rate_hz,
            band_hz=band_hz,
            frames_per_s=frames_per_s,
            channel=channel,
            time_expansion=time_expansion,
            timestamp_format=timestamp_format,
            jobs=jobs,
            cluster=cluster,
        )
    description = f"{format_recording_count(tally)} Clusters: {tally.clusters}. Index:"
    print_path(description, index_directory)
    print_problems(tally.problems, index_directory / "problems.tsv")
    exit_if_problems(len(tally.problems))


def run_search_command(
    index_directory: Annotated[
        Path, Argument(metavar="INDEX", help="An index from `earmark index`.")
    ],
    examples: Annotated[
        list[Path],
        Argument(
            metavar="EXAMPLES", help="A clip, or a directory with a subdirectory for each label."
        ),
    ],
    results_directory: ResultsOption,
    times: Annotated[
        Path | None,
        Option(
            "--times",
            metavar="TABLE",
            help="Where the examples are in EXAMPLES: a Raven, Audacity or DCASE table.",
            rich_help_panel=TABLE_PANEL,
        ),
    ] = None,
    label: Annotated[
        str | None,
        Option(
            "--label",
            metavar="NAME",
            help="The label of all examples. Default: from the directories, clips or --times.",
        ),
    ] = None,
    label_column: LabelColumnOption = None,
    ignore_column: IgnoreColumnOption = None,
    thresholds: ThresholdOption = None,
    max_events: Annotated[
        int | None,
        Option("--max-events", metavar="N", help="The most hits of each label. Default: 5,000."),
    ] = None,
    time_expansion: Annotated[
        float | None,
        Option(
            "--time-expansion",
            metavar="FACTOR",
            help="The examples play this many times slower than real time. Default: as in INDEX.",
        ),
    ] = None,
    encoder: Annotated[
        str | None,
        Option("--encoder", metavar="NAME_OR_PATH", help="The index's encoder, if it has moved."),
    ] = None,
    formats: FormatOption = None,
) -> None:
    """Find the sounds in an index that are most like the examples, and write a results directory.

    Run the command again after a review, and its answers refine the search.
    """
    tally = earmark.search_index(
        index_directory,
        examples,
        results_directory,
        times=times,
        label=label,
        label_column=label_column,
        ignore_column=ignore_column,
        threshold=parse_thresholds(thresholds),
        max_events=max_events,
        time_expansion=time_expansion,
        encoder=encoder,
        formats=formats or (),
    )
    print_tally(tally, results_directory)
