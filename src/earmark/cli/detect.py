"""The commands that run a model: detect, listen and plot."""

import json
import math
import signal
import threading
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import earmark
from earmark.cli.options import (
    EXPORT_PANEL,
    AudioArgument,
    ChannelOption,
    ClusterOption,
    EncoderLocationOption,
    FormatOption,
    InconsistentOption,
    JobsOption,
    ModelArgument,
    ResultsOption,
    ThresholdOption,
    TimeExpansionOption,
    TimestampFormatOption,
    create_flag,
    parse_thresholds,
)
from earmark.cli.output import (
    exit_if_problems,
    print_diagnostic,
    print_path,
    print_tally,
    report_resumable_interrupt,
)

if TYPE_CHECKING:
    from earmark import Event

_create_input_option = partial(Option, rich_help_panel="Raw samples and capture devices")


def run_detect_command(
    model_path: ModelArgument,
    audio: AudioArgument,
    results_directory: ResultsOption,
    thresholds: ThresholdOption = None,
    inconsistent: InconsistentOption = False,
    channel: ChannelOption = None,
    time_expansion: TimeExpansionOption = None,
    timestamp_format: TimestampFormatOption = None,
    encoder: EncoderLocationOption = None,
    formats: FormatOption = None,
    scores: Annotated[
        bool,
        create_flag("--scores", help="Also write frame scores.", rich_help_panel=EXPORT_PANEL),
    ] = False,
    reviewed: Annotated[
        list[Path] | None,
        Option(
            "--reviewed",
            metavar="EARLIER",
            help="Copy and apply the review answers of another results directory. Repeatable.",
            rich_help_panel=EXPORT_PANEL,
        ),
    ] = None,
    jobs: JobsOption = None,
    cluster: ClusterOption = None,
) -> None:
    """Detect events in recordings, and write their onsets and offsets to a results directory.

    Run the same command again to resume after an interruption, or to add new files.
    """
    with report_resumable_interrupt():
        tally = earmark.load(model_path, encoder).detect_all(
            audio,
            results_directory,
            scores=scores,
            formats=formats or (),
            threshold=parse_thresholds(thresholds),
            inconsistent=inconsistent,
            reviewed=reviewed or (),
            channel=channel,
            time_expansion=time_expansion,
            timestamp_format=timestamp_format,
            jobs=jobs,
            cluster=cluster,
        )
    print_tally(tally, results_directory)
    exit_if_problems(len(tally.problems))


def run_listen_command(
    model_path: ModelArgument,
    source: Annotated[
        str,
        Argument(
            metavar="SOURCE",
            help="- for standard input, a file, a capture device such as alsa:default, or a URL.",
        ),
    ],
    thresholds: ThresholdOption = None,
    inconsistent: InconsistentOption = False,
    channel: ChannelOption = None,
    encoder: EncoderLocationOption = None,
    sample_format: Annotated[
        str | None,
        _create_input_option(
            "--raw", metavar="FORMAT", help="Read headerless PCM in this format, such as s16le."
        ),
    ] = None,
    rate_hz: Annotated[
        int | None, _create_input_option("--rate", metavar="HZ", min=1, help="Sample rate.")
    ] = None,
    channel_count: Annotated[
        int | None,
        _create_input_option("--channels", metavar="N", min=1, help="Number of channels."),
    ] = None,
) -> None:
    """Detect events in live audio, and print each as a line of JSON when it ends."""
    from earmark.exporters.api import check_inconsistent_option

    model = earmark.load(model_path, encoder).with_threshold(parse_thresholds(thresholds))
    check_inconsistent_option(model.parents, inconsistent)
    stop_event, problem_count = threading.Event(), 0
    for signal_number in signal.SIGINT, signal.SIGTERM:  # flush the buffered audio before exiting
        signal.signal(signal_number, lambda *_: stop_event.set())

    def report_problem(message: str) -> None:
        nonlocal problem_count
        problem_count += 1
        print_diagnostic("warning", message)

    for event in model.listen(
        source,
        rate_hz,
        raw=sample_format,
        channels=channel_count,
        channel=channel,
        stop=stop_event,
        on_problem=report_problem,
    ):
        print(_format_event_json(event, inconsistent), flush=True)
    exit_if_problems(problem_count)


def _format_event_json(event: Event, include_inconsistent: bool) -> str:
    from earmark.exporters.tables import get_remark

    fields = {
        "onset": round(event.onset_s, 6),
        "offset": round(event.offset_s, 6),
        "event_label": event.label,
        "confidence": round(event.confidence, 4),
        "reported_at": datetime.now().astimezone().isoformat(timespec="milliseconds"),
        "general": event.general and round(event.general, 4),
        "specific": event.specific and round(event.specific, 4),
        "nearest": event.nearest,
        "remark": get_remark(event) or None,
        "inconsistent": event.inconsistent if include_inconsistent else None,
    }
    return json.dumps({name: value for name, value in fields.items() if value is not None})


def run_plot_command(
    model_path: ModelArgument,
    audio: Annotated[Path, Argument(metavar="AUDIO", help="One recording.")],
    image_path: Annotated[
        Path,
        Option("--out", "-o", metavar="IMAGE", help="The PNG, SVG, PDF or JPEG file to write."),
    ],
    start_s: Annotated[
        float, Option("--start", metavar="SECONDS", help="Start of the plotted time range.")
    ] = 0.0,
    end_s: Annotated[
        float,
        Option(
            "--end", metavar="SECONDS", help="End of the plotted time range.", show_default=False
        ),
    ] = math.inf,
    thresholds: ThresholdOption = None,
    channel: ChannelOption = None,
    time_expansion: TimeExpansionOption = None,
    encoder: EncoderLocationOption = None,
) -> None:
    """Plot a recording's spectrogram, frame scores and events."""
    model = earmark.load(model_path, encoder).with_threshold(parse_thresholds(thresholds))
    model.plot(
        audio,
        image_path,
        start_s=start_s,
        end_s=end_s,
        channel=channel,
        time_expansion=time_expansion,
    )
    print_path("Saved", image_path)
