import math

import pytest
import torch

from earmark.training.net.losses import (
    compute_frame_loss,
    compute_pseudo_label_loss,
    compute_weak_label_loss,
)
from earmark.training.net.pooling import pool_max
from earmark.training.net.sampler import Batch

LOG_2 = math.log(2)  # the binary cross-entropy of a logit of 0


@pytest.fixture
def batch():
    """One window of 12 frames. Label 0 is in the first 6, label 1 is absent, label 2 is ignored."""
    targets, weights = torch.zeros(1, 3, 12), torch.ones(1, 3, 12)
    targets[0, 0, :6] = 1
    weights[0, 2] = 0
    return Batch(torch.empty(0), targets[:, 0], targets, weights, targets.amax(2), weights.amax(2))


def test_weak_label_loss_is_not_reduced_by_inactive_frames(batch):
    logits = torch.zeros(1, 3, 12)
    logits[0, 0, 6:] = logits[0, 2] = 5
    assert compute_weak_label_loss(logits, batch, pool_max) == pytest.approx((1.5 + 1) * LOG_2)


def test_pseudo_label_loss_matches_manual_calculation(batch):
    logits = torch.zeros(1, 3, 12)
    logits[0, 2] = 5
    positive_weight = 1.5 * math.sqrt(40 / (6 + 4))
    frame_loss = 8 * ((positive_weight + 1) / 2 + 1) * LOG_2
    actual = compute_frame_loss(logits, batch.frame_targets, batch.frame_weights)
    assert actual == pytest.approx(frame_loss)
    expected = frame_loss + 0.3 * (1.5 + 1) * LOG_2 + 0.2 * LOG_2
    assert compute_pseudo_label_loss(logits, batch, pool_max) == pytest.approx(expected)
