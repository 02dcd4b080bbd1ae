from dataclasses import replace

import numpy as np
import pytest

from earmark.training.net.dataset import CONFIRMED, REJECTED, Supervision, TrainingExample
from earmark.training.net.pseudo_labels import (
    WEAK_NEGATIVE_WEIGHT,
    estimate_frequency_bands,
    estimate_label_profiles,
    generate_pseudo_labels,
)
from earmark.utils.arrays import find_true_runs
from tests.training.net.helpers import (
    BAND_COUNT,
    FRONT_END,
    HIGH_BANDS,
    LOW_BANDS,
    make_curve,
    make_example_set,
    make_predictions,
    write_features,
)

FRAME_COUNT = 600
EVENTS = [(start, start + 30, LOW_BANDS) for start in (50, 200, 350, 500)]


@pytest.fixture
def features(tmp_path):
    return write_features(tmp_path / "f", FRAME_COUNT, EVENTS, chunk_frames=360)


def make_scored_example(features, *segments_by_tag, **fields):
    scores = [make_curve(features.frame_count, *segments) for segments in segments_by_tag]
    supervision = Supervision(np.arange(len(scores)), **fields)
    return TrainingExample(features, supervision, make_predictions(scores))


def label_examples(*examples, is_first_pass=True):
    labelled = generate_pseudo_labels(examples, np.full(len(examples), is_first_pass), 2, 2, map)
    return [example.pseudo_labels for example in labelled]


def get_event_frames(pseudo_labels, tag_index=0):
    return find_true_runs(pseudo_labels.targets[tag_index] > 0).tolist()


def test_first_pass_extends_brief_score_to_salient_event_but_later_passes_do_not(features):
    example = make_scored_example(features, [(60, 64, 0.9)])
    assert get_event_frames(*label_examples(example)) == [[50, 80]]
    assert get_event_frames(*label_examples(example, is_first_pass=False)) == [[58, 66]]
    assert example.pseudo_labels is None


def test_candidates_are_positive_ignored_or_weak_negative_by_relative_score(features):
    scores = [(50, 80, 0.8), (200, 230, 0.2), (350, 380, 0.1), (500, 530, 0.05)]
    (pseudo_labels,) = label_examples(make_scored_example(features, scores))
    assert get_event_frames(pseudo_labels) == [[50, 80], [200, 230]]
    weights = pseudo_labels.weights[0, [60, 210, 360, 510, 140]]
    assert weights == pytest.approx([1, 1, 0, WEAK_NEGATIVE_WEIGHT, WEAK_NEGATIVE_WEIGHT], abs=1e-3)


def test_higher_scoring_tag_gets_event_but_each_tag_keeps_top_candidate(features):
    first_scores = [(50, 80, 0.9), (200, 230, 0.9)]
    second_scores = [(50, 80, 0.3), (200, 230, 0.2)]
    (pseudo_labels,) = label_examples(make_scored_example(features, first_scores, second_scores))
    assert get_event_frames(pseudo_labels, 0) == [[50, 80], [200, 230]]
    assert get_event_frames(pseudo_labels, 1) == [[50, 80]]


def test_strong_labels_replace_pseudo_labels_only_where_they_are_given(features):
    masks = {0: make_curve(FRAME_COUNT, (100, 125, True), dtype=bool)}
    scores = [(60, 64, 0.9)]
    complete, incomplete, weak, untagged = label_examples(
        make_scored_example(features, scores, strong_label_masks=masks, is_complete=True),
        make_scored_example(features, scores, strong_label_masks=masks),
        make_scored_example(features, scores, is_complete=True),
        TrainingExample(features),
    )
    assert (get_event_frames(complete), complete.weights.min()) == ([[100, 125]], 1)
    assert get_event_frames(incomplete) == [[50, 80], [100, 125]]
    assert get_event_frames(weak) == [[50, 80]]
    assert weak.weights.min() < 1
    assert untagged is None


def test_answers_override_pseudo_labels(features):
    segments = (40, 90, REJECTED), (180, 250, CONFIRMED), (280, 300, CONFIRMED)
    answers = {0: make_curve(FRAME_COUNT, *segments, dtype=np.int8)}
    example = make_scored_example(features, [(50, 80, 1), (180, 250, 1)], answers=answers)
    (pseudo_labels,) = label_examples(example)
    # The salient part of the first confirmation, and all of the second, which has none.
    assert get_event_frames(pseudo_labels) == [[200, 230], [280, 300]]
    assert pseudo_labels.weights[0, 40:90].min() == 1


def test_stationary_sound_lasts_as_long_as_its_score(tmp_path):
    hum = make_curve(BAND_COUNT, (2, 8, 3))
    example = make_scored_example(write_features(tmp_path / "a", 600, [], hum), [(0, 500, 0.9)])
    silence = TrainingExample(write_features(tmp_path / "b", 600))
    assert get_event_frames(label_examples(example, silence)[0]) == [[0, 500]]


@pytest.mark.parametrize(("noise_contrast", "is_stationary"), [(0, False), (3, True)])
def test_constant_score_with_peaks_is_stationary_only_with_raised_noise(
    tmp_path, noise_contrast, is_stationary
):
    noise_level = make_curve(BAND_COUNT, (2, 8, noise_contrast))
    features = write_features(tmp_path / "a", FRAME_COUNT, EVENTS, noise_level)
    examples = [
        make_scored_example(features, [(0, FRAME_COUNT, 0.9)]),
        TrainingExample(write_features(tmp_path / "b", FRAME_COUNT)),
    ]
    assert estimate_label_profiles(examples, 1, map).is_stationary.tolist() == [is_stationary]


def test_salience_outside_label_bands_is_not_labelled(tmp_path):
    examples = make_example_set(tmp_path).examples
    features = write_features(tmp_path / "f", 120, [(10, 30, HIGH_BANDS), (80, 110, LOW_BANDS)])
    predictions = make_predictions([make_curve(120, (10, 30, 0.2), (80, 110, 0.9))])
    example = replace(examples[0], features=features, predictions=predictions)
    assert get_event_frames(label_examples(example, *examples)[0]) == [[80, 110]]


def test_frequency_bands_cover_synthetic_bands(tmp_path):
    bands = estimate_frequency_bands(make_example_set(tmp_path).examples, 2, map)
    for band, synthetic in zip(bands, (LOW_BANDS, HIGH_BANDS), strict=True):
        synthetic_hz = FRONT_END.centers_hz[synthetic]
        assert band.low_hz < synthetic_hz[0] < band.center_hz < synthetic_hz[-1] < band.high_hz
    assert bands[0].high_hz < bands[1].low_hz


@pytest.mark.parametrize(("frames", "is_stationary"), [((50, 80), False), ((40, 190), True)])
def test_salient_confirmed_event_overrules_constant_scores(features, frames, is_stationary):
    answers = {0: make_curve(FRAME_COUNT, (*frames, CONFIRMED), dtype=np.int8)}
    example = make_scored_example(features, [(0, FRAME_COUNT, 0.9)], answers=answers)
    assert estimate_label_profiles([example], 1, map).is_stationary.tolist() == [is_stationary]


@pytest.mark.parametrize(("is_complete", "expected"), [(True, 0), (False, WEAK_NEGATIVE_WEIGHT)])
def test_high_scoring_background_of_answered_excerpt_is_negative(features, is_complete, expected):
    answers = {0: make_curve(FRAME_COUNT, (50, 80, CONFIRMED), dtype=np.int8)}
    example = make_scored_example(features, [(0, FRAME_COUNT, 0.9)], answers=answers)
    example = replace(example, supervision=replace(example.supervision, is_complete=is_complete))
    (labelled,) = generate_pseudo_labels([example], np.array([False]), 1, 2, map)
    assert labelled.pseudo_labels.weights[0, :10] == pytest.approx(expected, abs=1e-3)
