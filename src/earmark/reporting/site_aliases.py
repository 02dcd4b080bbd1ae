"""Finds the default sites that only exist because a site's audio was copied, cut or converted.

The name of a directory such as `north/for Anna` does not tell whether it is a site. It is an alias
of `north` if the names are related, and the same sounds occur in both at the same clock times.
Sites with unrelated names are never merged, unless the user has assigned them to one site.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC
from itertools import combinations
from typing import NamedTuple

from earmark.datasets.sites import (
    DEFAULT_SITE,
    MONTH_PATTERN,
    SiteResolver,
    SitesInput,
    create_site_resolver,
)
from earmark.reporting.alignment import align_candidates
from earmark.reporting.duplicates import CLOCK_RESOLUTION_S, get_content_id
from earmark.storage.effort import get_effort_s
from earmark.storage.results import ResultsDatabase

# The words of a name that describe a date, a transfer, a format or a channel instead of a location.
_NEUTRAL_WORD_PATTERN = re.compile(
    rf"""(?<![^\W_])(?:
    (?:19|20)\d\d(?:[-_.]?[01]\d(?:[-_.]?[0-3]\d)?)?|[012]\d[01]\d[0-3]\d
    |\d\d?[-_.]\d\d?[-_.]\d\d(?:\d\d)?|[0-3]\d[01]\d20\d\d|(?:\d\d?[-_. ]?)?{MONTH_PATTERN}
    |(?:sd|(?:sd)?card|visit|download|upload|batch|round|day|week|session|deployment|backup|copy
    |ch|channel|part)s?[-_ ]?\d{{0,3}}|of|old|new|full|whole|cut|clips?|excerpts?|pieces?|segments?
    |originals?|raw|converted|compressed|audio|data|recordings|wav|flac|mp3|ogg|opus|m4a|aiff?
    |l|r|left|right)(?![^\W_])""",
    re.VERBOSE,
)
_MAX_PAIR_COUNT = 20  # the overlapping recordings that are compared, for each pair of sites
_MAX_EXHAUSTIVE_COUNT = 12  # in one site, more unrelated names than this are different recorders


class _Interval(NamedTuple):
    """A recording's wall-clock interval."""

    start_s: float
    end_s: float
    recording_id: int
    max_probability: float


def resolve_sites(results: ResultsDatabase, sites: SitesInput | None) -> SiteResolver:
    """Like `create_site_resolver`, but without aliases among the sites that come from paths."""
    get_site = create_site_resolver(sites, results.iter_analyzed_recordings)
    is_from_paths = sites in (None, "folder", "prefix")
    return create_alias_resolver(results, get_site) if is_from_paths else get_site


def create_alias_resolver(
    results: ResultsDatabase, get_name: SiteResolver, get_site: SiteResolver | None = None
) -> SiteResolver:
    """Return `get_name`, with each alias replaced by the shortest name for the same audio.

    Names that `get_site` assigns to one site are compared even if they are unrelated.
    """
    intervals: defaultdict[str, list[_Interval]] = defaultdict(list)
    names_by_site: defaultdict[str, set[str]] = defaultdict(set)
    all_names = set()
    for recording in results.iter_analyzed_recordings():
        assert recording.id is not None
        all_names.add(name := get_name(recording))
        if recording.start and get_effort_s(recording):
            start_s = recording.start.replace(tzinfo=UTC).timestamp()
            probability = max((p for p in recording.probabilities.tolist() if p >= 0), default=0)
            interval = _Interval(start_s, start_s + recording.duration_s, recording.id, probability)
            intervals[name].append(interval)
            names_by_site[get_site(recording) if get_site else name].add(name)
    for name_intervals in intervals.values():
        name_intervals.sort()
    related_pairs = {(min(pair), max(pair)) for pair in _iter_related_names(intervals)}
    pairs = set(related_pairs)
    for names in names_by_site.values():
        if len(names) <= _MAX_EXHAUSTIVE_COUNT:
            pairs.update(combinations(sorted(names), 2))
    groups = {name: {name} for name in intervals}
    for first, second in sorted(pairs):
        min_event_count = 1 if (first, second) in related_pairs else 2
        if second not in groups[first] and _has_same_audio(
            results, intervals[first], intervals[second], min_event_count
        ):
            smaller, larger = sorted((groups[first], groups[second]), key=len)
            larger.update(smaller)
            groups.update(dict.fromkeys(smaller, larger))
    aliases: dict[str, str] = {}
    name_counts = Counter(path for name in all_names for path in _list_ancestors(name))
    for name, group in groups.items():
        if len(group) > 1 and name not in aliases:
            aliases.update(dict.fromkeys(group, _choose_name(group, name_counts)))
    return lambda recording: aliases.get(name := get_name(recording), name)


def _list_ancestors(name: str) -> list[str]:
    """Return `name` and its directories, the longest first."""
    parts = name.split("/")
    return ["/".join(parts[:stop]) for stop in range(len(parts), 0, -1)]


def _choose_name(group: set[str], name_counts: Counter[str]) -> str:
    """Return the directory that has just the names of `group`, or else the shortest name.

    `name_counts` has the number of all names in each directory.
    """
    counts = Counter(directory for name in group for directory in _list_ancestors(name))
    shortest = min(group, key=_get_name_priority)
    directories = _list_ancestors(shortest)
    return next((d for d in directories if counts[d] == name_counts[d] == len(group)), shortest)


def _get_name_priority(name: str) -> tuple[int, int, str]:
    return len(_list_location_words(name)), len(name), name


def _list_location_words(name: str) -> tuple[str, ...]:
    text = "" if name == DEFAULT_SITE else _NEUTRAL_WORD_PATTERN.sub(" ", name.casefold())
    return tuple(re.findall(r"[^\W_]+", text))


def _iter_related_names(intervals: Mapping[str, Sequence[_Interval]]) -> Iterator[tuple[str, str]]:
    """Yield the pairs of names in which the location words of one contain those of the other."""
    names_by_words: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for name in intervals:
        names_by_words[_list_location_words(name)].append(name)
    for words, names in names_by_words.items():
        names.sort(key=lambda name: intervals[name][0])
        for index, name in enumerate(names):  # only the neighbors in time, to stay linear
            yield from ((other, name) for other in names[max(index - 3, 0) : index])
        for start, stop in [(0, 0), *combinations(range(len(words) + 1), 2)]:
            if stop - start < len(words):
                for other in names_by_words.get(words[start:stop], [])[:_MAX_EXHAUSTIVE_COUNT]:
                    yield from ((other, name) for name in names)


def _has_same_audio(
    results: ResultsDatabase,
    first: Sequence[_Interval],
    second: Sequence[_Interval],
    min_event_count: int,
) -> bool:
    """Return whether most overlapping recordings of two sites are copies, or have equal events."""
    pairs = sorted(_iter_overlapping_pairs(first, second), key=lambda p: -p[0].max_probability)
    votes = Counter(
        _compare_recordings(results, piece, whole, min_event_count)
        for piece, whole in pairs[:_MAX_PAIR_COUNT]
    )
    return votes[True] > votes[False]


def _compare_recordings(
    results: ResultsDatabase, piece: _Interval, whole: _Interval, min_event_count: int
) -> bool | None:
    """Return whether two overlapping recordings have the same audio, or None without evidence."""
    recording, other = (results.get_recording(item.recording_id) for item in (piece, whole))
    if get_content_id(recording) == get_content_id(other):
        return True
    if recording.recorder and other.recorder:
        return recording.recorder == other.recorder
    shift_s = piece.start_s - whole.start_s
    alignment = align_candidates(
        results.list_candidates(recording, (), (-shift_s, whole.end_s - piece.start_s)),
        results.list_candidates(other),
        shift_s - CLOCK_RESOLUTION_S,
        shift_s + CLOCK_RESOLUTION_S,
    )
    return alignment.is_match(1) if alignment.compared_count >= min_event_count else None


def _iter_overlapping_pairs(
    first: Sequence[_Interval], second: Sequence[_Interval]
) -> Iterator[list[_Interval]]:
    """Yield overlapping intervals of the two sorted sequences, the shorter interval first."""
    fewer, more = sorted((first, second), key=len)
    for interval in fewer:
        index = bisect_left(more, interval)
        for other in more[max(index - 1, 0) : index + 2]:
            overlap_s = min(interval.end_s, other.end_s) - max(interval.start_s, other.start_s)
            if overlap_s > CLOCK_RESOLUTION_S:
                yield sorted((interval, other), key=lambda item: item.end_s - item.start_s)
