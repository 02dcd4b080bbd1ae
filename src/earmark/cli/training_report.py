"""Prints a model's training report."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from earmark.cli.output import escape_control_characters, print_table

if TYPE_CHECKING:
    from earmark import EventRate, LabelReport, Model

FALSE_EVENTS_COLUMN, FIELD_EVENTS_COLUMN = "false/h", "field/h"
BY_RECORDING_MARK = "*"


def print_training_report(model: Model) -> None:
    from earmark.inference.scorers.segment import SegmentScorer

    front_end, validation = model.scorer.front_end, model.validation
    print(
        f"Frequency band: {front_end.low_hz:g} to {front_end.high_hz:g} Hz. "
        f"Frame step: {1000 / front_end.frames_per_s:g} ms.\n"
    )
    if isinstance(model.scorer, SegmentScorer) and (cost := model.scorer.settings.get("C")):
        print(f"C is {cost:.3g}.\n")
    if validation and validation.split:
        print(f"{escape_control_characters(validation.split)}\n")
    if tagged_rows := [row for row in model.report if row.examples or not row.teacher]:
        _print_tagged_results(tagged_rows)
    _print_model_labelled_results(model.report)
    print(
        f"{FALSE_EVENTS_COLUMN}: events an hour in held-out audio without the tag, and the 95% "
        "upper limit for so much audio."
    )
    if validation and validation.prevalence_ratio < 1:
        print(
            "Confidences are calibrated for the background audio, where the sounds seem "
            f"{1 / validation.prevalence_ratio:.1f} times rarer than in the tagged audio."
        )
    if model.parents:
        unknown_labels = ", ".join(model.labels[len(model.report) :])
        print(f"The model also reports: {escape_control_characters(unknown_labels)}")
    if validation and validation.warning:
        print(f"\nWarning: {escape_control_characters(validation.warning)}\n")


def _print_tagged_results(reports: Sequence[LabelReport]) -> None:
    """Print the results on the user's tags. A teacher's label has its warning in the next table."""
    has_groups = any(report.held_out_by_group for report in reports)
    has_field_events = any(report.field_events for report in reports)
    header = ["tag", "examples", "held out", "AP", FALSE_EVENTS_COLUMN]
    rows, has_mark = [], False
    for report in reports:
        is_marked = has_groups and report.held_out > 0 and not report.held_out_by_group
        has_mark |= is_marked
        row = [
            report.label,
            str(report.examples),
            f"{BY_RECORDING_MARK * is_marked}{report.held_out}",
            _format_precision(report.average_precision),
            _format_false_events(report.false_events),
        ]
        if has_field_events:
            row.append(f"{report.field_events.per_hour:.0f}" if report.field_events else "-")
        rows.append([*row, "" if report.teacher else report.warning])
    print_table([*header, FIELD_EVENTS_COLUMN] if has_field_events else header, rows)
    print("\nAP: average precision on held-out recordings; 1 is perfect.")
    if has_mark:
        print(f"{BY_RECORDING_MARK}: held out by recording, because the held-out groups lack it.")
    if rate := next((report.field_events for report in reports if report.field_events), None):
        print(
            f"{FIELD_EVENTS_COLUMN}: events an hour, true or false, in "
            f"{rate.duration_s / 60:.1f} min of your field audio."
        )


def _print_model_labelled_results(reports: Sequence[LabelReport]) -> None:
    rows = [
        [
            report.label,
            str(teacher.examples),
            str(teacher.held_out),
            _format_precision(teacher.average_precision),
            _format_false_events(teacher.false_events),
            report.warning,
        ]
        for report in reports
        if (teacher := report.teacher)
    ]
    if rows:
        print("\nField audio, model-labelled by the teacher:\n")
        print_table(["tag", "model-labelled", "held out", "agreement", FALSE_EVENTS_COLUMN], rows)
        print(
            "\nagreement: average precision on held-out segments, against the teacher's tags. "
            "The teacher makes errors too, so this table does not measure accuracy."
        )


def _format_precision(average_precision: float | None) -> str:
    return "-" if average_precision is None else f"{average_precision:.2f}"


def _format_false_events(rate: EventRate | None) -> str:
    """Return text such as "0 (<179)". Both are rounded up, so that only no event gives 0."""
    return f"{math.ceil(rate.per_hour)} (<{math.ceil(rate.max_per_hour)})" if rate else "-"
