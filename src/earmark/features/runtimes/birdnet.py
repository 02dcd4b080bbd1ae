"""Runs the FP32 TFLite file of BirdNET 2.4 several times faster than the plain interpreter.

The interpreter spends two thirds of its time on the two spectrograms, which NumPy computes here as
matrix products. The last layer also runs in NumPy, for the requested classes only. The indices of
operators and tensors are those of the one file with the digest of `BIRDNET_2_4`.
"""

from pathlib import Path
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.lib.stride_tricks import sliding_window_view

from earmark.features.registry import BIRDNET_2_4
from earmark.features.runtimes.base import EncoderRuntime
from earmark.features.runtimes.tflite import InterpreterPool
from earmark.utils.types import FloatArray

BACKBONE_OPERATORS = slice(93, -1)  # from the stacked spectrograms to the embedding
# For each spectrogram: its hop, and the tensors of its window, mel filters and exponent.
SPECTROGRAM_LAYOUTS = ((278, 129, 166, 165), (280, 126, 168, 167))
LEVEL_EPSILON = 1e-6
_SHAPE_OPCODES = {
    schema.BuiltinOperator.SHAPE,
    schema.BuiltinOperator.STRIDED_SLICE,
    schema.BuiltinOperator.PACK,
}


class _Spectrogram(NamedTuple):
    hop_samples: int
    kernels: FloatArray  # (frame samples, bands), from the highest band to the lowest
    exponent: FloatArray

    def compute_levels(self, samples: FloatArray) -> FloatArray:
        """Return an array of shape (bands, frames)."""
        frames = sliding_window_view(samples, len(self.kernels))[:: self.hop_samples]
        return np.square(np.ascontiguousarray(frames) @ self.kernels).T ** self.exponent


def load_birdnet_runtime(path: Path, digest: str) -> EncoderRuntime:
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    graph = model.subgraphs[0]

    def read_constant(tensor_index: int) -> FloatArray:
        tensor = graph.tensors[tensor_index]
        return np.array(model.buffers[tensor.buffer].data).view(np.float32).reshape(tensor.shape)

    spectrograms = [
        _create_spectrogram(hop_samples, *map(read_constant, tensor_indices))
        for hop_samples, *tensor_indices in SPECTROGRAM_LAYOUTS
    ]
    weights, biases = map(read_constant, graph.operators[-1].inputs[1:])
    pool = InterpreterPool(_extract_backbone(model), graph.outputs)

    def run_window(samples: FloatArray) -> tuple[FloatArray, FloatArray]:
        shifted = samples - samples.min()
        scaled = (shifted / (shifted.max() + LEVEL_EPSILON) - 0.5) * 2
        image = np.stack([item.compute_levels(scaled) for item in spectrograms], axis=-1)
        embedding = pool.run_batch(np.ascontiguousarray(image[None]))[0][0]
        return embedding, embedding

    return EncoderRuntime(
        run_window,
        digest,
        BIRDNET_2_4.window_samples,
        compute_scores=lambda embedding, indices: weights[indices] @ embedding + biases[indices],
    )


def _create_spectrogram(
    hop_samples: int, window: FloatArray, mel_filters: FloatArray, exponent: FloatArray
) -> _Spectrogram:
    """Fuse the window, the DFT and the filters, which BirdNET applies to the DFT's real part."""
    cosine_sums = np.fft.fft(mel_filters[::-1].astype(np.float64), len(window)).real
    kernels = np.ascontiguousarray((cosine_sums * window).T, np.float32)
    return _Spectrogram(hop_samples, kernels, exponent)


def _extract_backbone(model: Any) -> bytes:
    """Reduce `model` to `BACKBONE_OPERATORS`, and return it serialized.

    Shapes become constants, so that XNNPACK runs the graph as one partition instead of 14.
    """
    graph = model.subgraphs[0]
    operators = []
    for operator in graph.operators[BACKBONE_OPERATORS]:
        opcode = model.operatorCodes[operator.opcodeIndex].builtinCode
        if opcode == schema.BuiltinOperator.RESHAPE:
            shape = np.array(graph.tensors[operator.outputs[0]].shape, np.int32)
            model.buffers[graph.tensors[operator.inputs[1]].buffer].data = shape.view(np.uint8)
        if opcode not in _SHAPE_OPCODES:
            operators.append(operator)
    class_weights = graph.tensors[graph.operators[-1].inputs[1]]
    model.buffers[class_weights.buffer].data = None
    graph.operators, model.signatureDefs = operators, None
    graph.inputs, graph.outputs = [int(operators[0].inputs[0])], [int(operators[-1].outputs[0])]
    builder = flatbuffers.Builder(1 << 25)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
