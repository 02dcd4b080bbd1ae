"""The `net` method from a dataset to a calibrated scorer, as a sequence of stages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from torch import nn

from earmark.core.bands import FrequencyBand
from earmark.features.encoders import load_encoder
from earmark.inference.open_set.detector import OpenSetDetector
from earmark.inference.postprocessing import (
    PostprocessingConfig,
    RecordingScores,
    extract_candidates,
)
from earmark.inference.scorers.base import Scorer
from earmark.inference.scorers.encoder_fusion import EncoderFusionScorer, EncoderHead
from earmark.inference.scorers.onnx import OnnxScorer
from earmark.training.calibration import average_postprocessing, fit_postprocessing
from earmark.training.config import ExecutorConfig, NetConfig
from earmark.training.dataset import TrainingDataset
from earmark.training.excerpts import extract_training_excerpts
from earmark.training.feature_cache import FeatureCache
from earmark.training.initial_model import InitialModel
from earmark.training.net.config import (
    ComputeConfig,
    TimeScales,
    TrainerConfig,
    build_trainer_config,
    compute_time_scales,
)
from earmark.training.net.contrast_gate import ContrastGatedNetwork, find_transient_labels
from earmark.training.net.dataset import ExampleSet
from earmark.training.net.encoder_head import (
    EncoderFit,
    EncoderOutputs,
    extract_encoder_outputs,
    fit_encoder_head,
    match_encoder_classes,
)
from earmark.training.net.examples import (
    build_example_set,
    select_calibration_targets,
    summarize_teacher_examples,
)
from earmark.training.net.features import LogMelExtractor
from earmark.training.net.initialization import create_initial_network
from earmark.training.net.network import ConfiguredNetwork, Network
from earmark.training.net.onnx_export import export_network, quantize_network
from earmark.training.net.open_set.hierarchy import build_open_set_detector, extend_frequency_bands
from earmark.training.net.open_set.networks import (
    HierarchicalNetwork,
    OpenSetNetworks,
    train_open_set_networks,
)
from earmark.training.net.open_set.threshold import (
    NoveltyThresholds,
    ValidationRecording,
    apply_novelty_thresholds,
    extend_postprocessing,
    select_novelty_thresholds,
)
from earmark.training.net.prediction import iter_network_outputs
from earmark.training.net.pseudo_labels import estimate_frequency_bands
from earmark.training.net.resource_estimate import estimate_cache_bytes, log_resource_estimate
from earmark.training.net.sampler import iter_calibration_frames
from earmark.training.net.trainer import FitResult, fit_network
from earmark.training.net.transfer.branch import create_branch
from earmark.training.net.transfer.mixer import LogitMixer, MixedNetwork, fit_mixer
from earmark.training.result import TrainingResult
from earmark.training.sampling import profile_dataset
from earmark.utils.threads import create_thread_mapper
from earmark.utils.types import BoolArray, FloatArray


@dataclass(frozen=True, eq=False)
class _TrainedNetworks:
    """The result of the training stage. The open-set fields are None without a hierarchy."""

    fit: FitResult
    label_bands: tuple[FrequencyBand, ...]
    detector: OpenSetDetector | None = None  # without its thresholds
    open_set_networks: OpenSetNetworks | None = None  # None if there is no superclass
    mixer: LogitMixer | None = None  # None without an initial model


@dataclass(frozen=True, eq=False)
class _ValidationResult:
    """The result of the validation stage."""

    scores: list[RecordingScores]  # of each validation example, for the report
    postprocessing: PostprocessingConfig
    encoder_head: EncoderHead | None
    detector: OpenSetDetector | None


def train_net(
    config: NetConfig,
    dataset: TrainingDataset,
    cache: FeatureCache,
    executor: ExecutorConfig,
    seed: int,
    initial: InitialModel | None = None,
) -> TrainingResult:
    """Extract features, train the networks, calibrate on the validation set, and export."""
    trainer_config = build_trainer_config(config, dataset, seed)
    encoder = None
    if config.encoder is not None:
        encoder = load_encoder(config.encoder, config.encoder_rate_hz, config.class_list)
        encoder = encoder.with_labels(dataset.labels)
    rng = np.random.default_rng(seed)

    profile = profile_dataset(dataset, cache, executor, rng)
    if initial:
        initial.check_frequencies(profile.label_frequencies)
        front_end, kept = initial.scorer.front_end, initial.model.postprocessing
        time_scales = TimeScales(kept.smoothing_frames, kept.max_gap_frames)
    else:
        front_end = profile.front_end
        time_scales = compute_time_scales(profile.event_duration_s, front_end.frames_per_s)
    cache.check_free_space(estimate_cache_bytes(dataset.total_duration_s, front_end))
    log_resource_estimate(dataset, front_end, trainer_config, cache, executor)

    excerpts = extract_training_excerpts(dataset, front_end, cache, executor)
    extractor = LogMelExtractor(front_end)
    cached = cache.extract_features(list(dataset.all_bags), extractor, executor, "Reading")
    recordings = list(cached)
    encoder_outputs = None
    if encoder:
        classes = match_encoder_classes(encoder, dataset)
        encoder_outputs = extract_encoder_outputs(encoder, classes, recordings, cache, executor)
    example_set, holdout = build_example_set(dataset, cached, front_end, cache, executor, rng)
    target_masks = select_calibration_targets(dataset, recordings, example_set)

    networks = _train_networks(dataset, example_set, trainer_config, time_scales, executor, initial)
    networks = _add_gates(networks, has_encoder=encoder is not None)
    if initial:
        networks = _add_mixer(networks, initial)
    validation = _validate_networks(
        networks,
        encoder_outputs,
        time_scales,
        trainer_config.compute,
        target_masks,
        incomplete=dataset.incomplete,
    )

    network_scorer = _export_scorer(networks, rng)
    scorer: Scorer = network_scorer
    if encoder and validation.encoder_head:
        scorer = EncoderFusionScorer(network_scorer, encoder, validation.encoder_head)
    bands = networks.label_bands
    if validation.detector:
        bands = extend_frequency_bands(bands, validation.detector)
    tagged, held_out_count = slice(len(holdout.is_validation)), holdout.is_validation.sum()
    return TrainingResult(
        scorer=scorer,
        label_columns=initial.trained_columns if initial else None,
        bands=bands,
        postprocessing=validation.postprocessing,
        open_set=validation.detector,
        recordings=recordings[tagged],
        rates_hz=[features.rate_hz for features in cached.values()][tagged],
        durations_s=[example.features.duration_s for example in example_set.examples[tagged]],
        tag_matrix=example_set.tag_matrix[tagged],
        holdout=holdout,
        validation_scores=validation.scores[:held_out_count],
        peak_logits=networks.fit.peak_logits[tagged],
        peak_times_s=networks.fit.peak_frames[tagged] / front_end.frames_per_s,
        excerpts=excerpts,
        teacher=summarize_teacher_examples(
            dataset, recordings, example_set, validation.scores[held_out_count:]
        ),
    )


def _train_networks(
    dataset: TrainingDataset,
    example_set: ExampleSet,
    config: TrainerConfig,
    time_scales: TimeScales,
    executor: ExecutorConfig,
    initial: InitialModel | None,
) -> _TrainedNetworks:
    """Train the label network, and then the open-set components that the hierarchy requires."""
    rng = np.random.default_rng(config.seed)
    create_network: Callable[[int, int], Network] = create_initial_network
    if initial:
        examples = example_set.train_split.examples
        create_network = partial(create_branch, initial, examples, config.compute, rng)
    with create_thread_mapper(executor.jobs) as mapper:
        fit = fit_network(example_set, config, time_scales, rng, mapper, create_network)
        bands = estimate_frequency_bands(fit.example_set.examples, example_set.label_count, mapper)
        if not (dataset.taxonomy.labels_by_parent or dataset.taxonomy.parts_by_whole):
            return _TrainedNetworks(fit, bands)
        detector = build_open_set_detector(
            dataset, fit.example_set, fit.network, time_scales, config.compute
        )
        if not detector.superclasses:
            return _TrainedNetworks(fit, bands, detector)
        has_label = detector.novel_class_scorer.has_label
        networks = train_open_set_networks(fit, has_label, config, time_scales, rng, mapper)
        return _TrainedNetworks(fit, bands, detector, networks)


def _add_gates(networks: _TrainedNetworks, *, has_encoder: bool) -> _TrainedNetworks:
    """Add the gates that the final and the validation label network use for inference only."""
    fit = networks.fit
    # An encoder's head is the better context gate.
    pair: list[ConfiguredNetwork] = [
        network.with_context_gating(not has_encoder)
        for network in (fit.network, fit.validation_network)
    ]
    # With superclasses, a faint frame that only the label network rejects would be unknown.
    if not networks.open_set_networks:
        is_transient = find_transient_labels(fit.example_set)
        pair = [ContrastGatedNetwork(network, is_transient) for network in pair]
    return replace(networks, fit=replace(fit, network=pair[0], validation_network=pair[1]))


def _add_mixer(networks: _TrainedNetworks, initial: InitialModel) -> _TrainedNetworks:
    """Add the mixer of `initial` and the new branch, and apply it to the validation network."""
    fit = networks.fit
    mixer = fit_mixer(initial, fit.example_set)
    validation_network = MixedNetwork(fit.validation_network, mixer)
    return replace(networks, fit=replace(fit, validation_network=validation_network), mixer=mixer)


def _validate_networks(
    networks: _TrainedNetworks,
    encoder_outputs: EncoderOutputs | None,
    time_scales: TimeScales,
    compute: ComputeConfig,
    target_masks: Sequence[BoolArray],
    *,
    incomplete: bool,
) -> _ValidationResult:
    """Fit the encoder's head, the calibration and the thresholds.

    All use `networks.fit.validation_network`, which was not trained on the validation set.
    Each of `target_masks` selects entries of that set's tag matrix for one calibration.
    """
    example_set = networks.fit.example_set
    split = example_set.validation_split
    label_network = networks.fit.validation_network
    smoothing_frames, max_gap_frames = time_scales.smoothing_frames, time_scales.max_gap_frames

    def iter_logits() -> Iterator[Iterator[FloatArray]]:
        return (iter_network_outputs(label_network, e.features, compute) for e in split.examples)

    if encoder_outputs is None:
        encoder_fit = None
        scores = [extract_candidates(b, smoothing_frames, max_gap_frames) for b in iter_logits()]
    else:
        encoder_fit = fit_encoder_head(encoder_outputs, example_set, iter_logits, time_scales)
        scores = encoder_fit.validation_scores
    fit_to_targets = partial(
        fit_postprocessing, scores, split.tag_matrix, smoothing_frames, max_gap_frames
    )
    postprocessing = average_postprocessing(
        [fit_to_targets(incomplete=incomplete, has_target=mask) for mask in target_masks]
    )

    detector, open_set_networks = networks.detector, networks.open_set_networks
    if detector:
        thresholds = NoveltyThresholds()
        if open_set_networks:
            network = open_set_networks.build_validation_network(label_network)
            thresholds = select_novelty_thresholds(
                detector,
                _iter_validation_recordings(network, example_set, encoder_fit, compute),
                open_set_networks.validation_familiarity.novel_familiarity,
            )
        postprocessing = extend_postprocessing(postprocessing, detector, thresholds)
        detector = apply_novelty_thresholds(detector, thresholds)
    if encoder_fit:
        return _ValidationResult(
            encoder_fit.out_of_fold_scores, postprocessing, encoder_fit.head, detector
        )
    return _ValidationResult(scores, postprocessing, None, detector)


def _iter_validation_recordings(
    network: HierarchicalNetwork,
    example_set: ExampleSet,
    encoder_fit: EncoderFit | None,
    compute: ComputeConfig,
) -> Iterator[ValidationRecording]:
    examples = example_set.validation_split.examples
    outputs: Iterator[Iterator[FloatArray]]
    outputs = (iter_network_outputs(network, example.features, compute) for example in examples)
    if encoder_fit:
        outputs = encoder_fit.fuse_validation_logits(outputs, example_set.front_end.frames_per_s)
    for example, blocks in zip(examples, outputs, strict=True):
        yield ValidationRecording(np.concatenate(list(blocks)), example.get_event_masks())


def _export_scorer(networks: _TrainedNetworks, rng: np.random.Generator) -> OnnxScorer:
    """Export the final networks as one graph, quantized on windows of the training examples."""
    fit, example_set = networks.fit, networks.fit.example_set
    network: nn.Module = fit.network
    if networks.open_set_networks:
        network = networks.open_set_networks.build_final_network(fit.network)
    graph = export_network(network, example_set.front_end.band_count)
    frames = iter_calibration_frames(example_set.examples, example_set.label_count, fit.stage, rng)
    onnx_bytes = quantize_network(graph, frames)
    if networks.mixer:
        onnx_bytes = networks.mixer.export_graph(onnx_bytes)
    return OnnxScorer(example_set.front_end, onnx_bytes)
