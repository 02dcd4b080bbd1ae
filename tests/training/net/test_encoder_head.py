from dataclasses import replace

import numpy as np
import pytest

import earmark
from earmark.core.class_list import ClassList
from earmark.features.encoders import Encoder, WindowOutput
from earmark.training.net.dataset import Supervision
from earmark.training.net.encoder_head import (
    FUSION_WEIGHTS,
    MAX_GATE_LOGIT,
    EncoderOutputs,
    EncoderWindows,
    fit_bag_classifier,
    fit_encoder_head,
    match_encoder_classes,
    select_gate_logit,
)
from earmark.training.teacher.annotation import TeacherAnnotations
from tests.features.helpers import save_tone_classifier
from tests.helpers import assert_same_events
from tests.training.net.helpers import TIME_SCALES, make_bag, make_dataset, make_example_set


def make_bags(tag_matrix):
    """Return bags of 6 instances. In instance 1, feature i is high if the bag has label i."""
    bags = np.random.default_rng(0).normal(0, 0.05, (len(tag_matrix), 6, 8)).astype(np.float32)
    bags[:, 1, : tag_matrix.shape[1]] += tag_matrix
    return bags


def make_outputs(bags, class_logits=None):
    """`class_logits`, (bags, instances), are the classifier's own logits for label 0."""
    logits = bags[..., :0] if class_logits is None else class_logits[..., None].astype(np.float32)
    windows = [
        EncoderWindows(np.linspace(0.2, 2.2, 6), *row) for row in zip(bags, logits, strict=True)
    ]
    return EncoderOutputs({} if class_logits is None else {0: 123}, windows)


def fit_head(outputs, example_set):
    """Fit with a network whose logits are all 1, so that every window is run."""
    logits = [[np.ones((120, 2), np.float32)]] * example_set.is_validation.sum()
    return fit_encoder_head(outputs, example_set, lambda: logits, TIME_SCALES)


def test_bag_classifier_finds_positive_instances_and_ignores_unknown_targets():
    is_present = np.arange(90)[:, None] % 3 == np.arange(2)
    has_target = np.broadcast_to(np.arange(90)[:, None] < 30, is_present.shape).copy()
    bags = make_bags(is_present)
    classifier = fit_bag_classifier(make_outputs(bags), is_present & has_target, has_target)
    logits = classifier.decision_function(bags)
    np.testing.assert_array_equal(logits[:, 1] > 0, is_present)
    assert np.delete(logits, 1, axis=1).max() < 0


@pytest.mark.parametrize("is_validation_flipped", [False, True])
def test_fusion_weight_is_selected_on_validation_set(tmp_path, caplog, is_validation_flipped):
    example_set = make_example_set(tmp_path, example_count=30)
    tag_matrix, is_validation = example_set.tag_matrix, example_set.is_validation
    bags = make_bags(tag_matrix ^ (is_validation[:, None] & is_validation_flipped))
    fit = fit_head(make_outputs(bags), example_set)
    assert fit.head.weight == fit.validation_head.weight
    assert (fit.head.weight == min(FUSION_WEIGHTS)) is is_validation_flipped
    assert ("encoder increases the validation loss" in caplog.text) is is_validation_flipped
    assert len(fit.validation_scores) == is_validation.sum()
    assert not np.array_equal(fit.head.classifier.weights, fit.validation_head.classifier.weights)


def test_reported_score_does_not_depend_on_own_validation_tag(tmp_path):
    example_set = make_example_set(tmp_path, example_count=30)
    is_validation = example_set.is_validation
    outputs = make_outputs(make_bags(example_set.tag_matrix))
    flipped_tags = example_set.tag_matrix.copy()
    flipped_tags[is_validation.argmax()] ^= True
    fit, flipped_fit = (
        fit_head(outputs, replace(example_set, tag_matrix=tags))
        for tags in (example_set.tag_matrix, flipped_tags)
    )
    assert fit.head.weight != flipped_fit.head.weight
    np.testing.assert_array_equal(
        fit.out_of_fold_scores[0].pooled_logits, flipped_fit.out_of_fold_scores[0].pooled_logits
    )


def test_head_does_not_learn_suspected_missing_tags_as_negatives(tmp_path):
    example_set = make_example_set(tmp_path, example_count=90)
    bags, tag_matrix = make_bags(example_set.tag_matrix), example_set.tag_matrix.copy()
    examples = list(example_set.examples)
    for index in range(0, 66, 3):  # 22 of the 30 examples of label 0
        tag_matrix[index, 0] = False
        supervision = Supervision(suspected_labels=np.array([0]))
        examples[index] = replace(examples[index], supervision=supervision)
    incomplete_set = replace(example_set, examples=examples, tag_matrix=tag_matrix)
    head = fit_head(make_outputs(bags), incomplete_set).head
    assert head.classifier.decision_function(bags[::3, 1])[:, 0].min() > 2


def test_head_starts_from_own_logit_of_known_class(tmp_path):
    """The embeddings are pure noise, so only the classifier's logit shows label 0."""
    example_set = make_example_set(tmp_path, example_count=30)
    bags = make_bags(np.zeros_like(example_set.tag_matrix))
    class_logits = np.full((30, 6), -8.0)
    class_logits[example_set.tag_matrix[:, 0], 1] = 6
    fit = fit_head(make_outputs(bags, class_logits), example_set)
    own_logits = np.array([[-8.0], [6.0]])
    logits = fit.head.compute_logits(WindowOutput(np.zeros((2, 8)), own_logits))
    np.testing.assert_allclose(logits[:, 0], [-8, 6], atol=1.5)
    assert fit.head.gate.default_logits[0] == pytest.approx(-8, abs=1.5)
    peak_logits = [scores.peak_logits[0] for scores in fit.validation_scores]
    assert peak_logits[0] > 0 > -10 > max(peak_logits[1:])


def test_correction_lifts_calls_that_classifier_misses(tmp_path):
    example_set = make_example_set(tmp_path, example_count=90)
    bags, class_logits = make_bags(example_set.tag_matrix), np.full((90, 6), -7.0)
    head = fit_head(make_outputs(bags, class_logits), example_set).head
    logits = head.compute_logits(WindowOutput(bags[:, 1], class_logits[:, 1, None]))
    np.testing.assert_array_equal(logits[:, 0] > 0, example_set.tag_matrix[:, 0])


@pytest.mark.parametrize(
    ("peak_logits", "expected"),
    [([], MAX_GATE_LOGIT), ([-9, -9, 3, 4, 5], MAX_GATE_LOGIT), ([-9, -4, -3, 2, 5], -3)],
)
def test_gate_is_lowered_for_weak_network(peak_logits, expected):
    examples = [[np.full((5, 2), -20.0), np.array([[-20.0, peak]])] for peak in peak_logits]
    assert select_gate_logit(examples) == expected


def test_labels_match_classes_by_name_or_by_synonym_of_same_teacher():
    names = ("Pica pica", "Magpie"), ("Pica hudsonia", "Magpie"), ("Parus major", "Great Tit")
    encoder = Encoder("digest", 8000, 8000, "birds", classes=ClassList(names))
    dataset = make_dataset(make_bag("magpie", "my tit", "pica_hudsonia", "pump"))
    assert match_encoder_classes(encoder, dataset) == {2: 1}
    for digest, expected in ("digest", {1: 2, 2: 1}), ("other", {2: 1}):
        annotations = TeacherAnnotations(replace(encoder, digest=digest), {"my tit": 2}, {})
        with_teacher = replace(dataset, teacher_annotations=annotations)
        assert match_encoder_classes(encoder, with_teacher) == expected


def test_training_uses_classifier_for_labels_that_it_knows(tmp_path):
    rng, rate_hz = np.random.default_rng(0), 16_000
    times_s = np.arange(4 * rate_hz) / rate_hz
    tones_hz = {"High Warbler": 3000, "tonus_gravis": 1000}

    def make_recording(label, onset_s):
        is_on = (times_s > onset_s) & (times_s < onset_s + 0.4)
        tone = np.sin(2 * np.pi * tones_hz.get(label, 0) * times_s)
        return 0.3 * tone * is_on + rng.normal(0, 0.01, len(times_s))

    tags = [["High Warbler"], ["tonus_gravis"], []] * 8
    audio = [make_recording("".join(row), rng.uniform(0.5, 3)) for row in tags]
    encoder_path = save_tone_classifier(tmp_path)
    model = earmark.train(audio, tags, rate_hz=rate_hz, encoder=encoder_path, steps=60)
    assert model.scorer.head.class_indices == {0: 2, 1: 0}
    for label in tones_hz:
        samples = make_recording(label, onset_s=2)
        (event,) = model.detect(samples, rate_hz).events
        assert event.label == label
        assert (event.onset_s, event.offset_s) == pytest.approx((2, 2.4), abs=0.15)
        assert_same_events(model.listen(np.array_split(samples, 20), rate_hz), [event])
