from dataclasses import replace

import numpy as np
import pytest

from earmark import EventRate, LabelReport, TeacherAgreement
from earmark.cli.training_report import print_training_report
from earmark.training.holdout import GroupHoldout, Holdout
from earmark.training.result import TeacherResult, TrainingResult
from earmark.training.validation_report import (
    build_label_report,
    build_label_reports,
    describe_field_risk,
    describe_split,
    select_teacher_warning,
)
from tests.training.factories import CONFIG, create_dataset, create_scores

IS_VALIDATION = np.arange(40) % 4 == 3


@pytest.mark.parametrize(
    ("tagged_count", "positive_logit", "expected_warning"),
    [
        (20, 1, ""),
        (20, -1, "unreliable: low average precision"),
        (8, 1, "only 2 tagged in the validation set"),
        (4, 1, "fewer than 5 tagged recordings"),
        (2, 1, "not validated: too few recordings with this tag"),
        (40, 1, "every recording"),
    ],
)
def test_label_report_has_counts_and_warning(tagged_count, positive_logit, expected_warning):
    is_tagged = np.arange(40) < tagged_count
    logits = positive_logit * is_tagged[IS_VALIDATION]
    row = build_label_report("dog", is_tagged, IS_VALIDATION, logits)
    assert (row.examples, row.held_out) == (tagged_count, tagged_count // 4)
    assert expected_warning in row.warning
    assert bool(row.warning) == bool(expected_warning)


def test_label_report_explains_why_review_only_label_is_not_validated():
    is_tagged = np.arange(40) < 2
    row = build_label_report("dog", is_tagged, IS_VALIDATION, np.zeros(10), is_review_only=True)
    assert row.average_precision is None
    assert "only in review answers" in row.warning


def create_result(tag_lists, holdout, validation_scores, teacher=None):
    """Return the dataset and the result of recordings of 60 s, for the labels a and b."""
    dataset = create_dataset(tag_lists)
    dataset = replace(dataset, teacher_only_labels=frozenset("ab"))
    result = TrainingResult(
        scorer=None,
        bands=(),
        postprocessing=CONFIG,
        recordings=list(dataset.bags),
        rates_hz=[],
        durations_s=[60] * len(tag_lists),
        tag_matrix=np.array(
            [[label in tags for label in "ab"] for tags in tag_lists], bool
        ).reshape(-1, 2),
        holdout=holdout,
        validation_scores=validation_scores,
        peak_logits=None,
        peak_times_s=None,
        teacher=teacher,
    )
    return dataset, result


def print_report(model, capsys, reports):
    print_training_report(replace(model, report=reports))
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_false_events_are_counted_in_held_out_groups_without_the_tag(model, capsys):
    is_member = np.array([1, 1, 1, 0, 0], bool)
    holdout = Holdout(np.arange(5) < 4, GroupHoldout("site", is_member, 1, 2, 0))
    scores = [
        create_scores([2], 1),
        create_scores([1, 1, -1]),
        create_scores(),
        create_scores([5], 9),
    ]
    dataset, result = create_result(["a", "", "", "b", "ab"], holdout, scores)
    first, second = build_label_reports(dataset, result, None)
    assert (first.false_events, first.average_precision) == (EventRate(2, 120), 1)
    assert (first.held_out_by_group, second.held_out_by_group) == (True, False)
    assert describe_split(dataset, result) == "Held out by site: 1 of 2, 4 of 5 recordings."
    lines = print_report(model, capsys, (first, second))
    assert any(line.startswith("a 2 1 1.00 60 (<189)") for line in lines)
    assert any(line.startswith("b 2 *1 0.25 0 (<60)") for line in lines)


def test_split_is_not_described_for_review_answers_alone():
    dataset, result = create_result(["a", "b"], Holdout(np.zeros(2, bool)), [])
    assert describe_split(dataset, result).startswith("Held out by recording: 0 of 2")
    bags = {recording: replace(bag, is_untagged=True) for recording, bag in dataset.bags.items()}
    assert describe_split(replace(dataset, bags=bags), result) == ""


def test_report_without_tags_has_only_model_labelled_figures(model, capsys):
    teacher = TeacherResult(
        example_counts=np.array([9, 0]),
        is_teacher_label=np.array([True, True]),
        scores=[create_scores([1], logit) for logit in (4, 3, 2, 1)],
        durations_s=np.full(4, 10.0),
        is_present=np.array([[0, 1, 0, 0], [0, 0, 0, 0]], bool).T,
        is_absent=np.array([[0, 0, 1, 1], [1, 1, 1, 1]], bool).T,  # unsure about the first
    )
    dataset, result = create_result([], Holdout(np.zeros(0, bool)), [], teacher)
    first, second = build_label_reports(dataset, result, None)
    assert first.teacher == TeacherAgreement(9, 1, 1, EventRate(2, 20))
    assert (first.examples, first.average_precision, first.false_events) == (0, None, None)
    assert "only 1 model-labelled" in first.warning
    assert "fewer than 5" in second.warning
    lines = print_report(model, capsys, (first, second))
    assert [line for line in lines if line.startswith("tag ")] == [
        "tag model-labelled held out agreement false/h"
    ]


@pytest.mark.parametrize(
    ("has_background", "difference", "expected_text"),
    [(False, "", "say nothing about field audio"), (True, "fainter", "unlike"), (True, "", "")],
)
def test_report_warns_unless_field_audio_is_alike(has_background, difference, expected_text):
    _, result = create_result(["a"], Holdout(np.zeros(1, bool)), [])
    warning = describe_field_risk(result, has_background, difference)
    assert expected_text in warning
    assert bool(warning) == bool(expected_text)


@pytest.mark.parametrize(("held_out", "expected_warning"), [(3, "low AP"), (1, "")])
def test_agreement_with_teacher_does_not_hide_a_measured_failure(held_out, expected_warning):
    report = LabelReport("a", 9, held_out, 0.1, "low AP", EventRate(0, 1))
    agreement = TeacherAgreement(50, 10, 0.9, None)
    assert select_teacher_warning(report, agreement, chance_level=0.1) == expected_warning
