"""Estimates the precision of all events of a label from answers about a few of them.

Queues select by confidence, so the answers are a biased sample. P(correct | confidence) is
therefore modelled by Bayesian logistic regression on logit(confidence), with the posterior
evaluated on a grid of slopes and intercepts, and is then applied to the unanswered candidates.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from earmark.core.answers import Answer
from earmark.storage.records import RecordingKey
from earmark.storage.results import ResultsDatabase
from earmark.utils.arrays import sigmoid
from earmark.utils.types import FloatArray, IntArray

CONFIDENCE_BIN_COUNT = 100
MIN_THRESHOLD_ANSWER_COUNT = 10

_BIN_CENTERS = (np.arange(CONFIDENCE_BIN_COUNT) + 0.5) / CONFIDENCE_BIN_COUNT
_POSTERIOR_SAMPLE_COUNT = 1000
_MIN_TARGET_PROBABILITY = 0.8  # that a proposed threshold reaches the target precision


class ProportionEstimate(NamedTuple):
    """A point estimate between the bounds of its 95% interval."""

    low: float
    value: float
    high: float


class _CurveGrid(NamedTuple):
    """The logistic curves on which the posterior is evaluated."""

    probabilities: FloatArray  # (curves, bins): P(correct)
    log_correct: FloatArray  # (curves, bins)
    log_incorrect: FloatArray  # (curves, bins)
    log_prior: FloatArray  # (curves,), unnormalized


@cache
def _get_curve_grid() -> _CurveGrid:
    """Return the grid, whose Gaussian prior peaks at perfect calibration: slope 1, intercept 0."""
    slopes, intercepts = (axis.reshape(-1, 1) for axis in np.mgrid[0:3:25j, -7:7:113j])
    logits = (slopes * np.log(_BIN_CENTERS / (1 - _BIN_CENTERS)) + intercepts).astype(np.float32)
    log_prior = -(((slopes - 1) / 0.6) ** 2 + (intercepts / 2.5) ** 2) / 2
    return _CurveGrid(
        probabilities=sigmoid(logits),
        log_correct=np.log(sigmoid(logits)),
        log_incorrect=np.log(sigmoid(-logits)),
        log_prior=log_prior[:, 0],
    )


def _count_answers_by_bin(answers: Sequence[Answer]) -> tuple[IntArray, IntArray]:
    """Return the numbers of correct and of incorrect candidates in each confidence bin."""
    correct_counts, incorrect_counts = np.zeros((2, CONFIDENCE_BIN_COUNT), int)
    for answer in answers:
        bin_index = int(CONFIDENCE_BIN_COUNT * answer.candidate.confidence)
        counts = correct_counts if answer.confirms_label else incorrect_counts
        counts[min(bin_index, CONFIDENCE_BIN_COUNT - 1)] += 1
    return correct_counts, incorrect_counts


@dataclass(frozen=True)
class PrecisionModel:
    """The posterior of P(correct | confidence), given `answers` about one label's candidates.

    Each `candidate_counts` argument has the number of candidates in each confidence bin.
    """

    answers: Sequence[Answer]

    @property
    def decision_boundary(self) -> float:
        """The confidence at which P(correct) is 0.5."""
        return float(np.interp(0.5, self._bin_probabilities, _BIN_CENTERS))

    def predict_probability(self, confidence: float) -> float:
        """Return the posterior mean of P(correct) for a candidate with `confidence`."""
        return float(np.interp(confidence, _BIN_CENTERS, self._bin_probabilities))

    def estimate_precision(
        self, candidate_counts: IntArray, threshold: float
    ) -> ProportionEstimate | None:
        """Return the posterior median and 95% interval, or None without answers or candidates.

        `candidate_counts` must include only the candidates that reach `threshold`.
        """
        if not (self.answers and candidate_counts.any()):
            return None
        correct_counts = self._sample_correct_counts(candidate_counts, threshold)
        precisions = correct_counts.sum(axis=1) / candidate_counts.sum()
        return ProportionEstimate(*np.quantile(precisions, (0.025, 0.5, 0.975)).tolist())

    def find_threshold(self, target_precision: float, candidate_counts: IntArray) -> float | None:
        """Return the lowest bin edge that reaches `target_precision` with 80% probability.

        `candidate_counts` must include all candidates. The result is None if no edge qualifies, or
        with fewer than `MIN_THRESHOLD_ANSWER_COUNT` answers.
        """
        if len(self.answers) < MIN_THRESHOLD_ANSWER_COUNT:
            return None
        correct_counts = self._sample_correct_counts(candidate_counts, 0)
        correct_counts_above = correct_counts[:, ::-1].cumsum(axis=1)[:, ::-1]
        candidate_counts_above = candidate_counts[::-1].cumsum()[::-1]
        target_probabilities = (
            correct_counts_above >= target_precision * candidate_counts_above - 1e-9
        ).mean(axis=0)
        meets_target = (target_probabilities >= _MIN_TARGET_PROBABILITY) & (candidate_counts > 0)
        return int(meets_target.argmax()) / CONFIDENCE_BIN_COUNT if meets_target.any() else None

    @cached_property
    def _posterior(self) -> FloatArray:
        """The probability of each curve of the grid."""
        grid = _get_curve_grid()
        correct_counts, incorrect_counts = _count_answers_by_bin(self.answers)
        posterior: FloatArray = softmax(
            grid.log_prior
            + grid.log_correct @ correct_counts.astype(np.float32)
            + grid.log_incorrect @ incorrect_counts.astype(np.float32)
        )
        return posterior

    @cached_property
    def _bin_probabilities(self) -> FloatArray:
        """The posterior mean of P(correct) in each bin. Without answers, the confidence itself."""
        if not self.answers:
            return _BIN_CENTERS
        return self._posterior.astype(np.float32) @ _get_curve_grid().probabilities

    def _sample_correct_counts(self, candidate_counts: IntArray, threshold: float) -> FloatArray:
        """Sample the number of correct candidates from the posterior predictive, (samples, bins).

        Answered candidates that reach `threshold` keep their verdicts; only the rest are sampled.
        """
        answers = [answer for answer in self.answers if answer.candidate.confidence >= threshold]
        correct_counts, incorrect_counts = _count_answers_by_bin(answers)
        unanswered_counts = np.maximum(candidate_counts - correct_counts - incorrect_counts, 0)
        rng = np.random.default_rng(0)
        curve_indices = rng.choice(len(self._posterior), _POSTERIOR_SAMPLE_COUNT, p=self._posterior)
        probabilities = _get_curve_grid().probabilities[curve_indices]
        sampled_counts = rng.binomial(unanswered_counts, probabilities).astype(float)
        totals: FloatArray = np.minimum(correct_counts, candidate_counts) + sampled_counts
        return totals


def _has_current_confidence(results: ResultsDatabase, key: RecordingKey, answer: Answer) -> bool:
    """Return False if a search has been ranked again since `answer`, on another scale."""
    if results.run.search is None:
        return True
    recording = results.find_recording(key)
    return bool(
        recording and results.find_candidate(recording, answer.candidate) == answer.candidate
    )


def build_precision_models(results: ResultsDatabase) -> dict[str, PrecisionModel]:
    """Return a model for each of the run's labels, from the answers to individual candidates."""
    answers_by_label: dict[str, list[Answer]] = {label: [] for label in results.run.labels}
    known_labels = set(results.run.known_labels)
    for key, answer in results.answers.list_candidate_answers():
        label, confirmed_event = answer.candidate.label, answer.confirmed_event
        if label not in answers_by_label or not _has_current_confidence(results, key, answer):
            continue
        # An unknown event that is relabelled as a new class was correctly detected as unknown.
        if confirmed_event and known_labels.isdisjoint({label, confirmed_event.label}):
            answer = replace(answer, confirmed_event=answer.candidate)
        answers_by_label[label].append(answer)
    return {label: PrecisionModel(answers) for label, answers in answers_by_label.items()}
