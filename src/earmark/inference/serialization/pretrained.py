"""The codec of the scorer that runs a pretrained classifier."""

from earmark.inference.scorers.pretrained.scorer import PretrainedScorer
from earmark.inference.scorers.pretrained.windows import WindowClassifier
from earmark.inference.serialization.common import (
    FrontEndJson,
    MethodJson,
    Number,
    decode_front_end,
    encode_front_end,
)
from earmark.inference.serialization.encoder import EncoderJson, decode_encoder, encode_encoder
from earmark.utils.types import PathLike


class PretrainedScorerJson(MethodJson):
    front_end: FrontEndJson
    encoder: EncoderJson
    class_indices: tuple[int, ...]
    logit_offset: Number


def encode_pretrained_scorer(scorer: PretrainedScorer) -> PretrainedScorerJson:
    return {
        "method": "pretrained",
        "front_end": encode_front_end(scorer.front_end),
        "encoder": encode_encoder(scorer.classifier.encoder),
        "class_indices": scorer.classifier.class_indices,
        "logit_offset": scorer.classifier.logit_offset,
    }


def decode_pretrained_scorer(
    stored: PretrainedScorerJson, encoder_source: PathLike | None
) -> PretrainedScorer:
    encoder = decode_encoder(stored["encoder"], encoder_source)
    classifier = WindowClassifier(encoder, stored["class_indices"], stored["logit_offset"])
    return PretrainedScorer(decode_front_end(stored["front_end"]), classifier)
