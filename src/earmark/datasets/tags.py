"""Canonical spellings of tags, which are compared without regard to case and whitespace."""

from collections import Counter
from collections.abc import Collection, Iterable

from earmark.core.annotations import Bag
from earmark.core.recording import Recording
from earmark.utils.errors import check_choices
from earmark.utils.text import casefold_label, normalize_label


def collect_tags(bags: Iterable[Bag]) -> set[str]:
    """Return the union of the bags' tags."""
    return {tag for bag in bags for tag in bag.tags}


def collect_annotated_labels(bags: Collection[Bag]) -> set[str]:
    """Return the bags' tags, and the labels that a reviewer rejected in them."""
    return collect_tags(bags) | {event.label for bag in bags for event in bag.negative_events}


def canonicalize_tags(pairs: Iterable[tuple[Recording, Iterable[str]]]) -> list[Bag]:
    """Return a bag for each (recording, tags) pair, with every tag in its most common spelling."""
    normalized = [(recording, set(map(normalize_label, tags)) - {""}) for recording, tags in pairs]
    counts = Counter(tag for _, tags in normalized for tag in tags)
    spellings = {casefold_label(tag): tag for tag in sorted(counts, key=lambda t: (counts[t], t))}
    return [
        Bag(recording, frozenset(spellings[casefold_label(tag)] for tag in tags))
        for recording, tags in normalized
    ]


def resolve_label_names(requested: Iterable[str], known: Iterable[str]) -> list[str]:
    """Return the `requested` labels as spelled in `known`, or raise if a label is missing."""
    spellings = {casefold_label(label): label for label in known}
    resolved = [spellings.get(casefold_label(label), label) for label in requested]
    check_choices(resolved, sorted(spellings.values()), "tag")
    return resolved
