"""The codec of the scorer of the methods `mi-svm` and `bp-mil`."""

from typing import TypedDict

from earmark.features.gmm import Mixture
from earmark.features.mfcc import Cepstra
from earmark.features.segments import Segments
from earmark.inference.scorers.segment import (
    SegmentClassifier,
    SegmentScorer,
    SegmentSettings,
    Standardizer,
)
from earmark.inference.serialization.common import (
    FrontEndJson,
    MethodJson,
    Number,
    decode_linear_model,
    encode_front_end,
    encode_linear_model,
)
from earmark.io.archive import Members, decode_array, encode_arrays
from earmark.mil.linear_model import LinearModel
from earmark.mil.mlp import PerLabelMlp


class _CepstraJson(FrontEndJson):
    coefficients: int


class _SegmentsJson(TypedDict):
    kind: str
    length: int
    hop: int
    relevance: Number


class SegmentScorerJson(MethodJson):
    front_end: _CepstraJson
    segments: _SegmentsJson
    settings: SegmentSettings


def encode_segment_scorer(scorer: SegmentScorer) -> tuple[SegmentScorerJson, Members]:
    if isinstance(scorer.classifier, LinearModel):
        method, classifier_members = "mi-svm", encode_linear_model(scorer.classifier)
    else:
        method, classifier_members = "bp-mil", _encode_mlp(scorer.classifier)
    stored: SegmentScorerJson = {
        "method": method,
        "front_end": {
            **encode_front_end(scorer.front_end),
            "coefficients": scorer.front_end.coefficient_count,
        },
        "segments": {
            "kind": scorer.segments.feature_type,
            "length": scorer.segments.length,
            "hop": scorer.segments.hop,
            "relevance": scorer.segments.relevance,
        },
        "settings": scorer.settings,
    }
    mixture_arrays = {
        "weights": scorer.mixture.weights,
        "means": scorer.mixture.means,
        "variances": scorer.mixture.variances,
    }
    return stored, {
        **encode_arrays("mixture", mixture_arrays),
        **_encode_standardizer("inputs", scorer.feature_standardizer),
        **classifier_members,
        **_encode_standardizer("margins", scorer.margin_standardizer),
    }


def decode_segment_scorer(stored: SegmentScorerJson, members: Members) -> SegmentScorer:
    front_end, segments = stored["front_end"], stored["segments"]
    classifier: SegmentClassifier = (
        decode_linear_model(members) if stored["method"] == "mi-svm" else _decode_mlp(members)
    )
    return SegmentScorer(
        front_end=Cepstra(
            low_hz=front_end["low_hz"],
            high_hz=front_end["high_hz"],
            frames_per_s=front_end["frames_per_s"],
            window_s=front_end["window_s"],
            band_count=front_end["bands"],
            coefficient_count=front_end["coefficients"],
        ),
        mixture=Mixture(
            weights=decode_array(members, "mixture", "weights"),
            means=decode_array(members, "mixture", "means"),
            variances=decode_array(members, "mixture", "variances"),
        ),
        segments=Segments(
            feature_type=segments["kind"],
            length=segments["length"],
            hop=segments["hop"],
            relevance=segments["relevance"],
        ),
        feature_standardizer=_decode_standardizer(members, "inputs"),
        classifier=classifier,
        margin_standardizer=_decode_standardizer(members, "margins"),
        settings=stored["settings"],
    )


def _encode_standardizer(prefix: str, standardizer: Standardizer) -> Members:
    return encode_arrays(prefix, {"centre": standardizer.center, "spread": standardizer.scale})


def _decode_standardizer(members: Members, prefix: str) -> Standardizer:
    return Standardizer(
        center=decode_array(members, prefix, "centre"),
        scale=decode_array(members, prefix, "spread"),
    )


def _encode_mlp(mlp: PerLabelMlp) -> Members:
    arrays = {
        "hidden_weights": mlp.hidden_weights,
        "hidden_bias": mlp.hidden_bias,
        "output_weights": mlp.output_weights,
        "output_bias": mlp.output_bias,
    }
    return encode_arrays("head", arrays)


def _decode_mlp(members: Members) -> PerLabelMlp:
    return PerLabelMlp(
        hidden_weights=decode_array(members, "head", "hidden_weights"),
        hidden_bias=decode_array(members, "head", "hidden_bias"),
        output_weights=decode_array(members, "head", "output_weights"),
        output_bias=decode_array(members, "head", "output_bias"),
    )
