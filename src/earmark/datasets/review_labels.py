"""Converts the answers in reviewed results directories into training annotations."""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from earmark.audio.decoding import read_duration_s
from earmark.audio.discovery import list_paths
from earmark.audio.fingerprint import (
    compute_file_fingerprint,
    compute_fingerprint,
    get_sampled_digest,
    has_fingerprint,
)
from earmark.core.annotations import Bag
from earmark.core.answers import CLUSTER_QUEUE, Answer, EventCoverage, RecordingAnswers
from earmark.core.events import Event
from earmark.core.hierarchy import UNKNOWN_PREFIX, Link
from earmark.datasets.review_excerpts import iter_excerpt_bags
from earmark.storage.answer_matching import RecordingMatcher, complete_digest
from earmark.storage.answers import TimedAnswer
from earmark.storage.records import RecordingResult
from earmark.storage.results import open_results
from earmark.storage.reviewed_events import list_reviewed_events
from earmark.storage.run import RunSettings
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.path_index import PathIndex
from earmark.utils.text import casefold_label, format_truncated_list
from earmark.utils.types import PathLike

logger = logging.getLogger("earmark")

EXCERPT_MARGIN_S = 5.0  # audio on each side of an answer, for estimating the noise floor
MAX_CLUSTER_EVENT_COUNT = 500  # per label; larger clusters are subsampled evenly
MIN_REVIEWED_FRACTION = 0.99  # of a recording's duration; required to remove a tag


class _AudioKey(NamedTuple):
    """Identifies the reviewed audio across runs and copies of a file."""

    filename: str  # without directories
    digest: str
    channel: int  # 0 for all channels


class _RunEntry(NamedTuple):
    results_directory: Path
    result: RecordingResult
    is_example: bool = False  # a file with examples of a search, instead of answers


class RunEvents(NamedTuple):
    """One recording's events in the reviewed runs, with the answers applied."""

    path: str  # in the first run that has the recording
    events: list[Event]


@dataclass(frozen=True)
class ReviewLabels:
    """The answers of any number of runs, by recording. In a conflict, the later answer applies."""

    answers_by_audio: Mapping[_AudioKey, RecordingAnswers]
    entries_by_audio: Mapping[_AudioKey, Sequence[_RunEntry]]
    runs: Mapping[Path, RunSettings]

    @property
    def run_labels(self) -> set[str]:
        return {label for run in self.runs.values() for label in run.known_labels}

    @property
    def cluster_links(self) -> list[Link]:
        """The links implied by named clusters: a cluster of "unknown bird" has the parent bird."""
        return sorted(self._group_cluster_answers())

    def are_directories_classes(
        self, tags: Collection[str], requested_labels: Collection[str] | None
    ) -> bool:
        """Return whether the directories that would give `tags` are classes, rather than sites.

        They are if most are named after labels of the runs or the answers, if they include all
        labels of a reviewed model, or if one of `requested_labels` can only come from them.
        """
        directory_keys = set(map(casefold_label, tags))
        answered_keys = {
            casefold_label(event.label)
            for answers in self.answers_by_audio.values()
            for event in (*answers.confirmed_events, *answers.named_events)
        }
        known_keys = answered_keys.union(map(casefold_label, self.run_labels))
        requested_keys = set(map(casefold_label, requested_labels or ()))
        return (
            2 * len(directory_keys & known_keys) > len(directory_keys)
            or not directory_keys.isdisjoint(requested_keys - answered_keys)
            or any(
                not run.search and directory_keys.issuperset(map(casefold_label, run.known_labels))
                for run in self.runs.values()
            )
        )

    def read_run_events(self, paths: Iterable[str]) -> dict[str, RunEvents]:
        """Return the events of each file that a run has, by file name and most similar path."""
        unique_paths = set(paths)
        filenames = set(map(os.path.basename, unique_paths))
        run_events: dict[str, RunEvents] = {}
        for directory in self.runs:
            with open_results(directory) as results:
                indexes: defaultdict[str, PathIndex[RecordingResult]] = defaultdict(PathIndex)
                for result in results.iter_analyzed_recordings():
                    if (filename := os.path.basename(result.path)) in filenames:
                        indexes[filename].insert_item(result.path, result)
                for path in unique_paths:
                    matches = indexes[os.path.basename(path)].iter_similar_items(path)
                    if match := next(matches, None):
                        entry = run_events.setdefault(path, RunEvents(match.path, []))
                        entry.events.extend(list_reviewed_events(results, match))
        return run_events

    def apply_to_bags(self, bags: Sequence[Bag], margin_s: float = EXCERPT_MARGIN_S) -> list[Bag]:
        """Return `bags` with their answers, followed by excerpts of other reviewed recordings.

        An excerpt has `margin_s` of audio on each side of its answers.
        """
        canonicalizer = _LabelCanonicalizer(bags)
        reviewed_filenames = {audio.filename for audio in self.answers_by_audio}
        untagged_audio = set(self.answers_by_audio)
        reviewed_bags = []
        for bag in bags:
            audio = _identify_audio(bag, reviewed_filenames)
            if audio and audio not in self.answers_by_audio:
                audio = audio._replace(digest=get_sampled_digest(audio.digest))
            if audio is None or audio not in self.answers_by_audio:
                reviewed_bags.append(bag)
                continue
            untagged_audio.discard(audio)
            duration_s = self.entries_by_audio[audio][0].result.duration_s
            confirmed_events, negative_events = canonicalizer.extract_events(
                self.answers_by_audio[audio]
            )
            reviewed_bags.append(_apply_events(bag, duration_s, confirmed_events, negative_events))

        cluster_sample = self._sample_cluster_answers()
        for audio, result in self._locate_audio(sorted(untagged_audio)).items():
            answers = RecordingAnswers(
                answer
                for answer in self.answers_by_audio[audio].answers.values()
                if answer.queue != CLUSTER_QUEUE or (audio, answer) in cluster_sample
            )
            confirmed_events, negative_events = canonicalizer.extract_events(answers)
            reviewed_bags += iter_excerpt_bags(
                result, audio.channel or None, confirmed_events, negative_events, margin_s
            )
        has_events = any(bag.confirmed_events or bag.negative_events for bag in reviewed_bags)
        if self.answers_by_audio and not has_events:
            logger.warning(
                "the answers contain no training labels: each answer is a skip, "
                "or refers to an unknown event that was given no label"
            )
        return reviewed_bags

    def _group_cluster_answers(self) -> dict[Link, list[tuple[_AudioKey, Answer]]]:
        """Return the answers that named a cluster, by the (label, parent) link that they imply."""
        groups = defaultdict(list)
        for audio in sorted(self.answers_by_audio):
            for answer in self.answers_by_audio[audio].answers.values():
                if answer.cluster_name:
                    parent = answer.candidate.label.removeprefix(UNKNOWN_PREFIX)
                    groups[Link(answer.cluster_name, parent)].append((audio, answer))
        return groups

    def _sample_cluster_answers(self) -> set[tuple[_AudioKey, Answer]]:
        sample = set()
        for group in self._group_cluster_answers().values():
            stride = math.ceil(len(group) / MAX_CLUSTER_EVENT_COUNT)
            sample.update(group[::stride])
        return sample

    def _locate_audio(self, audio_keys: Iterable[_AudioKey]) -> dict[_AudioKey, RecordingResult]:
        """Return, for each key, the first result whose file still exists unchanged.

        Warns about the other keys, or raises if no reviewed recording remains.
        """
        results_by_audio, missing_entries = {}, []
        for audio in audio_keys:
            entries = self.entries_by_audio[audio]
            for _, result, _ in entries:
                if has_fingerprint(result.path, result.fingerprint):
                    results_by_audio[audio] = result
                    break
            else:
                missing_entries.append(entries[0])
        if missing_entries:
            paths = format_truncated_list(
                [entry.result.path for entry in missing_entries], max_count=2
            )
            message = (
                f"recordings with answers have moved or changed ({len(missing_entries)}): {paths}. "
                f'Review "{missing_entries[0].results_directory}" with '
                f"{format_option('audio')} set to their new directory."
            )
            first_entries = (entries[0] for entries in self.entries_by_audio.values())
            if len(missing_entries) == sum(not entry.is_example for entry in first_entries):
                raise EarmarkError(message)
            logger.warning("%s", message)
        return results_by_audio


def load_review_labels(results_directories: PathLike | Iterable[PathLike]) -> ReviewLabels:
    """Read the answers and search examples of `results_directories`. Each must have answers."""
    entries_by_audio: dict[_AudioKey, list[_RunEntry]] = {}
    histories: dict[_AudioKey, list[TimedAnswer]] = {}
    runs = {}
    for directory in list_paths(results_directories):
        with open_results(directory) as results:
            results.answers.check_not_empty()
            runs[directory] = results.run
            channel, matcher = results.run.channel or 0, RecordingMatcher(results)
            for key in sorted(results.answers.recording_keys):
                result = matcher.find_answered_recording(key)
                if result is None:
                    logger.warning("%s: answers skipped, because the file has changed", key.name)
                    continue
                audio = _AudioKey(os.path.basename(result.path), complete_digest(result), channel)
                entries_by_audio.setdefault(audio, []).append(_RunEntry(directory, result))
                histories.setdefault(audio, []).extend(results.answers.list_history(key))
    for directory, run in runs.items():
        for audio, result, answers in _iter_example_answers(run):
            entries_by_audio.setdefault(audio, []).append(_RunEntry(directory, result, True))
            histories.setdefault(audio, []).extend(TimedAnswer(0, answer) for answer in answers)
    answers_by_audio = {
        audio: RecordingAnswers(
            answer for _, answer in sorted(history, key=lambda entry: entry.timestamp_us)
        )
        for audio, history in histories.items()
    }
    return ReviewLabels(answers_by_audio, entries_by_audio, runs)


def _iter_example_answers(
    run: RunSettings,
) -> Iterator[tuple[_AudioKey, RecordingResult, list[Answer]]]:
    """Yield each file that has examples of a search, with an answer for each example."""
    examples_by_file = defaultdict(list)
    for example in run.search.examples if run.search else ():
        examples_by_file[example.path, example.channel, example.time_expansion].append(example)
    for (path, channel, time_expansion), examples in examples_by_file.items():
        fingerprint = compute_file_fingerprint(path)
        if fingerprint is None:
            logger.warning('skipped the example "%s", which cannot be read', path)
            continue
        name = "/".join(Path(path).parts[-2:])  # with the directory of its label
        result = RecordingResult(path, name, time_expansion=time_expansion)
        result = replace(result, duration_s=read_duration_s(result.to_recording(channel)))
        answers = []
        for example in examples:
            for label in [example.label] if example.label else run.known_labels:
                event = Event(*example.interval_s, label, 1.0)
                answers.append(
                    Answer(event, "yes", event) if example.label else Answer(event, "no")
                )
        audio = _AudioKey(os.path.basename(path), fingerprint.digest, channel or 0)
        yield audio, result.with_fingerprint(fingerprint), answers


class _LabelCanonicalizer:
    """Gives each answered label the spelling of the tags, or else that of its first occurrence."""

    def __init__(self, bags: Iterable[Bag]) -> None:
        self._spellings = {casefold_label(tag): tag for bag in bags for tag in bag.tags}

    def extract_events(
        self, answers: RecordingAnswers
    ) -> tuple[tuple[Event, ...], tuple[Event, ...]]:
        """Return the confirmed and the negative events, except those labelled as unknown.

        Events that were named with their cluster count as confirmed, so that it can be learned.
        """
        named_events = [replace(event, confidence=1.0) for event in answers.named_events]
        confirmed_events = self._canonicalize_labels(
            sorted(answers.confirmed_events + named_events)
        )
        return confirmed_events, self._canonicalize_labels(answers.negative_events)

    def _canonicalize_labels(self, events: Iterable[Event]) -> tuple[Event, ...]:
        return tuple(
            replace(
                event, label=self._spellings.setdefault(casefold_label(event.label), event.label)
            )
            for event in events
            if not event.label.startswith(UNKNOWN_PREFIX)
        )


def _identify_audio(bag: Bag, reviewed_filenames: set[str]) -> _AudioKey | None:
    """Return the bag's audio key; None if unreadable or not in `reviewed_filenames`."""
    filename = os.path.basename(bag.recording.name)
    if filename not in reviewed_filenames:
        return None
    fingerprint = compute_fingerprint(bag.recording)
    if fingerprint is None:
        return None
    return _AudioKey(filename, fingerprint.digest, bag.recording.channel or 0)


def _apply_events(
    bag: Bag,
    duration_s: float,
    confirmed_events: tuple[Event, ...],
    negative_events: tuple[Event, ...],
) -> Bag:
    """Return `bag` with the reviewed events, and with the confirmed labels as tags.

    A tag is removed only if it has no strong labels and `negative_events` cover over
    `MIN_REVIEWED_FRACTION` of `duration_s`.
    """
    coverage = EventCoverage(negative_events)
    min_overlap_s = MIN_REVIEWED_FRACTION * duration_s
    rejected_tags = {
        tag
        for tag in bag.tags - {event.label for event in bag.events or ()}
        if coverage.compute_overlap_s(Event(0, duration_s, tag, 1)) > min_overlap_s
    }
    tags = (bag.tags - rejected_tags) | {event.label for event in confirmed_events}
    return replace(
        bag, tags=tags, confirmed_events=confirmed_events, negative_events=negative_events
    )
