"""Export of a trained network to the quantized ONNX graph that a model file stores."""

import copy
import logging
import warnings
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from onnx import GraphProto, ModelProto
from onnxruntime.quantization import QuantType, quantize_static
from onnxruntime.quantization.quant_utils import add_pre_process_metadata
from torch import Tensor, nn
from torch.nn import functional

from earmark.training.net.network import Network
from earmark.utils.types import FloatArray

# Scales the calibration data's level above the floor, so that louder sounds are not clipped.
CALIBRATION_HEADROOM = 1.3
STEM_GROUP_BAND_COUNT = 8


def export_network(network: nn.Module, band_count: int) -> ModelProto:
    """Return the float graph of `network`, from "level" and "floor" to "logits".

    The inputs have the shape (1, frames, `band_count`), with any even number of frames.
    """
    network = copy.deepcopy(network).cpu().eval()
    for module in list(network.modules()):
        if isinstance(module, Network):
            module.stem = _GroupedStem(module.stem)
    return export_module(network, {"level": band_count, "floor": band_count})


def export_module(module: nn.Module, input_widths: Mapping[str, int]) -> ModelProto:
    """Return the float graph of `module`, from named inputs (1, frames, width) to "logits"."""
    example_inputs = tuple(torch.zeros(1, 256, width) for width in input_widths.values())
    dynamic_axes = {1: 2 * torch.export.Dim("steps")}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns about unused packages
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            example_inputs,
            input_names=list(input_widths),
            output_names=["logits"],
            dynamic_shapes=(dynamic_axes,) * len(input_widths),
            opset_version=18,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model: ModelProto = program.model_proto
    _remove_metadata(model.graph)
    return model


def quantize_network(model: ModelProto, calibration_frames: Iterable[FloatArray]) -> bytes:
    """Serialize `model` with its hidden convolutions in 8 bits, which doubles their speed.

    The output heads stay in float, because quantized scores would change in coarse steps.

    Args:
        model: The result of `export_network`.
        calibration_frames: Arrays of shape (frames, 2, bands) that set each activation's range.
    """
    head_names = _find_output_convolutions(model.graph)
    add_pre_process_metadata(model)  # the exporter has already folded constants and inferred shapes
    with TemporaryDirectory() as directory:
        path = Path(directory, "network.onnx")
        quantize_static(
            model,
            path,
            _CalibrationReader(calibration_frames),
            op_types_to_quantize=["Conv", "Relu"],
            nodes_to_exclude=head_names,
            per_channel=True,
            reduce_range=True,  # accumulators would overflow on CPUs without VNNI
            activation_type=QuantType.QUInt8,
        )
        return path.read_bytes()


def _find_output_convolutions(graph: GraphProto) -> list[str]:
    """Return the names of the Conv nodes on whose output no other Conv node depends."""
    hidden_values: set[str] = set()
    names = []
    for node in reversed(graph.node):  # ONNX requires topological order
        is_hidden = not hidden_values.isdisjoint(node.output)
        if is_hidden or node.op_type == "Conv":
            hidden_values.update(node.input)
            if not is_hidden:
                names.append(node.name)
    return names


def _remove_metadata(graph: GraphProto) -> None:
    """Delete the exporter's stack traces, which contain the user's file paths."""
    elements: Iterable[Any] = chain(
        [graph], graph.node, graph.input, graph.output, graph.value_info, graph.initializer
    )
    for element in elements:
        del element.metadata_props[:]


class _CalibrationReader:
    """ONNX Runtime's `CalibrationDataReader` interface over arrays of frames."""

    def __init__(self, calibration_frames: Iterable[FloatArray]) -> None:
        self._frames = iter(calibration_frames)

    def get_next(self) -> dict[str, FloatArray] | None:
        frames = next(self._frames, None)
        if frames is None:
            return None
        level, floor = frames[None, :, 0], frames[None, :, 1]
        return {"level": floor + CALIBRATION_HEADROOM * (level - floor), "floor": floor}


class _GroupedStem(nn.Module):
    """An equivalent of `Network.stem` with groups of bands as channels: 3 times as fast."""

    def __init__(self, stem: Any) -> None:
        super().__init__()
        fused = nn.utils.fuse_conv_bn_eval(stem[0], stem[1])
        self.output_channel_count, input_channel_count, kernel_frames, kernel_bands = (
            fused.weight.shape
        )
        # Each output band of a group gets a copy of the kernel, shifted to its position within the
        # previous group and the current one.
        group_size = STEM_GROUP_BAND_COUNT
        output_bands = range(0, group_size, fused.stride[1])
        shifts = [group_size + band - kernel_bands // 2 for band in output_bands]
        kernels = [
            functional.pad(fused.weight, (shift, 2 * group_size - shift - kernel_bands))
            for shift in shifts
        ]
        weight = torch.cat(kernels).unflatten(3, (2, group_size)).movedim(4, 1).flatten(1, 2)
        self.convolution = nn.Conv2d(
            group_size * input_channel_count, len(weight), (kernel_frames, 2), (2, 1), (1, 0)
        )
        self.convolution.load_state_dict({"weight": weight, "bias": fused.bias.repeat(len(shifts))})

    def forward(self, inputs: Tensor) -> Tensor:
        groups = functional.pad(_reshape_channels(inputs, self.convolution.in_channels), (1, 0))
        return _reshape_channels(self.convolution(groups).relu(), self.output_channel_count)


def ungroup_stem_weight(grouped: Tensor, convolution: nn.Conv2d) -> Tensor:
    """Return the weight for the stem's `convolution`, from that of an exported `_GroupedStem`."""
    first_band_kernels = grouped[: convolution.out_channels]
    by_band = torch.unflatten(first_band_kernels, 1, (STEM_GROUP_BAND_COUNT, -1))
    padded = by_band.movedim(1, 4).flatten(3)
    kernel_bands = convolution.kernel_size[1]
    return padded.narrow(3, STEM_GROUP_BAND_COUNT - kernel_bands // 2, kernel_bands)


def _reshape_channels(feature_maps: Tensor, channel_count: int) -> Tensor:
    """Move bands into the channel axis, or back. In channels-last layout this copies nothing."""
    rows = feature_maps.permute(0, 2, 3, 1).flatten(2)
    return torch.unflatten(rows, 2, (-1, channel_count)).permute(0, 3, 1, 2)
