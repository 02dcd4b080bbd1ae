"""The codec of the scorer of the method `net`."""

from earmark.inference.scorers.onnx import OnnxScorer
from earmark.inference.serialization.common import (
    FrontEndJson,
    MethodJson,
    decode_front_end,
    encode_front_end,
)
from earmark.io.archive import Members


class NetworkScorerJson(MethodJson):
    front_end: FrontEndJson


def encode_network_scorer(scorer: OnnxScorer) -> tuple[NetworkScorerJson, Members]:
    front_end = encode_front_end(scorer.front_end)
    return {"method": "net", "front_end": front_end}, {"network.onnx": scorer.onnx_bytes}


def decode_network_scorer(stored: NetworkScorerJson, members: Members) -> OnnxScorer:
    return OnnxScorer(decode_front_end(stored["front_end"]), members["network.onnx"])
