"""The top-level schema of the model file, and the encoding and decoding of a whole model."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import msgspec

from earmark.core.bands import FrequencyBand
from earmark.core.hierarchy import Hierarchy, Link
from earmark.incongruence.context import Context
from earmark.inference.audio_profile import AudioProfile
from earmark.inference.open_set.detector import OpenSetDetector
from earmark.inference.postprocessing import PostprocessingConfig
from earmark.inference.provenance import Teacher
from earmark.inference.report import LabelReport, ValidationReport
from earmark.inference.scorers.base import Scorer
from earmark.inference.scorers.encoder_fusion import EncoderFusionScorer
from earmark.inference.scorers.onnx import OnnxScorer
from earmark.inference.scorers.pretrained.scorer import PretrainedScorer
from earmark.inference.scorers.segment import SegmentScorer
from earmark.inference.serialization.common import MethodJson, Number
from earmark.inference.serialization.fusion import (
    FusionScorerJson,
    decode_fusion_scorer,
    encode_fusion_scorer,
)
from earmark.inference.serialization.network import (
    NetworkScorerJson,
    decode_network_scorer,
    encode_network_scorer,
)
from earmark.inference.serialization.open_set import OpenSetJson, decode_open_set, encode_open_set
from earmark.inference.serialization.postprocessing import (
    PostprocessingJson,
    decode_postprocessing,
    encode_postprocessing,
)
from earmark.inference.serialization.pretrained import (
    PretrainedScorerJson,
    decode_pretrained_scorer,
    encode_pretrained_scorer,
)
from earmark.inference.serialization.report import (
    AudioProfileJson,
    LabelReportJson,
    ValidationJson,
    decode_audio_profile,
    decode_label_report,
    decode_validation,
    encode_audio_profile,
    encode_label_report,
    encode_validation,
)
from earmark.inference.serialization.segment import (
    SegmentScorerJson,
    decode_segment_scorer,
    encode_segment_scorer,
)
from earmark.inference.serialization.teacher import TeacherJson, decode_teacher, encode_teacher
from earmark.io.archive import Members, read_archive, write_archive
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.types import PathLike


@dataclass(frozen=True)
class StoredModel:
    """The fields of `Model` that its file contains. See `Model` for descriptions."""

    labels: tuple[str, ...]
    bands_hz: tuple[FrequencyBand, ...]
    scorer: Scorer
    postprocessing: PostprocessingConfig
    report: tuple[LabelReport, ...]
    context: Context
    links: tuple[Link, ...] = ()
    open_set: OpenSetDetector | None = None
    teacher: Teacher | None = None
    validation: ValidationReport | None = None
    audio_profile: AudioProfile | None = None


class _CommonJson(TypedDict):
    """The keys of `model.json` that follow those of one scorer schema."""

    labels: tuple[str, ...]
    bands_hz: list[tuple[int, int, int]]  # low, center, high
    decision: PostprocessingJson
    report: list[LabelReportJson]
    links: list[tuple[str, str, str]]  # child, parent, relation
    context: dict[str, dict[str, Number]]
    unknowns: NotRequired[OpenSetJson]
    teacher: NotRequired[TeacherJson]  # from version 2, as are the following
    validation: NotRequired[ValidationJson]
    audio_profile: NotRequired[AudioProfileJson]


def write_model(path: Path, model: StoredModel) -> None:
    write_archive(path, "model", *_encode_model(model))


def compute_model_digest(model: StoredModel) -> str:
    """Return the SHA-256 of the model's metadata and members, in hexadecimal."""
    metadata, members = _encode_model(model)
    return hashlib.sha256(json.dumps(metadata).encode() + b"".join(members.values())).hexdigest()


def read_model[ModelT: StoredModel](
    path: Path, model_class: type[ModelT], encoder_source: PathLike | None
) -> ModelT:
    """Read and validate a model file. `encoder_source` overrides the location of its encoder."""
    with read_archive(path, "model", dict[str, Any]) as (metadata, members):
        if encoder_source is not None and "encoder" not in metadata:
            raise EarmarkError(
                f'"{path}" was trained without an encoder. Omit {format_option("encoder")}.'
            )
        scorer = _decode_scorer(path, metadata, members, encoder_source)
        common = msgspec.convert(metadata, _CommonJson)
        postprocessing, open_set = decode_postprocessing(common["decision"]), None
        if "unknowns" in common:
            open_set = decode_open_set(
                common["unknowns"], members, common["labels"], postprocessing.smoothing_frames
            )
        model = model_class(
            labels=common["labels"],
            bands_hz=tuple(FrequencyBand(*band) for band in common["bands_hz"]),
            scorer=scorer,
            postprocessing=postprocessing,
            report=tuple(map(decode_label_report, common["report"])),
            context=Context(common["context"]),
            links=Hierarchy(common["links"]).links,
            open_set=open_set,
            teacher=decode_teacher(common["teacher"]) if "teacher" in common else None,
            validation=decode_validation(common["validation"]) if "validation" in common else None,
            audio_profile=(
                decode_audio_profile(common["audio_profile"]) if "audio_profile" in common else None
            ),
        )
        _check_label_counts(model)
        return model


def _check_label_counts(model: StoredModel) -> None:
    config, label_count = model.postprocessing, len(model.labels)
    for values in (
        model.bands_hz,
        config.event_calibration.offsets,
        config.recording_calibration.offsets,
        config.thresholds,
    ):
        if len(values) != label_count:
            raise ValueError(f"expected one value for each of {label_count} labels: {values}")
    output_count = model.scorer.output_count
    expected_count = model.open_set.input_count if model.open_set else label_count
    if output_count != expected_count:
        raise ValueError(f"the scorer has {output_count} outputs, not {expected_count}")


def _encode_model(model: StoredModel) -> tuple[dict[str, object], Members]:
    scorer_json, members = _encode_scorer(model.scorer)
    common: _CommonJson = {
        "labels": model.labels,
        "bands_hz": [(band.low_hz, band.center_hz, band.high_hz) for band in model.bands_hz],
        "decision": encode_postprocessing(model.postprocessing),
        "report": list(map(encode_label_report, model.report)),
        "links": [(link.child, link.parent, link.relation) for link in model.links],
        "context": {label: dict(row) for label, row in model.context.log_ratios.items()},
    }
    if model.open_set:
        common["unknowns"], open_set_members = encode_open_set(model.open_set)
        members = {**members, **open_set_members}
    if model.teacher:
        common["teacher"] = encode_teacher(model.teacher)
    if model.validation:
        common["validation"] = encode_validation(model.validation)
    if model.audio_profile:
        common["audio_profile"] = encode_audio_profile(model.audio_profile)
    return {**scorer_json, **common}, members


def _encode_scorer(scorer: Scorer) -> tuple[MethodJson, Members]:
    match scorer:
        case OnnxScorer():
            return encode_network_scorer(scorer)
        case EncoderFusionScorer():
            return encode_fusion_scorer(scorer)
        case SegmentScorer():
            return encode_segment_scorer(scorer)
        case PretrainedScorer():
            return encode_pretrained_scorer(scorer), {}
    raise TypeError(f"the model file has no schema for a scorer of type {type(scorer)}")


def _decode_scorer(
    path: Path, metadata: dict[str, Any], members: Members, encoder_source: PathLike | None
) -> Scorer:
    match msgspec.convert(metadata, MethodJson)["method"]:
        case "net" if "encoder" in metadata:
            stored = msgspec.convert(metadata, FusionScorerJson)
            return decode_fusion_scorer(stored, members, encoder_source)
        case "net":
            return decode_network_scorer(msgspec.convert(metadata, NetworkScorerJson), members)
        case "mi-svm" | "bp-mil":
            return decode_segment_scorer(msgspec.convert(metadata, SegmentScorerJson), members)
        case "pretrained":
            return decode_pretrained_scorer(
                msgspec.convert(metadata, PretrainedScorerJson), encoder_source
            )
        case method:
            raise EarmarkError(
                f'"{path}" uses the method {method!r} of a newer earmark. Upgrade to use it.'
            )
