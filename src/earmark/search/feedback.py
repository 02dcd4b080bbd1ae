"""Turns the examples and the review answers of a results directory into queries."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from statistics import median

from earmark.core.answers import EventCoverage
from earmark.core.events import Event
from earmark.search.index import Index
from earmark.search.query import Query
from earmark.storage.records import RecordingResult
from earmark.storage.results import ResultsDatabase
from earmark.utils.arrays import select_evenly
from earmark.utils.errors import AudioError, EarmarkError
from earmark.utils.types import FloatArray

MAX_ANSWER_COUNT = 200  # of each kind, for each label

type _AnsweredEvent = tuple[RecordingResult, Event]


def collect_queries(
    results: ResultsDatabase, index: Index, labels: Iterable[str] | None = None
) -> dict[str, Query]:
    """Return the query of each label that has a positive, or only of those among `labels`.

    The positives are the label's examples, confirmed events and members of named clusters. The
    negatives are its rejected candidates, and the examples without a label.
    """
    examples: defaultdict[str, list[FloatArray]] = defaultdict(list)
    durations_s: defaultdict[str, list[float]] = defaultdict(list)
    for example in results.run.search.examples if results.run.search else ():
        examples[example.label].append(example.embedding)
        durations_s[example.label].append(example.interval_s[1] - example.interval_s[0])
    if examples and results.run.model_fingerprint != index.settings.fingerprint:
        raise EarmarkError(
            f'"{index.directory}" has other settings than the index that "{results.directory}" '
            "was searched in. Pass that index, or run `earmark search` again."
        )
    confirmed, named, rejected = _group_answers(results)

    def embed_events(events: list[_AnsweredEvent]) -> Iterator[FloatArray]:
        for recording, event in select_evenly(events, MAX_ANSWER_COUNT):
            with suppress(AudioError):  # neither the index nor the disk has the recording
                yield index.embed_interval(recording, event.onset_s, event.offset_s)

    if labels is None:
        labels = sorted({*examples, *confirmed, *named} - {"", *_list_unknown_labels(results)})
    queries = {}
    for label in labels:
        positives = [*examples[label], *embed_events(confirmed[label]), *embed_events(named[label])]
        if positives:
            negatives = [*examples[""], *embed_events(rejected[label])]
            answered_durations_s = [e.offset_s - e.onset_s for _, e in confirmed[label]]
            duration_s = median(durations_s[label] or answered_durations_s or [0.0])
            queries[label] = Query(positives, negatives, duration_s)
    return queries


def _list_unknown_labels(results: ResultsDatabase) -> tuple[str, ...]:
    return results.run.labels[len(results.run.known_labels) :]


def _group_answers(results: ResultsDatabase) -> list[defaultdict[str, list[_AnsweredEvent]]]:
    """Return the confirmed, the named and the rejected events, each by label."""
    groups: list[defaultdict[str, list[_AnsweredEvent]]] = [defaultdict(list) for _ in range(3)]
    for key in sorted(results.answers.recording_keys):
        if (recording := results.find_recording(key)) is None:
            continue
        answers = results.answers.get_recording_answers(key)
        coverage = EventCoverage(answers.confirmed_events)
        rejected_events = [
            answer.candidate
            for answer in answers.answers.values()
            if answer.implies_absence
            and answer.is_about_detection
            and not (answer.confirms_label or coverage.covers_half(answer.candidate))
        ]
        kinds = answers.confirmed_events, answers.named_events, rejected_events
        for group, events in zip(groups, kinds, strict=True):
            for event in events:
                group[event.label].append((recording, event))
    return groups
