import math

import numpy as np
import pytest
import torch

from earmark.pretraining import objective
from earmark.pretraining.front_ends import measure_front_end, sample_front_end
from earmark.pretraining.objective import (
    TEMPERATURE,
    compute_contrastive_loss,
    sample_paired_scenes,
)

CPU = torch.device("cpu")


def create_front_end(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    return measure_front_end(sample_front_end(rng), rng, CPU)


def test_partners_are_the_only_other_instance_of_each_class(monkeypatch):
    monkeypatch.setattr(objective, "render_scenes", lambda classes, _: [classes.quantiles] * 4)
    (quantiles, *_), partners = sample_paired_scenes(8, [create_front_end(0)] * 2)
    is_same_class = (quantiles[:, None] == quantiles).flatten(2).all(2)
    expected = torch.eye(32) + torch.eye(32)[partners]
    torch.testing.assert_close(is_same_class.float(), expected)


@pytest.mark.parametrize("seed", range(4))
def test_scenes_are_finite_and_targets_mark_cells_above_floor(seed):
    scenes = sample_paired_scenes(8, [create_front_end(seed)]).scenes
    assert scenes.frames.isfinite().all()
    for targets in scenes.sound_weights, scenes.activity, scenes.signal_ratios:
        assert 0 <= targets.min() <= targets.max() <= 1.001
    excess = scenes.frames[:, :, 0] - scenes.frames[:, :, 1]
    is_signal = scenes.signal_ratios > 0.9
    assert excess[is_signal].median() > excess[scenes.signal_ratios < 0.1].median() + 1.5


@pytest.mark.parametrize(
    ("partners", "expected"),
    [
        ([2, 3, 0, 1], math.log1p(math.exp(-1 / TEMPERATURE))),
        ([3, 2, 1, 0], math.log1p(math.exp(1 / TEMPERATURE))),
    ],
)
def test_contrastive_loss_compares_each_sound_with_other_windows(partners, expected):
    embeddings = torch.eye(2).repeat(2, 1, 1)  # both windows have two orthogonal steps
    weights = torch.eye(2).repeat(2, 1)  # each sound occupies one step
    loss = compute_contrastive_loss(embeddings, weights, torch.tensor(partners))
    assert loss.item() == pytest.approx(expected, abs=1e-5)
