from dataclasses import replace

import numpy as np
import pytest
import torch

from earmark.training.net.dataset import (
    CONFIRMED,
    REJECTED,
    PseudoLabels,
    Supervision,
    TrainingExample,
    TrainingStage,
)
from earmark.training.net.sampler import (
    UNCERTAIN_NEGATIVE_WEIGHT,
    BackgroundSampler,
    WindowSampler,
)
from tests.training.net.helpers import (
    COMPUTE,
    EVENT_LEVEL,
    LOW_BANDS,
    make_curve,
    make_predictions,
    write_features,
)

FRAME_COUNT = 3000


@pytest.fixture
def features(tmp_path):
    """Features whose activity is the frame index, so that a batch shows what was sampled."""
    indices = np.arange(FRAME_COUNT, dtype=np.float32)
    return replace(write_features(tmp_path / "f", FRAME_COUNT), activity=indices)


def create_sampler(examples, stage=TrainingStage.PSEUDO_LABELS, positive_fraction=1):
    rng = np.random.default_rng(0)
    return WindowSampler(examples, 4, stage, rng, positive_fraction=positive_fraction)


def measure_fraction_per_third(sampler):
    indices = torch.cat([sampler.sample_batch(1, COMPUTE.device).activity for _ in range(13)])
    return np.bincount(indices.long().ravel() // 1000, minlength=3) / indices.numel()


@pytest.mark.parametrize(("is_complete", "most_sampled_third"), [(True, 0), (False, 1)])
def test_confident_false_positives_are_avoided_only_with_incomplete_tags(
    features, is_complete, most_sampled_third
):
    predictions = make_predictions(np.empty((0, FRAME_COUNT)), np.repeat([0.99, 0.5, 0.01], 1000))
    example = TrainingExample(features, Supervision(is_complete=is_complete), predictions)
    fractions = measure_fraction_per_third(create_sampler([example], positive_fraction=0))
    assert fractions[most_sampled_third] > 0.55 > 0.15 > fractions[2]


def test_positives_follow_strong_labels_then_scores_then_salience(features):
    features = replace(features, novelty=make_curve(FRAME_COUNT, (400, 600, 10)))
    example = TrainingExample(features, Supervision(np.array([0])))
    assert measure_fraction_per_third(create_sampler([example]))[0] > 0.95
    scores = [make_curve(FRAME_COUNT, (1400, 1600, 1))]
    example = replace(example, predictions=make_predictions(scores))
    assert measure_fraction_per_third(create_sampler([example]))[1] == 1
    masks = {0: make_curve(FRAME_COUNT, (2400, 2600, True), dtype=bool)}
    example = replace(example, supervision=Supervision(np.array([0]), strong_label_masks=masks))
    assert measure_fraction_per_third(create_sampler([example]))[2] == 1


def test_untagged_recording_gives_negatives_only_at_rejections_in_pseudo_label_stage(features):
    answers = {0: make_curve(FRAME_COUNT, (2400, 2600, REJECTED), dtype=np.int8)}
    untagged = TrainingExample(features, Supervision(is_untagged=True, answers=answers))
    assert measure_fraction_per_third(create_sampler([untagged], positive_fraction=0))[2] == 1
    other = TrainingExample(replace(features, activity=np.zeros(FRAME_COUNT, np.float32)))
    sampler = create_sampler([untagged, other], TrainingStage.WEAK_LABELS, positive_fraction=0)
    assert measure_fraction_per_third(sampler)[0] == 1


def test_labels_are_sampled_equally_often_and_short_recordings_loop(tmp_path):
    features = write_features(tmp_path / "f", 20)
    examples = [TrainingExample(features, Supervision(np.array([i]))) for i in [0] * 30 + [1]]
    sampler = create_sampler(examples, TrainingStage.WEAK_LABELS)
    targets = torch.cat([sampler.sample_batch(3, COMPUTE.device).window_targets for _ in range(20)])
    assert targets.mean(0).tolist() == pytest.approx([0.5, 0.5, 0, 0], abs=0.1)


def test_batch_has_pseudo_labels_at_sampled_frames_and_derives_composite_from_parts(features):
    frames = np.arange(FRAME_COUNT)
    targets = np.array([frames % 4 == 0, frames % 4 == 1], np.float16)
    weights = np.maximum(targets, np.array([[0.5], [0.25]], np.float16))
    supervision = Supervision(
        np.array([0, 1]),
        uncertain_labels=np.array([2]),
        suspected_labels=np.array([3]),
        part_masks={2: np.array([True, True])},
    )
    example = TrainingExample(features, supervision, pseudo_labels=PseudoLabels(targets, weights))
    batch = create_sampler([example]).sample_batch(2, COMPUTE.device)
    sampled = batch.activity.long().numpy()
    np.testing.assert_array_equal(batch.frame_targets[:, :2], targets[:, sampled].swapaxes(0, 1))
    np.testing.assert_array_equal(batch.frame_targets[:, 2], sampled % 4 < 2)
    np.testing.assert_array_equal(batch.frame_weights[:, 2], np.where(sampled % 4 < 2, 1, 0.25))
    assert not batch.frame_weights[:, 3].any()
    assert batch.window_targets.tolist() == batch.window_weights.tolist() == [[1, 1, 1, 0]] * 16


def test_answers_give_weight_to_uncertain_labels(features):
    phase = np.arange(FRAME_COUNT) % 3
    answers = {0: np.int8(CONFIRMED * (phase == 0)), 1: np.int8(REJECTED * (phase == 1))}
    supervision = Supervision(np.array([0]), answers=answers, uncertain_labels=np.array([1, 2]))
    batch = create_sampler([TrainingExample(features, supervision)]).sample_batch(2, COMPUTE.device)
    sampled_phase = batch.activity.long().numpy() % 3
    for label, rejected_weight in (1, 1), (2, 0):
        expected = np.float32([UNCERTAIN_NEGATIVE_WEIGHT, rejected_weight, 0])[sampled_phase]
        np.testing.assert_array_equal(batch.frame_weights[:, label], expected)


@pytest.mark.parametrize(
    ("supervision", "use_predictions", "expected_sounds"),
    [
        (Supervision(is_complete=True), False, [True, True]),
        (Supervision(np.array([0]), is_complete=True), False, [False, False]),
        (Supervision(), False, [False, False]),
        (Supervision(), True, [False, True]),
    ],
)
def test_background_sampler_avoids_possible_events(
    tmp_path, supervision, use_predictions, expected_sounds
):
    """The recording has two sounds, and the predictions have a high score for the first."""
    features = write_features(tmp_path / "f", 300, [(50, 70, LOW_BANDS), (200, 220, slice(20, 21))])
    predictions = make_predictions(np.empty((0, 300)), make_curve(300, (55, 60, 0.95)))
    example = TrainingExample(features, supervision, predictions)
    rng = np.random.default_rng(0)
    sampler = BackgroundSampler([example], rng, use_predictions=use_predictions)
    band_maxima = sampler.sample_frames(20, COMPUTE.device)[:, :, 0].amax((0, 1))
    assert (band_maxima[[LOW_BANDS.start, 20]] == EVENT_LEVEL).tolist() == expected_sounds


def test_unlabelled_frames_are_negatives_for_no_label(features):
    mask = make_curve(FRAME_COUNT, (1000, 2000, True), dtype=bool)
    example = TrainingExample(features, Supervision(is_complete=True, unlabelled_mask=mask))
    batch = create_sampler([example], positive_fraction=0).sample_batch(1, COMPUTE.device)
    is_unlabelled = mask[batch.activity.long().numpy()]
    assert 0 < is_unlabelled.mean() < 1
    assert (batch.frame_weights.numpy() == ~is_unlabelled[:, None]).all()
    assert (batch.window_weights.numpy() == ~is_unlabelled.any(axis=1, keepdims=True)).all()


def test_weak_label_stage_samples_incomplete_tag_at_confirmed_event(features):
    answers = {0: make_curve(FRAME_COUNT, (2400, 2600, CONFIRMED), dtype=np.int8)}
    predictions = make_predictions([make_curve(FRAME_COUNT, (1400, 1600, 1))])
    example = TrainingExample(features, Supervision(np.array([0]), answers=answers), predictions)
    assert measure_fraction_per_third(create_sampler([example], TrainingStage.WEAK_LABELS))[2] == 1
    assert measure_fraction_per_third(create_sampler([example]))[1] == 1


@pytest.mark.parametrize(("label_count", "expected"), [(1, 0.25), (2, 0.5), (9, 0.65)])
def test_few_labels_get_fewer_positive_windows(features, label_count, expected):
    example = TrainingExample(features, Supervision(np.array([0]), is_complete=True))
    rng = np.random.default_rng(0)
    sampler = WindowSampler([example], label_count, TrainingStage.WEAK_LABELS, rng)
    targets = torch.cat([sampler.sample_batch(1, COMPUTE.device).window_targets for _ in range(30)])
    assert targets[:, 0].mean() == pytest.approx(expected, abs=0.06)
