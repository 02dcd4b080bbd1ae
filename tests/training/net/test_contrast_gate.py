import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from earmark.inference.scorers.onnx import OnnxScorer
from earmark.training.net.contrast_gate import (
    MIN_GATE,
    ContrastGatedNetwork,
    find_transient_labels,
)
from earmark.training.net.dataset import PseudoLabels
from earmark.training.net.network import SHORT_CONTEXT, SMALL_SIZE, ConfiguredNetwork, Network
from earmark.training.net.onnx_export import export_network
from tests.training.net.helpers import (
    BAND_COUNT,
    EVENT_LEVEL,
    FRONT_END,
    HIGH_BANDS,
    LOW_BANDS,
    MIDDLE_BANDS,
    make_example_set,
    write_features,
)


@torch.no_grad()
def test_gate_lowers_only_transient_label_and_only_outside_events():
    network = ConfiguredNetwork(Network(BAND_COUNT, 2, SMALL_SIZE), SHORT_CONTEXT).eval()
    floor = torch.full((1, 60, BAND_COUNT), -11.0)
    level = floor - 3
    level[0, 20:40, LOW_BANDS] = -11 + EVENT_LEVEL
    gated = ContrastGatedNetwork(network, np.array([True, False]))
    offsets = (gated(level, floor) - network(level, floor))[0].numpy()
    assert offsets[21:39, 0] == pytest.approx(0, abs=1e-3)
    assert offsets[np.r_[:19, 41:60], 0] == pytest.approx(math.log(MIN_GATE), abs=1e-3)
    assert not offsets[:, 1].any()


def test_label_is_transient_only_if_its_events_exceed_noise_floor(tmp_path):
    """Label 1 has events that are part of the floor, and label 2 has no pseudo-labels."""
    example_set = make_example_set(tmp_path, (LOW_BANDS, slice(0), MIDDLE_BANDS, HIGH_BANDS), 10)
    examples = [
        replace(example, pseudo_labels=None) if 2 in example.supervision.tags else example
        for example in example_set.examples
    ]
    is_transient = find_transient_labels(replace(example_set, examples=examples))
    assert is_transient.tolist() == [True, False, False, True]


def test_stationary_label_among_other_sounds_is_not_transient(tmp_path):
    """The label's event fills the recording, of which another sound covers two thirds."""
    example_set = make_example_set(tmp_path, (LOW_BANDS,), example_count=1)
    targets = np.ones((1, 120), np.float32)
    example = replace(
        example_set.examples[0],
        features=write_features(tmp_path / "busy.features", 120, [(0, 80, HIGH_BANDS)]),
        pseudo_labels=PseudoLabels(targets, targets),
    )
    assert find_transient_labels(replace(example_set, examples=[example])).tolist() == [False]


@torch.no_grad()
def test_exported_graph_includes_gate():
    network = ConfiguredNetwork(Network(BAND_COUNT, 2, SMALL_SIZE), SHORT_CONTEXT)
    gated = ContrastGatedNetwork(network, np.array([True, False])).eval()
    scorer = OnnxScorer(FRONT_END, export_network(gated, BAND_COUNT).SerializeToString())
    level = 4 * torch.randn(1, 50, BAND_COUNT, generator=torch.Generator().manual_seed(0))
    floor = torch.zeros_like(level)
    logits = scorer.run_network(level[0].numpy(), floor[0].numpy())
    np.testing.assert_allclose(logits, gated(level, floor)[0], atol=1e-4)
