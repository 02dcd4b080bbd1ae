"""The codecs of the training report and of the training audio's profile."""

from typing import Annotated, NotRequired, TypedDict

from msgspec import Meta

from earmark.inference.audio_profile import AudioProfile
from earmark.inference.report import EventRate, LabelReport, TeacherAgreement, ValidationReport
from earmark.inference.serialization.common import Number


class _EventRateJson(TypedDict):
    count: Annotated[int, Meta(ge=0)]
    duration_s: Annotated[float, Meta(gt=0)]


class _TeacherAgreementJson(TypedDict):
    examples: int
    held_out: int
    average_precision: Number | None
    false_events: _EventRateJson | None


class LabelReportJson(TypedDict):
    """The optional keys are from version 2."""

    label: str
    examples: int
    held_out: int
    average_precision: Number | None
    warning: str
    false_events: NotRequired[_EventRateJson]
    held_out_by_group: NotRequired[bool]
    field_events: NotRequired[_EventRateJson]
    teacher: NotRequired[_TeacherAgreementJson]


class ValidationJson(TypedDict):
    split: str
    warning: str
    prevalence_ratio: float


class AudioProfileJson(TypedDict):
    noise_spectra_db: tuple[tuple[int, ...], ...]
    max_noise_distance_db: int
    min_peak_snr_db: int


def encode_label_report(report: LabelReport) -> LabelReportJson:
    stored: LabelReportJson = {
        "label": report.label,
        "examples": report.examples,
        "held_out": report.held_out,
        "average_precision": report.average_precision,
        "warning": report.warning,
    }
    if report.false_events:
        stored["false_events"] = _encode_rate(report.false_events)
    if report.held_out_by_group:
        stored["held_out_by_group"] = True
    if report.field_events:
        stored["field_events"] = _encode_rate(report.field_events)
    if teacher := report.teacher:
        stored["teacher"] = {
            "examples": teacher.examples,
            "held_out": teacher.held_out,
            "average_precision": teacher.average_precision,
            "false_events": _encode_rate(teacher.false_events) if teacher.false_events else None,
        }
    return stored


def decode_label_report(stored: LabelReportJson) -> LabelReport:
    return LabelReport(
        label=stored["label"],
        examples=stored["examples"],
        held_out=stored["held_out"],
        average_precision=stored["average_precision"],
        warning=stored["warning"],
        false_events=_decode_rate(stored.get("false_events")),
        held_out_by_group=stored.get("held_out_by_group", False),
        field_events=_decode_rate(stored.get("field_events")),
        teacher=_decode_agreement(stored["teacher"]) if "teacher" in stored else None,
    )


def encode_validation(report: ValidationReport) -> ValidationJson:
    return {
        "split": report.split,
        "warning": report.warning,
        "prevalence_ratio": report.prevalence_ratio,
    }


def decode_validation(stored: ValidationJson) -> ValidationReport:
    return ValidationReport(stored["split"], stored["warning"], stored["prevalence_ratio"])


def encode_audio_profile(profile: AudioProfile) -> AudioProfileJson:
    return {
        "noise_spectra_db": profile.noise_spectra_db,
        "max_noise_distance_db": profile.max_noise_distance_db,
        "min_peak_snr_db": profile.min_peak_snr_db,
    }


def decode_audio_profile(stored: AudioProfileJson) -> AudioProfile:
    return AudioProfile(
        stored["noise_spectra_db"], stored["max_noise_distance_db"], stored["min_peak_snr_db"]
    )


def _encode_rate(rate: EventRate) -> _EventRateJson:
    return {"count": rate.count, "duration_s": rate.duration_s}


def _decode_rate(stored: _EventRateJson | None) -> EventRate | None:
    return EventRate(stored["count"], stored["duration_s"]) if stored else None


def _decode_agreement(stored: _TeacherAgreementJson) -> TeacherAgreement:
    return TeacherAgreement(
        examples=stored["examples"],
        held_out=stored["held_out"],
        average_precision=stored["average_precision"],
        false_events=_decode_rate(stored["false_events"]),
    )
