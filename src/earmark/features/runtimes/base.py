"""The interface of a loaded model, and the rules that identify the tensors of a model file."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from earmark.core.class_list import ClassList
from earmark.features.processing import ScoreType
from earmark.utils.errors import EarmarkError
from earmark.utils.types import FloatArray

DEFAULT_WINDOW_S = 3  # for a model that accepts any input length
CLASSIFIER_SEARCH_DEPTH = 4  # the number of final operators that are searched for a dense layer
# The names of a classifier's output, in order of preference.
SCORE_OUTPUT_PATTERNS = (r"logit", r"^labels?$|predict|prob|score")
NO_SCORES = np.empty(0, np.float32)


def _select_scores(scores: FloatArray, indices: list[int] | slice) -> FloatArray:
    return scores[indices]


@dataclass(frozen=True)
class EncoderRuntime:
    """A loaded model. Its functions are thread-safe.

    Attributes:
        run: From one window's samples to its embedding and the input of `compute_scores`.
        digest: The SHA-256 of the weights, in hexadecimal.
        window_samples: The input length, if it is fixed.
        rate_hz: The sample rate, if the format declares it.
        pads_input: Whether `run` takes a short window, and pads it as in the model's training.
        compute_scores: Returns the raw scores of the classes at the given indices.
        score_type: The meaning of the scores, if the format declares it.
        classes: The class list, if the format contains one.
        embed_texts: For a zero-shot model, returns a row for each text. Its product with an
            embedding is a softmax logit.
        output_names: The names of a model file's outputs.
        is_embedding_ambiguous: Whether several outputs could be the embedding.
    """

    run: Callable[[FloatArray], tuple[FloatArray, FloatArray]]
    digest: str
    window_samples: int | None
    rate_hz: int | None = None
    pads_input: bool = False
    compute_scores: Callable[[FloatArray, list[int] | slice], FloatArray] = _select_scores
    score_type: ScoreType | None = None
    classes: ClassList = field(default=ClassList())
    embed_texts: Callable[[tuple[str, ...]], FloatArray] | None = None
    output_names: tuple[str, ...] = ()
    is_embedding_ambiguous: bool = False


class InputSpec(NamedTuple):
    shape: list[int]  # the input tensor's shape for one window
    window_samples: int | None  # None if the input length is variable


class OutputSpec[TensorId](NamedTuple):
    tensors: list[TensorId]  # the embedding, and then the class scores if there are any
    is_embedding_ambiguous: bool


def select_output_tensors[TensorId](
    outputs: dict[str, TensorId], dense_inputs: list[TensorId]
) -> OutputSpec[TensorId]:
    """Identify the embedding and the class scores. A tensor can have several names in `outputs`.

    The embedding is the output with the shortest name that contains "embed", or else the input of
    the last dense layer, or else the first output. The scores are identified by name, or else as
    the only other output.
    """
    embedding_names = sorted((name for name in outputs if "embed" in name.lower()), key=len)
    named_embeddings = [outputs[name] for name in embedding_names]
    embedding = [*named_embeddings, *dense_inputs[-1:], *outputs.values()][0]
    others = {name: tensor for name, tensor in outputs.items() if tensor not in named_embeddings}
    matches = [
        {tensor for name, tensor in others.items() if re.search(pattern, name.lower())}
        for pattern in SCORE_OUTPUT_PATTERNS
    ]
    candidates = next(filter(None, [*matches, set(others.values()) - {embedding}]), {embedding})
    has_scores = len(candidates) == 1 and bool(others)
    is_identified = (
        named_embeddings or (dense_inputs and has_scores) or len(set(outputs.values())) == 1
    )
    return OutputSpec([embedding, *candidates] if has_scores else [embedding], not is_identified)


def parse_input_shapes(shapes: list[list[Any]], path: Path) -> InputSpec:
    """Return the spec of the only input. Raise unless all axes but the last can have size 1."""
    sizes = [size if isinstance(size, int) and size > 0 else None for size in shapes[0]]
    if len(shapes) > 1 or not sizes or any(size not in (None, 1) for size in sizes[:-1]):
        raise EarmarkError(
            f'"{path}" has inputs of shape {" and ".join(map(str, shapes))}. '
            "An encoder must have one input, of shape (batch, samples)."
        )
    return InputSpec([1] * (len(sizes) - 1) + [-1], sizes[-1])


def pool_outputs(outputs: list[FloatArray]) -> tuple[FloatArray, FloatArray]:
    """Return the embedding and the scores, each averaged over all axes but the last."""
    means = [output.reshape(-1, *output.shape[-1:] or [1]).mean(axis=0) for output in outputs]
    return means[0], means[1] if len(means) > 1 else NO_SCORES
