import copy
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper
from torch import nn
from torch.nn import functional

from earmark.inference.scorers.onnx import OnnxScorer
from earmark.training.net.network import (
    SHORT_CONTEXT,
    SMALL_SIZE,
    ConfiguredNetwork,
    ContextConfig,
    Network,
)
from earmark.training.net.onnx_export import export_network, quantize_network
from earmark.training.net.open_set.familiarity import FamiliarityHead
from earmark.training.net.open_set.networks import HierarchicalNetwork
from tests.training.net.helpers import BAND_COUNT, FRONT_END

LABEL_LOGITS, SUPERCLASS_LOGITS = slice(0, 3), slice(3, 5)
FRAMES = np.random.default_rng(0).normal(size=(5, 300, 2, BAND_COUNT)).astype(np.float32)


@dataclass(frozen=True)
class ExportedNetwork:
    network: HierarchicalNetwork
    float_bytes: bytes
    quantized_bytes: bytes


@pytest.fixture(scope="module")
def export():
    """A graph with both network sizes, both optional layers and a familiarity head."""
    torch.manual_seed(0)
    network = HierarchicalNetwork(
        ConfiguredNetwork(Network(BAND_COUNT, 3), ContextConfig(True, True)),
        ConfiguredNetwork(Network(BAND_COUNT, 2, SMALL_SIZE), SHORT_CONTEXT),
        FamiliarityHead(
            torch.rand(192),
            torch.randn(192, 64) / 14,
            functional.normalize(torch.randn(3, 64)).T,
            nn.Linear(192, 1),
        ),
    )
    network(*torch.randn(2, 4, 64, BAND_COUNT) + 1)  # gives batch normalization some statistics
    graph = export_network(network.eval(), BAND_COUNT)
    return ExportedNetwork(network, graph.SerializeToString(), quantize_network(graph, FRAMES[1:]))


@pytest.mark.parametrize("frame_count", [2, 30, 700])
def test_onnx_runtime_matches_pytorch(export, frame_count):
    generator = torch.Generator().manual_seed(0)
    level, floor = torch.randn(2, 1, frame_count, BAND_COUNT, generator=generator)
    expected = export.network(level, floor)[0].detach()
    scorer = OnnxScorer(FRONT_END, export.float_bytes)
    actual = scorer.run_network(level[0].numpy(), floor[0].numpy())
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("columns", [LABEL_LOGITS, SUPERCLASS_LOGITS])
def test_quantization_error_is_small_even_for_louder_sounds(export, columns):
    assert len(export.quantized_bytes) < 0.6 * len(export.float_bytes)
    level, floor = FRAMES[0].swapaxes(0, 1)
    exact, quantized = (
        OnnxScorer(FRONT_END, graph).run_network(level + (level - floor) / 4, floor)[:, columns]
        for graph in (export.float_bytes, export.quantized_bytes)
    )
    assert 0 < np.abs(exact - quantized).mean() < exact.std(axis=0).mean() / 5


@pytest.mark.parametrize("anonymize", [False, True])
def test_exactly_the_output_heads_stay_float(export, anonymize):
    model = onnx.load_from_string(export.float_bytes)
    if anonymize:
        model = anonymize_initializers(model)
    graph = onnx.load_from_string(quantize_network(model, FRAMES[:1])).graph
    initializers = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    # A quantized convolution gets its weights from a DequantizeLinear node instead.
    float_weights = {
        initializers[node.input[1]].tobytes()
        for node in graph.node
        if node.op_type == "Conv" and node.input[1] in initializers
    }
    networks = export.network.label_network.network, export.network.superclass_network.network
    heads = [head for network in networks for head in (network.class_head, network.subframe_head)]
    assert float_weights == {head.weight.detach().numpy().tobytes() for head in heads}


def test_graph_contains_no_source_paths(export):
    assert b"network.py" not in export.float_bytes + export.quantized_bytes


def anonymize_initializers(model):
    """Return a copy of `model` in which no initializer is named after a PyTorch attribute."""
    model = copy.deepcopy(model)
    graph = model.graph
    names = {tensor.name: f"tensor_{index}" for index, tensor in enumerate(graph.initializer)}
    for value in (*graph.initializer, *graph.value_info):
        value.name = names.get(value.name, value.name)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
    return model
