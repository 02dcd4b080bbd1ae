"""Cross-validation: each recording is analysed by a model that was not trained on it."""

import hashlib
import json
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from earmark.audio.discovery import AudioInput, collect_recordings
from earmark.audio.fingerprint import compute_fingerprint, compute_sampled_fingerprint
from earmark.core.annotations import Bag
from earmark.core.events import Event
from earmark.core.recording import Recording
from earmark.datasets.duplicates import connect_groups, group_duplicates
from earmark.datasets.groupings import read_headers
from earmark.datasets.sites import SitesInput
from earmark.datasets.strong_labels import TimesInput, clip_events, load_strong_labels
from earmark.datasets.taxonomy import HierarchyInput
from earmark.evaluation.api import evaluate
from earmark.evaluation.report import Evaluation, check_report_paths
from earmark.exporters.publishing import check_no_orphaned_exports
from earmark.features.encoders import load_encoder
from earmark.inference.batch import detect_recordings
from earmark.inference.model import Model, load
from earmark.io.filenames import RESULTS_DATABASE_FILENAME
from earmark.io.label_lists import LabelsInput
from earmark.io.table_writer import write_table
from earmark.storage.records import RecordingResult
from earmark.storage.results import open_results
from earmark.training.api import (
    TrainingConfig,
    parse_training_arguments,
    prepare_training,
    train_model,
)
from earmark.training.config import (
    DEFAULT_FOLD_COUNT,
    DEFAULT_METHOD,
    DEFAULT_SEED,
    MethodConfig,
    NetConfig,
    Pooling,
)
from earmark.training.dataset import TrainingDataset
from earmark.training.feature_cache import FeatureCache, open_feature_cache
from earmark.training.folds import (
    Folds,
    assign_folds,
    remove_single_fold_labels,
    select_fold_groups,
    select_training_set,
    split_into_folds,
)
from earmark.training.loading import DatasetConfig
from earmark.utils.errors import EarmarkError, check_range, format_option
from earmark.utils.text import format_truncated_list
from earmark.utils.types import PathLike

logger = logging.getLogger("earmark")

MAX_FOLD_COUNT = 100
MODELS_DIRECTORY_NAME = "models"
MAX_HEADER_DURATION_RATIO = 2  # a recording's actual duration divided by the duration in its header


def crossval(
    audio: PathLike,
    tags: PathLike | Mapping[str, Iterable[str]] | None,
    out: PathLike,
    *,
    times: TimesInput | None = None,
    train_on_times: bool = False,
    folds: int = DEFAULT_FOLD_COUNT,
    group: SitesInput | None = None,
    reviewed: PathLike | Iterable[PathLike] = (),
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
) -> Evaluation:
    """Cross-validate a method: for each fold, train on the others and detect in that fold.

    Each fold's model is saved, so repeating the call resumes an interrupted run.

    Args:
        audio: A directory of recordings.
        tags: The weak labels: a table's path, or a mapping from file name to tags. If None, they
            come from `times`, or else from the names of the subdirectories of `audio`.
        out: The results directory, which also receives the evaluation and the models.
        times: The strong labels. They are used only for evaluation, unless `train_on_times` is set.
        train_on_times: Whether to train on the other folds' `times` as well.
        folds: The number of folds.
        group: The key whose recordings share a fold: a column of `tags`, "site", "day", a table
            of sites, or "none". By default it is inferred, as in `earmark.train`. Copies of a
            recording always share a fold.
        reviewed, init: Not supported, because they would leak test data.
        hierarchy, parent, rate_hz, background, teacher, teacher_hours, class_list, incomplete,
        labels, max_hours, channel, time_expansion, file_column, tag_column, ignore_column,
        tag_separator, label_column: The data options, as in `earmark.train`.
        method, seed, cache, jobs, cluster: As in `earmark.train`. `seed` also determines the folds
            and the evaluation's bootstrap.
        pooling, rounds, steps, device, encoder, encoder_rate_hz: For net, as in `earmark.train`.
        features, components, mfccs, frame_s, hop_s, segment_s, overlap, relevance: For mi-svm and
            bp-mil, as in `earmark.train`.
        C, loss, positive_weight: For mi-svm, as in `earmark.train`.
        hidden, learning_rate, schedule, epochs: For bp-mil, as in `earmark.train`.

    Returns:
        The evaluation of all folds' detections together.

    Raises:
        EarmarkError: If an input is invalid, or `out` contains the results of another run.
    """
    arguments = dict(locals())  # first, so that it has only the parameters
    check_range("folds", folds, 2, MAX_FOLD_COUNT)
    if train_on_times and times is None:
        raise EarmarkError(f"{format_option('train_on_times')} requires {format_option('times')}")
    if reviewed:
        raise EarmarkError(
            f"crossval does not support {format_option('reviewed')}: the reviewed detections come "
            "from a model that was trained on all folds, which would leak test data"
        )
    if init is not None:
        raise EarmarkError(
            f"crossval does not support {format_option('init')}: that model may have been trained "
            "on the test folds, which would leak test data. Train with it, and evaluate the "
            "detections in recordings that neither training used."
        )
    output_directory = Path(out)
    check_no_orphaned_exports(output_directory)
    check_report_paths(output_directory / "evaluation")

    # Without `tags`, the weak labels are derived from `times`, so those are loaded in any case.
    dataset_times = times if train_on_times or tags is None else None
    config = parse_training_arguments(arguments | {"times": dataset_times})
    with open_feature_cache(cache, config.executor) as feature_cache:
        return _run_crossval(config, feature_cache, output_directory, folds, times, train_on_times)


def _run_crossval(
    config: TrainingConfig,
    cache: FeatureCache,
    output_directory: Path,
    fold_count: int,
    times: TimesInput | None,
    train_on_times: bool,
) -> Evaluation:
    dataset = prepare_training(config, cache)
    if untagged_labels := format_truncated_list(sorted(dataset.teacher_only_labels)):
        raise EarmarkError(f"crossval cannot evaluate labels that have no tags: {untagged_labels}")
    if not train_on_times:
        dataset = _remove_strong_labels(dataset)
    metadata = _read_metadata(dataset.bags)
    reference_events = None
    if times is not None:  # read before the training, so that an invalid table fails early
        reference_events = _load_reference_events(config.dataset, times, dataset, metadata)

    duplicate_groups = group_duplicates([*metadata, *dataset.background], config.executor.jobs)
    groups, group_names = duplicate_groups[: len(metadata)], None
    if config.dataset.group and dataset.groupings:
        groups = connect_groups(dataset.groupings[0].get_group_indices(metadata), groups)
        group_names = {
            recording.name: str(index) for recording, index in zip(metadata, groups, strict=True)
        }
    else:
        groups = select_fold_groups(dataset, metadata, groups, fold_count, config.seed)
    tag_matrix = dataset.build_tag_matrix(metadata.keys())
    fold_indices = split_into_folds(tag_matrix, groups, fold_count, config.seed)
    dataset = remove_single_fold_labels(dataset, tag_matrix, fold_indices)
    assignment = assign_folds(list(metadata), dataset.background, duplicate_groups, fold_indices)

    fingerprint = _compute_run_fingerprint(config, dataset, metadata, assignment.tagged)
    _check_run_resumable(output_directory, fingerprint)
    _run_folds(config, dataset, assignment, cache, output_directory, fingerprint)

    evaluation = evaluate(
        output_directory,
        {recording.name: _get_reference_tags(dataset, recording) for recording in metadata},
        reference_events,
        group=group_names,
        incomplete=dataset.incomplete,
        seed=config.seed,
    )
    evaluation.save(output_directory / "evaluation")
    return evaluation


def _remove_strong_labels(dataset: TrainingDataset) -> TrainingDataset:
    bags = {recording: replace(bag, events=None) for recording, bag in dataset.bags.items()}
    return replace(dataset, bags=bags)


def _read_metadata(recordings: Iterable[Recording]) -> dict[Recording, RecordingResult]:
    """Return the digest and the header fields of each recording that can be opened."""
    metadata = read_headers(recordings)
    for recording, header in metadata.items():
        fingerprint = compute_fingerprint(recording)
        metadata[recording] = replace(
            header,
            digest=fingerprint.digest if fingerprint else recording.name,
            modified_ns=fingerprint.modified_ns if fingerprint else None,
        )
    return metadata


def _load_reference_events(
    config: DatasetConfig,
    times: TimesInput,
    dataset: TrainingDataset,
    metadata: Mapping[Recording, RecordingResult],
) -> dict[str, list[Event]]:
    """Return the events of the recordings in `metadata`, by name.

    Raises if an event begins long after the end of its recording, or if `dataset` lacks a recording
    only because the format of `times` omits those without events.
    """
    recordings = collect_recordings(
        config.audio, None, config.channel, time_expansion=config.time_expansion
    )
    is_defined_by_times = config.tags is None and not config.max_hours
    events_by_recording = load_strong_labels(
        recordings,
        times,
        config.label_column,
        file_column=config.file_column,
        ignore_column=config.ignore_column,
        tag_separator=config.tag_separator,
        covered_recordings=recordings if is_defined_by_times else metadata,
    )
    events_by_name = {}
    for recording, events in events_by_recording.items():
        if is_defined_by_times and not events and recording not in dataset.bags:
            raise EarmarkError(
                f'the times have no row for "{recording.name}", and leaving it out would inflate '
                f"the precision. List the recordings to use in {format_option('tags')}, with an "
                "empty cell for those without events."
            )
        if recording in metadata:
            max_duration_s = MAX_HEADER_DURATION_RATIO * metadata[recording].duration_s
            clip_events(events, recording.name, max_duration_s or math.inf)
            events_by_name[recording.name] = events
    return events_by_name


def _get_reference_tags(dataset: TrainingDataset, recording: Recording) -> frozenset[str]:
    """Return the recording's labels, and its other tags that belong to a detected parent class."""
    bag = dataset.bags[recording]
    return bag.tags.union(tag for tag in bag.non_target_tags if dataset.taxonomy.get_parents(tag))


def _compute_run_fingerprint(
    config: TrainingConfig,
    dataset: TrainingDataset,
    metadata: Mapping[Recording, RecordingResult],
    fold_by_recording: Mapping[Recording, int],
) -> str:
    """Return a digest of the data and the options that determine the folds' models."""
    recordings = [
        {
            "name": recording.name,
            "digest": metadata[recording].digest,
            "fold": fold,
            "annotations": _serialize_annotations(dataset.bags[recording]),
        }
        for recording, fold in fold_by_recording.items()
    ]
    background = [
        fingerprint and [fingerprint.digest, fingerprint.modified_ns]
        for fingerprint in map(compute_sampled_fingerprint, dataset.background)
    ]
    taxonomy = dataset.taxonomy
    inputs = {
        "recordings": recordings,
        "background": background,
        "method": _serialize_method(config.method),
        "seed": config.seed,
        "channel": config.dataset.channel,
        "time_expansion": config.dataset.time_expansion,
        "incomplete": dataset.incomplete,
        "links": [[link.child, link.parent, link.relation] for link in taxonomy.hierarchy.links],
        "labels_by_parent": taxonomy.labels_by_parent,
        "parts_by_whole": taxonomy.parts_by_whole,
    }
    if annotations := dataset.teacher_annotations:
        inputs["teacher"] = [
            annotations.teacher.cache_key,
            annotations.class_indices,
            config.dataset.teacher_hours,
        ]
    # `default` applies only to a caller's objects, such as a pooling function or a NumPy scalar.
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=str).encode()).hexdigest()


def _serialize_method(config: MethodConfig) -> dict[str, object]:
    """Return the method's options, with an encoder's digest instead of its location."""
    options = config.to_dict()
    options.pop("class_list", None)  # a location too
    if isinstance(config, NetConfig) and config.encoder is not None:
        encoder = load_encoder(config.encoder, config.encoder_rate_hz, config.class_list)
        options |= {"encoder": encoder.cache_key, "encoder_rate_hz": encoder.rate_hz}
        options["encoder_classes"] = encoder.classes.names
    return options


def _serialize_annotations(bag: Bag) -> dict[str, object]:
    return {
        "tags": sorted(bag.tags),
        "non_target_tags": sorted(bag.non_target_tags),
        "events": bag.events and [[e.onset_s, e.offset_s, e.label] for e in bag.events],
    }


def _check_run_resumable(output_directory: Path, fingerprint: str) -> None:
    """Raise if `output_directory` contains results with another `fingerprint`."""
    if not (output_directory / RESULTS_DATABASE_FILENAME).exists():
        return
    with open_results(output_directory) as results:
        if results.run.model_fingerprint != fingerprint:
            raise EarmarkError(
                f'"{output_directory}" contains results for other data or options, or from '
                "another version of earmark. Choose another output directory."
            )


def _run_folds(
    config: TrainingConfig,
    dataset: TrainingDataset,
    folds: Folds,
    cache: FeatureCache,
    output_directory: Path,
    fingerprint: str,
) -> None:
    """Train or load each fold's model, and store its detections on that fold."""
    models_directory = output_directory / MODELS_DIRECTORY_NAME
    rows = [(recording.name, str(fold)) for recording, fold in folds.tagged.items()]
    write_table(models_directory / "folds.tsv", [("filename", "fold"), *rows])
    encoder = config.method.encoder if isinstance(config.method, NetConfig) else None
    fold_numbers = sorted(set(folds.tagged.values()))
    for fold in fold_numbers:
        logger.info("Fold %d of %d.", fold, fold_numbers[-1])
        # Unreadable recordings go into the first fold, so that they are listed as problems.
        test_recordings = [
            recording for recording in dataset.bags if folds.tagged.get(recording, 1) == fold
        ]
        model_path = models_directory / f"{fingerprint[:8]}-{fold}.model"
        if model_path.exists():
            model = load(model_path, encoder)
        else:
            training_set = select_training_set(dataset, folds, fold)
            model = train_model(config.method, training_set, cache, config.executor, config.seed)
            model.save(model_path)
        tally = detect_recordings(
            _center_thresholds(model),
            test_recordings,
            output_directory,
            scores=True,
            jobs=config.executor.jobs,
            cluster=config.executor.cluster,
            fingerprint=fingerprint,
            store_embeddings=False,  # different models' embeddings are not comparable
            mark_finished=fold == fold_numbers[-1],
        )
    if tally.problems:
        logger.warning(
            "files with problems (%d): %s",
            len(tally.problems),
            format_truncated_list(list(tally.problems)),
        )


def _center_thresholds(model: Model) -> Model:
    """Return `model` with its event confidences shifted so that every threshold becomes 0.5.

    The detected events are unchanged. A results directory has one threshold per label, which all
    folds' models must share.
    """
    postprocessing = model.postprocessing
    calibration = postprocessing.event_calibration
    offsets = tuple(
        offset - math.log(threshold / (1 - threshold))
        for offset, threshold in zip(calibration.offsets, postprocessing.thresholds, strict=True)
    )
    centered_postprocessing = replace(
        postprocessing,
        event_calibration=replace(calibration, offsets=offsets),
        thresholds=(0.5,) * len(offsets),
    )
    return replace(model, postprocessing=centered_postprocessing)
