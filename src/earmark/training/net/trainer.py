"""The training rounds: weak labels first, then alternating pseudo-labelling and training."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from earmark.training.config import Pooling
from earmark.training.label_noise import find_likely_missing_labels
from earmark.training.net.augmentation import NOISY_WINDOW_COUNT, augment_batch
from earmark.training.net.config import (
    PREDICTED_FRAMES_PER_STEP,
    ComputeConfig,
    TimeScales,
    TrainerConfig,
    compute_fine_tuning_rate,
)
from earmark.training.net.dataset import ExampleSet, TrainingExample, TrainingStage
from earmark.training.net.distillation import (
    DistillationHead,
    DistillationSampler,
    create_distillation_head,
)
from earmark.training.net.initialization import create_initial_network
from earmark.training.net.losses import compute_pseudo_label_loss, compute_weak_label_loss
from earmark.training.net.network import ConfiguredNetwork, ContextConfig, Network
from earmark.training.net.optimizer import MUON_LEARNING_RATE, create_optimizer
from earmark.training.net.prediction import compute_predictions, iter_network_outputs
from earmark.training.net.pseudo_labels import generate_pseudo_labels
from earmark.training.net.sampler import BATCH_SIZE, BackgroundSampler, WindowSampler
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.progress import ProgressCallback, show_progress
from earmark.utils.threads import Mapper
from earmark.utils.types import BoolArray, FloatArray, IntArray

WEAK_LABEL_STEP_FRACTION = 0.22
FINAL_ROUND_STEP_FRACTION = 0.18
FINAL_ROUND_LR_SCALE = 0.5  # low, so that the calibration from before that round stays valid
WARMUP_STEP_COUNT = 30
DECAY_STEP_FRACTION = 0.7
BACKGROUND_WINDOW_COUNT = 8  # of the `NOISY_WINDOW_COUNT` windows, if there is background audio


class Trainer:
    """Applies gradient steps to `network`, which it moves to the device of `compute`."""

    def __init__(
        self,
        network: Network,
        compute: ComputeConfig,
        extra_parameters: Sequence[Tensor] = (),
        muon_learning_rate: float = MUON_LEARNING_RATE,
    ) -> None:
        self.network = network.to(compute.device)
        self._compute = compute
        nn.utils.convert_conv2d_weight_memory_format(network, torch.channels_last)
        outer_layers = network.stem, network.class_head, network.subframe_head
        self._optimizer = create_optimizer(
            network, outer_layers, compute.dtype, extra_parameters, muon_learning_rate
        )

    def compute_logits(self, frames: Tensor, context: ContextConfig) -> Tensor:
        """Map (windows, frames, 2, bands) to (windows, labels, frames), in training mode."""
        return self.compute_outputs(frames, context)[1]

    def compute_outputs(self, frames: Tensor, context: ContextConfig) -> tuple[Tensor, Tensor]:
        """Return the network's embeddings, and the result of `compute_logits`."""
        self.network.train()
        with self._compute.create_autocast():
            embeddings = self.network.compute_embeddings(frames[:, :, 0], frames[:, :, 1], context)
            return embeddings, self.network.compute_logits(embeddings, context).transpose(1, 2)

    def take_step(self, loss: Tensor, lr_scale: float) -> None:
        loss.backward()
        self._optimizer.step(lr_scale)


@dataclass(frozen=True)
class TrainingRound:
    """An update of the examples' estimates, followed by gradient steps.

    Attributes:
        stage: The targets of the gradient steps.
        previous_stage: The stage of the previous round; None if the network is untrained.
        lr_schedule: One learning-rate multiplier per step.
        flags_missing_labels: Whether labels that probably lack their tag stop being negatives.
        uses_band_limiting: Whether the augmentation includes low-pass and high-pass filters.
    """

    stage: TrainingStage
    previous_stage: TrainingStage | None
    lr_schedule: Sequence[float]
    flags_missing_labels: bool = False
    uses_band_limiting: bool = False


@dataclass(frozen=True, eq=False)
class FitResult:
    """The outcome of all training rounds.

    Attributes:
        network: The final network, trained on all examples.
        validation_network: A copy from before the final round, not trained on the validation set.
        stage: The last stage in which both networks were trained.
        example_set: The examples with the predictions and pseudo-labels of the final round.
        peak_logits: Shape (examples, labels): the peaks, averaged over the last two rounds.
        peak_frames: Shape (examples, labels): the frames of the final round's peaks.
        step_count: The total number of gradient steps.
    """

    network: ConfiguredNetwork
    validation_network: ConfiguredNetwork
    stage: TrainingStage
    example_set: ExampleSet
    peak_logits: FloatArray
    peak_frames: IntArray
    step_count: int


def fit_network(
    example_set: ExampleSet,
    config: TrainerConfig,
    time_scales: TimeScales,
    rng: np.random.Generator,
    mapper: Mapper,
    create_network: Callable[[int, int], Network] = create_initial_network,
) -> FitResult:
    """Train a network through all rounds. Only the final round uses the validation set.

    `create_network` returns the initial network for a band count and a label count.
    """
    step_count = config.resolve_step_count(example_set.tag_matrix)
    *rounds, final_round = plan_rounds(step_count, config.round_count)
    all_examples = (*example_set.examples, *example_set.background)
    frame_count = sum(example.features.frame_count for example in all_examples)
    cost_steps = config.estimate_cost_in_steps(example_set.tag_matrix, frame_count)

    with config.seed_torch(), show_progress("Training", cost_steps) as advance_progress:
        pooling = config.create_pooling(example_set.label_count)
        network = create_network(example_set.front_end.band_count, example_set.label_count)
        head = create_distillation_head(example_set.examples)
        extra_parameters = _move_parameters([pooling, head], config.compute.device)
        learning_rate = compute_fine_tuning_rate(step_count)
        trainer = Trainer(network, config.compute, extra_parameters, learning_rate)
        runner = _RoundRunner(
            trainer, pooling, head, config, time_scales, rng, mapper, advance_progress
        )

        train_split = example_set.train_split
        for training_round in rounds:
            train_split = train_split.discard_estimates()
            train_split = runner.run_round(training_round, train_split)
        validation_network = copy.deepcopy(network)
        previous_peak_logits = _stack_peak_logits(train_split.examples)
        train_split = train_split.discard_estimates()
        # With few examples of a label, omitting the validation set would reduce accuracy.
        full_set = example_set.replace_train_examples(train_split.examples)
        full_set = runner.run_round(final_round, full_set)

    # A network eventually memorizes even wrong tags, so the previous round is averaged in.
    peak_logits = _stack_peak_logits(full_set.examples)
    is_train = ~full_set.is_validation
    peak_logits[is_train] = np.mean([previous_peak_logits, peak_logits[is_train]], axis=0)
    context = _get_stage_context(final_round.stage)
    return FitResult(
        network=ConfiguredNetwork(network, context),
        validation_network=ConfiguredNetwork(validation_network, context),
        stage=final_round.stage,
        example_set=full_set,
        peak_logits=peak_logits,
        peak_frames=np.array([e.require_predictions().peak_frames for e in full_set.examples]),
        step_count=step_count,
    )


def plan_rounds(step_count: int, pseudo_label_round_count: int) -> list[TrainingRound]:
    """Divide `step_count` among three weak-label rounds, pseudo-label rounds and a final round.

    The weak-label rounds share one schedule. As in BP-MIL, each round samples windows by the
    current scores; the first round samples by salience alone.
    """
    weak_stage = TrainingStage.WEAK_LABELS
    if pseudo_label_round_count:
        last_stage, weak_fraction = TrainingStage.PSEUDO_LABELS, WEAK_LABEL_STEP_FRACTION
    else:
        last_stage, weak_fraction = weak_stage, 1 - FINAL_ROUND_STEP_FRACTION
    schedule = build_lr_schedule(step_count * weak_fraction)
    steps_per_round = len(schedule) // 3
    rounds = [TrainingRound(weak_stage, None, schedule[:steps_per_round])]
    for round_schedule in (
        schedule[steps_per_round : 2 * steps_per_round],
        schedule[2 * steps_per_round :],
    ):
        rounds.append(
            TrainingRound(
                weak_stage,
                weak_stage,
                round_schedule,
                flags_missing_labels=last_stage is weak_stage,
            )
        )
    for _ in range(pseudo_label_round_count):
        fraction = (1 - weak_fraction - FINAL_ROUND_STEP_FRACTION) / pseudo_label_round_count
        schedule = build_lr_schedule(step_count * fraction)
        rounds.append(
            TrainingRound(last_stage, rounds[-1].stage, schedule, flags_missing_labels=True)
        )
    final_round = TrainingRound(
        last_stage,
        last_stage,
        build_lr_schedule(step_count * FINAL_ROUND_STEP_FRACTION, FINAL_ROUND_LR_SCALE),
        flags_missing_labels=True,
        uses_band_limiting=True,  # only now, so that filtered sounds cannot affect pseudo-labels
    )
    return [*rounds, final_round]


def build_lr_schedule(step_count: float, peak_scale: float = 1.0) -> list[float]:
    """Return one learning-rate multiplier per step: linear warm-up, plateau, linear decay.

    `step_count` is rounded, to at least 1.
    """
    rounded_count = max(1, round(step_count))
    return [
        peak_scale
        * min(
            (step + 1) / WARMUP_STEP_COUNT,
            1,
            (rounded_count - step) / rounded_count / DECAY_STEP_FRACTION,
        )
        for step in range(rounded_count)
    ]


def find_suspected_labels(
    example_set: ExampleSet, is_label_incomplete: BoolArray
) -> list[IntArray]:
    """Return, for each example, the incomplete labels that are probably present without a tag."""
    examples = example_set.examples
    # The number of flagged recordings per label is limited, so untagged recordings are excluded.
    is_untagged = np.array([[example.supervision.is_untagged] for example in examples])
    peak_logits = np.where(is_untagged, -np.inf, _stack_peak_logits(examples))
    is_likely_missing = find_likely_missing_labels(peak_logits, example_set.tag_matrix)
    return [np.flatnonzero(row) for row in is_likely_missing & is_label_incomplete]


def _get_stage_context(stage: TrainingStage) -> ContextConfig:
    """Return the layers that are trained in `stage`."""
    return ContextConfig(use_long_context=stage is TrainingStage.PSEUDO_LABELS)


@dataclass(frozen=True, eq=False)
class _RoundRunner:
    """Runs rounds on the network of `trainer`."""

    trainer: Trainer
    pooling: Pooling
    distillation_head: DistillationHead | None
    config: TrainerConfig
    time_scales: TimeScales
    rng: np.random.Generator
    mapper: Mapper
    advance_progress: ProgressCallback

    def run_round(self, training_round: TrainingRound, example_set: ExampleSet) -> ExampleSet:
        """Return `example_set` with the estimates on which the round's steps were taken."""
        previous_stage = training_round.previous_stage
        if previous_stage is not None:
            network = ConfiguredNetwork(self.trainer.network, _get_stage_context(previous_stage))
            example_set = replace(
                example_set,
                examples=self._predict_examples(network, example_set.examples),
                background=self._predict_examples(network, example_set.background),
            )
            if training_round.flags_missing_labels and self.config.is_label_incomplete.any():
                example_set = self._flag_missing_labels(network, example_set)
        if training_round.stage is TrainingStage.PSEUDO_LABELS:
            is_first_round = previous_stage is not TrainingStage.PSEUDO_LABELS
            examples = generate_pseudo_labels(
                example_set.examples,
                example_set.is_validation | is_first_round,
                example_set.label_count,
                self.time_scales.max_gap_frames,
                self.mapper,
            )
            example_set = replace(example_set, examples=examples)
        self._take_steps(training_round, example_set)
        return example_set

    def _predict_examples(
        self, network: nn.Module, examples: Sequence[TrainingExample]
    ) -> list[TrainingExample]:
        predicted = []
        for example in examples:
            predicted.append(self._predict_example(network, example))
            self.advance_progress(example.features.frame_count / PREDICTED_FRAMES_PER_STEP)
        return predicted

    def _predict_example(self, network: nn.Module, example: TrainingExample) -> TrainingExample:
        logit_blocks = iter_network_outputs(network, example.features, self.config.compute)
        predictions = compute_predictions(
            logit_blocks, example.supervision, self.time_scales.smoothing_frames
        )
        return replace(example, predictions=predictions)

    def _flag_missing_labels(self, network: nn.Module, example_set: ExampleSet) -> ExampleSet:
        """Update each example's `suspected_labels`, and the predictions that depend on them."""
        suspected_labels = find_suspected_labels(example_set, self.config.is_label_incomplete)
        examples = []
        for example, labels in zip(example_set.examples, suspected_labels, strict=True):
            if not np.array_equal(labels, example.supervision.suspected_labels):
                supervision = replace(example.supervision, suspected_labels=labels)
                example = self._predict_example(network, replace(example, supervision=supervision))
            examples.append(example)
        return replace(example_set, examples=examples)

    def _take_steps(self, training_round: TrainingRound, example_set: ExampleSet) -> None:
        stage, device = training_round.stage, self.config.compute.device
        if stage is TrainingStage.PSEUDO_LABELS:
            compute_loss, segment_count = compute_pseudo_label_loss, 2
        else:
            compute_loss, segment_count = compute_weak_label_loss, 3
        sampler = WindowSampler(example_set.examples, example_set.label_count, stage, self.rng)
        noise_sampler = BackgroundSampler(example_set.examples, self.rng)
        background_sampler = BackgroundSampler(
            example_set.background, self.rng, use_predictions=True
        )
        background_count = BACKGROUND_WINDOW_COUNT if example_set.background else 0
        distillation_sampler = DistillationSampler(example_set.examples, self.rng)
        context = _get_stage_context(stage)

        for lr_scale in training_round.lr_schedule:
            batch = sampler.sample_batch(segment_count, device)
            noise = noise_sampler.sample_frames(NOISY_WINDOW_COUNT - background_count, device)
            background = (
                background_sampler.sample_frames(background_count, device)
                if background_count
                else None
            )
            batch = augment_batch(
                batch, noise, background, use_band_limiting=training_round.uses_band_limiting
            )
            if self.distillation_head:
                distilled = distillation_sampler.sample_batch(device)
                frames = torch.cat([batch.frames, distilled.frames])
                embeddings, logits = self.trainer.compute_outputs(frames, context)
                loss = compute_loss(logits[:BATCH_SIZE], batch, self.pooling)
                loss += self.distillation_head.compute_loss(embeddings[BATCH_SIZE:], distilled)
            else:
                logits = self.trainer.compute_logits(batch.frames, context)
                loss = compute_loss(logits, batch, self.pooling)
            if not loss.isfinite():
                raise EarmarkError(
                    f"training diverged: the loss is {loss.item()}. "
                    f"Check that {format_option('pooling')} returns finite values."
                )
            self.trainer.take_step(loss, lr_scale)
            self.advance_progress(1)


def _stack_peak_logits(examples: Sequence[TrainingExample]) -> FloatArray:
    return np.array([example.require_predictions().peak_logits for example in examples])


def _move_parameters(components: Sequence[object], device: torch.device) -> list[Tensor]:
    """Move the modules among `components` to `device`, and return their trainable parameters."""
    modules = nn.ModuleList(item for item in components if isinstance(item, nn.Module))
    return list(modules.to(device).parameters())
