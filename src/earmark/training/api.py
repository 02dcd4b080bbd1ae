"""`earmark.train`. Options and annotations are validated before any slow import."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, assert_never

from earmark.audio.discovery import AudioInput
from earmark.datasets.loading import TagsInput
from earmark.datasets.sites import SitesInput
from earmark.datasets.strong_labels import TimesInput
from earmark.datasets.taxonomy import HierarchyInput
from earmark.inference.model import Model
from earmark.io.label_lists import LabelsInput
from earmark.training.config import (
    DEFAULT_METHOD,
    DEFAULT_SEED,
    MAX_SEED,
    BpMilConfig,
    ExecutorConfig,
    MethodConfig,
    MiSvmConfig,
    NetConfig,
    Pooling,
    build_method_config,
)
from earmark.training.dataset import TrainingDataset
from earmark.training.feature_cache import FeatureCache, open_feature_cache
from earmark.training.initial_model import InitialModel, load_initial_model
from earmark.training.loading import DatasetConfig, load_training_dataset
from earmark.training.result import TrainingResult
from earmark.utils.errors import EarmarkError, check_range, format_option
from earmark.utils.imports import require_extra
from earmark.utils.threads import resolve_job_count
from earmark.utils.types import PathLike

_TrainFunction = Callable[[TrainingDataset, FeatureCache, ExecutorConfig, int], TrainingResult]


def train(
    audio: PathLike | Sequence[AudioInput],
    tags: TagsInput | None = None,
    *,
    times: TimesInput | None = None,
    reviewed: PathLike | Iterable[PathLike] = (),
    group: SitesInput | None = None,
    hierarchy: HierarchyInput | None = None,
    parent: str | None = None,
    rate_hz: int | None = None,
    background: AudioInput | Sequence[AudioInput] | None = None,
    teacher: PathLike | None = None,
    teacher_hours: float | None = None,
    class_list: PathLike | None = None,
    incomplete: bool = False,
    labels: LabelsInput | None = None,
    max_hours: float | None = None,
    channel: int | None = None,
    time_expansion: float | None = None,
    file_column: str | None = None,
    tag_column: str | Sequence[str] | None = None,
    ignore_column: str | Sequence[str] | None = None,
    tag_separator: str | None = None,
    label_column: str | None = None,
    method: str = DEFAULT_METHOD,
    init: PathLike | Model | None = None,
    seed: int = DEFAULT_SEED,
    cache: PathLike | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    pooling: str | Pooling | None = None,
    rounds: int | None = None,
    steps: int | None = None,
    device: str | None = None,
    encoder: PathLike | None = None,
    encoder_rate_hz: int | None = None,
    features: str | None = None,
    components: int | None = None,
    mfccs: int | None = None,
    frame_s: float | None = None,
    hop_s: float | None = None,
    segment_s: float | None = None,
    overlap: float | None = None,
    relevance: float | None = None,
    C: float | None = None,
    loss: str | None = None,
    positive_weight: float | None = None,
    hidden: int | None = None,
    learning_rate: float | None = None,
    schedule: str | None = None,
    epochs: int | None = None,
) -> Model:
    """Train a sound event detector for every tag.

    `pooling` and the later options apply only to the methods in parentheses. For those options,
    None selects the default of the method's class in `earmark.training.config`.

    Args:
        audio: A directory, or a list of files or arrays.
        tags: The weak labels: a table's path, a mapping from file name to tags, or a list with
            each recording's tags. By default they come from `times`, or else from the names of the
            subdirectories of `audio`.
        times: Strong labels for some or all recordings: a table, a directory of tables, or a
            mapping from file name to events.
        reviewed: Results directories whose review answers are used as further annotations. Tags
            are then optional.
        group: The key whose recordings are held out together: a column of `tags`, "site", "day",
            a table of sites, or "none". By default, it is inferred from the columns of `tags`, the
            recorders' metadata and the paths.
        hierarchy: The class hierarchy for detecting unknown classes: the path of a table or of the
            AudioSet ontology, or links such as ("wren", "bird").
        parent: Instead of `hierarchy`, one parent class of which all tags are subclasses.
        rate_hz: The sample rate of arrays.
        background: Untagged audio from the sites where the model will be used.
        teacher: A pretrained classifier, by name or path. It labels `background` and the recordings
            that have no annotation, and the network learns from those too. Tags are then optional.
        teacher_hours: The maximum duration of audio that `teacher` labels. By default, 3.
        class_list: The file with the classes of `teacher`, or else of `encoder`, if not beside it.
        incomplete: Whether a missing tag or event means "unknown" rather than "absent".
        labels: The tags to train on, and any further classes of `teacher`. By default, all tags or,
            if there are none, the classes that `teacher` detects most often.
        max_hours: The maximum total duration of tagged audio to use.
        channel: The only channel to read, counted from 1.
        time_expansion: The factor by which the recordings were slowed down. By default, it comes
            from each file's metadata.
        file_column: The column of file names in `tags` or `times`, if it is not recognized.
        tag_column: One or more columns of `tags`, if they are not recognized. Each has the names
            of tags, or is the 0/1 column of one tag.
        ignore_column: One or more columns of `tags` or `times` that do not affect the labels.
        tag_separator: The only text that separates the tags in a cell or in a directory's name.
        label_column: The column of labels in `times`, if it is not recognized.
        method: "net", or "mi-svm" or "bp-mil" of Kumar and Raj 2016.
        init: A model of the method "net", or its path, to continue from. New tags are added to it,
            its labels that are tagged are fine-tuned, and its other labels are kept unchanged.
        seed: The random seed. On a CPU, the same seed gives the same model.
        cache: A directory that keeps the extracted features, for an interrupted or repeated
            training. By default, a temporary directory is used.
        jobs: The number of cores to use. By default, all.
        cluster: The address of a Dask scheduler, whose workers then extract the features.
        pooling: (net) "log-sum-exp", "max", "linear-softmax", "attention", "module:name", or a
            function or module that reduces logits (bags, labels, frames) to (bags, labels).
        rounds: (net) The number of rounds of pseudo-labelling and retraining.
        steps: (net) The total number of gradient steps. By default, it grows with the dataset.
        device: (net) "cpu", "cuda" or "cuda:N". By default, CUDA if it is available.
        encoder: (net) A pretrained encoder: a Hugging Face model, or an ONNX or TFLite file.
        encoder_rate_hz: (net) The sample rate of `encoder`, or else of `teacher`, if unknown.
        features: (mi-svm, bp-mil) The segment features: "F" (eq. 11), "M" (eq. 14) or "F+M".
        components: (mi-svm, bp-mil) The number of components of the Gaussian mixture.
        mfccs: (mi-svm, bp-mil) The number of cepstral coefficients per frame.
        frame_s: (mi-svm, bp-mil) The duration of a frame.
        hop_s: (mi-svm, bp-mil) The interval between frames.
        segment_s: (mi-svm, bp-mil) The duration of a segment, which is one instance of a bag.
        overlap: (mi-svm, bp-mil) The fraction by which consecutive segments overlap.
        relevance: (mi-svm, bp-mil) The relevance factor r of the MAP adaptation in eq. 14.
        C: (mi-svm) The SVM's cost parameter. By default, it is selected by cross-validation.
        loss: (mi-svm) "squared_hinge" or "hinge".
        positive_weight: (mi-svm) The cost of a positive segment, relative to `C`. By default 1, or
            more if there are few positive segments.
        hidden: (bp-mil) The number of hidden units for each label.
        learning_rate: (bp-mil) The initial learning rate.
        schedule: (bp-mil) The learning-rate schedule: "constant" or "falling".
        epochs: (bp-mil) The number of passes over the recordings.

    Returns:
        The model, with its validation `report` and the `doubts` about the given tags.

    Raises:
        EarmarkError: If an input is invalid, or an option belongs to another method.
    """
    config = parse_training_arguments(locals())
    initial_model = None if init is None else load_initial_model(init)
    with open_feature_cache(cache, config.executor) as feature_cache:
        dataset = prepare_training(config, feature_cache)
        initial = InitialModel.from_dataset(initial_model, dataset) if initial_model else None
        return train_model(config.method, dataset, feature_cache, config.executor, seed, initial)


def read_tags(
    audio: PathLike | Sequence[AudioInput],
    tags: TagsInput | None = None,
    *,
    times: TimesInput | None = None,
    reviewed: PathLike | Iterable[PathLike] = (),
    hierarchy: HierarchyInput | None = None,
    parent: str | None = None,
    rate_hz: int | None = None,
    background: AudioInput | Sequence[AudioInput] | None = None,
    teacher: PathLike | None = None,
    teacher_hours: float | None = None,
    class_list: PathLike | None = None,
    encoder_rate_hz: int | None = None,
    incomplete: bool = False,
    labels: LabelsInput | None = None,
    max_hours: float | None = None,
    channel: int | None = None,
    time_expansion: float | None = None,
    file_column: str | None = None,
    tag_column: str | Sequence[str] | None = None,
    ignore_column: str | Sequence[str] | None = None,
    tag_separator: str | None = None,
    label_column: str | None = None,
    seed: int = DEFAULT_SEED,
    jobs: int | None = None,
) -> dict[str, list[str]]:
    """Return the sorted tags that `train` would learn from, by recording name, without training.

    The parameters are those of `train`. A recording that it would skip is omitted. With `teacher`,
    the model-labelled segments follow the tagged recordings.
    """
    config = _build_dataset_config({**locals(), "group": "none"})
    check_range("seed", seed, 0, MAX_SEED)
    executor = ExecutorConfig(resolve_job_count(jobs))
    with open_feature_cache(None, executor) as cache:
        dataset = load_training_dataset(config, cache, executor, seed)
    tags_by_name = {recording.name: sorted(bag.tags) for recording, bag in dataset.bags.items()}
    for bag in dataset.teacher_bags.values():
        tags_by_name[f"{bag.recording.name} (model-labelled)"] = sorted(bag.tags)
    return tags_by_name


@dataclass(frozen=True)
class TrainingConfig:
    """The validated arguments of `train`, except `cache` and `init`."""

    dataset: DatasetConfig
    method: MethodConfig
    executor: ExecutorConfig
    seed: int


def parse_training_arguments(arguments: Mapping[str, Any]) -> TrainingConfig:
    """Validate `arguments`, which has every parameter of `train` by name. No file is read."""
    method_config = build_method_config(arguments["method"], arguments)
    check_range("seed", arguments["seed"], 0, MAX_SEED)
    dataset_config = _build_dataset_config(arguments)
    net_only_options = {
        "hierarchy": dataset_config.hierarchy is not None,
        "parent": dataset_config.parent is not None,
        "reviewed": bool(dataset_config.reviewed),
        "incomplete": dataset_config.incomplete,
        "teacher": dataset_config.teacher is not None,
        "init": arguments["init"] is not None,
    }
    for option, is_set in net_only_options.items():
        if is_set and not isinstance(method_config, NetConfig):
            raise EarmarkError(
                f"{format_option(option)} requires the method net, not {arguments['method']}"
            )
    for option in "hierarchy", "parent", "encoder":
        if arguments["init"] is not None and arguments[option] is not None:
            raise EarmarkError(
                f"{format_option(option)} needs the audio of all labels, so it cannot be combined "
                f"with {format_option('init')}. Omit one of them."
            )
    for option in "encoder_rate_hz", "class_list":
        if arguments[option] is not None and not (arguments["encoder"] or arguments["teacher"]):
            raise EarmarkError(
                f"{format_option(option)} requires {format_option('encoder')} or "
                f"{format_option('teacher')}"
            )
    sources = {os.fspath(arguments[name]) for name in ("teacher", "encoder") if arguments[name]}
    if len(sources) == 2 and isinstance(method_config, NetConfig):  # an option fits only one model
        dataset_config = replace(dataset_config, encoder_rate_hz=None)
        method_config = replace(method_config, class_list=None)
    executor = ExecutorConfig(resolve_job_count(arguments["jobs"]), arguments["cluster"])
    return TrainingConfig(dataset_config, method_config, executor, arguments["seed"])


def prepare_training(config: TrainingConfig, cache: FeatureCache) -> TrainingDataset:
    """Load the dataset, and check that the method's dependencies are installed."""
    if config.dataset.teacher is not None:  # it makes loading slower than the imports
        _import_method(config.method)
    dataset = load_training_dataset(config.dataset, cache, config.executor, config.seed)
    for bag in () if isinstance(config.method, NetConfig) else dataset.bags.values():
        if bag.unlabelled_events:
            raise EarmarkError(
                f'"{bag.recording.name}" has a selection without a label at '
                f"{bag.unlabelled_events[0].onset_s:g} s, which only the method net can exclude. "
                "Label it, or delete it."
            )
    _import_method(config.method)
    return dataset


def train_model(
    config: MethodConfig,
    dataset: TrainingDataset,
    cache: FeatureCache,
    executor: ExecutorConfig,
    seed: int,
    initial: InitialModel | None = None,
) -> Model:
    """Train the method of `config` on `dataset`, and add the diagnostics to the model."""
    from earmark.training.assembly import build_model  # imports SciPy, which is slow

    run_method = _import_method(config, initial)
    model = build_model(dataset, run_method(dataset, cache, executor, seed), executor)
    if annotations := dataset.teacher_annotations:
        model = replace(model, teacher=annotations.describe_teacher(dataset.labels))
    return initial.merge_model(model) if initial else model


def _build_dataset_config(arguments: Mapping[str, Any]) -> DatasetConfig:
    return DatasetConfig(**{field.name: arguments[field.name] for field in fields(DatasetConfig)})


def _import_method(config: MethodConfig, initial: InitialModel | None = None) -> _TrainFunction:
    """Return the training function for `config`. This imports PyTorch or scikit-learn."""
    with require_extra("train", "Training"):
        match config:
            case NetConfig():
                # Fail early if onnxscript is missing: the ONNX export imports it after training.
                import onnxscript  # noqa: F401

                from earmark.training.net.pipeline import train_net

                return partial(train_net, config, initial=initial)
            case MiSvmConfig():
                from earmark.training.segmental.mi_svm import MiSvmTrainer

                return MiSvmTrainer(config).train_scorer
            case BpMilConfig():
                from earmark.training.segmental.bp_mil import BpMilTrainer

                return BpMilTrainer(config).train_scorer
            case _:
                assert_never(config)
