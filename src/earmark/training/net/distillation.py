"""An auxiliary loss that makes the network's embeddings predict the teacher's.

A teacher tags few segments with a rare label, but its embeddings describe every sound.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.training.net.augmentation import apply_random_eq_and_pitch_shift
from earmark.training.net.dataset import TrainingExample
from earmark.training.net.network import FULL_SIZE
from earmark.training.net.sampler import WINDOW_FRAMES, stack_on_device

DISTILLED_WINDOW_COUNT = 8  # per step, in addition to the batch
DISTILLATION_LOSS_WEIGHT = 12.0
HIDDEN_DIM = 384
# Smaller than for the labels, because the teacher's embedding belongs to the unchanged audio.
MAX_PITCH_SHIFT, MAX_LOG_TEMPO_CHANGE = 0.01, 0.08
MIN_JITTER_FRAMES = 20


class DistillationBatch(NamedTuple):
    frames: Tensor  # (windows, frames, 2, bands)
    mask: Tensor  # (windows, frames): 1 within the teacher's window
    targets: Tensor  # (windows, features): the teacher's embeddings


class DistillationHead(nn.Module):
    """Predicts the teacher's embedding of a window. It is discarded after training."""

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(FULL_SIZE.embedding_dim, HIDDEN_DIM)
        self.output = nn.Linear(HIDDEN_DIM, feature_count)

    def compute_loss(self, embeddings: Tensor, batch: DistillationBatch) -> Tensor:
        """Return the loss for the network's `embeddings` of `batch`, (windows, dim, 1, steps)."""
        hidden = self.hidden(embeddings[:, :, 0].transpose(1, 2).float()).relu()
        weights = batch.mask[:, ::2, None]
        pooled = (hidden * weights).sum(1) / weights.sum(1).clamp(min=1)
        return DISTILLATION_LOSS_WEIGHT * functional.mse_loss(self.output(pooled), batch.targets)


def create_distillation_head(examples: Sequence[TrainingExample]) -> DistillationHead | None:
    """Return a head for the teacher's embeddings in `examples`, or None if there are none."""
    for example in examples:
        if windows := example.supervision.teacher_windows:
            return DistillationHead(windows.embeddings.shape[1])
    return None


class DistillationSampler:
    """Draws the teacher's windows uniformly."""

    def __init__(self, examples: Sequence[TrainingExample], rng: np.random.Generator) -> None:
        self._rng = rng
        self._windows = [
            (example.features, interval_s, embedding)
            for example in examples
            if (windows := example.supervision.teacher_windows)
            for interval_s, embedding in zip(windows.intervals_s, windows.embeddings, strict=True)
        ]

    def sample_batch(self, device: torch.device) -> DistillationBatch:
        frames, masks, targets = [], [], []
        for index in self._rng.integers(len(self._windows), size=DISTILLED_WINDOW_COUNT):
            features, interval_s, embedding = self._windows[index]
            start, stop = interval_s * features.front_end.frames_per_s
            jitter = max((stop - start - WINDOW_FRAMES) / 2, MIN_JITTER_FRAMES)
            center = (start + stop) / 2 + self._rng.uniform(-jitter, jitter)
            tempo = np.exp(self._rng.uniform(-MAX_LOG_TEMPO_CHANGE, MAX_LOG_TEMPO_CHANGE))
            offsets = tempo * (np.arange(WINDOW_FRAMES) - WINDOW_FRAMES / 2)
            frame_indices = np.round(center + offsets).astype(int)
            frames.append(features.gather_frames(frame_indices % features.frame_count))
            masks.append((start <= frame_indices) & (frame_indices < stop))
            targets.append(embedding)
        return DistillationBatch(
            apply_random_eq_and_pitch_shift(stack_on_device(frames, device), MAX_PITCH_SHIFT),
            stack_on_device(masks, device),
            stack_on_device(targets, device),
        )
