"""A run's events and probabilities, after its thresholds and the reviewer's answers are applied."""

from collections.abc import Iterator

from earmark.core.answers import RecordingAnswers
from earmark.core.events import Event
from earmark.storage.effort import find_undetectable_labels
from earmark.storage.records import RecordingResult
from earmark.storage.results import ResultsDatabase


def iter_reviewed_events(
    results: ResultsDatabase,
) -> Iterator[tuple[RecordingResult, list[Event]]]:
    """Yield each analysed recording with its `list_reviewed_events`."""
    for recording in results.iter_analyzed_recordings():
        yield recording, list_reviewed_events(results, recording)


def list_reviewed_events(results: ResultsDatabase, recording: RecordingResult) -> list[Event]:
    """Return the events of `recording`: thresholded, and corrected by any answers."""
    events = list_model_events(results, recording)
    answers = find_answers(results, recording)
    return answers.apply_to_events(events) if answers else events


def list_model_events(results: ResultsDatabase, recording: RecordingResult) -> list[Event]:
    """Return the candidates of `recording` that reach their thresholds, regardless of answers."""
    events = results.list_candidates(recording, results.run.thresholds)
    # Version 1 also stored candidates of the labels whose band the recording lacks.
    if events and (undetectable_labels := find_undetectable_labels(results.run, recording)):
        return [event for event in events if event.label not in undetectable_labels]
    return events


def compute_reviewed_probabilities(
    results: ResultsDatabase, recording: RecordingResult
) -> list[float | None]:
    """Return the probability that `recording` contains each of the run's labels.

    A confirmed label has probability 1. For a label whose candidates were rejected or renamed, the
    model's probability is capped at the highest confidence among the remaining candidates. A
    cluster's name has at least the confidence of its events. The probability is None for any other
    label whose band the recording lacks.
    """
    probabilities: dict[str, float | None]
    probabilities = dict(zip(results.run.labels, recording.probabilities.tolist(), strict=True))
    probabilities.update(dict.fromkeys(find_undetectable_labels(results.run, recording)))
    if answers := find_answers(results, recording):
        events = answers.apply_to_events(results.list_candidates(recording))
        renamed = [a.candidate for a in answers.answers.values() if a.is_cluster_name]
        upper_bounds = {event.label: 0.0 for event in answers.negative_events + renamed}
        for event in events:
            if event.label in upper_bounds:
                upper_bounds[event.label] = max(upper_bounds[event.label], event.confidence)
        for label, upper_bound in upper_bounds.items():
            if probability := probabilities.get(label):
                probabilities[label] = min(probability, upper_bound)
        for event in (event for event in events if event.review_remark):
            probabilities[event.label] = max(probabilities.get(event.label) or 0, event.confidence)
    return [probabilities[label] for label in results.run.labels]


def count_new_labels(results: ResultsDatabase) -> dict[str, int]:
    """Return the number of answers that assign each label that the model lacks, sorted by label."""
    counts = sorted(results.answers.count_confirmed_labels().items())
    return {label: count for label, count in counts if label not in results.run.label_indices}


def find_answers(results: ResultsDatabase, recording: RecordingResult) -> RecordingAnswers | None:
    """Return None, without a query, if `recording` has no answers."""
    if recording.key not in results.answers.recording_keys:
        return None
    return results.answers.get_recording_answers(recording.key)
