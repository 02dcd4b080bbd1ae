import numpy as np
import pytest

from earmark.inference.open_set.detector import OpenSetDetector
from earmark.inference.open_set.novel_class import NovelClassScorer
from earmark.inference.open_set.novel_sequence import SequenceModel
from earmark.inference.postprocessing import Calibration, PostprocessingConfig
from earmark.training.net.open_set.threshold import (
    DEFAULT_THRESHOLD_LOGIT,
    MIN_THRESHOLD_LOGIT,
    NoveltyThresholds,
    ValidationRecording,
    apply_novelty_thresholds,
    extend_postprocessing,
    select_novelty_thresholds,
    select_threshold_logit,
)
from tests.training.net.helpers import make_curve

NOVEL_FAMILIARITY = -3.0


@pytest.fixture
def detector():
    """The superclass "bird" has the label "owl", and "song" is a composite label."""
    scorer = NovelClassScorer(np.array([[True, False]]), np.zeros((1, 1), bool), np.zeros(2, bool))
    sequence_model = SequenceModel(1, [0], [], 2, 0)
    return OpenSetDetector(("owl", "song"), ("bird",), scorer, [sequence_model], 4)


def make_bird_recording(detector, owl_logit, familiarity):
    """Return a recording with a clear bird in frames 40 to 80."""
    mask = make_curve(120, (40, 80, True), dtype=bool)
    columns = np.full((120, detector.input_count), -10, np.float32)
    outputs = detector.split_outputs(columns)
    outputs.label_logits[mask, 0] = owl_logit
    outputs.superclass_logits[mask] = outputs.any_superclass_logits[mask] = 10
    outputs.familiarity[:] = familiarity
    return ValidationRecording(columns, {0: mask})


def compute_peak_novelty(detector, recording):
    outputs = detector.split_outputs(recording.outputs)
    return detector.novel_class_scorer.score_frames(outputs).logits[50:70].max()


@pytest.mark.parametrize("known_count", [4, 10, 100])
def test_threshold_accepts_known_sounds_even_with_small_validation_set(known_count):
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(2000, known_count)).tolist()
    thresholds = [select_threshold_logit(known, [99]) for known in samples]
    assert np.mean(rng.normal(size=2000) < thresholds) > 0.94
    assert np.median(thresholds) < 3.5


def test_threshold_is_lowered_for_left_out_sounds_down_to_known_quantile():
    known = list(range(101))
    assert select_threshold_logit(known, [110]) == 110
    assert select_threshold_logit(known, [0]) == 96
    assert select_threshold_logit(known, []) == DEFAULT_THRESHOLD_LOGIT


def test_selected_threshold_separates_known_from_novel_sounds(detector):
    known = [make_bird_recording(detector, 10, value) for value in np.linspace(1, 2, 30)]
    thresholds = select_novelty_thresholds(detector, known, NOVEL_FAMILIARITY)
    assert thresholds.logit_offset > 0
    assert thresholds.event_logit == MIN_THRESHOLD_LOGIT
    calibrated = apply_novelty_thresholds(detector, thresholds)
    novel = make_bird_recording(detector, -10, NOVEL_FAMILIARITY)
    assert compute_peak_novelty(calibrated, known[0]) < calibrated.threshold
    assert compute_peak_novelty(calibrated, novel) > calibrated.threshold


def test_extended_postprocessing_gives_confidence_one_half_at_thresholds(detector):
    config = PostprocessingConfig(4, 2, Calibration(2, (1, 1)), Calibration(3, (4, 5)), (0.3, 0.3))
    extended = extend_postprocessing(config, detector, NoveltyThresholds(0.25, -1))
    assert extended.event_calibration == Calibration(2, (1, 1, -0.5, 0))
    assert extended.recording_calibration == Calibration(3, (4, 5, 3, 5))
    assert extended.thresholds == (0.3, 0.3, 0.5, 0.5)
    assert extended.exclusive_label_indices == (2,)
