"""Arguments and options that several commands share. Option names are always string literals."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

# Titles of the option groups in `--help`.
TABLE_PANEL = "Label tables"
EXECUTION_PANEL = "Execution"
EXPORT_PANEL = "Exported tables"

# The Python parameters whose flag is not simply their name with dashes.
_IRREGULAR_FLAGS = {
    "C": "--cost",
    "band_hz": "--band",
    "encoder_rate_hz": "--encoder-rate",
    "end_s": "--end",
    "formats": "--format",
    "frame_s": "--frame",
    "frames_per_s": "--frame-rate",
    "hop_s": "--hop",
    "rate_hz": "--rate",
    "segment_s": "--segment",
    "start_s": "--start",
}

create_flag = partial(Option, metavar="", show_default=False)  # an option that takes no value

ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="A model from `earmark train`.")]
ResultsArgument = Annotated[
    Path, Argument(metavar="OUT", help="A results directory from `earmark detect`.")
]
ResultsOption = Annotated[
    Path, Option("--out", "-o", metavar="OUT", help="The results directory to write.")
]
AudioArgument = Annotated[
    list[Path], Argument(metavar="AUDIO", help="Recordings, or directories to search for them.")
]
MediaArgument = Annotated[
    list[Path], Argument(metavar="MEDIA", help="Media files, or directories to search for them.")
]
ThresholdOption = Annotated[
    list[str] | None,
    Option(
        "--threshold",
        metavar="[LABEL=]T",
        help="Minimum event confidence from 0 to 1, for all labels or for one. Repeatable.",
    ),
]
FormatOption = Annotated[
    list[str] | None,
    Option(
        "--format",
        metavar="NAME",
        help="Also write raven, audacity, csv or parquet files. Repeatable.",
        rich_help_panel=EXPORT_PANEL,
    ),
]
InconsistentOption = Annotated[
    bool,
    create_flag(
        "--inconsistent",
        help="Report known-class events that the parent class's detector rejects.",
    ),
]
ChannelOption = Annotated[
    int | None,
    Option("--channel", metavar="N", help="Read only this channel, counted from 1."),
]
TimeExpansionOption = Annotated[
    float | None,
    Option(
        "--time-expansion",
        metavar="FACTOR",
        help="The audio plays this many times slower than real time. Default: from its metadata.",
    ),
]
TimestampFormatOption = Annotated[
    str | None,
    Option(
        "--timestamp-format",
        metavar="PATTERN",
        help="A strptime pattern for the start time in file names, such as %d.%m.%Y_%H%M.",
    ),
]
EncoderLocationOption = Annotated[
    str | None,
    Option(
        "--encoder",
        metavar="NAME_OR_PATH",
        help="The pretrained encoder that the model was trained with, if it has moved.",
    ),
]
JobsOption = Annotated[
    int | None,
    Option(
        "--jobs",
        metavar="N",
        help="Number of CPU cores to use. Default: all.",
        rich_help_panel=EXECUTION_PANEL,
    ),
]
ClusterOption = Annotated[
    str | None,
    Option(
        "--cluster",
        metavar="ADDRESS",
        help="Process the audio on the workers of this Dask scheduler.",
        rich_help_panel=EXECUTION_PANEL,
    ),
]
ReferenceTimesOption = Annotated[
    Path | None,
    Option(
        "--times",
        metavar="TABLE",
        help="Ground-truth strong labels: a Raven, Audacity or DCASE table, or a directory.",
        rich_help_panel=TABLE_PANEL,
    ),
]
IncompleteOption = Annotated[
    bool,
    create_flag(
        "--incomplete",
        help='Treat a missing tag as "not known" instead of "absent".',
        rich_help_panel=TABLE_PANEL,
    ),
]
_create_column_option = partial(Option, metavar="NAME", rich_help_panel=TABLE_PANEL)
FileColumnOption = Annotated[
    str | None, _create_column_option("--file-column", help="Column of file names in --tags.")
]
TagColumnOption = Annotated[
    list[str] | None,
    _create_column_option(
        "--tag-column", help="Column of --tags with tags, or the 0/1 column of one tag. Repeatable."
    ),
]
IgnoreColumnOption = Annotated[
    list[str] | None,
    _create_column_option(
        "--ignore-column", help="Column that does not affect the labels. Repeatable."
    ),
]
TagSeparatorOption = Annotated[
    str | None,
    Option(
        "--tag-separator",
        metavar="TEXT",
        help="The only separator between tags in a cell or in a directory's name.",
        rich_help_panel=TABLE_PANEL,
    ),
]
LabelColumnOption = Annotated[
    str | None, _create_column_option("--label-column", help="Column of labels in --times.")
]


def format_flag(parameter: str) -> str:
    """Return the command-line flag of a parameter of the Python API."""
    return _IRREGULAR_FLAGS.get(parameter, "--" + parameter.replace("_", "-"))


def parse_thresholds(values: list[str] | None) -> dict[str | None, float] | None:
    """Convert `--threshold` values to a mapping by label, in which the key None is the default."""
    parts = [text.rpartition("=") for text in values or ()]
    try:
        return {label or None: float(value) for label, _, value in parts} or None
    except ValueError:
        raise BadParameter(
            "expected a number such as 0.5, or robin=0.5", param_hint="--threshold"
        ) from None
