import numpy as np
import pytest
import torch

from earmark.mil.mlp import PerLabelMlp, compute_learning_rates


def test_train_step_matches_manual_calculation():
    """The second instance has the higher output. Its hidden activation and output are both 0.5."""
    mlp = PerLabelMlp(*map(np.array, ([[[1.0]]], [[-2.0]], [[2.0]], [-1.0])))
    assert mlp.train_step(np.array([[0.0], [2.0]]), np.array([True]), learning_rate=1) == 1 / 8
    assert (mlp.output_bias.item(), mlp.output_weights.item()) == (-1 + 1 / 8, 2 + 1 / 16)
    assert (mlp.hidden_bias.item(), mlp.hidden_weights.item()) == (-2 + 1 / 16, 1 + 1 / 8)


def test_train_step_matches_pytorch_gradient():
    rng = np.random.default_rng(0)
    parameters = [rng.normal(size=shape) for shape in ((2, 3, 4), (2, 3), (2, 3), (2,))]
    bag, targets = rng.normal(size=(9, 4)), np.array([False, True])
    tensors = [torch.tensor(parameter, requires_grad=True) for parameter in parameters]
    hidden_weights, hidden_bias, output_weights, output_bias = tensors
    for label, target in enumerate(targets.astype(float)):
        hidden = (torch.tensor(bag) @ hidden_weights[label].T + hidden_bias[label]).sigmoid()
        output = (hidden @ output_weights[label] + output_bias[label]).sigmoid().max()
        ((output - target) ** 2 / 2).backward()
    PerLabelMlp(*parameters).train_step(bag, targets, learning_rate=0.1)  # updates in place
    for updated, tensor in zip(parameters, tensors, strict=True):
        np.testing.assert_allclose(updated, (tensor - 0.1 * tensor.grad).detach())


def test_learning_rate_schedules_match_paper():
    assert list(compute_learning_rates(0.1, "constant", 60)) == [0.1] * 60
    falling = compute_learning_rates(0.1, "falling", 60)
    assert falling[[0, 29, 44, 59]] == pytest.approx([0.1, 0.1, 0.055, 0.01])
