"""Runs an ONNX model. All threads share one session, and so one copy of the weights."""

import hashlib
from pathlib import Path

import onnx

from earmark.features.backends import create_onnx_session
from earmark.features.runtimes.base import (
    CLASSIFIER_SEARCH_DEPTH,
    EncoderRuntime,
    parse_input_shapes,
    pool_outputs,
    select_output_tensors,
)
from earmark.utils.files import compute_file_digest
from earmark.utils.types import FloatArray


def load_onnx_runtime(path: Path) -> EncoderRuntime:
    model = onnx.load(path)
    output_names = tuple(output.name for output in model.graph.output)
    output_spec = select_output_tensors(
        {name: name for name in output_names},
        dense_inputs=[
            node.input[0]
            for node in model.graph.node[-CLASSIFIER_SEARCH_DEPTH:]
            if node.op_type in ("Gemm", "MatMul")
        ],
    )
    if (embedding_name := output_spec.tensors[0]) not in output_names:
        model.graph.output.append(onnx.helper.make_empty_tensor_value_info(embedding_name))
    content = model.SerializeToString()
    del model  # creating the session copies the weights twice more
    # Large weights are stored in separate files, which the graph file's digest would not cover.
    has_external_data = len(content) > 2 * path.stat().st_size
    digest = hashlib.sha256(content).digest() if has_external_data else compute_file_digest(path)
    session = create_onnx_session(content)
    inputs = session.get_inputs()
    input_spec = parse_input_shapes([tensor.shape for tensor in inputs], path)

    def run_window(samples: FloatArray) -> tuple[FloatArray, FloatArray]:
        batch = samples.reshape(input_spec.shape)
        return pool_outputs(session.run(output_spec.tensors, {inputs[0].name: batch}))

    declared_rate = session.get_modelmeta().custom_metadata_map.get("sample_rate", "")
    return EncoderRuntime(
        run_window,
        digest.hex(),
        input_spec.window_samples,
        rate_hz=int(declared_rate) if declared_rate.isdecimal() else None,
        output_names=output_names,
        is_embedding_ambiguous=output_spec.is_embedding_ambiguous,
    )
