"""Finds every person in a file, and when each is present.

Each person has a two-state Viterbi path over the fusion windows, so people can overlap in time.
A long file or a crowd gives a stranger more chances to be accepted, so it takes more evidence.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from earmark.people.gallery import Gallery
from earmark.people.identification import (
    NO_PERSON,
    UNKNOWN_PERSON,
    PersonVerdict,
    ScoredObservation,
    TimelineEntry,
    fuse_observations,
)
from earmark.people.observations import FUSION_WINDOW_S, MODALITIES
from earmark.utils.arrays import find_true_runs
from earmark.utils.types import BoolArray, FloatArray

# In the unit of the normalized margins: the impostors' standard deviation.
TRANSITION_COST = 0.75  # of each entry and exit
SINGLE_MODALITY_MARGIN = 1.5  # suffices for a person who is only heard, or only seen
FACE_COUNT_PENALTY = 0.5  # margin -= penalty * log(faces in the image)
SHORT_RUN_PENALTY = 1.5  # a run's total evidence -= penalty * log(all windows / its windows)
UNOBSERVABLE_EVIDENCE = -1.0  # for a person who is not enrolled in any modality of a window

type _Slot = list[ScoredObservation]  # one speech segment, or the faces of one image
type _Window = list[_Slot]


class FilePresence(NamedTuple):
    verdict: PersonVerdict  # of the enrolled person who is present longest, if there is one
    seconds_by_person: dict[str, float]  # enrolled people by descending duration, then "unknown"
    timeline: list[TimelineEntry]


def find_present_people(
    observations: Sequence[ScoredObservation],
    people: Sequence[str],
    galleries: Mapping[str, Gallery],
) -> FilePresence:
    """Return who is in the file of `observations`. All strangers count as one person."""
    windows = _group_into_windows(observations)
    if not windows:
        return FilePresence(PersonVerdict(NO_PERSON), {}, [])
    is_enrolled = {
        modality: np.isin(np.arange(len(people)), gallery.person_indices)
        for modality, gallery in galleries.items()
    }
    evidence = np.array([_compute_evidence(window, is_enrolled) for window in windows.values()])
    is_present = _decode_presence(evidence)
    for column in np.flatnonzero(is_present[:, :-1].any(axis=0)).tolist():
        if not _has_significant_run(evidence[:, column], is_present[:, column]):
            is_present[:, -1] |= is_present[:, column]
            is_present[:, column] = False
    is_present[:, -1] |= not is_present[:, :-1].any()

    names, window_indices = [*people, UNKNOWN_PERSON], np.array(list(windows))
    verdicts, seconds_by_person, timeline = {}, {}, []
    for column in np.flatnonzero(is_present.any(axis=0)).tolist():
        name = names[column]
        runs = [
            [_select_observation(slot, name, people) for index in run for slot in windows[index]]
            for run in _iter_consecutive_runs(window_indices[is_present[:, column]].tolist())
        ]
        entries = [
            TimelineEntry(
                min(item.onset_s for item in run),
                max(item.offset_s for item in run),
                _summarize_person(name, run, people, galleries),
            )
            for run in runs
        ]
        timeline += entries
        seconds_by_person[name] = sum(entry.offset_s - entry.onset_s for entry in entries)
        selected = [item for run in runs for item in run]
        verdicts[name] = _summarize_person(name, selected, people, galleries)

    ranked_names = sorted(
        verdicts,
        key=lambda n: (n == UNKNOWN_PERSON, -seconds_by_person[n], verdicts[n].unknown_score),
    )
    return FilePresence(
        verdicts[ranked_names[0]],
        {name: seconds_by_person[name] for name in ranked_names},
        sorted(timeline, key=lambda entry: entry.onset_s),
    )


def _group_into_windows(observations: Sequence[ScoredObservation]) -> dict[int, _Window]:
    """Return the non-empty windows by ascending index, with margins that allow for face counts."""
    windows: dict[int, _Window] = {}
    get_slot_key = attrgetter("onset_s", "modality")
    for (onset_s, _), items in groupby(sorted(observations, key=get_slot_key), get_slot_key):
        slot = list(items)
        penalty = FACE_COUNT_PENALTY * math.log(len(slot))
        windows.setdefault(int(onset_s // FUSION_WINDOW_S), []).append(
            [item._replace(margin=item.margin - penalty) for item in slot]
        )
    return windows


def _compute_evidence(window: _Window, is_enrolled: Mapping[str, BoolArray]) -> FloatArray:
    """Return a score for each enrolled person and then for strangers; positive if present."""
    slots_by_modality = {
        modality: slots
        for modality in MODALITIES
        if (slots := [slot for slot in window if slot[0].modality == modality])
    }
    is_observable = np.array([is_enrolled[modality] for modality in slots_by_modality])
    person_count = is_observable.shape[1]
    margins = np.array(
        [
            np.mean([_compute_person_margins(slot, person_count) for slot in slots], axis=0)
            for slots in slots_by_modality.values()
        ]
    )
    evidence = np.maximum(
        (margins * is_observable).sum(axis=0) / is_observable.sum(axis=0).clip(min=1),
        margins.max(axis=0) - SINGLE_MODALITY_MARGIN,
    )
    evidence[~is_observable.any(axis=0)] = -np.inf

    stranger_evidence = -evidence.max()
    for modality, slots in slots_by_modality.items():
        # A modality in which a present person is not enrolled is expected to reject that person.
        if is_enrolled[modality][evidence >= 0].all():
            lowest_margin = np.mean([min(item.margin for item in slot) for slot in slots])
            stranger_evidence = max(stranger_evidence, -lowest_margin - SINGLE_MODALITY_MARGIN)
    return np.append(np.nan_to_num(evidence, neginf=UNOBSERVABLE_EVIDENCE), stranger_evidence)


def _compute_person_margins(slot: _Slot, person_count: int) -> FloatArray:
    """Return each person's best margin. It is negative for one who is nearest to no observation."""
    items = sorted(slot, key=lambda item: item.margin)
    margins = np.full(person_count, -abs(items[-1].margin))
    for item in items:
        margins[item.person_index] = item.margin
    return margins


def _decode_presence(evidence: FloatArray) -> BoolArray:
    """Return the mask that maximizes each column's sum of `evidence`, less `TRANSITION_COST`s."""
    # The score of the best path that ends in "present", minus that which ends in "absent".
    advantages = evidence.copy()
    for row in range(1, len(evidence)):
        advantages[row] += advantages[row - 1].clip(-TRANSITION_COST, TRANSITION_COST)
    is_present = advantages > 0
    for row in reversed(range(len(evidence) - 1)):
        is_decided = np.abs(advantages[row]) > TRANSITION_COST
        is_present[row] = np.where(is_decided, is_present[row], is_present[row + 1])
    return is_present


def _has_significant_run(evidence: FloatArray, is_present: BoolArray) -> bool:
    return any(
        evidence[start:stop].sum() >= SHORT_RUN_PENALTY * math.log(len(evidence) / (stop - start))
        for start, stop in find_true_runs(is_present).tolist()
    )


def _iter_consecutive_runs(indices: Sequence[int]) -> Iterator[list[int]]:
    for _, pairs in groupby(enumerate(indices), lambda pair: pair[1] - pair[0]):
        yield [index for _, index in pairs]


def _select_observation(slot: _Slot, name: str, people: Sequence[str]) -> ScoredObservation:
    """Return the observation that most probably is of the person `name`."""

    def is_match(item: ScoredObservation) -> bool:
        return item.margin < 0 if name == UNKNOWN_PERSON else people[item.person_index] == name

    return max(slot, key=lambda item: (is_match(item), item.margin))


def _summarize_person(
    name: str,
    observations: Sequence[ScoredObservation],
    people: Sequence[str],
    galleries: Mapping[str, Gallery],
) -> PersonVerdict:
    """Fuse `observations`, without a modality that shows somebody other than `name`."""
    subsets = [[o for o in observations if o.modality == modality] for modality in MODALITIES]
    verdicts = [fuse_observations(items, people, galleries) for items in (observations, *subsets)]
    return next((v for v in verdicts if v.person == name), replace(verdicts[0], person=name))
