"""The training losses. All take logits of shape (windows, labels, frames)."""

import torch
from torch import Tensor
from torch.nn import functional

from earmark.training.config import Pooling
from earmark.training.net.sampler import Batch

POSITIVE_WEIGHT = 1.5  # of a positive target, relative to a negative one
INACTIVE_FRAME_PENALTY = 6.0  # for a present label, logit -= penalty * (1 - activity)
FRAME_LOSS_WEIGHT = 8.0
POOLED_LOSS_WEIGHT = 0.3
CONTRASTIVE_LOSS_WEIGHT = 0.2


def compute_weak_label_loss(logits: Tensor, batch: Batch, pooling: Pooling) -> Tensor:
    """Return the pooled loss, in which only salient frames can account for a present label."""
    inactivity = (1 - batch.activity[:, None]) * batch.window_targets[..., None]
    return _compute_pooled_loss(logits - INACTIVE_FRAME_PENALTY * inactivity, batch, pooling)


def compute_pseudo_label_loss(logits: Tensor, batch: Batch, pooling: Pooling) -> Tensor:
    """Return the frame loss, plus small multiples of the pooled and contrastive losses."""
    frame_loss = compute_frame_loss(logits, batch.frame_targets, batch.frame_weights)
    pooled_loss = _compute_pooled_loss(logits, batch, pooling)
    return (
        frame_loss
        + POOLED_LOSS_WEIGHT * pooled_loss
        + CONTRASTIVE_LOSS_WEIGHT * _compute_contrastive_loss(logits, batch)
    )


def compute_frame_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted binary cross-entropy of each frame, with short events weighted up."""
    positive_frame_counts = targets.sum(-1, keepdim=True)
    positive_weights = POSITIVE_WEIGHT * (40 / (positive_frame_counts + 4)).sqrt()
    losses = functional.binary_cross_entropy_with_logits(
        logits, targets, weights * (1 + targets * (positive_weights - 1)), reduction="none"
    )
    return FRAME_LOSS_WEIGHT * losses.mean(-1).sum(-1).mean()


def _compute_pooled_loss(logits: Tensor, batch: Batch, pooling: Pooling) -> Tensor:
    """Return the binary cross-entropy between each window's pooled logits and its targets."""
    weights = batch.window_weights * (1 + batch.window_targets * (POSITIVE_WEIGHT - 1))
    total = functional.binary_cross_entropy_with_logits(
        pooling(logits), batch.window_targets, weights, reduction="sum"
    )
    return total / len(logits)


def _compute_contrastive_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Return the softmax cross-entropy of each present label against its window's absent labels.

    The logits are averaged over the frames in which the present label's target is 1.
    """
    window_indices, label_indices = batch.frame_targets.amax(-1).nonzero(as_tuple=True)
    rows = torch.arange(len(label_indices))
    targets = batch.frame_targets[window_indices, label_indices]
    mean_weights = targets.new_zeros(len(targets), len(logits), targets.shape[1])
    mean_weights[rows, window_indices] = targets / targets.sum(-1, keepdim=True)
    mean_logits = mean_weights.flatten(1) @ logits.transpose(1, 2).flatten(0, 1)
    is_compared = (batch.window_weights - batch.window_targets)[window_indices] > 0
    is_compared[rows, label_indices] = True
    masked_logits = mean_logits.masked_fill(~is_compared, -torch.inf)
    return functional.cross_entropy(masked_logits, label_indices, reduction="sum") / len(logits)
