"""The pretraining task: match two instances of each class, and say when and where sounds occur."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.features.front_end_selection import SELECTED_BAND_COUNT
from earmark.pretraining.front_ends import FrontEndModel
from earmark.pretraining.scenes import SOUNDS_PER_WINDOW, Scenes, render_scenes
from earmark.pretraining.sound_classes import sample_classes
from earmark.training.net.network import FULL_SIZE, SHORT_CONTEXT, Network

HIDDEN_DIM, EMBEDDING_DIM = 256, 128
TEMPERATURE = 0.1
QUERY_STEP_COUNT = 4  # of each sound, which must identify it on their own
MIN_SOUND_WEIGHT = 0.5  # a sound with a lower total weight is inaudible
ACTIVITY_LOSS_WEIGHT, SIGNAL_RATIO_LOSS_WEIGHT = 3.0, 10.0


class Backbone(nn.Module):
    """A `Network` whose only label is activity, with a head for embeddings."""

    def __init__(self) -> None:
        super().__init__()
        self.network = Network(SELECTED_BAND_COUNT, 1)
        self.embedding_head = nn.Sequential(
            nn.Conv2d(FULL_SIZE.embedding_dim, HIDDEN_DIM, 1, bias=False),
            nn.BatchNorm2d(HIDDEN_DIM),
            nn.ReLU(),
            nn.Conv2d(HIDDEN_DIM, EMBEDDING_DIM, 1),
        )
        self.signal_ratio_head = nn.Conv2d(FULL_SIZE.embedding_dim, SELECTED_BAND_COUNT, 1)

    def forward(self, level: Tensor, floor: Tensor) -> Tensor:
        """Return (batch, frames, 1 + `EMBEDDING_DIM`): the activity logit and the embedding."""
        features = self.network.compute_embeddings(level, floor, SHORT_CONTEXT)
        steps = self.embedding_head(features).flatten(2).transpose(1, 2)
        embeddings = torch.stack([steps, steps], 2).flatten(1, 2)
        return torch.cat([self.network.compute_logits(features, SHORT_CONTEXT), embeddings], 2)


class PairedScenes(NamedTuple):
    """Windows in which each class occurs twice, with different other sounds."""

    scenes: Scenes
    partners: Tensor  # (sounds,): the index of the other instance of each sound's class


def sample_paired_scenes(window_count: int, front_ends: Sequence[FrontEndModel]) -> PairedScenes:
    """Return `window_count` windows for each of `front_ends`. Partners share a front end."""
    device = front_ends[0].centers.device
    class_count = window_count * SOUNDS_PER_WINDOW // 2
    order = torch.randperm(class_count, device=device)
    class_indices = torch.cat([order, order[torch.randperm(class_count, device=device)]])
    first, second = class_indices.view(2, -1).argsort(1)
    partners = torch.cat([class_count + second[order], first[class_indices[class_count:]]])
    groups = [
        render_scenes(sample_classes(class_count, device).select_rows(class_indices), front_end)
        for front_end in front_ends
    ]
    return PairedScenes(
        Scenes(*map(torch.cat, zip(*groups, strict=True))),
        torch.cat([partners + index * len(partners) for index in range(len(groups))]),
    )


def compute_pretraining_loss(backbone: Backbone, features: Tensor, batch: PairedScenes) -> Tensor:
    """Return the loss for the network's `features` of `batch`, (windows, dim, 1, steps)."""
    scenes = batch.scenes
    activity_logits = backbone.network.compute_logits(features, SHORT_CONTEXT)[..., 0]
    activity_loss = functional.binary_cross_entropy_with_logits(activity_logits, scenes.activity)
    ratio_logits = backbone.signal_ratio_head(features).flatten(2).transpose(1, 2)
    ratio_loss = functional.binary_cross_entropy_with_logits(
        ratio_logits, functional.avg_pool2d(scenes.signal_ratios, (2, 1))
    )
    embeddings = backbone.embedding_head(features).flatten(2).transpose(1, 2).float()
    weights = functional.avg_pool1d(scenes.sound_weights, 2)
    with torch.autocast(features.device.type, enabled=False):
        contrastive_loss = compute_contrastive_loss(embeddings, weights, batch.partners)
    return (
        contrastive_loss
        + ACTIVITY_LOSS_WEIGHT * activity_loss
        + SIGNAL_RATIO_LOSS_WEIGHT * ratio_loss
    )


def compute_contrastive_loss(embeddings: Tensor, weights: Tensor, partners: Tensor) -> Tensor:
    """Return InfoNCE: each sound's mean embedding, and single steps of it, must find its partner.

    `embeddings` has the shape (windows, steps, dim), and `weights` (sounds, steps).
    """
    indices = torch.arange(len(weights), device=weights.device)
    windows = indices // SOUNDS_PER_WINDOW
    means = (weights.view(len(embeddings), SOUNDS_PER_WINDOW, -1) @ embeddings).flatten(0, 1)
    steps = torch.multinomial(weights + 1e-9, QUERY_STEP_COUNT, replacement=True)
    queries = torch.cat([means[:, None], embeddings[windows[:, None], steps]], 1)
    logits = functional.normalize(queries, dim=2) @ functional.normalize(means, dim=1).T
    is_same_window = windows[:, None] == windows
    logits = (logits / TEMPERATURE).masked_fill(is_same_window[:, None], -torch.inf)
    losses = -logits.log_softmax(2)[indices, :, partners]
    is_audible = weights.sum(1) > MIN_SOUND_WEIGHT
    is_valid = is_audible & is_audible[partners]
    return ((losses[:, 0] + losses[:, 1:].mean(1)) * is_valid).sum() / (2 * is_valid.sum() + 1e-6)
