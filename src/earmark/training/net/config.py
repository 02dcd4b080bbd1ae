"""The resolved settings of one training run: device, step counts and time scales."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from earmark.features.backends import has_fast_bfloat16
from earmark.training.config import NetConfig
from earmark.training.dataset import TrainingDataset
from earmark.training.net.optimizer import MUON_LEARNING_RATE
from earmark.training.net.pooling import PoolingFactory, resolve_pooling
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.types import BoolArray

# The default step count for a dataset of this size. Tags are counted over all recordings.
REFERENCE_STEP_COUNT, REFERENCE_TAG_COUNT, REFERENCE_LABEL_COUNT = 2600, 400, 20
MIN_DEFAULT_STEP_COUNT = 400
PREDICTED_FRAMES_PER_STEP = 16_000  # predicting this many frames takes as long as one training step
MAX_GAP_S = 0.3
MIN_FINE_TUNING_RATE = 0.008  # Muon's learning rate from `REFERENCE_STEP_COUNT` steps


@dataclass(frozen=True)
class ComputeConfig:
    """The device and the floating-point type of a network's forward passes."""

    device: torch.device
    dtype: torch.dtype

    def create_autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16)

    def fork_rng(self) -> AbstractContextManager[None]:
        """Return a context that restores the state of PyTorch's global generators on exit."""
        return torch.random.fork_rng([self.device] if self.device.type == "cuda" else [])


@dataclass(frozen=True)
class TimeScales:
    """The post-processing parameters that follow from the typical duration of an event."""

    smoothing_frames: int  # the width of the moving average over logits; a power of two
    max_gap_frames: int  # the longest pause within one event


@dataclass(frozen=True, eq=False)
class TrainerConfig:
    """A `NetConfig`, resolved for one dataset and one machine.

    Attributes:
        create_pooling: Returns the pooling for a given number of labels.
        round_count: The number of pseudo-label rounds before the final round.
        step_count: The total number of gradient steps; None for the default.
        compute: The device and precision.
        seed: The seed of the initialization, the sampling and the augmentation.
        is_label_incomplete: Shape (labels,): whether a missing tag means "unknown", not "absent".
    """

    create_pooling: PoolingFactory
    round_count: int
    step_count: int | None
    compute: ComputeConfig
    seed: int
    is_label_incomplete: BoolArray

    def resolve_step_count(self, tag_matrix: BoolArray) -> int:
        return self.step_count or compute_default_step_count(tag_matrix)

    def estimate_cost_in_steps(self, tag_matrix: BoolArray, frame_count: float) -> float:
        """Return the cost of all gradient steps and all predictions for `frame_count` frames."""
        prediction_cost = (self.round_count + 3) * frame_count / PREDICTED_FRAMES_PER_STEP
        return self.resolve_step_count(tag_matrix) + prediction_cost

    @contextmanager
    def seed_torch(self) -> Iterator[None]:
        """Seed PyTorch's global generators, and restore their previous state on exit."""
        with self.compute.fork_rng():
            torch.manual_seed(self.seed)
            yield


def build_trainer_config(config: NetConfig, dataset: TrainingDataset, seed: int) -> TrainerConfig:
    """Validate `config` against `dataset` and this machine, and resolve its names."""
    if not config.rounds:
        _check_no_pseudo_labels_needed(dataset)
    return TrainerConfig(
        create_pooling=resolve_pooling(config.pooling),
        round_count=config.rounds,
        step_count=config.steps,
        compute=select_compute_config(config.device),
        seed=seed,
        is_label_incomplete=(
            np.isin(dataset.labels, list(dataset.review_only_labels)) | dataset.incomplete
        ),
    )


def select_compute_config(device_name: str | None) -> ComputeConfig:
    """Return the named device, by default a GPU if there is one, with bfloat16 where it is fast."""
    if device_name is None:
        device_name = "cuda" if torch.cuda.is_available() else "cpu"
    gpu_names = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    device_names = ["cpu", "cuda", *gpu_names] if gpu_names else ["cpu"]
    if device_name not in device_names:
        raise EarmarkError(
            f'no device "{device_name}". '
            f"Set {format_option('device')} to one of: {', '.join(device_names)}"
        )
    device = torch.device(device_name)
    return ComputeConfig(device, torch.bfloat16 if has_fast_bfloat16(device) else torch.float32)


def compute_default_step_count(tag_matrix: BoolArray) -> int:
    """Return a step count that grows sublinearly with the numbers of tags and of labels."""
    tag_ratio = tag_matrix.sum() / REFERENCE_TAG_COUNT
    label_ratio = max(tag_matrix.shape[1] / REFERENCE_LABEL_COUNT, 1)
    tag_factor = math.pow(tag_ratio, 0.5 if tag_ratio < 1 else 0.25)
    return max(round(REFERENCE_STEP_COUNT * tag_factor * label_ratio**0.2), MIN_DEFAULT_STEP_COUNT)


def compute_fine_tuning_rate(step_count: int) -> float:
    """Return Muon's learning rate. A low one retains the backbone, but underfits a short run."""
    rate = MIN_FINE_TUNING_RATE * math.sqrt(REFERENCE_STEP_COUNT / step_count)
    return min(max(rate, MIN_FINE_TUNING_RATE), MUON_LEARNING_RATE)


def compute_time_scales(event_duration_s: float, frames_per_s: int) -> TimeScales:
    event_frames = min(event_duration_s, 0.5) * frames_per_s
    # The analysis window and the smoothing already bridge a gap of about 4 frames.
    gap_frames = max(0.6 * event_frames - 4, 1)
    return TimeScales(
        smoothing_frames=2 ** max(0, round(math.log2(0.4 * event_frames))),
        max_gap_frames=round(min(gap_frames, MAX_GAP_S * frames_per_s)),
    )


def _check_no_pseudo_labels_needed(dataset: TrainingDataset) -> None:
    remedy = f"{format_option('rounds')} must be at least 1, not 0"
    if dataset.taxonomy.labels_by_parent or dataset.taxonomy.parts_by_whole:
        raise EarmarkError(f"a hierarchy requires pseudo-labels, so {remedy}")
    if dataset.teacher_annotations:
        raise EarmarkError(f"a teacher's labels are refined into pseudo-labels, so {remedy}")
    if any(bag.negative_events or bag.confirmed_events for bag in dataset.bags.values()):
        raise EarmarkError(f"review answers correct the pseudo-labels, so {remedy}")
