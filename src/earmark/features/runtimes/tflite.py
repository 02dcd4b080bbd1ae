"""Runs a TFLite model on a bounded pool of interpreters."""

import os
import struct
import threading
from pathlib import Path
from typing import Any

from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from earmark.features.runtimes.base import (
    CLASSIFIER_SEARCH_DEPTH,
    EncoderRuntime,
    parse_input_shapes,
    pool_outputs,
    select_output_tensors,
)
from earmark.utils.types import FloatArray

MAX_POOL_BYTES = 1 << 29  # for the interpreters' copies of the weights
OUTPUTS_VTABLE_OFFSET = 8  # of the field `SubGraph.outputs`


class InterpreterPool:
    """Runs a model from many threads, with interpreters that outlive those threads.

    An interpreter is not thread-safe, and has its own copy of the weights. Where `MAX_POOL_BYTES`
    allows fewer interpreters than there are cores, each one uses several cores.
    """

    def __init__(self, content: bytes, output_indices: list[int]) -> None:
        max_count = max(MAX_POOL_BYTES // len(content), 1)
        self._content, self._output_indices = content, output_indices
        self._thread_count = max((os.process_cpu_count() or 1) // max_count, 1)
        self._semaphore = threading.Semaphore(max_count)
        self._idle_interpreters: list[Any] = []

    def run_batch(self, batch: FloatArray) -> list[FloatArray]:
        """Return the tensors at `output_indices` for the model's only input, `batch`."""
        with self._semaphore:
            try:
                interpreter = self._idle_interpreters.pop()
            except IndexError:
                interpreter = Interpreter(
                    model_content=self._content, num_threads=self._thread_count
                )
            input_index = interpreter.get_input_details()[0]["index"]
            interpreter.resize_tensor_input(input_index, batch.shape)
            interpreter.allocate_tensors()  # does nothing if the shape is unchanged
            interpreter.set_tensor(input_index, batch)
            interpreter.invoke()
            outputs = [interpreter.get_tensor(index) for index in self._output_indices]
            self._idle_interpreters.append(interpreter)
            return outputs


def load_tflite_runtime(path: Path, digest: str) -> EncoderRuntime:
    content = path.read_bytes()
    inputs = Interpreter(model_content=content).get_input_details()
    input_spec = parse_input_shapes([tensor["shape_signature"].tolist() for tensor in inputs], path)
    model = schema.Model.GetRootAs(content)
    outputs = _find_outputs(model)
    output_spec = select_output_tensors(outputs, _find_dense_inputs(model))
    if (embedding_index := output_spec.tensors[0]) not in outputs.values():
        content = _add_output(content, embedding_index)
    pool = InterpreterPool(content, output_spec.tensors)
    return EncoderRuntime(
        lambda samples: pool_outputs(pool.run_batch(samples.reshape(input_spec.shape))),
        digest,
        input_spec.window_samples,
        output_names=tuple(outputs),
        is_embedding_ambiguous=output_spec.is_embedding_ambiguous,
    )


def _find_outputs(model: Any) -> dict[str, int]:
    """Return each output's tensor index, by the tensor's name and by its name in a signature."""
    graph = model.Subgraphs(0)
    indices_by_name = {graph.Tensors(i).Name(): i for i in graph.OutputsAsNumpy().tolist()}
    for signature in map(model.SignatureDefs, range(model.SignatureDefsLength())):
        if signature.SubgraphIndex() == 0:
            for output in map(signature.Outputs, range(signature.OutputsLength())):
                indices_by_name[output.Name()] = output.TensorIndex()
    return {name.decode("latin-1"): index for name, index in indices_by_name.items()}


def _find_dense_inputs(model: Any) -> list[int]:
    graph = model.Subgraphs(0)
    operators = map(graph.Operators, range(graph.OperatorsLength())[-CLASSIFIER_SEARCH_DEPTH:])
    return [
        operator.Inputs(0)
        for operator in operators
        if model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode()
        == schema.BuiltinOperator.FULLY_CONNECTED
    ]


def _add_output(content: bytes, tensor_index: int) -> bytes:
    """Return the model with one more output: the interpreter overwrites all other tensors.

    The longer vector is appended. Repacking would lose weights stored after the flatbuffer.
    """
    graph = schema.Model.GetRootAs(content).Subgraphs(0)
    indices = [*graph.OutputsAsNumpy().tolist(), tensor_index]
    field_position = graph._tab.Pos + graph._tab.Offset(OUTPUTS_VTABLE_OFFSET)
    extended = bytearray(content) + bytes(-len(content) % 4)
    struct.pack_into("<I", extended, field_position, len(extended) - field_position)
    return bytes(extended + struct.pack(f"<I{len(indices)}i", len(indices), *indices))
