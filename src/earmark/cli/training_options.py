"""The options that `train` and `crossval` share."""

import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from earmark.cli.options import (
    EXECUTION_PANEL,
    ChannelOption,
    ClusterOption,
    FileColumnOption,
    IgnoreColumnOption,
    IncompleteOption,
    JobsOption,
    LabelColumnOption,
    TagColumnOption,
    TagSeparatorOption,
    TimeExpansionOption,
)
from earmark.training.config import (
    DEFAULT_METHOD,
    DEFAULT_SEED,
    DEFAULT_TEACHER_HOURS,
    BpMilConfig,
    MiSvmConfig,
    NetConfig,
    SegmentalConfig,
)

DATA_PANEL = "Training data"
OPEN_SET_PANEL = "Unknown sounds (open-set detection)"
PRETRAINED_PANEL = "Pretrained models (see earmark pretrained)"
NET_PANEL = "Method net"
SEGMENTAL_PANEL = "Methods mi-svm and bp-mil"
SVM_PANEL = "Method mi-svm"
BP_PANEL = "Method bp-mil"


def _create_option(
    panel: str, flags: str, metavar: str, description: str, default: object = None
) -> Any:
    """Return an option with the space-separated `flags`.

    `default` is only displayed. A method's options are None unless given, so that options of
    another method can be rejected.
    """
    text = description if default is None else f"{description} Default: {default}."
    return Option(*flags.split(), metavar=metavar, help=text, rich_help_panel=panel)


@dataclass(frozen=True)
class TrainingOptions:
    """Each field is a keyword parameter of `earmark.train` and `earmark.crossval`."""

    method: Annotated[
        str,
        Option(
            "--method",
            metavar="NAME",
            help="net (a convolutional network), or the baselines mi-svm and bp-mil.",
        ),
    ] = DEFAULT_METHOD
    init: Annotated[
        Path | None,
        Option(
            "--init",
            metavar="MODEL",
            help="Add the tags to this model, or fine-tune those that it has. Its other labels are "
            "kept unchanged, and its audio is not needed. Not for crossval.",
        ),
    ] = None
    seed: Annotated[
        int,
        Option("--seed", metavar="N", help="Random seed. Training on a CPU is reproducible."),
    ] = DEFAULT_SEED
    channel: ChannelOption = None
    time_expansion: TimeExpansionOption = None
    incomplete: IncompleteOption = False
    file_column: FileColumnOption = None
    tag_column: TagColumnOption = None
    ignore_column: IgnoreColumnOption = None
    tag_separator: TagSeparatorOption = None
    label_column: LabelColumnOption = None
    labels: Annotated[
        str | None,
        _create_option(
            DATA_PANEL,
            "--labels",
            "LIST",
            "The tags or teacher's classes to learn: dog,cat or a file.",
        ),
    ] = None
    max_hours: Annotated[
        float | None,
        _create_option(DATA_PANEL, "--max-hours", "HOURS", "The most tagged audio to use."),
    ] = None
    background: Annotated[
        Path | None,
        _create_option(DATA_PANEL, "--background", "DIR", "Untagged field audio from your sites."),
    ] = None
    hierarchy: Annotated[
        Path | None,
        _create_option(
            OPEN_SET_PANEL,
            "--hierarchy",
            "FILE",
            'A child,parent table or the AudioSet ontology. Adds the labels "unknown <parent>".',
        ),
    ] = None
    parent: Annotated[
        str | None,
        _create_option(
            OPEN_SET_PANEL, "--parent", "NAME", "One parent class for all tags, such as bird."
        ),
    ] = None
    cache: Annotated[
        Path | None,
        _create_option(
            EXECUTION_PANEL, "--cache", "DIR", "Keep extracted features here for reuse."
        ),
    ] = None
    jobs: JobsOption = None
    cluster: ClusterOption = None
    teacher: Annotated[
        str | None,
        _create_option(
            PRETRAINED_PANEL,
            "--teacher",
            "NAME_OR_PATH",
            "Also learn from a classifier's labels for --background and for recordings without a "
            "row. Tags are then optional. Detection does not need the classifier.",
        ),
    ] = None
    teacher_hours: Annotated[
        float | None,
        _create_option(
            PRETRAINED_PANEL,
            "--teacher-hours",
            "HOURS",
            "The most audio that the teacher labels.",
            DEFAULT_TEACHER_HOURS,
        ),
    ] = None
    encoder: Annotated[
        str | None,
        _create_option(
            PRETRAINED_PANEL,
            "--encoder",
            "NAME_OR_PATH",
            "Rescore the network's candidates with a pretrained model, also in detection.",
        ),
    ] = None
    encoder_rate_hz: Annotated[
        int | None,
        _create_option(
            PRETRAINED_PANEL,
            "--encoder-rate",
            "HZ",
            "Sample rate of an ONNX or TFLite teacher or encoder that earmark does not know.",
        ),
    ] = None
    class_list: Annotated[
        Path | None,
        _create_option(
            PRETRAINED_PANEL,
            "--class-list",
            "FILE",
            "The classes of the teacher or encoder.",
            "the list beside its weights",
        ),
    ] = None
    pooling: Annotated[
        str | None,
        _create_option(
            NET_PANEL,
            "--pooling",
            "NAME",
            "Pooling over time: log-sum-exp, max, linear-softmax, attention, or module:name.",
            NetConfig.pooling,
        ),
    ] = None
    rounds: Annotated[
        int | None,
        _create_option(NET_PANEL, "--rounds", "N", "Rounds of pseudo-labelling.", NetConfig.rounds),
    ] = None
    steps: Annotated[
        int | None,
        _create_option(NET_PANEL, "--steps", "N", "Total gradient steps.", "by the dataset's size"),
    ] = None
    device: Annotated[
        str | None,
        _create_option(NET_PANEL, "--device", "NAME", "cpu, cuda or cuda:N.", "cuda if available"),
    ] = None
    features: Annotated[
        str | None,
        _create_option(
            SEGMENTAL_PANEL,
            "--features",
            "NAME",
            "F (GMM soft counts), M (MAP-adapted means) or F+M.",
            SegmentalConfig.features,
        ),
    ] = None
    components: Annotated[
        int | None,
        _create_option(
            SEGMENTAL_PANEL, "--components", "N", "GMM components.", SegmentalConfig.components
        ),
    ] = None
    mfccs: Annotated[
        int | None,
        _create_option(SEGMENTAL_PANEL, "--mfccs", "N", "MFCCs per frame.", SegmentalConfig.mfccs),
    ] = None
    frame_s: Annotated[
        float | None,
        _create_option(
            SEGMENTAL_PANEL, "--frame", "SECONDS", "Frame length.", SegmentalConfig.frame_s
        ),
    ] = None
    hop_s: Annotated[
        float | None,
        _create_option(SEGMENTAL_PANEL, "--hop", "SECONDS", "Frame step.", SegmentalConfig.hop_s),
    ] = None
    segment_s: Annotated[
        float | None,
        _create_option(
            SEGMENTAL_PANEL,
            "--segment",
            "SECONDS",
            "Length of a segment, the instance in a bag.",
            SegmentalConfig.segment_s,
        ),
    ] = None
    overlap: Annotated[
        float | None,
        _create_option(
            SEGMENTAL_PANEL, "--overlap", "FRACTION", "Segment overlap.", SegmentalConfig.overlap
        ),
    ] = None
    relevance: Annotated[
        float | None,
        _create_option(
            SEGMENTAL_PANEL,
            "--relevance",
            "R",
            "Relevance factor of the MAP adaptation.",
            SegmentalConfig.relevance,
        ),
    ] = None
    C: Annotated[
        float | None,
        _create_option(
            SVM_PANEL, "--cost -C", "C", "Misclassification cost.", "by cross-validation"
        ),
    ] = None
    loss: Annotated[
        str | None,
        _create_option(SVM_PANEL, "--loss", "NAME", "squared_hinge or hinge.", MiSvmConfig.loss),
    ] = None
    positive_weight: Annotated[
        float | None,
        _create_option(
            SVM_PANEL,
            "--positive-weight",
            "W",
            "Class weight of positive segments.",
            "1, or more if they are rare",
        ),
    ] = None
    hidden: Annotated[
        int | None, _create_option(BP_PANEL, "--hidden", "N", "Hidden units.", BpMilConfig.hidden)
    ] = None
    learning_rate: Annotated[
        float | None,
        _create_option(
            BP_PANEL, "--learning-rate", "RATE", "Initial learning rate.", BpMilConfig.learning_rate
        ),
    ] = None
    schedule: Annotated[
        str | None,
        _create_option(
            BP_PANEL,
            "--schedule",
            "NAME",
            "Learning-rate schedule: constant or falling.",
            BpMilConfig.schedule,
        ),
    ] = None
    epochs: Annotated[
        int | None,
        _create_option(BP_PANEL, "--epochs", "N", "Number of epochs.", BpMilConfig.epochs),
    ] = None


def expand_training_options(command: Callable[..., None]) -> Callable[..., None]:
    """Expose the fields of `command`'s parameter `options: TrainingOptions` as Typer options.

    Typer has no reusable groups of options.
    """
    option_parameters = inspect.signature(TrainingOptions).parameters
    parameters = [*inspect.signature(command).parameters.values(), *option_parameters.values()]
    parameters = [parameter for parameter in parameters if parameter.name != "options"]

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        options = TrainingOptions(**{name: arguments.pop(name) for name in option_parameters})
        if ":" in (options.pooling or ""):
            sys.path.append("")  # a custom pooling module is usually in the working directory
        command(**arguments, options=options)

    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
