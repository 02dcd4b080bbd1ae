"""Protects `checked/answers.tsv` while it is the last copy of answers, and restores them."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path

from earmark.core.answers import Answer, AnswerVerdict, EventKey, get_event_key
from earmark.core.events import Event
from earmark.io.filenames import escape_surrogates
from earmark.storage.answers import ANSWERS_FILENAME, ANSWERS_TABLE_NAME, format_restore_command
from earmark.storage.export_log import ExportLog
from earmark.storage.records import RecordingKey, RecordingResult
from earmark.storage.results import ResultsDatabase
from earmark.utils.errors import EarmarkError
from earmark.utils.outputs import has_user_content

logger = logging.getLogger("earmark")

_TIME_DECIMALS = 6  # in the table
_VERDICTS: dict[str, AnswerVerdict] = {
    "added": "yes",
    "confirmed": "yes",
    "corrected": "yes",
    "named with its cluster": "yes",
    "rejected": "no",
    "skipped": "skip",
    "listened through": "complete",
}


def check_answers_not_lost(results: ResultsDatabase) -> None:
    """Raise if the table has answers that the database lacks, which an export would delete."""
    if lost_answers := _list_lost_answers(results):
        raise EarmarkError(
            f'"{results.directory / ANSWERS_TABLE_NAME}" is the last copy of answers '
            f"({len(lost_answers)}) that {ANSWERS_FILENAME} lacks. Put that database "
            f"back, or run: {format_restore_command(results.directory)}. "
            "To discard those answers, delete the table."
        )


def restore_answers(results: ResultsDatabase) -> None:
    """Insert the answers of the table that the answers database lacks."""
    answers_by_name = defaultdict(list)
    for name, answer in _list_lost_answers(results):
        answers_by_name[name].append(answer)
    recordings = {escape_surrogates(r.name): r for r in results.iter_analyzed_recordings()}
    restored: list[tuple[RecordingKey, Answer]] = []
    for name, answers in answers_by_name.items():
        if name in recordings:
            restored += _match_to_candidates(results, recordings[name], answers)
        else:
            restored += ((RecordingKey(name, ""), answer) for answer in answers)
    if restored:
        results.answers.insert_answers(restored)
    logger.info("Restored answers: %d.", len(restored))


def _list_lost_answers(results: ResultsDatabase) -> list[tuple[str, Answer]]:
    """Return the table's answers that are neither stored nor undone, with recording names."""
    path = results.directory / ANSWERS_TABLE_NAME
    if not path.is_file():
        return []
    if results.answers.recording_keys and has_user_content(path, ExportLog(results)):
        return []  # an export backs up an edited table
    known = [(escape_surrogates(n), _get_content(a)) for n, a in results.answers.list_all_answers()]
    rows = [(name, _get_content(answer), answer) for name, answer in _iter_table_answers(path)]
    # Answers are counted without names, because a recording may have been renamed since the export.
    missing = Counter(content for _, content, _ in rows) - Counter(content for _, content in known)
    known_pairs, undone_keys = set(known), set(map(_round_key, results.answers.list_undone_keys()))
    return [
        (name, answer)
        for name, content, answer in rows
        if content in missing
        and (name, content) not in known_pairs
        and _round_key(answer.key) not in undone_keys
    ]


def _get_content(answer: Answer) -> tuple[EventKey, EventKey | AnswerVerdict]:
    """Return the candidate and the decision, with the precision of the table."""
    event = answer.confirmed_event
    return _round_key(answer.key), _round_key(get_event_key(event)) if event else answer.verdict


def _iter_table_answers(path: Path) -> Iterator[tuple[str, Answer]]:
    """Yield each row as the recording's name and the answer."""
    from earmark.io.tables import open_table_sources  # slow, and most runs have no answers

    for source in open_table_sources(path, na_is_empty=False):
        if "true_label" in (header := next((row.cells for row in source.read_first_rows()), [])):
            break
    else:
        raise EarmarkError(f'"{path}" is not a table of answers. Restore it, or delete it.')
    for row_number, cells in islice(source.iter_rows(), 1, None):
        row = dict(zip_longest(header, cells, fillvalue=""))
        try:
            yield row["filename"], _parse_answer(row)
        except (KeyError, ValueError) as error:
            raise EarmarkError(f"{path}, row {row_number} is not an answer: {error}") from error


def _parse_answer(row: dict[str, str]) -> Answer:
    verdict = _VERDICTS[row["answer"]]
    onset_s, offset_s, label = float(row["onset"]), float(row["offset"]), row["event_label"]
    if verdict == "complete":  # its offset is one ULP beyond the interval's
        interval = Event(onset_s, math.nextafter(offset_s, math.inf), label, 0.0)
        return Answer(interval, verdict, queue=row["queue"])
    candidate, confirmed = Event(onset_s, offset_s, label, float(row["confidence"] or 1)), None
    if row["true_label"]:
        confirmed = Event(float(row["true_onset"]), float(row["true_offset"]), row["true_label"], 1)
    return Answer(candidate, verdict, confirmed, not row["confidence"], row["queue"])


def _match_to_candidates(
    results: ResultsDatabase, recording: RecordingResult, answers: Iterable[Answer]
) -> list[tuple[RecordingKey, Answer]]:
    """Return `answers` with the unrounded values of the recording's candidates, and their key.

    If an answered candidate is missing, the answer is about an earlier content of the file. Its key
    then has no digest, so it is kept but not used. The same applies to the added events and the
    minutes of that content, whose answers form one sorted run of rows. Candidates of a search or an
    index are no such evidence, because each run replaces them.
    """
    candidates = {_round_key(get_event_key(c)): c for c in results.list_candidates(recording)}
    unused_key, keyed_answers = RecordingKey(recording.name, ""), []
    if results.run.search:
        return [(recording.key, _restore_precision(a, candidates) or a) for a in answers]
    for run in _split_sorted_runs(answers):
        matches = [_restore_precision(answer, candidates) for answer in run]
        for answer, match in zip(run, matches, strict=True):
            is_current = match and (all(matches) or answer.is_about_stored_candidate)
            keyed_answers.append((recording.key if is_current else unused_key, match or answer))
    return keyed_answers


def _split_sorted_runs(answers: Iterable[Answer]) -> list[list[Answer]]:
    runs: list[list[Answer]] = []
    for answer in answers:
        if not runs or answer.key[0] < runs[-1][-1].key[0]:
            runs.append([])
        runs[-1].append(answer)
    return runs


def _restore_precision(answer: Answer, candidates: Mapping[EventKey, Event]) -> Answer | None:
    """Return `answer` with its candidate's unrounded values, or None if the candidate is gone."""
    candidate = candidates.get(answer.key) if answer.is_about_detection else None
    if candidate is None:
        return None if answer.is_about_stored_candidate else answer
    confirmed = answer.confirmed_event
    if confirmed and get_event_key(confirmed)[:2] == answer.key[:2]:
        confirmed = Event(candidate.onset_s, candidate.offset_s, confirmed.label, 1)
    return replace(answer, candidate=candidate, confirmed_event=confirmed)


def _round_key(key: EventKey) -> EventKey:
    onset_s, offset_s, label = key
    return round(onset_s, _TIME_DECIMALS), round(offset_s, _TIME_DECIMALS), label
