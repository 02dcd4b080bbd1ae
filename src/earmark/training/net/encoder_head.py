"""Fits a linear head on a pretrained encoder's outputs, its fusion weight and its gate."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import BinaryIO, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from earmark.audio.windows import AudioWindow
from earmark.core.recording import AudioStream, Recording
from earmark.datasets.duplicates import group_equal_arrays
from earmark.features.encoders import Encoder, WindowOutput
from earmark.inference.postprocessing import RecordingScores, extract_candidates
from earmark.inference.scorers.encoder_fusion import EncoderHead, WindowGate
from earmark.mil.linear_model import LinearModel
from earmark.training.calibration import compute_calibration_loss
from earmark.training.config import ExecutorConfig
from earmark.training.dataset import TrainingDataset
from earmark.training.feature_cache import FeatureArrays, FeatureCache
from earmark.training.net.config import TimeScales
from earmark.training.net.dataset import ExampleSet
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.text import format_truncated_list
from earmark.utils.threads import Mapper
from earmark.utils.types import BoolArray, FloatArray

logger = logging.getLogger("earmark")

FUSION_WEIGHTS = (0.25, 0.5, 1.0)
WEIGHT_SELECTION_FOLD_COUNT = 5
WEIGHT_L2_PENALTY, BIAS_L2_PENALTY = 0.01, 0.02
CORRECTION_L2_PENALTY = 0.1  # replaces WEIGHT_L2_PENALTY for a label that the classifier knows
PRIOR_BIAS = -4.0
LBFGS_ITERATION_COUNT = 60
INPUT_SCALE = 3.0  # brings the loss's curvature in the weights closer to that in the bias

MAX_GATE_LOGIT = 0.5  # lowered to the median peak logit of tagged examples, for a weak network


@dataclass(frozen=True)
class EmbeddingExtractor:
    """The `FeatureExtractor` for an encoder's windows."""

    encoder: Encoder
    class_indices: tuple[int, ...]

    @property
    def cache_key(self) -> Mapping[str, object]:
        return {
            "extractor": "embedding",
            "encoder": self.encoder.cache_key,
            "classes": self.class_indices,
        }

    def __call__(self, stream: AudioStream, mapper: Mapper, bulk_file: BinaryIO) -> FeatureArrays:
        def run_window(window: AudioWindow) -> tuple[float, FloatArray, FloatArray]:
            return window.center_s, *self.encoder.run_window(window, self.class_indices)

        columns = zip(*mapper(run_window, self.encoder.iter_windows(stream)), strict=True)
        return dict(zip(("centers_s", "embeddings", "logits"), map(np.array, columns), strict=True))


class _CachedWindow(NamedTuple):
    center_s: float
    output: WindowOutput


@dataclass(frozen=True, eq=False)
class EncoderWindows:
    """An encoder's output for every window of one recording."""

    centers_s: FloatArray  # (windows,)
    embeddings: FloatArray  # (windows, features)
    logits: FloatArray  # (windows, labels that the classifier knows)

    def fuse_logits(
        self, head: EncoderHead, logit_blocks: Iterable[FloatArray], frames_per_s: int
    ) -> Iterator[FloatArray]:
        """Yield the recording's `logit_blocks` plus the offsets of `head`, as in detection."""
        outputs = map(WindowOutput, self.embeddings, self.logits, strict=True)
        windows = map(_CachedWindow, self.centers_s.tolist(), outputs, strict=True)
        return head.fuse_logits(logit_blocks, windows, lambda window: window.output, frames_per_s)


@dataclass(frozen=True, eq=False)
class EncoderOutputs:
    """An encoder's output for all examples.

    Attributes:
        class_indices: By label index, the classifier's class, in the order of the logits.
        windows: One item for each example.
    """

    class_indices: Mapping[int, int]
    windows: Sequence[EncoderWindows]


@dataclass(frozen=True, eq=False)
class EncoderFit:
    """Two heads with the same fusion weight and the same minimum logit in their gates.

    Attributes:
        head: Fitted on all examples.
        validation_head: Fitted without the validation set.
        validation_windows: The encoder's output for each validation example.
        validation_scores: Each validation example's scores, fused with `validation_head`.
        out_of_fold_scores: The same, but with a weight that was selected without that example, so
            that an accuracy computed from them has no selection bias.
    """

    head: EncoderHead
    validation_head: EncoderHead
    validation_windows: list[EncoderWindows]
    validation_scores: list[RecordingScores]
    out_of_fold_scores: list[RecordingScores]

    def fuse_validation_logits(
        self, validation_logits: Iterable[Iterable[FloatArray]], frames_per_s: int
    ) -> Iterator[Iterator[FloatArray]]:
        """Yield each validation example's blocks of logits, fused with `validation_head`."""
        for windows, logit_blocks in zip(self.validation_windows, validation_logits, strict=True):
            yield windows.fuse_logits(self.validation_head, logit_blocks, frames_per_s)


def match_encoder_classes(encoder: Encoder, dataset: TrainingDataset) -> dict[int, int]:
    """Return, by label index, the class of each label that matches exactly one of `encoder`'s."""
    class_indices = encoder.classes.match_unambiguous_labels(dataset.labels)
    annotations = dataset.teacher_annotations
    if annotations and annotations.teacher.digest == encoder.digest and not encoder.prompts:
        class_indices |= annotations.class_indices  # these include matches by synonym
    return {
        index: class_indices[label]
        for index, label in enumerate(dataset.labels)
        if label in class_indices
    }


def extract_encoder_outputs(
    encoder: Encoder,
    class_indices: Mapping[int, int],
    recordings: Sequence[Recording],
    cache: FeatureCache,
    executor: ExecutorConfig,
) -> EncoderOutputs:
    """Return the windows of each of `recordings`, whose audio must be known to be readable."""
    extractor = EmbeddingExtractor(encoder, tuple(class_indices.values()))
    cached = cache.extract_features(recordings, extractor, executor, "Encoding", log_problems=False)
    if failures := [recording for recording in recordings if recording not in cached]:
        cache.extract_features(failures[:1], extractor, executor, "Encoding")  # logs the cause
        names = format_truncated_list([recording.name for recording in failures])
        raise EarmarkError(f"the encoder failed on: {names}")
    arrays = [features.arrays for features in cached.values()]
    windows = [EncoderWindows(a["centers_s"], a["embeddings"], a["logits"]) for a in arrays]
    return EncoderOutputs(class_indices, windows)


def fit_encoder_head(
    outputs: EncoderOutputs,
    example_set: ExampleSet,
    iter_validation_logits: Callable[[], Iterable[Iterable[FloatArray]]],
    time_scales: TimeScales,
) -> EncoderFit:
    """Fit the head and its gate, with the fusion weight that has the lowest validation loss.

    Args:
        outputs: The encoder's output for each example.
        example_set: The examples.
        iter_validation_logits: Yields each validation example's blocks of logits, from a network
            that was not trained on the validation set.
        time_scales: For the extraction of candidates.
    """
    tag_matrix, is_validation = example_set.tag_matrix, example_set.is_validation
    has_target = np.ones_like(tag_matrix)
    for row, example in zip(has_target, example_set.examples, strict=True):
        row[example.supervision.ignored_labels] = False
    has_target |= tag_matrix
    validation_windows = list(compress(outputs.windows, is_validation))
    validation_tags = tag_matrix[is_validation]
    min_logit = select_gate_logit(compress(iter_validation_logits(), validation_tags.any(axis=1)))

    def fit_head(is_used: BoolArray) -> EncoderHead:
        bags = replace(outputs, windows=list(compress(outputs.windows, is_used)))
        classifier = fit_bag_classifier(bags, tag_matrix[is_used], has_target[is_used])
        head = EncoderHead(classifier, FUSION_WEIGHTS[0], outputs.class_indices)
        is_absent = (has_target & ~tag_matrix)[is_used]
        default_logits = _estimate_default_logits(head, bags.windows, is_absent)
        return replace(head, gate=WindowGate(min_logit, default_logits))

    validation_head = fit_head(~is_validation)
    heads = {weight: replace(validation_head, weight=weight) for weight in FUSION_WEIGHTS}
    heads[0.0] = replace(validation_head, weight=0.0, class_weight=0.0)  # the network alone
    scores_by_weight: dict[float, list[RecordingScores]] = {weight: [] for weight in heads}
    for logit_blocks, windows in zip(
        map(list, iter_validation_logits()), validation_windows, strict=True
    ):
        for weight, head in heads.items():
            fused = windows.fuse_logits(head, logit_blocks, example_set.front_end.frames_per_s)
            scores_by_weight[weight].append(
                extract_candidates(fused, time_scales.smoothing_frames, time_scales.max_gap_frames)
            )

    def compute_loss(weight: float, is_used: BoolArray) -> float:
        return compute_calibration_loss(scores_by_weight[weight], validation_tags, is_used)

    def select_weight(is_used: BoolArray) -> float:
        return min(FUSION_WEIGHTS, key=lambda weight: compute_loss(weight, is_used))

    has_validation_target = has_target[is_validation]
    has_probe_target = has_validation_target.copy()
    has_probe_target[:, list(outputs.class_indices)] = False
    # Duplicate recordings have equal embeddings, and share a fold.
    folds = group_equal_arrays(item.embeddings for item in validation_windows)
    folds %= WEIGHT_SELECTION_FOLD_COUNT
    weight_by_fold = {
        fold: select_weight(has_probe_target & (folds != fold)[:, None]) for fold in set(folds)
    }
    best_weight = select_weight(has_probe_target)
    if compute_loss(0.0, has_validation_target) < compute_loss(best_weight, has_validation_target):
        logger.warning(
            "the encoder increases the validation loss; try without %s", format_option("encoder")
        )
    return EncoderFit(
        head=replace(fit_head(np.ones_like(is_validation)), weight=best_weight),
        validation_head=heads[best_weight],
        validation_windows=validation_windows,
        validation_scores=scores_by_weight[best_weight],
        out_of_fold_scores=[
            scores_by_weight[weight_by_fold[fold]][index] for index, fold in enumerate(folds)
        ],
    )


def select_gate_logit(tagged_logits: Iterable[Iterable[FloatArray]]) -> float:
    """Return the gate's minimum logit, given the blocks of each tagged validation example."""
    peaks = [max(float(block.max()) for block in blocks) for blocks in tagged_logits]
    return min(MAX_GATE_LOGIT, float(np.median(peaks or [MAX_GATE_LOGIT])))


def _estimate_default_logits(
    head: EncoderHead, bags: Sequence[EncoderWindows], is_absent: BoolArray
) -> FloatArray:
    """Return each label's typical logit in the bags without it. `is_absent` is (bags, labels)."""
    outputs = (WindowOutput(bag.embeddings, bag.logits) for bag in bags)
    mean_logits = np.array([head.compute_logits(output).mean(axis=0) for output in outputs])
    medians = np.ma.median(np.ma.array(mean_logits, mask=~is_absent), axis=0)
    default_logits: FloatArray = medians.filled(PRIOR_BIAS).astype(np.float32)
    return default_logits


def fit_bag_classifier(
    outputs: EncoderOutputs, tag_matrix: BoolArray, has_target: BoolArray
) -> LinearModel:
    """Fit a multiple-instance logistic regression: a bag's odds are its mean instance odds.

    For a label that the classifier knows, fit a correction that is added to its own logit.

    Args:
        outputs: The bags, whose instances are windows.
        tag_matrix: Shape (bags, labels): the targets.
        has_target: Shape (bags, labels): the targets that enter the loss.
    """
    bags = [windows.embeddings for windows in outputs.windows]
    label_count, known_labels = tag_matrix.shape[1], list(outputs.class_indices)
    own_logits = torch.zeros(sum(map(len, bags)), label_count)
    own_logits[:, known_labels] = torch.from_numpy(
        np.concatenate([windows.logits for windows in outputs.windows], dtype=np.float32)
    )
    prior_bias = torch.full((label_count,), PRIOR_BIAS)
    weight_penalties = torch.full((label_count,), WEIGHT_L2_PENALTY)
    prior_bias[known_labels], weight_penalties[known_labels] = 0, CORRECTION_L2_PENALTY

    instances = torch.from_numpy(np.concatenate(bags))
    mean = instances.mean(0)
    scale = INPUT_SCALE / (instances.var(0, correction=0).sum().sqrt() + 1e-6)
    instances.sub_(mean).mul_(scale)
    bag_sizes = torch.tensor([len(bag) for bag in bags])
    bag_indices = torch.repeat_interleave(bag_sizes)
    targets = torch.from_numpy(tag_matrix).float()
    loss_weights = torch.from_numpy(has_target).float()
    weights = torch.zeros(label_count, instances.shape[1], requires_grad=True)
    bias = prior_bias.clone().requires_grad_()
    optimizer = torch.optim.LBFGS(
        [weights, bias],
        max_iter=LBFGS_ITERATION_COUNT,
        history_size=10,
        line_search_fn="strong_wolfe",
    )

    def compute_loss_and_gradients() -> Tensor:
        optimizer.zero_grad()
        odds = (own_logits + instances @ weights.T + bias).clamp(-60, 60).exp()
        bag_odds = torch.zeros_like(targets).index_add(0, bag_indices, odds) / bag_sizes[:, None]
        cross_entropy = functional.binary_cross_entropy_with_logits(
            bag_odds.log(), targets, loss_weights, reduction="sum"
        )
        penalty = (
            weight_penalties @ (INPUT_SCALE * weights).square().sum(1)
            + BIAS_L2_PENALTY * (bias - prior_bias).square().sum()
        )
        loss = cross_entropy + penalty / 2
        loss.backward()
        return loss

    optimizer.step(compute_loss_and_gradients)
    raw_weights = weights.detach() * scale  # for inputs that are not standardized
    return LinearModel(raw_weights.numpy(), (bias.detach() - raw_weights @ mean).numpy())
