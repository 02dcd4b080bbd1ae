"""Reads the weights of a model's quantized ONNX graph, and appends a branch to that graph.

A graph has the trunk of the network that was trained first, and then one branch for each training.
The convolutions are in the order of the layers of `Network`; their names differ between releases.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from onnx import ModelProto
from onnx_ir.passes.common import NameFixPass, RemoveUnusedNodesPass

from earmark.training.net.network import FULL_SIZE
from earmark.utils.types import FloatArray

TRUNK_LAYER_COUNT = len(FULL_SIZE.channel_counts)
MAX_QUANTIZED_ACTIVATION = 255
BRANCH_LABELS_KEY = "branch_labels"  # in the metadata, if there are several branches


@dataclass(frozen=True, eq=False)
class StoredConvolution:
    """A Conv node's dequantized parameters, into which batch normalization is folded."""

    weight: FloatArray
    bias: FloatArray


@dataclass(frozen=True, eq=False)
class StoredNetwork:
    """The trunk of a graph and one of its branches."""

    hidden_layers: Sequence[StoredConvolution]
    trunk_ranges: Sequence[tuple[float, float]]  # where the input and each output saturate
    class_head: StoredConvolution
    subframe_head: StoredConvolution
    labels: Sequence[str]  # of the rows of `class_head`


def read_networks(onnx_bytes: bytes, labels: Sequence[str]) -> list[StoredNetwork]:
    """Return a network for each branch, oldest first, of a graph whose outputs are `labels`."""
    model = _parse_model(onnx_bytes)
    nodes = _find_convolutions(model.graph)
    convolutions = list(map(_read_convolution, nodes))
    trunk_ranges = list(map(_read_input_range, nodes[: TRUNK_LAYER_COUNT + 1]))
    # A branch ends with its two heads, and only those have float weights.
    is_head = [_get_inputs(node)[1].is_initializer() for node in nodes]
    networks, start = [], TRUNK_LAYER_COUNT
    for branch_labels in _read_branch_labels(model, labels):
        stop = is_head.index(True, start)
        hidden_layers = convolutions[:TRUNK_LAYER_COUNT] + convolutions[start:stop]
        class_head, subframe_head = convolutions[stop : (start := stop + 2)]
        networks.append(
            StoredNetwork(hidden_layers, trunk_ranges, class_head, subframe_head, branch_labels)
        )
    return networks


def append_branch(
    initial_bytes: bytes,
    initial_labels: Sequence[str],
    branch_bytes: bytes,
    branch_labels: Sequence[str],
    mixer: ModelProto,
) -> bytes:
    """Return a graph that mixes the logits of two quantized graphs with equal trunks.

    The nodes of `initial_bytes` are unchanged, and only its trunk is computed. `mixer` has two
    inputs: the logits of `initial_bytes` and of `branch_bytes`.
    """
    model, branch = _parse_model(initial_bytes), _parse_model(branch_bytes).graph
    graph, mixer_graph = model.graph, ir.from_proto(mixer).graph
    shared_values = dict(zip(branch.inputs, graph.inputs, strict=True))
    shared_values[_find_trunk_output(branch)] = _find_trunk_output(graph)
    logits = graph.outputs[0], _move_nodes(branch, graph, shared_values)
    mixer_inputs = dict(zip(mixer_graph.inputs, logits, strict=True))
    graph.outputs[0] = _move_nodes(mixer_graph, graph, mixer_inputs)
    all_labels = [*_read_branch_labels(model, initial_labels), branch_labels]
    model.metadata_props[BRANCH_LABELS_KEY] = json.dumps(all_labels)
    RemoveUnusedNodesPass()(model)
    NameFixPass()(model)
    serialized: bytes = ir.to_proto(model).SerializeToString()
    return serialized


def _parse_model(onnx_bytes: bytes) -> ir.Model:
    return ir.serde.deserialize_model(ModelProto.FromString(onnx_bytes))


def _read_branch_labels(model: ir.Model, output_labels: Sequence[str]) -> list[Sequence[str]]:
    stored = model.metadata_props.get(BRANCH_LABELS_KEY)
    return json.loads(stored) if stored else [output_labels]


def _move_nodes(
    source: ir.Graph, target: ir.Graph, replacements: Mapping[ir.Value, ir.Value]
) -> ir.Value:
    """Move the content of `source` to `target`, apply `replacements`, and return its output."""
    for value, replacement in replacements.items():
        value.replace_all_uses_with(replacement)
    prefix = f"{len(target)}/"  # differs between calls, because `target` only grows
    output, nodes = source.outputs.pop(), list(source)
    for name in list(source.initializers):
        initializer = source.initializers.pop(name)
        initializer.name = prefix + name
        target.register_initializer(initializer)
    source.remove(nodes)
    target.extend(nodes)
    return output


def _find_convolutions(graph: ir.Graph) -> list[ir.Node]:
    return [node for node in graph if node.op_type == "Conv"]


def _find_trunk_output(graph: ir.Graph) -> ir.Value:
    """Return the input of the first layer after the trunk, before its quantization."""
    dequantized = _get_inputs(_find_convolutions(graph)[TRUNK_LAYER_COUNT])[0]
    return _get_producer_inputs(_get_producer_inputs(dequantized)[0])[0]


def _read_convolution(node: ir.Node) -> StoredConvolution:
    weight, *bias = map(_read_constant, _get_inputs(node)[1:])
    return StoredConvolution(weight, bias[0] if bias else np.zeros(len(weight), np.float32))


def _read_input_range(node: ir.Node) -> tuple[float, float]:
    scale, zero_point = map(_read_constant, _get_producer_inputs(_get_inputs(node)[0])[1:])
    return float(-zero_point * scale), float((MAX_QUANTIZED_ACTIVATION - zero_point) * scale)


def _read_constant(value: ir.Value) -> FloatArray:
    """Return an initializer, or its dequantization with one scale per output channel."""
    if value.const_value is not None:
        return value.const_value.numpy().astype(np.float32)
    quantized, scales, zero_points = map(_read_constant, _get_producer_inputs(value))
    dequantized: FloatArray = ((quantized.T - zero_points) * scales).T
    return dequantized


def _get_inputs(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None]


def _get_producer_inputs(value: ir.Value) -> list[ir.Value]:
    producer = value.producer()
    assert producer is not None, value
    return _get_inputs(producer)
