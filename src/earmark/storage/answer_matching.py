"""Matches answers to recordings that were renamed or edited, or are in another model's run.

An equal digest proves that a recording has the answered audio. The sampled digests of version 1
can collide, so a match by one of those needs more evidence.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice, takewhile
from pathlib import Path

import numpy as np

from earmark.audio.fingerprint import (
    get_sampled_digest,
    is_sampled_digest,
    match_digests,
    refresh_fingerprint,
)
from earmark.core.answers import EventCoverage, RecordingAnswers, get_event_key
from earmark.io.filenames import RESULTS_DATABASE_FILENAME
from earmark.storage.effort import find_undetectable_labels
from earmark.storage.records import RecordingKey, RecordingResult
from earmark.storage.results import ResultsDatabase, open_results
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.intervals import compute_overlaps, get_lengths
from earmark.utils.path_index import PathIndex
from earmark.utils.text import format_truncated_list

logger = logging.getLogger("earmark")

ARCHIVE_SUBDIRECTORY = "replaced"  # has a results directory for each run that found changed files
_MAX_DURATION_ERROR_S = 0.5  # between two decodings of one file
_MAX_COMPARED_COUNT = 8  # of the recordings with one sampled digest, for each key


class RecordingMatcher:
    """Finds the recordings of `results` that have the audio of answers."""

    def __init__(self, results: ResultsDatabase) -> None:
        self._results = results
        self._indexed_digests: set[str] = set()  # sampled
        self._copies_by_digest: dict[str, PathIndex[RecordingResult]] = {}

    def find_answered_recording(self, key: RecordingKey) -> RecordingResult | None:
        """Return the recording with the audio that the answers of `key` in `results` are about."""
        same_name = self._results.list_recordings_by_name(key.name)
        if recording := next((r for r in same_name if r.digest == key.digest), None):
            return recording
        answers = self._results.answers.get_recording_answers(key)
        for recording in same_name:
            if self.has_answered_audio(recording, key, answers):
                return recording
        copies = self.list_copies(key)
        if copies and not is_sampled_digest(key.digest) and copies[0].digest == key.digest:
            return copies[0]
        original = self._archived_results.get(key) if copies else None
        if same_name or original:  # the file has changed, so another match may only collide with it
            return next((r for r in copies if original and _has_same_analysis(original, r)), None)
        detection_keys = {a.key for a in answers.answers.values() if a.is_about_detection}

        def count_answered_candidates(recording: RecordingResult) -> int:
            candidates = self._results.list_candidates(recording)
            return len(detection_keys.intersection(map(get_event_key, candidates)))

        copies = [r for r in copies if self.has_answered_audio(r, key, answers)]
        return max(copies, key=count_answered_candidates, default=None)

    def list_copies(self, key: RecordingKey) -> list[RecordingResult]:
        """Return the first recordings that match the digest of `key`, by similarity of name."""
        sampled_digest = get_sampled_digest(key.digest)
        if sampled_digest not in self._indexed_digests:
            self._indexed_digests.add(sampled_digest)
            for recording in self._results.list_recordings_by_sampled_digest(sampled_digest):
                for digest in {recording.digest, f"{sampled_digest}*"}:
                    copies = self._copies_by_digest.setdefault(digest, PathIndex())
                    copies.insert_item(recording.name, recording)
        is_sampled = key.digest == sampled_digest
        digests = [f"{sampled_digest}*"] if is_sampled else [key.digest, sampled_digest]
        indexes = filter(None, map(self._copies_by_digest.get, digests))
        recordings = chain.from_iterable(index.iter_similar_items(key.name) for index in indexes)
        return list(islice(recordings, _MAX_COMPARED_COUNT))

    def has_answered_audio(
        self, recording: RecordingResult, key: RecordingKey, answers: RecordingAnswers
    ) -> bool:
        """Return whether `answers` apply to `recording`, although it has another key.

        They do if its analysis is identical, as after an edit of metadata. If the samples may
        differ, the candidates must support each answer that adds an event.
        """
        candidates = self._results.list_candidates(recording)
        if original := self._archived_results.get(key):
            if _has_same_analysis(original, recording):
                return True
            if not all(answer.is_about_stored_candidate for answer in answers.answers.values()):
                return False
        undetectable_labels = find_undetectable_labels(self._results.run, recording)
        detections = [
            answer
            for answer in answers.answers.values()
            if answer.is_about_stored_candidate
            and answer.candidate.label not in undetectable_labels
        ]
        covers_half = EventCoverage(candidates).covers_half
        if match_digests(recording.digest, key.digest):
            has_evidence = not detections or any(covers_half(a.candidate) for a in detections)
        else:  # a bit-identical confidence
            has_evidence = not {answer.candidate for answer in detections}.isdisjoint(candidates)
        return (
            has_evidence
            and all(covers_half(a.candidate) for a in detections if a.is_confirmation)
            and not _has_confirmation_in_gap(answers, recording)
        )

    @cached_property
    def _archived_results(self) -> dict[RecordingKey, RecordingResult]:
        """The previous results of the answered files that have changed."""
        archived_results = {}
        pattern = f"{ARCHIVE_SUBDIRECTORY}/*/{RESULTS_DATABASE_FILENAME}"
        for path in self._results.directory.glob(pattern):
            # A killed process may have left an archive without a run.
            with suppress(EarmarkError), open_results(path.parent) as archive:
                for recording in archive.iter_analyzed_recordings():
                    if recording.key in self._results.answers.recording_keys:
                        archived_results[recording.key] = recording
        return archived_results


def _has_same_analysis(first: RecordingResult, second: RecordingResult) -> bool:
    """Return whether two results of one model are bit-identical, which implies equal samples."""
    return (first.duration_s, first.probabilities.tobytes()) == (
        second.duration_s,
        second.probabilities.tobytes(),
    )


def relink_answers(results: ResultsDatabase, *, warn: bool = True) -> None:
    """Update the keys of answers whose recordings were renamed, or had their metadata edited.

    Answers without a matching recording are kept, and apply again if that recording is restored.
    `warn` reports them.
    """
    new_keys, unmatched_names, matcher = [], [], RecordingMatcher(results)
    for key in sorted(results.answers.recording_keys):
        recording = matcher.find_answered_recording(key)
        if recording is None:
            unmatched_names.append(key.name)
        elif recording.key != key:
            new_keys.append((key, recording.key))
    if new_keys:
        results.answers.update_keys(new_keys)
    if unmatched_names and warn:
        logger.warning(
            "answers are kept but not used, because their recordings have changed (%d): %s",
            len(unmatched_names),
            format_truncated_list(unmatched_names),
        )


def complete_digest(result: RecordingResult) -> str:
    """Return the digest of `result`, completed from its file if only a sampled one is stored."""
    if is_sampled_digest(result.digest):
        fingerprint = refresh_fingerprint(result.path, result.fingerprint)
        if fingerprint and match_digests(fingerprint.digest, result.digest):
            return fingerprint.digest
    return result.digest


def _has_confirmation_in_gap(answers: RecordingAnswers, recording: RecordingResult) -> bool:
    """Return whether most of a confirmed event is silent in `recording`, as after muting."""
    intervals_s = np.reshape([(e.onset_s, e.offset_s) for e in answers.confirmed_events], (-1, 2))
    silent_s = compute_overlaps(intervals_s, np.reshape(recording.gaps_s, (-1, 2)))
    return bool(np.any(2 * silent_s > get_lengths(intervals_s)))


def check_answers_importable(directories: Sequence[Path], channel: int | None) -> None:
    """Raise unless each of the results `directories` has answers and analysed the `channel`."""
    for directory in directories:
        with open_results(directory) as source:
            source.answers.check_not_empty()
            if source.run.channel != channel:
                raise EarmarkError(
                    f'the answers in "{directory}" are for {source.run.channel_description}. '
                    f"Use the same {format_option('channel')}."
                )


def import_answers(results: ResultsDatabase, directories: Sequence[Path]) -> None:
    """Copy the answers in other results `directories` about recordings that `results` also has."""
    for directory in directories:
        if directory.samefile(results.directory):
            continue
        with open_results(directory) as source:
            key_pairs = list(_iter_import_keys(source, results))
            results.answers.copy_answers(source.answers, key_pairs)
            logger.info(
                'Imported the answers for %d of %d recordings from "%s".',
                len(key_pairs),
                len(source.answers.recording_keys),
                directory,
            )


def _iter_import_keys(
    source: ResultsDatabase, results: ResultsDatabase
) -> Iterator[tuple[RecordingKey, RecordingKey]]:
    """Yield each answered key of `source` with that of the same audio in `results`, if any."""
    source_matcher, matcher = RecordingMatcher(source), RecordingMatcher(results)
    for key in sorted(source.answers.recording_keys):
        original = source.find_recording(key)
        digest = complete_digest(original) if original else key.digest
        copies = matcher.list_copies(key._replace(digest=digest))
        if original:  # a different duration means a different time base, such as a time expansion
            copies = [
                recording
                for recording in copies
                if abs(original.duration_s - recording.duration_s) <= _MAX_DURATION_ERROR_S
            ]
        if is_sampled_digest(digest) or any(is_sampled_digest(r.digest) for r in copies):
            others = source_matcher.list_copies(key._replace(digest=get_sampled_digest(digest)))
            copies = _remove_collisions(copies, original, others) if original else []
        if is_sampled_digest(key.digest):
            answers = source.answers.get_recording_answers(key)
            copies = [r for r in copies if not _has_confirmation_in_gap(answers, r)]
            if source.run.model_fingerprint == results.run.model_fingerprint:
                copies = [r for r in copies if matcher.has_answered_audio(r, key, answers)]
        if copies:
            yield key, copies[0].key


def _remove_collisions(
    copies: Sequence[RecordingResult],
    original: RecordingResult,
    source_copies: Sequence[RecordingResult],
) -> list[RecordingResult]:
    """Return those of `copies` that resemble `original` more than any of `source_copies`.

    All have one sampled digest. The evidence is the path's last components, and then the
    modification time.
    """

    def compute_similarity(first: RecordingResult, second: RecordingResult) -> tuple[int, bool]:
        names = zip(*(reversed(Path(r.path).parts) for r in (first, second)), strict=False)
        shared_names = takewhile(lambda pair: pair[0] == pair[1], names)
        return len(list(shared_names)), first.modified_ns == second.modified_ns

    others = [other for other in source_copies if not _has_same_analysis(other, original)]
    return [
        copy
        for copy in copies
        if all(compute_similarity(copy, original) > compute_similarity(copy, r) for r in others)
    ]
