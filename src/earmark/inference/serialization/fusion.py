"""The codec of the scorer that combines a network with an encoder."""

from dataclasses import replace
from typing import NotRequired, TypedDict

from earmark.inference.scorers.encoder_fusion import EncoderFusionScorer, EncoderHead, WindowGate
from earmark.inference.serialization.common import Number, decode_linear_model, encode_linear_model
from earmark.inference.serialization.encoder import EncoderJson, decode_encoder, encode_encoder
from earmark.inference.serialization.network import (
    NetworkScorerJson,
    decode_network_scorer,
    encode_network_scorer,
)
from earmark.io.archive import Members, decode_array, encode_arrays
from earmark.utils.types import PathLike


class _ClassesJson(TypedDict):
    indices: list[tuple[int, int]]  # label index, class index
    weight: Number


class FusionScorerJson(NetworkScorerJson):
    encoder: EncoderJson
    encoder_weight: Number
    encoder_classes: NotRequired[_ClassesJson]  # from version 2
    encoder_gate: NotRequired[Number]  # from version 2


def encode_fusion_scorer(scorer: EncoderFusionScorer) -> tuple[FusionScorerJson, Members]:
    head = scorer.head
    network_json, network_members = encode_network_scorer(scorer.network)
    stored: FusionScorerJson = {
        "method": network_json["method"],
        "front_end": network_json["front_end"],
        "encoder": encode_encoder(scorer.encoder),
        "encoder_weight": head.weight,
    }
    members = {**network_members, **encode_linear_model(head.classifier)}
    if head.class_indices:
        indices = list(head.class_indices.items())
        stored["encoder_classes"] = {"indices": indices, "weight": head.class_weight}
    if head.gate:
        stored["encoder_gate"] = head.gate.min_logit
        members |= encode_arrays("gate", {"default_logits": head.gate.default_logits})
    return stored, members


def decode_fusion_scorer(
    stored: FusionScorerJson, members: Members, encoder_source: PathLike | None
) -> EncoderFusionScorer:
    head = EncoderHead(decode_linear_model(members), stored["encoder_weight"])
    if classes := stored.get("encoder_classes"):
        head = replace(head, class_indices=dict(classes["indices"]), class_weight=classes["weight"])
    if "encoder_gate" in stored:
        default_logits = decode_array(members, "gate", "default_logits")
        head = replace(head, gate=WindowGate(stored["encoder_gate"], default_logits))
    encoder = decode_encoder(stored["encoder"], encoder_source)
    return EncoderFusionScorer(decode_network_scorer(stored, members), encoder, head)
