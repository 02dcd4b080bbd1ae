"""Familiarity: the log odds that an embedding belongs to a class the label network was trained on.

It combines the cosine similarity to the nearest class mean, after whitening, with a discriminator
between the training sounds and the same sounds transposed to a very different pitch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.inference.open_set.novel_class import CLUSTER_EMBEDDING_DIM
from earmark.training.net.augmentation import (
    NOISY_WINDOW_COUNT,
    add_noise,
    apply_random_eq_and_pitch_shift,
    apply_random_transposition,
)
from earmark.training.net.config import ComputeConfig
from earmark.training.net.dataset import ExampleSet, TrainingStage
from earmark.training.net.network import ConfiguredNetwork
from earmark.training.net.sampler import BATCH_SIZE, BackgroundSampler, WindowSampler
from earmark.utils.errors import EarmarkError
from earmark.utils.progress import ProgressCallback

DEFAULT_BATCH_COUNT = 100  # each for original and for transposed windows
EMBEDDINGS_PER_WINDOW = 12

DISCRIMINATOR_HIDDEN_DIM = 64
DISCRIMINATOR_STEP_COUNT = 400
DISCRIMINATOR_BATCH_SIZE = 256  # per class
DISCRIMINATOR_LEARNING_RATE = 0.004
DISCRIMINATOR_WEIGHT_DECAY = 0.3

WHITENED_DIM = 64  # the principal components in which the cosine is measured
COVARIANCE_SHRINKAGE = 0.1  # times the mean within-class variance, added to each eigenvalue
# familiarity = DISCRIMINATOR_WEIGHT * logit + COSINE_WEIGHT * (cosine - NEUTRAL_COSINE)
DISCRIMINATOR_WEIGHT, COSINE_WEIGHT, NEUTRAL_COSINE = 0.3, 1.5, 0.5


class FamiliarityHead(nn.Module):
    """Scores the label network's embeddings.

    Args:
        mean: Shape (embedding_dim,): the mean embedding of known sounds.
        whitening: Shape (embedding_dim, whitened_dim), in order of decreasing total variance.
        class_directions: Shape (whitened_dim, labels): the whitened class means, of unit length.
        discriminator: Maps a centered embedding to the logit that it is not transposed.
    """

    def __init__(
        self, mean: Tensor, whitening: Tensor, class_directions: Tensor, discriminator: nn.Module
    ) -> None:
        super().__init__()
        self.mean = nn.Buffer(mean)
        self.whitening = nn.Buffer(whitening)
        self.class_directions = nn.Buffer(class_directions)
        self.discriminator = discriminator

    def forward(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """Return familiarity (..., 1) and cluster embedding (..., CLUSTER_EMBEDDING_DIM)."""
        centered = embeddings - self.mean
        whitened = centered @ self.whitening
        max_projection = (whitened @ self.class_directions).amax(-1, True)
        cosine = max_projection / (whitened.norm(dim=-1, keepdim=True) + 1e-6)
        discriminator_term = DISCRIMINATOR_WEIGHT * self.discriminator(centered)
        familiarity = discriminator_term + COSINE_WEIGHT * (cosine - NEUTRAL_COSINE)
        return familiarity, whitened[..., :CLUSTER_EMBEDDING_DIM]


@dataclass(frozen=True, eq=False)
class FamiliarityFit:
    head: FamiliarityHead
    novel_familiarity: float  # the median for transposed sounds, a proxy for an unknown class


class EmbeddingSample(NamedTuple):
    embeddings: Tensor  # (items, embedding_dim)
    labels: Tensor  # (items,)


def compute_batch_count(label_count: int, training_step_count: int) -> int:
    """Return the number of batches to embed: fewer after a short training, more for many labels."""
    return max(min(DEFAULT_BATCH_COUNT, training_step_count // 16), label_count, 8)


@torch.no_grad()
def sample_event_embeddings(
    network: ConfiguredNetwork,
    example_set: ExampleSet,
    noise_sampler: BackgroundSampler,
    *,
    batch_count: int,
    compute: ComputeConfig,
    rng: np.random.Generator,
    advance_progress: ProgressCallback,
) -> tuple[EmbeddingSample, EmbeddingSample]:
    """Return the embeddings of pseudo-labelled events: original, and transposed.

    Each sample comes from `batch_count` batches, and each batch advances the progress by 0.5.
    """
    sampler = WindowSampler(
        example_set.examples,
        example_set.label_count,
        TrainingStage.PSEUDO_LABELS,
        rng,
        positive_fraction=1,
    )
    network.eval()

    def embed_batch(*, transpose: bool) -> EmbeddingSample:
        batch = sampler.sample_batch(1, compute.device)
        frames = apply_random_transposition(batch.frames) if transpose else batch.frames
        frames = apply_random_eq_and_pitch_shift(frames)
        noise = noise_sampler.sample_frames(NOISY_WINDOW_COUNT, compute.device)
        frames[:NOISY_WINDOW_COUNT] = add_noise(frames[:NOISY_WINDOW_COUNT], noise)
        with compute.create_autocast():
            embeddings = network.compute_embeddings(*frames.unbind(2))
        advance_progress(0.5)
        return _sample_event_steps(embeddings[:, :, 0].transpose(1, 2).float(), batch.frame_targets)

    known = _concatenate_samples([embed_batch(transpose=False) for _ in range(batch_count)])
    transposed = _concatenate_samples([embed_batch(transpose=True) for _ in range(batch_count)])
    return known, transposed


def fit_familiarity_head(
    known: EmbeddingSample, transposed: EmbeddingSample, label_count: int
) -> FamiliarityFit:
    """Estimate the class means and the whitening from `known`, and train the discriminator."""
    embeddings, labels = known
    if min(len(embeddings), len(transposed.embeddings)) < 2:
        raise EarmarkError(
            "cannot train open-set detection: fewer than 2 frames of the tagged sounds are above "
            "the noise floor"
        )
    mean = embeddings.mean(0)
    class_sizes = labels.bincount(minlength=label_count)[:, None]
    class_sums = embeddings.new_zeros(label_count, len(mean)).index_add(0, labels, embeddings)
    class_means = torch.where(class_sizes > 0, class_sums / class_sizes, mean)

    variances, axes = torch.linalg.eigh((embeddings - class_means[labels]).T.cov())
    whitening = axes / (variances + COVARIANCE_SHRINKAGE * variances.mean() + 1e-9).sqrt()
    # The leading principal components of the whitened data are the cluster embedding.
    components = torch.linalg.eigh(((embeddings - mean) @ whitening).T.cov())[1].flip(1)
    whitening = whitening @ components[:, :WHITENED_DIM]
    class_directions = functional.normalize((class_means - mean) @ whitening).T

    std = embeddings.std(0) + 1e-3
    discriminator = _train_discriminator(embeddings - mean, transposed.embeddings - mean, std)
    head = FamiliarityHead(mean, whitening, class_directions, discriminator)
    with torch.no_grad():
        transposed_familiarity, _ = head(transposed.embeddings)
    return FamiliarityFit(head, float(transposed_familiarity.median()))


def _sample_event_steps(embeddings: Tensor, frame_targets: Tensor) -> EmbeddingSample:
    """Sample (windows, steps, embedding_dim) at random steps that lie in an event."""
    step_targets, step_labels = frame_targets[..., ::2].max(1)
    windows = torch.arange(BATCH_SIZE, device=embeddings.device)[:, None]
    steps = torch.multinomial(step_targets + 1e-9, EMBEDDINGS_PER_WINDOW, replacement=True)
    is_event = step_targets[windows, steps] > 0
    return EmbeddingSample(
        embeddings[windows, steps][is_event], step_labels[windows, steps][is_event]
    )


def _concatenate_samples(samples: Sequence[EmbeddingSample]) -> EmbeddingSample:
    return EmbeddingSample(
        torch.cat([sample.embeddings for sample in samples]),
        torch.cat([sample.labels for sample in samples]),
    )


def _train_discriminator(positives: Tensor, negatives: Tensor, std: Tensor) -> nn.Module:
    """Train a perceptron on inputs divided by `std`, and fold that division into its weights."""
    device = positives.device
    inputs_by_class = positives / std, negatives / std
    hidden_layer = nn.Linear(positives.shape[1], DISCRIMINATOR_HIDDEN_DIM)
    output_layer = nn.Linear(DISCRIMINATOR_HIDDEN_DIM, 1)
    discriminator = nn.Sequential(nn.Dropout(0.1), hidden_layer, nn.ReLU(), output_layer).to(device)
    optimizer = torch.optim.AdamW(
        discriminator.parameters(), weight_decay=DISCRIMINATOR_WEIGHT_DECAY
    )
    rows = torch.arange(2 * DISCRIMINATOR_BATCH_SIZE, device=device)
    targets = (rows < DISCRIMINATOR_BATCH_SIZE).float()[:, None]
    for step in range(DISCRIMINATOR_STEP_COUNT):
        lr_scale = 1 - step / DISCRIMINATOR_STEP_COUNT
        optimizer.param_groups[0]["lr"] = DISCRIMINATOR_LEARNING_RATE * lr_scale
        inputs = [
            items[torch.randint(len(items), (DISCRIMINATOR_BATCH_SIZE,))]
            for items in inputs_by_class
        ]
        logits = discriminator(torch.cat(inputs))
        functional.binary_cross_entropy_with_logits(logits, targets).backward()
        optimizer.step()
        optimizer.zero_grad()
    hidden_layer.weight.data /= std
    return discriminator.eval()
