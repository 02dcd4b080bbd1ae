"""Importance sampling of training windows, since most of a long recording is uninformative."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from earmark.features.salience import compute_sampling_prior
from earmark.training.net.dataset import CONFIRMED, REJECTED, TrainingExample, TrainingStage
from earmark.utils.arrays import sliding_reduce
from earmark.utils.types import FloatArray, IntArray

BATCH_SIZE = 16  # windows per step
WINDOW_FRAMES = 192
POSITIVE_FRACTION = 0.65  # of the windows are drawn for a tag; the others are hard negatives
# Limits that fraction for one or two labels, which would otherwise score high on any sound.
MAX_FRACTION_PER_LABEL = 0.25
MAX_LOG_TEMPO_CHANGE = 0.15
# The loss weight of an uncertain label during a known event of another label.
UNCERTAIN_NEGATIVE_WEIGHT = 0.3
BACKGROUND_EVENT_SCORE = 0.9  # from this score, unannotated audio is assumed to contain an event


@dataclass(frozen=True)
class Batch:
    """Training windows with their targets and loss weights."""

    frames: Tensor  # (windows, frames, 2, bands): level and floor
    activity: Tensor  # (windows, frames)
    frame_targets: Tensor  # (windows, labels, frames)
    frame_weights: Tensor  # (windows, labels, frames)
    window_targets: Tensor  # (windows, labels): 1 if the window contains the label
    window_weights: Tensor  # (windows, labels): 0 if that is unknown


class _WindowSource(NamedTuple):
    example: TrainingExample
    positive_label: int | None  # None for a hard negative
    frame_cdf: FloatArray  # the cumulative distribution of the positions to sample


class _WindowLabels(NamedTuple):
    """One window's row of each label field of `Batch`."""

    frame_targets: FloatArray
    frame_weights: FloatArray
    window_targets: FloatArray
    window_weights: FloatArray


class WindowSampler:
    """Draws windows, each a small bag of segments from one recording.

    Positions follow the examples' predictions, or salience before the first prediction. Every
    label is drawn equally often, regardless of its number of recordings.
    """

    def __init__(
        self,
        examples: Sequence[TrainingExample],
        label_count: int,
        stage: TrainingStage,
        rng: np.random.Generator,
        *,
        max_log_tempo_change: float = MAX_LOG_TEMPO_CHANGE,
        positive_fraction: float | None = None,
    ) -> None:
        self._label_count = label_count
        self._rng = rng
        self._max_log_tempo_change = max_log_tempo_change
        if positive_fraction is None:
            positive_fraction = min(POSITIVE_FRACTION, MAX_FRACTION_PER_LABEL * label_count)
        self._positive_fraction = positive_fraction
        self._negative_sources: list[_WindowSource] = []
        sources_by_label: dict[int, list[_WindowSource]] = {}
        for example in examples:
            prior = compute_sampling_prior(example.features.novelty)
            density = _compute_negative_density(example, prior, stage)
            if density.any():
                self._negative_sources.append(_WindowSource(example, None, _compute_cdf(density)))
            for tag_index, label in enumerate(example.supervision.tags.tolist()):
                cdf = _compute_cdf(_compute_positive_density(example, tag_index, prior, stage))
                sources_by_label.setdefault(label, []).append(_WindowSource(example, label, cdf))
        self._positive_sources = list(sources_by_label.values())

    def sample_batch(self, segment_count: int, device: torch.device) -> Batch:
        """Return `BATCH_SIZE` windows, each a concatenation of `segment_count` segments."""
        frames, activity, labels = [], [], []
        for _ in range(BATCH_SIZE):
            source = self._sample_source()
            features = source.example.features
            frame_indices = self._sample_frame_indices(source.frame_cdf, segment_count)
            frame_indices %= features.frame_count  # a short recording is looped
            frames.append(features.gather_frames(frame_indices))
            activity.append(features.activity[frame_indices])
            labels.append(_build_window_labels(source, frame_indices, self._label_count))
        return Batch(
            frames=stack_on_device(frames, device),
            activity=stack_on_device(activity, device),
            frame_targets=stack_on_device([row.frame_targets for row in labels], device),
            frame_weights=stack_on_device([row.frame_weights for row in labels], device),
            window_targets=stack_on_device([row.window_targets for row in labels], device),
            window_weights=stack_on_device([row.window_weights for row in labels], device),
        )

    def _sample_source(self) -> _WindowSource:
        if self._rng.random() < self._positive_fraction:
            sources = self._positive_sources[self._rng.integers(len(self._positive_sources))]
        else:
            sources = self._negative_sources
        return sources[self._rng.integers(len(sources))]

    def _sample_frame_indices(self, frame_cdf: FloatArray, segment_count: int) -> IntArray:
        """Return `WINDOW_FRAMES` indices: segments at stratified positions, at a random tempo."""
        quantiles = (self._rng.random(segment_count) + np.arange(segment_count)) / segment_count
        anchors = np.searchsorted(frame_cdf, quantiles.astype(np.float32))[:, None]
        segment_frames = WINDOW_FRAMES // segment_count
        anchor_positions = self._rng.uniform(0.1, 0.9, (segment_count, 1)) * segment_frames
        offsets = np.arange(segment_frames) - anchor_positions
        tempo = np.exp(self._rng.uniform(-self._max_log_tempo_change, self._max_log_tempo_change))
        frame_indices: IntArray = np.round(anchors + offsets * tempo).astype(int).ravel()
        return frame_indices


class BackgroundSampler:
    """Draws windows that probably contain no event of any label.

    With `use_predictions`, which is meant for unannotated audio, the examples' predictions
    determine which frames contain events. Otherwise `supervision` determines this.
    """

    def __init__(
        self,
        examples: Sequence[TrainingExample],
        rng: np.random.Generator,
        *,
        use_predictions: bool = False,
    ) -> None:
        self._rng = rng
        self._sources = [
            (example.features, _find_event_free_frames(example, use_predictions))
            for example in examples
        ]

    def sample_frames(self, window_count: int, device: torch.device) -> Tensor:
        """Return a tensor of shape (windows, frames, 2, bands)."""
        windows = []
        for source_index in self._rng.integers(len(self._sources), size=window_count):
            features, frame_indices = self._sources[source_index]
            start = self._rng.integers(len(frame_indices))
            positions = (start + np.arange(WINDOW_FRAMES)) % len(frame_indices)
            windows.append(features.gather_frames(frame_indices[positions]))
        return stack_on_device(windows, device)


def iter_calibration_frames(
    examples: Sequence[TrainingExample],
    label_count: int,
    stage: TrainingStage,
    rng: np.random.Generator,
) -> Iterator[FloatArray]:
    """Yield typical inputs for quantization: concatenated windows of shape (frames, 2, bands)."""
    sampler = WindowSampler(examples, label_count, stage, rng)
    for _ in range(8 + label_count // 4):
        yield sampler.sample_batch(1, torch.device("cpu")).frames.flatten(0, 1).numpy()


def _compute_positive_density(
    example: TrainingExample, tag_index: int, prior: FloatArray, stage: TrainingStage
) -> FloatArray:
    """Return each frame's unnormalized probability of being sampled for the tag."""
    if tag_index in example.supervision.strong_label_masks:
        return np.where(example.supervision.strong_label_masks[tag_index], np.sqrt(prior), 0)
    if stage is TrainingStage.WEAK_LABELS and not example.supervision.is_complete:
        # The tag may rest on one answer, and other windows would teach the recording's background.
        answers = example.supervision.answers_by_tag_index.get(tag_index)
        if answers is not None and CONFIRMED in answers:
            return np.where(answers == CONFIRMED, prior, 0)
    if example.predictions is None:
        return prior
    density: FloatArray = example.predictions.tag_scores[tag_index] * np.sqrt(prior)
    return density


def _compute_negative_density(
    example: TrainingExample, prior: FloatArray, stage: TrainingStage
) -> FloatArray:
    """Return each frame's unnormalized probability of being sampled as a hard negative."""
    supervision, density = example.supervision, prior
    if example.predictions is not None:
        scores = example.predictions.max_negative_score
        if not (supervision.is_complete or supervision.is_untagged):
            # A confident detection is probably a missing tag, so mid-range scores are preferred.
            scores = scores * (1 - scores) * 2
        density = scores + 0.02
    if not supervision.is_untagged:
        return density
    if stage is TrainingStage.WEAK_LABELS:  # its only negatives, the rejections, are frame-level
        return np.zeros_like(density)
    is_rejected = np.any([answers == REJECTED for answers in supervision.answers.values()], axis=0)
    rejected_density: FloatArray = density * is_rejected
    return rejected_density


def _compute_cdf(density: FloatArray) -> FloatArray:
    cumulative = np.cumsum(density.astype(float) + 1e-12)
    cdf: FloatArray = (cumulative / cumulative[-1]).astype(np.float32)
    return cdf


def _build_window_labels(
    source: _WindowSource, frame_indices: IntArray, label_count: int
) -> _WindowLabels:
    supervision, pseudo_labels = source.example.supervision, source.example.pseudo_labels
    tags, ignored_labels = supervision.tags, supervision.ignored_labels
    frame_targets = np.zeros((label_count, WINDOW_FRAMES), np.float32)
    frame_weights = np.ones_like(frame_targets)
    window_targets = np.zeros(label_count, np.float32)
    window_weights = np.ones_like(window_targets)
    frame_weights[ignored_labels] = window_weights[ignored_labels] = 0
    window_weights[tags] = 0  # a tag of the recording need not occur in this window

    if pseudo_labels is not None:
        tag_targets = pseudo_labels.targets[:, frame_indices]
        frame_targets[tags] = tag_targets
        frame_weights[tags] = pseudo_labels.weights[:, frame_indices]
        window_targets[tags] = window_weights[tags] = tag_targets.max(axis=1)
        is_event = tag_targets.max(axis=0)  # one sound rarely has two labels
        frame_weights[supervision.unassessed_labels] = UNCERTAIN_NEGATIVE_WEIGHT * is_event
        for label, is_part in supervision.part_masks.items():
            frame_targets[label] = tag_targets[is_part].max(axis=0)
            min_part_weights = frame_weights[tags[is_part]].min(axis=0)
            frame_weights[label] = np.maximum(frame_targets[label], min_part_weights)
            window_targets[label] = window_weights[label] = frame_targets[label].max()

    if supervision.unlabelled_mask is not None:  # its frames are negatives for no label
        is_unlabelled = supervision.unlabelled_mask[frame_indices]
        frame_weights[is_unlabelled & (frame_targets == 0)] = 0
        window_weights[is_unlabelled.any() & (window_targets == 0)] = 0

    for label, answers in supervision.answers.items():
        frame_weights[label, answers[frame_indices] == REJECTED] = 1
        if label in tags:  # one sound rarely has two labels
            is_confirmed = answers[frame_indices] == CONFIRMED
            min_weights = is_confirmed * np.float32(UNCERTAIN_NEGATIVE_WEIGHT)
            uncertain_labels = supervision.uncertain_labels
            frame_weights[uncertain_labels] = frame_weights[uncertain_labels].clip(min=min_weights)

    if source.positive_label is not None:
        window_targets[source.positive_label] = window_weights[source.positive_label] = 1
    return _WindowLabels(frame_targets, frame_weights, window_targets, window_weights)


def _find_event_free_frames(example: TrainingExample, use_predictions: bool) -> IntArray:
    """Return the frames that contain no event or, as a fallback, the least active 60%."""
    features, supervision = example.features, example.supervision
    if not use_predictions:
        may_contain_events = len(supervision.tags) or len(supervision.uncertain_labels)
        if supervision.is_complete and not may_contain_events:
            return np.arange(features.frame_count, dtype=np.int32)
    elif example.predictions is not None:
        local_maxima = sliding_reduce(np.maximum, example.predictions.max_negative_score, 20, 20)
        is_event_free = local_maxima < BACKGROUND_EVENT_SCORE
        if is_event_free.sum() >= WINDOW_FRAMES:
            return np.flatnonzero(is_event_free).astype(np.int32)
    is_quiet = features.activity <= np.quantile(features.activity, 0.6)
    return np.flatnonzero(is_quiet).astype(np.int32)


def stack_on_device(arrays: Sequence[FloatArray], device: torch.device) -> Tensor:
    return torch.from_numpy(np.stack(arrays)).to(device).float()
