"""Fuses scored observations into verdicts, and writes their tables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from earmark.io.table_writer import check_table_path, write_table
from earmark.people.gallery import Gallery
from earmark.people.observations import MODALITIES
from earmark.utils.arrays import sigmoid

UNKNOWN_PERSON, NO_PERSON = "unknown", "nobody"
VERDICT_COLUMNS = ("person", "unknown_score", "voice_score", "face_score")
FILE_TABLE_COLUMNS = ("filename", *VERDICT_COLUMNS, "seconds_by_person")
TIMELINE_COLUMNS = ("filename", "onset", "offset", *VERDICT_COLUMNS)


class ScoredObservation(NamedTuple):
    onset_s: float
    offset_s: float
    modality: str
    person_index: int  # the nearest enrolled person
    margin: float  # normalized; negative for an unknown person


@dataclass(frozen=True)
class PersonVerdict:
    """The identification result for a file or a time range.

    Attributes:
        person: An enrolled name, "unknown", or "nobody".
        unknown_score: From 0 to 1; above 0.5 for an unknown person.
        voice_score: `unknown_score` from speech alone; None if there is no speech.
        face_score: `unknown_score` from faces alone; None if there is no face.
    """

    person: str
    unknown_score: float = 0.0
    voice_score: float | None = None
    face_score: float | None = None


class TimelineEntry(NamedTuple):
    onset_s: float
    offset_s: float
    verdict: PersonVerdict


@dataclass(frozen=True)
class Checked:
    """The result of `Group.check`. All mappings are keyed by file name.

    Attributes:
        verdicts: For each readable file, the enrolled person who is present longest, if any.
        timelines: For files with a person after the first 3 s, each person's ranges, by onset.
        problems: Why a file was skipped or only partly read.
        seconds_by_person: For each readable file, the duration of each person in it: the enrolled
            people, longest first, and then "unknown" for all others.
    """

    verdicts: dict[str, PersonVerdict]
    timelines: dict[str, list[TimelineEntry]]
    problems: dict[str, str]
    seconds_by_person: dict[str, dict[str, float]]


def fuse_observations(
    observations: Sequence[ScoredObservation],
    people: Sequence[str],
    galleries: Mapping[str, Gallery],
) -> PersonVerdict:
    """Average the margins within each modality, and then across modalities."""
    if not observations:
        return PersonVerdict(NO_PERSON)
    margins, votes = {}, defaultdict[int, float](float)
    for modality in MODALITIES:
        if items := [item for item in observations if item.modality == modality]:
            margins[modality] = fmean(item.margin for item in items)
            for item in items:
                votes[item.person_index] += (1 - _compute_unknown_score(item.margin)) / len(items)
    person_index = max(votes, key=votes.__getitem__)
    # A modality in which the person is not enrolled is expected to reject, so a match ignores it.
    enrolled_modalities = [
        name for name in margins if person_index in galleries[name].person_indices
    ]
    is_match = margins[enrolled_modalities[0]] >= 0
    fused_margin = fmean(margins[name] for name in (enrolled_modalities if is_match else margins))
    scores = {modality: _compute_unknown_score(margin) for modality, margin in margins.items()}
    return PersonVerdict(
        person=people[person_index] if fused_margin >= 0 else UNKNOWN_PERSON,
        unknown_score=_compute_unknown_score(fused_margin),
        voice_score=scores.get("voice"),
        face_score=scores.get("face"),
    )


def check_verdict_paths(table_path: Path) -> None:
    """Raise if `write_verdicts` would replace anything but its own tables."""
    check_table_path(table_path)
    check_table_path(_get_timeline_path(table_path))


def write_verdicts(table_path: Path, result: Checked) -> None:
    """Write the verdicts to `table_path`, and any timelines to `<stem>-timeline<suffix>`."""
    rows = [
        [name, *_format_verdict(verdict), _format_seconds(result.seconds_by_person[name])]
        for name, verdict in result.verdicts.items()
    ]
    write_table(table_path, [FILE_TABLE_COLUMNS, *rows])
    timeline_rows = [
        [name, f"{entry.onset_s:.2f}", f"{entry.offset_s:.2f}", *_format_verdict(entry.verdict)]
        for name, timeline in result.timelines.items()
        for entry in timeline
    ]
    timeline_path = _get_timeline_path(table_path)
    if timeline_rows or timeline_path.exists():
        write_table(timeline_path, [TIMELINE_COLUMNS, *timeline_rows])


def _compute_unknown_score(margin: float) -> float:
    return float(sigmoid(np.array(-margin)))


def _get_timeline_path(table_path: Path) -> Path:
    return table_path.with_name(f"{table_path.stem}-timeline{table_path.suffix}")


def _format_seconds(seconds_by_person: Mapping[str, float]) -> str:
    return ";".join(f"{name}={round(seconds, 2):g}" for name, seconds in seconds_by_person.items())


def _format_verdict(verdict: PersonVerdict) -> list[str]:
    scores = verdict.unknown_score, verdict.voice_score, verdict.face_score
    return [verdict.person, *("" if score is None else f"{score:.6g}" for score in scores)]
