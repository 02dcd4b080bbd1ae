import numpy as np
import pytest
import torch
from scipy.special import expit
from torch import nn

from earmark.inference.scorers.onnx import NETWORK_LEFT_CONTEXT_FRAMES, NETWORK_RIGHT_CONTEXT_FRAMES
from earmark.training.net.network import (
    MAX_PEAK_LOGIT,
    MIN_PRESENCE,
    SHORT_CONTEXT,
    SMALL_SIZE,
    ConfiguredNetwork,
    ContextConfig,
    Network,
)


@pytest.fixture
def network():
    torch.manual_seed(0)
    return Network(32, 3, SMALL_SIZE).eval().requires_grad_(False)


@pytest.mark.parametrize("use_long_context", [False, True])
def test_only_long_context_depends_on_distant_past(network, use_long_context):
    silence = torch.zeros(1, 200, 32)
    level = silence.clone()
    level[:, 20:30] = 100
    context = ContextConfig(use_long_context)
    logits, silence_logits = network(level, silence, context), network(silence, silence, context)
    assert logits.shape == (1, 200, 3)
    assert torch.equal(logits[:, 100:120], silence_logits[:, 100:120]) is not use_long_context


def test_context_gating_averages_logit_with_nearby_peak_and_presence(network):
    step_logits = np.random.default_rng(0).normal([-3, 2, -20], 3, (90, 3)).astype(np.float32)
    network.class_head = nn.Identity()
    network.subframe_head = nn.Conv2d(3, 2, 1).requires_grad_(False)
    for parameter in network.subframe_head.parameters():
        parameter.zero_()
    smoothed = np.array([step_logits[max(i - 2, 0) : i + 3].mean(0) for i in range(90)])
    peaks = np.array([smoothed[max(i - 15, 0) : i + 17].max(0) for i in range(90)])
    presence = np.array([expit(step_logits[max(i - 47, 0) : i + 17]).mean(0) for i in range(90)])
    gate = peaks.clip(max=MAX_PEAK_LOGIT) + np.log(presence.clip(MIN_PRESENCE))
    expected = (step_logits + gate) / 2

    def compute_logits(values, context):
        return network.compute_logits(torch.from_numpy(values.T)[None, :, None], context)

    torch.testing.assert_close(
        compute_logits(step_logits, ContextConfig(use_context_gating=True)),
        compute_logits(expected, SHORT_CONTEXT),
    )
    constant_logits = np.tile(np.float32([20, 0, -20]), (5, 1))
    assert compute_logits(constant_logits, SHORT_CONTEXT)[0, 5].tolist() == [20, 0, -20]


def test_gated_logits_depend_only_on_declared_context(network):
    gated = ConfiguredNetwork(network, ContextConfig(True, True)).double()
    level, floor = torch.randn(2, 1, 600, 32, dtype=torch.double)
    start, stop = 300 - NETWORK_LEFT_CONTEXT_FRAMES, 302 + NETWORK_RIGHT_CONTEXT_FRAMES
    excerpt_logits = gated(level[:, start:stop], floor[:, start:stop])[0, 300 - start :][:2]
    level[:, :start] = level[:, stop:] = 1e4
    torch.testing.assert_close(gated(level, floor)[0, 300:302], excerpt_logits)
