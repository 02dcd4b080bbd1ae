"""Compares the metrics with their reference implementations."""

import numpy as np
import pytest
import sed_eval
from sed_scores_eval import intersection_based
from sklearn.metrics import roc_auc_score

import earmark
from earmark.core.annotations import Bag
from earmark.core.recording import Recording
from earmark.evaluation.evaluator import Evaluator
from earmark.evaluation.ground_truth import GroundTruthResolver
from earmark.evaluation.run import EvaluatedRun
from earmark.exporters.frame_scores import get_scores_path
from earmark.storage.results import open_results
from earmark.storage.reviewed_events import iter_reviewed_events
from tests.evaluation.helpers import LABELS, write_noisy_run
from tests.helpers import read_tsv


def to_sed_eval_events(events):
    return [{"onset": e.onset_s, "offset": e.offset_s, "event_label": e.label} for e in events]


@pytest.mark.parametrize(
    ("seed", "logit_step", "tolerance"), [(0, 0.1, 1e-6), (1, 0.5, 1e-6), (2, 0, 4e-3)]
)
def test_psds_matches_sed_scores_eval(tmp_path, seed, logit_step, tolerance):
    """The match is exact if no two scores lie between neighbouring thresholds."""
    references = write_noisy_run(tmp_path, seed, logit_step)
    evaluation = earmark.evaluate(tmp_path, times=references, resamples=0)
    scores = {name: read_tsv(get_scores_path(tmp_path, name)) for name in references}
    ground_truth = {
        name: [(e.onset_s, e.offset_s, e.label) for e in events]
        for name, events in references.items()
    }
    durations_s = {name: table.offset.iloc[-1] for name, table in scores.items()}
    scenarios = {
        "psds1": {"dtc_threshold": 0.7, "gtc_threshold": 0.7},
        "psds2": {
            "dtc_threshold": 0.1,
            "gtc_threshold": 0.1,
            "cttc_threshold": 0.3,
            "alpha_ct": 0.5,
        },
    }
    for name, parameters in scenarios.items():
        expected, expected_by_label, *_ = intersection_based.psds(
            scores, ground_truth, durations_s, alpha_st=1, **parameters
        )
        assert 0.1 < expected < 0.9
        assert evaluation.overall[name].value == pytest.approx(expected, abs=tolerance)
        actual_by_label = {
            label: metrics[name].value for label, metrics in evaluation.labels.items()
        }
        assert actual_by_label == pytest.approx(expected_by_label, abs=2 * tolerance)


@pytest.mark.parametrize("seed", range(3))
def test_segment_and_collar_f1_match_sed_eval(tmp_path, seed):
    references = write_noisy_run(tmp_path, seed)
    oracles = {
        "segment_f1": sed_eval.sound_event.SegmentBasedMetrics(list(LABELS), time_resolution=1.0),
        "collar_f1": sed_eval.sound_event.EventBasedMetrics(
            list(LABELS), t_collar=0.2, percentage_of_length=0.2
        ),
    }
    with open_results(tmp_path) as results:
        for recording, predictions in iter_reviewed_events(results):
            for oracle in oracles.values():
                oracle.evaluate(*map(to_sed_eval_events, (references[recording.name], predictions)))
    evaluation = earmark.evaluate(tmp_path, times=references, resamples=0)
    for name, oracle in oracles.items():
        expected = oracle.overall_f_measure()["f_measure"]
        assert evaluation.overall[name].value == pytest.approx(expected)
        for label in LABELS:
            expected = oracle.class_wise_f_measure(label)["f_measure"]
            assert 0 < evaluation.labels[label][name].value == pytest.approx(expected)


def test_segment_auc_matches_brute_force(tmp_path):
    references = write_noisy_run(tmp_path, seed=0)
    evaluation = earmark.evaluate(tmp_path, times=references, resamples=0)
    for label in LABELS:
        is_positive, mean_scores = [], []
        for name, events in references.items():
            scores = read_tsv(get_scores_path(tmp_path, name))[label]
            for frame in range(0, len(scores) - 5, 5):
                start_s, end_s = frame / 10, min(frame + 10, len(scores)) / 10
                overlap_s = sum(
                    max(min(event.offset_s, end_s) - max(event.onset_s, start_s), 0)
                    for event in events
                    if event.label == label
                )
                is_positive.append(overlap_s >= (end_s - start_s) / 2)
                mean_scores.append(scores[frame : frame + 10].mean())
        expected = roc_auc_score(is_positive, mean_scores)
        assert evaluation.labels[label]["segment_auc"].value == pytest.approx(expected)


def test_recording_weights_equal_repeated_recordings(tmp_path):
    copy_counts = (2, 0, 1, 3, 0, 0, 1, 1, 2, 0, 1, 1)
    repeated_references = write_noisy_run(tmp_path / "repeated", 0, copy_counts=copy_counts)
    expected = earmark.evaluate(tmp_path / "repeated", times=repeated_references).overall
    references = write_noisy_run(tmp_path / "original", 0)
    with open_results(tmp_path / "original") as results:
        recordings = sorted(results.iter_analyzed_recordings(), key=lambda recording: recording.id)
        bags = [
            Bag(Recording("", ""), {event.label for event in events}, tuple(events))
            for events in references.values()
        ]
        evaluator = Evaluator(
            EvaluatedRun(results, recordings, "frames"),
            bags,
            LABELS,
            GroundTruthResolver([results.run]),
            incomplete=False,
            segment_s=1.0,
            open_set=False,
        )
    metrics = evaluator.compute_metrics(np.array([copy_counts], float))
    assert metrics.keys() == expected.keys()
    for name, values in metrics.items():
        tolerance = 0.03 if name == "psds2" else 1e-6  # cross-trigger costs are not reweighted
        assert values[0, -1] == pytest.approx(expected[name].value, abs=tolerance)
