"""The training report: each label's validation result, and what those results do not cover."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from earmark.inference.postprocessing import PostprocessingConfig, RecordingScores
from earmark.inference.report import EventRate, LabelReport, TeacherAgreement
from earmark.metrics.ranking import compute_auc_and_ap
from earmark.training.background import ScoredAudio
from earmark.training.dataset import TrainingDataset
from earmark.training.result import TeacherResult, TrainingResult
from earmark.utils.types import BoolArray, FloatArray, IntArray

# A label's report has a warning if it is below any of these.
MIN_TAGGED_COUNT = 5
MIN_TAGGED_VALIDATION_COUNT = 3
MIN_NORMALIZED_AVERAGE_PRECISION = 0.5  # 0 is chance, and 1 is perfect


def get_validation_audio(result: TrainingResult) -> ScoredAudio:
    durations_s = list(compress(result.durations_s, result.holdout.is_validation))
    return ScoredAudio(result.validation_scores, durations_s)


def build_label_reports(
    dataset: TrainingDataset, result: TrainingResult, background: ScoredAudio | None
) -> tuple[LabelReport, ...]:
    """Return one row for each label. `background` is field audio without any labels."""
    config, label_count = result.postprocessing, len(dataset.labels)
    holdout, validation = result.holdout, get_validation_audio(result)
    logits = _stack_recording_logits(validation.scores, config, label_count)
    event_counts = validation.count_events(config, label_count)
    agreements: Sequence[TeacherAgreement | None] = [None] * label_count
    if result.teacher:
        agreements = _compare_with_teacher(result.teacher, config)
        background = ScoredAudio(result.teacher.scores, result.teacher.durations_s.tolist())
    background_counts = background.count_events(config, label_count) if background else None

    is_known = dataset.find_known_entries(result.recordings)
    reports = []
    for index, (label, agreement) in enumerate(zip(dataset.labels, agreements, strict=True)):
        is_tagged, is_scored = result.tag_matrix[:, index], holdout.is_validation
        is_group_validated = bool(
            holdout.groups and len(set(is_tagged[holdout.groups.is_member])) == 2
        )
        if holdout.groups and is_group_validated:
            is_scored = holdout.groups.is_member
        is_scored = is_scored & is_known[:, index]
        rows = is_scored[holdout.is_validation]
        report = build_label_report(
            label,
            is_tagged,
            is_scored,
            logits[rows, index],
            is_review_only=label in dataset.review_only_labels,
        )
        is_negative = rows & ~is_tagged[holdout.is_validation]
        report = replace(
            report,
            false_events=_measure_rate(event_counts[:, index], validation.durations_s, is_negative),
            held_out_by_group=is_group_validated,
        )
        if result.teacher and agreement:
            chance_level = _compute_teacher_chance_level(result.teacher, index)
            warning = select_teacher_warning(report, agreement, chance_level)
            report = replace(report, teacher=agreement, warning=warning)
        elif background and background_counts is not None:
            rate = _measure_rate(background_counts[:, index], background.durations_s)
            report = replace(report, field_events=rate)
        reports.append(report)
    return tuple(reports)


def build_label_report(
    label: str,
    is_tagged: BoolArray,
    is_validation: BoolArray,
    validation_logits: FloatArray,
    *,
    is_review_only: bool = False,
) -> LabelReport:
    """Return the validation result of `label`, with the most serious warning that applies.

    `is_tagged` and `is_validation` have an entry for every recording, and `validation_logits` for
    every validation recording.
    """
    targets = is_tagged[is_validation]
    tagged_count, tagged_validation_count = int(is_tagged.sum()), int(targets.sum())
    average_precision = None
    if 0 < tagged_validation_count < len(targets):
        _, average_precision = compute_auc_and_ap(validation_logits, targets)

    if is_tagged.all():
        warning = "not learnable: every recording has this tag; add recordings without it"
    elif average_precision is None and is_review_only:
        warning = "not validated: the label occurs only in review answers"
    elif average_precision is None:
        preposition = "with" if tagged_count <= len(is_tagged) / 2 else "without"
        warning = f"not validated: too few recordings {preposition} this tag"
    elif _is_near_chance(average_precision, chance_level=targets.mean()):
        warning = "unreliable: low average precision on the validation set"
    elif tagged_count < MIN_TAGGED_COUNT:
        warning = f"unreliable: fewer than {MIN_TAGGED_COUNT} tagged recordings"
    elif tagged_validation_count < MIN_TAGGED_VALIDATION_COUNT:
        warning = f"imprecise estimate: only {tagged_validation_count} tagged in the validation set"
    else:
        warning = ""
    return LabelReport(label, tagged_count, tagged_validation_count, average_precision, warning)


def _is_near_chance(average_precision: float, chance_level: float) -> bool:
    return average_precision - chance_level < MIN_NORMALIZED_AVERAGE_PRECISION * (1 - chance_level)


def select_teacher_warning(
    report: LabelReport, agreement: TeacherAgreement, chance_level: float
) -> str:
    """Return the most serious warning for a label that also has model-labelled examples.

    Only field audio resembles the audio to be searched, so its result takes precedence.
    """
    average_precision = agreement.average_precision
    if report.examples + agreement.examples < MIN_TAGGED_COUNT:
        return f"unreliable: fewer than {MIN_TAGGED_COUNT} tagged or model-labelled examples"
    if average_precision is None:
        preposition = "without" if agreement.held_out else "with"
        return f"not validated on field audio: too few model-labelled segments {preposition} it"
    if _is_near_chance(average_precision, chance_level):
        return "unreliable: low agreement with the teacher on held-out field audio"
    if agreement.held_out < MIN_TAGGED_VALIDATION_COUNT:
        return f"imprecise estimate: only {agreement.held_out} model-labelled in the validation set"
    # With so many held-out tags, the only possible warning is a low average precision.
    is_validated = report.held_out >= MIN_TAGGED_VALIDATION_COUNT and report.false_events
    return report.warning if is_validated else ""


def describe_split(dataset: TrainingDataset, result: TrainingResult) -> str:
    """Return how the user's recordings were held out, or "" if none is tagged."""
    is_validation, groups = result.holdout.is_validation, result.holdout.groups
    if all(dataset.bags[recording].is_untagged for recording in result.recordings):
        return ""  # excerpts with review answers are never held out
    if dataset.is_review_only:
        return (
            f"Held out by {groups.description if groups else 'excerpt'}: {is_validation.sum()} of "
            f"{len(is_validation)} excerpts. The examples are excerpts with a confirmed event, and "
            "unreviewed audio counts as negative."
        )
    counts = f"{is_validation.sum()} of {len(is_validation)} recordings"
    if groups is None:
        reason = "No site, recordist or source is known"
        if dataset.groupings:
            description = dataset.groupings[0].description
            reason = f"The groups by {description} are too few, too unequal or tied to the tags"
        return f"Held out by recording: {counts}. {reason}."
    text = f"Held out by {groups.description}: {groups.count} of {groups.total_count}, {counts}."
    if groups.retained_count:
        text += f" Training needed {groups.retained_count} other recordings of those groups."
    return text


def describe_field_risk(result: TrainingResult, has_background: bool, difference: str) -> str:
    """Return why the report's figures may not hold for the user's field audio, or "".

    `difference` is how the background differs from the tagged audio.
    """
    if result.teacher:
        return ""
    if difference:
        return (
            "the AP and the false events say nothing about your field audio, which is unlike the "
            f"tagged audio: {difference}. Accuracy there can be far lower. Train with --teacher, "
            "or review some detections and train with --reviewed."
        )
    if has_background:
        return ""
    return (
        "these figures say nothing about field audio that was recorded otherwise than the tagged "
        "audio, such as from further away, where accuracy can be far lower. To check yours, train "
        "with --background or --teacher."
    )


def _compare_with_teacher(
    teacher: TeacherResult, config: PostprocessingConfig
) -> list[TeacherAgreement | None]:
    """Return each label's agreement, or None if the teacher has no class for it."""
    label_count = len(teacher.example_counts)
    audio = ScoredAudio(teacher.scores, teacher.durations_s.tolist())
    logits = _stack_recording_logits(audio.scores, config, label_count)
    event_counts = audio.count_events(config, label_count)

    def compare_label(index: int) -> TeacherAgreement:
        is_present, is_absent = teacher.is_present[:, index], teacher.is_absent[:, index]
        average_precision = None
        if is_present.any() and is_absent.any():
            is_known = is_present | is_absent
            _, average_precision = compute_auc_and_ap(logits[is_known, index], is_present[is_known])
        return TeacherAgreement(
            examples=int(teacher.example_counts[index]),
            held_out=int(is_present.sum()),
            average_precision=average_precision,
            false_events=_measure_rate(event_counts[:, index], audio.durations_s, is_absent),
        )

    return [compare_label(i) if teacher.is_teacher_label[i] else None for i in range(label_count)]


def _compute_teacher_chance_level(teacher: TeacherResult, label_index: int) -> float:
    present_count = int(teacher.is_present[:, label_index].sum())
    return present_count / max(present_count + int(teacher.is_absent[:, label_index].sum()), 1)


def _stack_recording_logits(
    scores: Sequence[RecordingScores], config: PostprocessingConfig, label_count: int
) -> FloatArray:
    return np.reshape(list(map(config.get_recording_logits, scores)), (-1, label_count))


def _measure_rate(
    event_counts: IntArray,
    durations_s: Sequence[float],
    is_counted: BoolArray | slice = slice(None),
) -> EventRate | None:
    duration_s = float(np.array(durations_s)[is_counted].sum())
    return EventRate(int(event_counts[is_counted].sum()), duration_s) if duration_s else None
