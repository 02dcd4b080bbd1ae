"""Streams and small encoder files for tests."""

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as tflite
from onnx import helper, numpy_helper

from earmark.core.recording import AudioStream

# The two dense layers of a classifier with 800 input samples, 6 hidden units and 2 classes.
HIDDEN_WEIGHTS = np.random.default_rng(0).normal(size=(6, 800)).astype(np.float32)
OUTPUT_WEIGHTS = np.random.default_rng(1).normal(size=(2, 6)).astype(np.float32)


def create_stream(samples, rate_hz):
    """Return a stream that has all `samples` in one block."""
    block = samples.astype(np.float32).reshape(len(samples), -1)
    return AudioStream("test", rate_hz, iter([block]))


def normalize_peak(samples):
    """Return `samples` without their mean, and with a peak of 0.25."""
    centered = samples - samples.mean()
    return 0.25 * centered / np.abs(centered).max()


def save_onnx(path, nodes, weights, input_shape, output_names):
    """Save a graph whose input is named "audio", and return `path`."""
    graph = helper.make_graph(
        nodes,
        "encoder",
        [helper.make_tensor_value_info("audio", onnx.TensorProto.FLOAT, input_shape)],
        [helper.make_empty_tensor_value_info(name) for name in output_names],
        [numpy_helper.from_array(values, name) for name, values in weights.items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return path


def save_classifier_onnx(path, shape=("batch", 800)):
    """Save the two-layer classifier, with an input of the given `shape`."""
    nodes = [
        helper.make_node("MatMul", ["audio", "hidden_weights"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "output_weights"], ["logits"]),
    ]
    weights = {"hidden_weights": HIDDEN_WEIGHTS.T, "output_weights": OUTPUT_WEIGHTS.T}
    return save_onnx(path, nodes, weights, shape, ["logits"])


def save_spectrum_onnx(path, kernel_size=64):
    """Save an encoder of 48 bands' peak-to-mean ratios, which separate the demo's classes."""
    phases = np.outer(np.linspace(0.03, 3, 48), np.arange(kernel_size))
    kernels = (np.cos(phases) * np.hanning(kernel_size))[:, None].astype(np.float32)
    nodes = [
        helper.make_node("Conv", ["audio", "kernels"], ["bands"], strides=[16]),
        helper.make_node("Abs", ["bands"], ["levels"]),
        helper.make_node("ReduceMax", ["levels"], ["peaks"], axes=[2], keepdims=0),
        helper.make_node("ReduceMean", ["levels"], ["means"], axes=[2], keepdims=0),
        helper.make_node("Div", ["peaks", "means"], ["embedding"]),
    ]
    return save_onnx(path, nodes, {"kernels": kernels}, (1, 1, "samples"), ["means", "embedding"])


TONE_CLASSIFIER_RATE_HZ = 16_000
# Each class's line in the class list, and the frequency that it responds to.
TONE_CLASSES_HZ = {
    "Tonus gravis_Low Warbler": 1000,
    "Tonus medius_Middle Warbler": 2000,
    "Tonus acutus_High Warbler": 3000,
    "Sibilus altus_Rüppell's Whistler": 5000,
}


def save_tone_classifier(directory, classes_hz=TONE_CLASSES_HZ, window_s=3):
    """Save `tones.onnx` and its class list `tones_labels.txt`, and return the former's path.

    A class's logit is about +6 if the window has a dominant tone at its frequency for 60 ms or
    more, and under -4 for white noise or silence. The level does not matter. The file declares its
    sample rate, `TONE_CLASSIFIER_RATE_HZ`.
    """
    kernel_size, class_count = 128, len(classes_hz)
    phases = np.outer(list(classes_hz.values()), np.arange(kernel_size)) / TONE_CLASSIFIER_RATE_HZ
    kernels = np.exp(2j * np.pi * phases) * np.hanning(kernel_size)
    pooling = {"kernel_shape": [12], "strides": [4]}  # 48 ms
    nodes = [
        helper.make_node("Unsqueeze", ["audio", "axis"], ["mono"]),
        helper.make_node("Conv", ["mono", "cosines"], ["real"], strides=[64]),
        helper.make_node("Conv", ["mono", "sines"], ["imaginary"], strides=[64]),
        helper.make_node("Mul", ["real", "real"], ["real_power"]),
        helper.make_node("Mul", ["imaginary", "imaginary"], ["imaginary_power"]),
        helper.make_node("Add", ["real_power", "imaginary_power"], ["band_power"]),
        helper.make_node("Mul", ["mono", "mono"], ["squares"]),
        helper.make_node("Conv", ["squares", "power_kernel"], ["power"], strides=[64]),
        helper.make_node("AveragePool", ["band_power"], ["mean_band_power"], **pooling),
        helper.make_node("AveragePool", ["power"], ["mean_power"], **pooling),
        helper.make_node("Add", ["mean_power", "epsilon"], ["denominator"]),
        helper.make_node("Div", ["mean_band_power", "denominator"], ["shares"]),
        helper.make_node("ReduceMax", ["shares"], ["max_shares"], axes=[2], keepdims=0),
        helper.make_node("Gemm", ["max_shares", "weights", "biases"], ["logits"]),
    ]
    weights = {
        "cosines": kernels.real[:, None],
        "sines": kernels.imag[:, None],
        "power_kernel": np.full((1, 1, kernel_size), np.hanning(kernel_size).sum() ** 2 / 256),
        "epsilon": np.array(1e-12),
        "weights": 12 * np.eye(class_count),
        "biases": np.full(class_count, -6),
    }
    weights = {name: values.astype(np.float32) for name, values in weights.items()}
    path = directory / "tones.onnx"
    directory.mkdir(parents=True, exist_ok=True)
    input_shape = (1, round(window_s * TONE_CLASSIFIER_RATE_HZ))
    save_onnx(path, nodes, weights | {"axis": np.array([1])}, input_shape, ["logits"])
    model = onnx.load(path)
    helper.set_model_props(model, {"sample_rate": str(TONE_CLASSIFIER_RATE_HZ)})
    onnx.save(model, path)
    (directory / "tones_labels.txt").write_text("\n".join(classes_hz) + "\n", "utf-8")
    return path


def save_classifier_tflite(path):
    """Save the classifier of `save_classifier_onnx` in the TFLite format."""
    tensors = [
        tflite.TensorT(name="audio", shape=[1, 800]),
        tflite.TensorT(name="hidden_weights", shape=HIDDEN_WEIGHTS.shape, buffer=1),
        tflite.TensorT(name="hidden", shape=[1, 6]),
        tflite.TensorT(name="output_weights", shape=OUTPUT_WEIGHTS.shape, buffer=2),
        tflite.TensorT(name="logits", shape=[1, 2]),
    ]
    operators = [
        tflite.OperatorT(inputs=[0, 1, -1], outputs=[2]),
        tflite.OperatorT(inputs=[2, 3, -1], outputs=[4]),
    ]
    dense = tflite.BuiltinOperator.FULLY_CONNECTED
    model = tflite.ModelT(
        version=3,
        operatorCodes=[tflite.OperatorCodeT(deprecatedBuiltinCode=dense, builtinCode=dense)],
        subgraphs=[tflite.SubGraphT(tensors=tensors, inputs=[0], outputs=[4], operators=operators)],
        buffers=[
            tflite.BufferT(),
            tflite.BufferT(data=HIDDEN_WEIGHTS.ravel().view(np.uint8)),
            tflite.BufferT(data=OUTPUT_WEIGHTS.ravel().view(np.uint8)),
        ],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path
