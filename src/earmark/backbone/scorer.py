"""The backbone as a quantized ONNX graph, which needs no PyTorch."""

import hashlib
from functools import cache
from importlib.resources import files

from earmark.features.mel import FrontEnd
from earmark.inference.scorers.onnx import OnnxScorer

GRAPH_FILENAME = "network.onnx"


@cache
def load_backbone_scorer(front_end: FrontEnd) -> OnnxScorer:
    """Return a scorer whose first output is the activity logit. The others are the embedding."""
    return OnnxScorer(front_end, _read_graph())


def get_backbone_digest() -> str:
    """Return the SHA-256 of the graph. Only embeddings of the same graph are comparable."""
    return hashlib.sha256(_read_graph()).hexdigest()


@cache
def _read_graph() -> bytes:
    return files(__package__).joinpath(GRAPH_FILENAME).read_bytes()
