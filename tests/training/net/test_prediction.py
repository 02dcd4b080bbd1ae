from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit

from earmark.training.net.dataset import CONFIRMED, REJECTED, Supervision
from earmark.training.net.network import SMALL_SIZE, ConfiguredNetwork, ContextConfig, Network
from earmark.training.net.prediction import compute_predictions, iter_network_outputs
from tests.training.net.helpers import BAND_COUNT, COMPUTE, LOW_BANDS, make_curve, write_features


def test_network_outputs_do_not_depend_on_chunk_boundaries(tmp_path):
    torch.manual_seed(0)
    network = ConfiguredNetwork(Network(BAND_COUNT, 2, SMALL_SIZE), ContextConfig(True, True))
    outputs = []
    for chunk_frames in 300, 4096:
        events = [(290, 310, LOW_BANDS), (560, 590, LOW_BANDS)]
        features = write_features(tmp_path / "f", 901, events, chunk_frames=chunk_frames)
        outputs.append(np.concatenate(list(iter_network_outputs(network, features, COMPUTE))))
    assert outputs[0].shape == (901, 2)
    np.testing.assert_allclose(*outputs, atol=1e-5)


def test_peaks_are_located_across_blocks_and_penalized_by_stronger_label():
    logits = np.full((20, 2), -9, np.float32)
    logits[13] = 4, 3
    logits[2, 1] = 0
    predictions = compute_predictions([logits[:10], logits[10:]], Supervision(), 1)
    assert predictions.peak_logits.tolist() == [4, 3 - 2 * (4 - 3)]
    assert predictions.peak_frames.tolist() == [13, 13]


def test_tags_and_suspected_labels_share_frame_score():
    logits = np.array([[2, 2, 2, 1, 0]], np.float32)
    supervision = Supervision(np.array([0, 1]))
    predictions = compute_predictions([logits], supervision, 1)
    assert predictions.tag_scores[:, 0] == pytest.approx([expit(2) / 2] * 2)
    assert predictions.max_negative_score == pytest.approx([expit(2)])

    supervision = replace(
        supervision, suspected_labels=np.array([2]), uncertain_labels=np.array([3])
    )
    predictions = compute_predictions([logits], supervision, 1)
    assert predictions.tag_scores[:, 0] == pytest.approx([expit(2) / 3] * 2)
    assert predictions.max_negative_score == pytest.approx([0.5])


@pytest.mark.parametrize(("is_complete", "other_score"), [(True, 0), (False, 0.5)])
def test_strong_labels_override_tag_scores(is_complete, other_score):
    supervision = Supervision(
        np.array([0]), is_complete, strong_label_masks={0: np.array([False, True, False])}
    )
    predictions = compute_predictions([np.zeros((3, 1), np.float32)], supervision, 1)
    assert predictions.tag_scores.tolist() == [[other_score, 1, other_score]]


def test_answers_override_tag_scores_and_add_negatives():
    logits = np.zeros((5, 2), np.float32)
    logits[3, 0] = -40
    answers = {
        0: make_curve(5, (0, 1, REJECTED), (2, 4, CONFIRMED), dtype=np.int8),
        1: make_curve(5, (4, 5, REJECTED), dtype=np.int8),
    }
    supervision = Supervision(np.array([0]), answers=answers, uncertain_labels=np.array([1]))
    predictions = compute_predictions([logits[:3], logits[3:]], supervision, 1)
    assert predictions.tag_scores[0] == pytest.approx([0, 0.5, 1, 0.02 / 0.52, 0.5])
    assert predictions.max_negative_score == pytest.approx([0, 0, 0, 0, 0.5])
