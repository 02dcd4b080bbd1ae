"""Builds an uncalibrated `OpenSetDetector` from the taxonomy and the trained label network."""

import logging
from collections.abc import Sequence
from itertools import compress

import numpy as np

from earmark.core.bands import FrequencyBand, merge_bands
from earmark.inference.open_set.detector import OpenSetDetector
from earmark.inference.open_set.novel_class import NovelClassScorer
from earmark.inference.open_set.novel_sequence import SequenceModel
from earmark.training.dataset import TrainingDataset
from earmark.training.net.config import ComputeConfig, TimeScales
from earmark.training.net.dataset import ExampleSet, TrainingExample
from earmark.training.net.network import ConfiguredNetwork
from earmark.training.net.prediction import iter_network_outputs
from earmark.utils.types import FloatArray

logger = logging.getLogger("earmark")

MIN_STATIONARY_COVERAGE = 0.8  # the median fraction of a recording inside the label's events
MAX_SEQUENCE_S = 30
MAX_SEQUENCE_EXAMPLE_COUNT = 200


def build_open_set_detector(
    dataset: TrainingDataset,
    example_set: ExampleSet,
    network: ConfiguredNetwork,
    time_scales: TimeScales,
    compute: ComputeConfig,
) -> OpenSetDetector:
    """Return the detector, without its thresholds. `example_set` must have pseudo-labels."""
    sequence_models = [
        _fit_sequence_model(label, dataset, example_set, network, time_scales, compute)
        for label in dataset.taxonomy.parts_by_whole
    ]
    return OpenSetDetector(
        known_labels=tuple(dataset.labels),
        superclasses=tuple(dataset.taxonomy.labels_by_parent),
        novel_class_scorer=build_novel_class_scorer(dataset, example_set.examples),
        sequence_models=sequence_models,
        smoothing_frames=time_scales.smoothing_frames,
    )


def build_novel_class_scorer(
    dataset: TrainingDataset, examples: Sequence[TrainingExample]
) -> NovelClassScorer:
    taxonomy, labels = dataset.taxonomy, dataset.labels
    superclasses = list(taxonomy.labels_by_parent)
    has_label = [np.isin(labels, members) for members in taxonomy.labels_by_parent.values()]
    has_ancestor = [
        np.isin(superclasses, taxonomy.hierarchy.get_ancestors(name)) for name in superclasses
    ]
    coverages: list[list[float]] = [[] for _ in labels]
    for example in examples:
        for label, mask in example.get_event_masks().items():
            coverages[label].append(mask.mean())
    is_stationary = [np.median(values or [0]) > MIN_STATIONARY_COVERAGE for values in coverages]
    superclass_count = len(superclasses)
    return NovelClassScorer(
        has_label=np.array(has_label, bool).reshape(superclass_count, len(labels)),
        has_descendant=np.array(has_ancestor, bool).reshape(superclass_count, superclass_count).T,
        is_stationary=np.array(is_stationary),
    )


def extend_frequency_bands(
    label_bands: Sequence[FrequencyBand], detector: OpenSetDetector
) -> tuple[FrequencyBand, ...]:
    """Return the bands of the known labels, followed by the bands of the unknown labels.

    A superclass's band spans its labels' bands. A composite label's band spans its parts' bands.
    """
    bands = list(label_bands)
    for model in detector.sequence_models:
        bands[model.label_index] = merge_bands(bands[part] for part in model.part_indices)
    has_label = detector.novel_class_scorer.has_label
    superclass_bands = [merge_bands(compress(bands, mask)) for mask in has_label]
    sequence_bands = [bands[model.label_index] for model in detector.sequence_models]
    return (*bands, *superclass_bands, *sequence_bands)


def _fit_sequence_model(
    label: str,
    dataset: TrainingDataset,
    example_set: ExampleSet,
    network: ConfiguredNetwork,
    time_scales: TimeScales,
    compute: ComputeConfig,
) -> SequenceModel:
    """Fit the order of the composite `label`'s parts. Without any data, the model is inactive."""
    label_index = dataset.get_label_indices([label]).item()
    part_indices = dataset.get_label_indices(dataset.taxonomy.parts_by_whole[label]).tolist()

    def predict_parts(example: TrainingExample) -> FloatArray:
        logit_blocks = iter_network_outputs(network, example.features, compute)
        return np.concatenate([logits[:, part_indices] for logits in logit_blocks])

    examples = [e for e in example_set.examples if label_index in e.supervision.part_masks]
    model = SequenceModel.fit(
        label_index,
        part_indices,
        map(predict_parts, examples[:MAX_SEQUENCE_EXAMPLE_COUNT]),
        time_scales.max_gap_frames,
        MAX_SEQUENCE_S * example_set.front_end.frames_per_s,
    )
    if model is not None:
        return model
    logger.warning(
        'the order of the parts of "%s" is not checked: '
        "none of its recordings has a detection of every part",
        label,
    )
    return SequenceModel(label_index, part_indices, [], time_scales.max_gap_frames, max_frames=0)
