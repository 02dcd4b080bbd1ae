"""The bags of a training that has review answers, but no tags.

The answers are mostly positives, so this is positive-unlabelled learning in two steps. First, a
label is presumed absent from a sample of the unreviewed audio, except where the reviewed run
suggests it. Then the network treats those tags as incomplete.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from earmark.core.annotations import Bag
from earmark.core.recording import Recording
from earmark.datasets.groupings import Grouping, find_groupings
from earmark.datasets.review_labels import ReviewLabels, RunEvents
from earmark.datasets.sites import SitesInput
from earmark.datasets.tags import collect_tags
from earmark.training.teacher.segments import sample_segments
from earmark.utils.errors import EarmarkError
from earmark.utils.text import casefold_label
from earmark.utils.threads import Mapper

EXCERPT_MARGIN_S = 15  # the other calls of a bout are found by pseudo-labelling
UNREVIEWED_SAMPLE_S = 3600
BOUT_S = 60  # a label may be present for this long before and after a confirmed event
MAX_UNCERTAIN_FRACTION = 0.5  # of a label's presumed negatives, so that some always remain


class _Location(NamedTuple):
    """The part of a file that a bag covers."""

    path: str  # in the reviewed run, if that has the file; empty for an array
    start_s: float
    end_s: float


def apply_run_settings(
    recordings: Iterable[Recording], review_labels: ReviewLabels
) -> list[Recording]:
    """Return `recordings` with the reviewed run's channel and time expansion as the defaults."""
    run = next(iter(review_labels.runs.values()))
    return [
        replace(
            recording,
            channel=recording.channel or run.channel,
            time_expansion=recording.time_expansion or run.time_expansion,
        )
        for recording in recordings
    ]


def build_review_bags(
    review_labels: ReviewLabels, recordings: Sequence[Recording], seed: int, mapper: Mapper
) -> list[Bag]:
    """Return the answered excerpts, and then unreviewed segments of a sample of `recordings`."""
    excerpts = review_labels.apply_to_bags([], EXCERPT_MARGIN_S)
    labels = collect_tags(excerpts)
    if not labels:
        raise EarmarkError(
            "cannot train: there are no tags, and no answer confirms a label. "
            "Confirm some events or name a cluster with `earmark review`."
        )
    rng = np.random.default_rng(seed)
    segments = sample_segments(recordings, UNREVIEWED_SAMPLE_S, rng, mapper, run_segment_count=1)
    samples = [Bag(segment.recording, frozenset()) for segment in segments]
    run_events = review_labels.read_run_events(_get_path(bag) for bag in (*excerpts, *samples))

    locations = {bag: _locate_bag(bag, run_events) for bag in (*excerpts, *samples)}
    answered_locations: dict[str, list[_Location]] = {}
    for bag in excerpts:
        answered_locations.setdefault(locations[bag].path, []).append(locations[bag])
    bags = [replace(bag, is_untagged=False) for bag in excerpts]
    bags += [
        bag
        for bag in samples
        if not any(
            other.start_s < locations[bag].end_s and other.end_s > locations[bag].start_s
            for other in answered_locations.get(locations[bag].path, ())
        )
    ]
    evidence = [_find_label_evidence(bag, run_events) for bag in bags]
    return _mark_uncertain_tags(bags, evidence, labels | review_labels.run_labels)


def find_review_groupings(bags: Sequence[Bag], group: SitesInput | None) -> tuple[Grouping, ...]:
    """Return the groupings of the excerpts' files, and by default one with a group per file."""
    files = {bag.recording: _get_whole_recording(bag.recording) for bag in bags}
    labels = frozenset(collect_tags(bags))  # a directory of examples is no site
    file_bags = [Bag(file, labels) for file in dict.fromkeys(files.values())]
    groupings = find_groupings(file_bags, group, None)
    if group is None:
        groupings += (Grouping("recording", {file: file.name for file in files.values()}),)
    return tuple(
        replace(grouping, keys={r: grouping.keys.get(file, "") for r, file in files.items()})
        for grouping in groupings
    )


def _get_whole_recording(recording: Recording) -> Recording:
    if recording.excerpt is None:
        return recording
    return Recording(recording.name.rpartition(" at ")[0], recording.source)


def _get_path(bag: Bag) -> str:
    return bag.recording.source if isinstance(bag.recording.source, str) else ""


def _locate_bag(bag: Bag, run_events: Mapping[str, RunEvents]) -> _Location:
    path = _get_path(bag)
    start_s, end_s, *_ = bag.recording.excerpt or (0, math.inf)
    return _Location(run_events[path].path if path in run_events else path, start_s, end_s)


def _find_label_evidence(bag: Bag, run_events: Mapping[str, RunEvents]) -> dict[str, float]:
    """Return, by case-folded label, the highest confidence of the run's events in `bag`."""
    _, start_s, end_s = _locate_bag(bag, run_events)
    evidence: dict[str, float] = {}
    for event in run_events[path].events if (path := _get_path(bag)) in run_events else ():
        margin_s = BOUT_S if event.review_remark else 0
        if event.onset_s - margin_s < end_s and event.offset_s + margin_s > start_s:
            key = casefold_label(event.label)
            evidence[key] = max(evidence.get(key, 0), event.confidence)
    return evidence


def _mark_uncertain_tags(
    bags: Sequence[Bag], evidence: Sequence[Mapping[str, float]], labels: Iterable[str]
) -> list[Bag]:
    """Return `bags`, where each label is uncertain in those with the most `evidence` for it."""
    uncertain_tags: list[set[str]] = [set() for _ in bags]
    for label in labels:
        key = casefold_label(label)
        indices = [index for index, bag in enumerate(bags) if label not in bag.tags]
        ranking = sorted((-evidence[i][key], i) for i in indices if key in evidence[i])
        for _, index in ranking[: int(MAX_UNCERTAIN_FRACTION * len(indices))]:
            uncertain_tags[index].add(label)
    return [
        replace(bag, uncertain_tags=frozenset(tags))
        for bag, tags in zip(bags, uncertain_tags, strict=True)
    ]
