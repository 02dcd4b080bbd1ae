"""The codec of a pretrained encoder's identity. Its weights are not stored."""

from typing import Literal, NotRequired, TypedDict, cast

from earmark.features.encoders import Encoder
from earmark.features.processing import Processing, ScoreType
from earmark.inference.serialization.common import Number
from earmark.utils.types import PathLike


class ProcessingJson(TypedDict):
    version: Literal[2]
    target_peak: Number | None
    score_type: ScoreType
    logit_slope: Number
    logit_intercept: Number


class EncoderJson(TypedDict):
    digest: str
    rate_hz: Number
    samples: int
    name: str
    processing: NotRequired[ProcessingJson]  # absent for version 1
    prompts: NotRequired[list[str]]


def encode_encoder(encoder: Encoder) -> EncoderJson:
    stored: EncoderJson = {
        "digest": encoder.digest,
        "rate_hz": encoder.rate_hz,
        "samples": encoder.window_samples,
        "name": encoder.name,
    }
    if (processing := encoder.processing) != Processing():
        stored["processing"] = {
            "version": cast(Literal[2], processing.version),
            "target_peak": processing.target_peak,
            "score_type": processing.score_type,
            "logit_slope": processing.logit_slope,
            "logit_intercept": processing.logit_intercept,
        }
    if encoder.prompts:
        stored["prompts"] = list(encoder.prompts)
    return stored


def decode_encoder(stored: EncoderJson, encoder_source: PathLike | None) -> Encoder:
    """Return the encoder, located at `encoder_source` or else at its last known location."""
    return Encoder(
        digest=stored["digest"],
        rate_hz=cast(int, stored["rate_hz"]),  # `train` also accepts 48e3
        window_samples=stored["samples"],
        name=stored["name"],
        processing=_decode_processing(stored["processing"])
        if "processing" in stored
        else Processing(),
        prompts=tuple(stored.get("prompts", ())),
    ).resolve_location(encoder_source)


def _decode_processing(stored: ProcessingJson) -> Processing:
    return Processing(
        version=stored["version"],
        target_peak=stored["target_peak"],
        score_type=stored["score_type"],
        logit_slope=stored["logit_slope"],
        logit_intercept=stored["logit_intercept"],
    )
