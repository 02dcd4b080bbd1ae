import numpy as np
import pytest
from scipy.special import expit, logit

from earmark import Event
from earmark.core.answers import Answer
from earmark.review.precision import PrecisionModel


@pytest.mark.parametrize("selection", ["random", "lowest confidence", "highest confidence"])
def test_interval_covers_true_precision_despite_selection_bias(selection):
    rng = np.random.default_rng(1)
    covered_count, interval_widths = 0, []
    for _ in range(40):
        confidences = np.sort(rng.uniform(0.5, 1, 500))
        uniform_draws = rng.random(500)
        slope, intercept = rng.uniform(0.5, 1.5), rng.normal(-1, 1)
        is_correct = uniform_draws < expit(slope * logit(confidences) + intercept)
        indices_by_selection = {
            "random": rng.permutation(500),
            "lowest confidence": range(500),
            "highest confidence": range(499, 0, -1),
        }
        answers = []
        for index in indices_by_selection[selection][:60]:
            event = Event(0, 1, "a", confidences[index])
            answers.append(
                Answer(event, "yes", event) if is_correct[index] else Answer(event, "no")
            )
        candidate_counts, _ = np.histogram(confidences, 100, (0, 1))
        estimate = PrecisionModel(answers).estimate_precision(candidate_counts, 0.5)
        covered_count += estimate.low <= is_correct.mean() <= estimate.high
        interval_widths.append(estimate.high - estimate.low)
    assert covered_count >= 35
    if selection == "random":
        assert np.mean(interval_widths) < 0.25
