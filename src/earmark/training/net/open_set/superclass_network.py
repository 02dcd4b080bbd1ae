"""The general classifier of Weinshall et al. 2008: a small network that detects superclasses.

Strong augmentation makes the network generalize beyond a superclass's known labels. The targets
are the label network's pseudo-labels. Recordings with a sound that has a superclass but no label
get new pseudo-labels halfway through training.

The examples here have "extended labels": the labels, followed by one for each superclass.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from earmark.training.net.augmentation import (
    NOISY_WINDOW_COUNT,
    add_noise,
    apply_random_band_limit,
    apply_random_eq_and_pitch_shift,
)
from earmark.training.net.config import ComputeConfig
from earmark.training.net.dataset import ExampleSet, Supervision, TrainingExample, TrainingStage
from earmark.training.net.losses import compute_frame_loss
from earmark.training.net.network import SHORT_CONTEXT, SMALL_SIZE, ConfiguredNetwork, Network
from earmark.training.net.prediction import iter_network_outputs
from earmark.training.net.pseudo_labels import generate_pseudo_labels
from earmark.training.net.sampler import BackgroundSampler, Batch, WindowSampler
from earmark.training.net.trainer import Trainer, build_lr_schedule
from earmark.utils.arrays import sigmoid
from earmark.utils.progress import ProgressCallback
from earmark.utils.threads import Mapper
from earmark.utils.types import BoolArray

# Several times the values for the label network.
SUPERCLASS_MAX_PITCH_SHIFT = 0.2
SUPERCLASS_EQ_STD = 1.5
SUPERCLASS_MAX_LOG_TEMPO_CHANGE = 0.7

REVERSED_WINDOWS = slice(1, None, 4)  # of a batch
BAND_LIMITED_WINDOWS = slice(None, None, 8)


def train_superclass_network(
    example_set: ExampleSet,
    has_label: BoolArray,
    noise_sampler: BackgroundSampler,
    *,
    step_count: int,
    max_gap_frames: int,
    compute: ComputeConfig,
    rng: np.random.Generator,
    mapper: Mapper,
    advance_progress: ProgressCallback,
) -> ConfiguredNetwork:
    """Return a network with one output per superclass, followed by one for any superclass.

    The first half of the steps ignores the sounds that have a superclass but no label. The network
    then pseudo-labels those sounds for the second half.

    Args:
        example_set: The examples, with the label network's pseudo-labels.
        has_label: Shape (superclasses, labels): which labels each superclass includes.
        noise_sampler: The source of additive noise.
        step_count: The total number of gradient steps.
        max_gap_frames: The longest pause within one event.
        compute: The device and precision.
        rng: The generator for sampling windows.
        mapper: Processes examples in parallel.
        advance_progress: Called with 1 after each step.
    """
    superclass_count, label_count = has_label.shape
    extended_label_count = label_count + superclass_count
    labels_by_output = _group_extended_labels(has_label)
    network = Network(example_set.front_end.band_count, superclass_count + 1, SMALL_SIZE)
    trainer = Trainer(network, compute)
    configured_network = ConfiguredNetwork(network, SHORT_CONTEXT)

    def take_steps(examples: Sequence[TrainingExample], lr_schedule: Sequence[float]) -> None:
        sampler = WindowSampler(
            examples,
            extended_label_count,
            TrainingStage.PSEUDO_LABELS,
            rng,
            max_log_tempo_change=SUPERCLASS_MAX_LOG_TEMPO_CHANGE,
        )
        for lr_scale in lr_schedule:
            batch = sampler.sample_batch(2, compute.device)
            noise = noise_sampler.sample_frames(NOISY_WINDOW_COUNT, compute.device)
            logits = trainer.compute_logits(_augment_frames(batch.frames, noise), SHORT_CONTEXT)
            targets, weights = _build_superclass_targets(batch, labels_by_output)
            trainer.take_step(compute_frame_loss(logits, targets, weights), lr_scale)
            advance_progress(1)

    lr_schedule = build_lr_schedule(step_count)
    masked_examples = [
        _mask_unlabelled_sounds(example, label_count) for example in example_set.examples
    ]
    take_steps(masked_examples, lr_schedule[: step_count // 2])

    labelled, relabelled = [], []
    for example in example_set.examples:
        if len(example.supervision.unlabelled_superclasses):
            relabelled.append(_tag_superclasses(example, has_label, configured_network, compute))
        else:
            labelled.append(example)
    if relabelled:
        is_first_pass = np.ones(len(relabelled), bool)
        relabelled = generate_pseudo_labels(
            relabelled, is_first_pass, extended_label_count, max_gap_frames, mapper
        )
    take_steps([*labelled, *relabelled], lr_schedule[step_count // 2 :])
    return configured_network


def _group_extended_labels(has_label: BoolArray) -> list[Tensor]:
    """Return, for each output of the network, the extended labels that it includes."""
    masks = np.hstack([has_label, np.eye(len(has_label), dtype=bool)])
    return [torch.from_numpy(np.flatnonzero(mask)) for mask in (*masks, masks.any(axis=0))]


def _augment_frames(frames: Tensor, noise: Tensor) -> Tensor:
    frames = apply_random_eq_and_pitch_shift(frames, SUPERCLASS_MAX_PITCH_SHIFT, SUPERCLASS_EQ_STD)
    frames[REVERSED_WINDOWS] = frames[REVERSED_WINDOWS].flip(1)
    frames[-len(noise) :] = add_noise(frames[-len(noise) :], noise)
    frames[BAND_LIMITED_WINDOWS] = apply_random_band_limit(frames[BAND_LIMITED_WINDOWS])
    return frames


def _build_superclass_targets(
    batch: Batch, labels_by_output: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """Return targets and weights (windows, outputs, frames), aligned with `_augment_frames`."""
    targets = torch.stack([batch.frame_targets[:, i].amax(1) for i in labels_by_output], 1)
    weights = torch.stack([batch.frame_weights[:, i].amin(1) for i in labels_by_output], 1)
    targets[REVERSED_WINDOWS] = targets[REVERSED_WINDOWS].flip(2)
    weights[REVERSED_WINDOWS] = weights[REVERSED_WINDOWS].flip(2)
    return targets, weights.maximum(targets)


def _mask_unlabelled_sounds(example: TrainingExample, label_count: int) -> TrainingExample:
    """Mark `unlabelled_superclasses` as uncertain, instead of their subclass labels."""
    supervision = example.supervision
    uncertain_labels = label_count + supervision.unlabelled_superclasses
    if supervision.is_untagged:  # any sound may occur outside its answers
        uncertain_labels = np.append(supervision.uncertain_labels, uncertain_labels)
    return replace(example, supervision=replace(supervision, uncertain_labels=uncertain_labels))


def _tag_superclasses(
    example: TrainingExample,
    has_label: BoolArray,
    network: ConfiguredNetwork,
    compute: ComputeConfig,
) -> TrainingExample:
    """Return `example` with all of its superclasses as the only tags, scored by `network`."""
    supervision = example.supervision
    has_present_label = has_label[:, [*supervision.tags, *supervision.part_masks]].any(axis=1)
    superclasses = np.union1d(
        supervision.unlabelled_superclasses, np.flatnonzero(has_present_label)
    )
    logit_blocks = iter_network_outputs(network, example.features, compute)
    scores = sigmoid(np.concatenate([logits[:, superclasses] for logits in logit_blocks])).T
    return TrainingExample(
        example.features,
        Supervision(
            tags=has_label.shape[1] + superclasses,
            is_complete=supervision.is_complete,
            is_untagged=supervision.is_untagged,
            unlabelled_mask=supervision.unlabelled_mask,
            suspected_labels=supervision.suspected_labels,
        ),
        replace(example.require_predictions(), tag_scores=scores),
    )
