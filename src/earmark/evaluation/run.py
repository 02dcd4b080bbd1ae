"""Read access to the predictions of a run under evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from earmark.core.events import Event, get_event_intervals
from earmark.exporters.frame_scores import read_scores
from earmark.storage.effort import find_undetectable_labels, get_effort_s
from earmark.storage.records import RecordingResult
from earmark.storage.results import ResultsDatabase
from earmark.utils.types import FloatArray

ScoreSource = Literal["frames", "candidates"]


@dataclass(frozen=True)
class EvaluatedRun:
    """A run's results for the recordings that have ground truth, without review answers applied."""

    results: ResultsDatabase
    recordings: Sequence[RecordingResult]  # in the order of the ground-truth bags
    score_source: ScoreSource  # for the threshold-free metrics

    @cached_property
    def analyzed_hours(self) -> FloatArray:
        """Each recording's duration without its gaps, in which nothing can be detected."""
        return np.array([get_effort_s(recording) / 3600 for recording in self.recordings])

    def get_probabilities(self, columns: Sequence[int]) -> FloatArray:
        """Return shape (recordings, `columns`), with NaN where a file lacks a label's band."""
        run = self.results.run
        probabilities = np.array([recording.probabilities for recording in self.recordings])
        for row, recording in zip(probabilities, self.recordings, strict=True):
            row[[run.label_indices[x] for x in find_undetectable_labels(run, recording)]] = np.nan
        return probabilities[:, columns]

    def list_predictions(self, recording: RecordingResult) -> list[Event]:
        """Return the candidates that reach the run's thresholds."""
        return self.results.list_candidates(recording, self.results.run.thresholds)

    def read_score_curves(
        self, recording: RecordingResult, columns: Sequence[int]
    ) -> tuple[FloatArray, FloatArray]:
        """Return piecewise constant scores: edges in seconds, and values (pieces, `columns`).

        Without frame scores, a curve is the confidence within each candidate, and 0 elsewhere.
        """
        if self.score_source == "frames":
            edges_s, scores = read_scores(self.results.directory, recording.name)
            return edges_s, np.nan_to_num(scores[:, columns])
        indices = {self.results.run.labels[column]: index for index, column in enumerate(columns)}
        candidates = [e for e in self.results.list_candidates(recording) if e.label in indices]
        edges_s = np.union1d([0, recording.duration_s], get_event_intervals(candidates))
        scores = np.zeros((len(edges_s) - 1, len(columns)))
        for event in candidates:
            start, stop = np.searchsorted(edges_s, (event.onset_s, event.offset_s))
            scores[start:stop, indices[event.label]] = event.confidence
        return edges_s, scores
