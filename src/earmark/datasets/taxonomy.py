"""Aligns a hierarchy with the tags, and derives the output classes and their parent classes.

A tag is any name in the annotations. A label is a tag that is an output class of the model.
"""

import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from earmark.core.annotations import Bag
from earmark.core.events import Event
from earmark.core.hierarchy import UNKNOWN_PREFIX, Hierarchy, Link
from earmark.datasets.tags import collect_tags, resolve_label_names
from earmark.io.hierarchy import HierarchySpec, read_hierarchy
from earmark.io.tables import normalize_column_name
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.text import casefold_label, format_truncated_list, normalize_label
from earmark.utils.types import PathLike

logger = logging.getLogger("earmark")

# Typo detection. Lengths are in characters.
MIN_ONTOLOGY_TYPO_LENGTH = 7  # in a full ontology, most shorter names have a one-edit neighbour
MIN_PARENT_TYPO_LENGTH = 4  # otherwise "bat" would be a typo for "cat"
MAX_COMPARED_LENGTH = 200

HierarchyInput = PathLike | Hierarchy | Iterable[tuple[str, ...]]


@dataclass(frozen=True)
class LabelTaxonomy:
    """The concepts for which open-set detection is trained.

    Attributes:
        hierarchy: All links, including those of concepts that have no recordings.
        labels_by_parent: Each parent class that gets a detector, with the labels below it.
        parts_by_whole: Each label that has parts, with those of its parts that are labels.
    """

    hierarchy: Hierarchy = field(default_factory=lambda: Hierarchy(()))
    labels_by_parent: dict[str, list[str]] = field(default_factory=dict)
    parts_by_whole: dict[str, list[str]] = field(default_factory=dict)

    def get_parents(self, tag: str) -> set[str]:
        """Return the keys of `labels_by_parent` that are `tag` or one of its ancestors."""
        return {tag, *self.hierarchy.get_ancestors(tag)} & self.labels_by_parent.keys()

    def get_non_target_parents(self, bag: Bag) -> set[str]:
        """Return the parents that `bag` contains through a sound that is not a label."""
        tags = _get_specific_non_target_tags(bag, self.hierarchy)
        return {parent for tag in tags for parent in self.get_parents(tag)}

    def get_uncertain_labels(self, bag: Bag) -> set[str]:
        """Return the labels that `bag` may contain although they are not among its tags.

        A recording that is tagged only "bird" may contain any bird species and its parts.
        """
        tags = _get_specific_non_target_tags(bag, self.hierarchy)
        parents = (tag.removeprefix(UNKNOWN_PREFIX) for tag in tags)
        labels = {label for parent in parents for label in self.labels_by_parent.get(parent, ())}
        parts = {part for label in labels for part in self.parts_by_whole.get(label, ())}
        return (labels | parts) - bag.tags


def load_hierarchy_spec(hierarchy: HierarchyInput) -> HierarchySpec:
    """Read `hierarchy` from a path, or validate it as (child, parent[, relation]) tuples."""
    if isinstance(hierarchy, str | os.PathLike):
        return read_hierarchy(Path(hierarchy))
    links = list(hierarchy.links if isinstance(hierarchy, Hierarchy) else hierarchy)
    for link in links:
        if not (isinstance(link, tuple | list) and len(link) in (2, 3)):
            raise EarmarkError(
                f"a link must be (child, parent) or (child, parent, relation), not {link!r}"
            )
    return HierarchySpec([Link(*link) for link in links])


def build_single_parent_spec(parent: str, bags: Sequence[Bag]) -> HierarchySpec:
    """Return a hierarchy in which every other tag of `bags` is a subclass of `parent`."""
    if not normalize_label(parent):
        raise EarmarkError(f"{format_option('parent')} is empty")
    parent_keys = {casefold_label(parent), casefold_label(UNKNOWN_PREFIX + parent)}
    tags = sorted(tag for tag in collect_tags(bags) if casefold_label(tag) not in parent_keys)
    return HierarchySpec([Link(tag, parent) for tag in tags], user_written=False)


def resolve_labels(
    bags: Sequence[Bag],
    spec: HierarchySpec | None,
    requested_labels: Collection[str] | None = None,
    extra_links: Iterable[Link] = (),
) -> tuple[Hierarchy, list[Bag]]:
    """Return the aligned hierarchy, and bags whose `tags` are the output classes.

    Without `spec`, the hierarchy is empty. `extra_links` add new subclasses to existing parents.
    """
    if spec is None:
        hierarchy = Hierarchy(())
        if not requested_labels:
            return hierarchy, list(bags)
    else:
        hierarchy, bags = align_hierarchy(_add_subclasses(spec, extra_links), bags)
    return hierarchy, select_labels(bags, hierarchy, requested_labels)


def align_hierarchy(spec: HierarchySpec, bags: Sequence[Bag]) -> tuple[Hierarchy, list[Bag]]:
    """Return the hierarchy and the bags with each concept spelled as in the tags.

    A tag such as "unknown bird" becomes a subclass of "bird". Raises on a probable typo.
    """
    tags = sorted(collect_tags(bags))
    aliases = {casefold_label(alias): casefold_label(name) for alias, name in spec.aliases.items()}
    concept_keys = {tag: aliases.get(casefold_label(tag), casefold_label(tag)) for tag in tags}
    # Later entries take precedence: a tag's spelling, and otherwise that of the earliest link.
    spellings = {
        casefold_label(name): normalize_label(name)
        for link in reversed(spec.links)
        for name in (link.child, link.parent)
    }
    spellings |= {key: tag for tag, key in concept_keys.items()}
    links = [
        Link(spellings[casefold_label(child)], spellings[casefold_label(parent)], relation)
        for child, parent, relation in spec.links
    ]
    canonical_tags = {tag: spellings[key] for tag, key in concept_keys.items()}

    declared_hierarchy = _build_hierarchy(links)
    parents_by_unknown_key = {
        casefold_label(UNKNOWN_PREFIX + link.parent): link.parent
        for link in declared_hierarchy.links
    }
    for tag in tags:
        if parent := parents_by_unknown_key.get(casefold_label(tag)):
            if declared_hierarchy.parts[parent]:
                raise EarmarkError(
                    f'the tag "{tag}" is reserved for incongruent events of "{parent}". Rename it.'
                )
            canonical_tags[tag] = UNKNOWN_PREFIX + parent
            links = [link for link in links if link.child != tag]
            links.append(Link(canonical_tags[tag], parent))
    _validate_links(links, set(canonical_tags.values()), user_written=spec.user_written)
    return _build_hierarchy(links), [_rename_tags(bag, canonical_tags) for bag in bags]


def select_labels(
    bags: Sequence[Bag], hierarchy: Hierarchy, requested_labels: Collection[str] | None = None
) -> list[Bag]:
    """Return bags whose `tags` are the most specific of `requested_labels`, or of all tags.

    A bag gains the labels that its tags imply. Its other tags move to `non_target_tags`.
    """
    tags = collect_tags(bags)
    implied_by_tag = {tag: {tag, *hierarchy.get_implied_concepts(tag)} for tag in tags}
    if requested_labels:
        tags = set(resolve_label_names(requested_labels, set().union(*implied_by_tag.values())))
    # "unknown bird", as a subclass of "bird", is never an output class.
    candidates = {
        tag for tag in tags if tag.removeprefix(UNKNOWN_PREFIX) not in hierarchy.get_ancestors(tag)
    }
    labels = candidates - _collect_ancestors(candidates, hierarchy)

    def relabel_bag(bag: Bag) -> Bag:
        bag_labels = {name for tag in bag.tags for name in implied_by_tag[tag]} & labels
        # A label's events are incomplete if the bag is also tagged with one of its subclasses.
        strong_labels = bag_labels - _collect_ancestors(bag.tags, hierarchy)
        return replace(
            bag,
            tags=frozenset(bag_labels),
            events=bag.events and tuple(e for e in bag.events if e.label in strong_labels),
            non_target_tags=bag.non_target_tags | (bag.tags - labels),
            confirmed_events=tuple(
                replace(event, label=name)
                for event in bag.confirmed_events
                for name in (event.label, *hierarchy.get_ancestors(event.label))
                if name in bag_labels
            ),
        )

    return [relabel_bag(bag) for bag in bags]


def build_taxonomy(hierarchy: Hierarchy, bags: Sequence[Bag]) -> LabelTaxonomy:
    """Return the trainable parents and wholes of `bags`, the result of `select_labels`."""
    labels = collect_tags(bags)
    labels_by_parent = _find_parents(hierarchy, bags, labels)
    parts_by_whole = {
        label: parts
        for label in sorted(labels)
        if (parts := hierarchy.find_general_concepts(label, labels))
    }
    used_parts = {part for parts in parts_by_whole.values() for part in parts}
    unused_wholes = {
        whole
        for whole, parts in hierarchy.parts.items()
        if labels.intersection(parts) - used_parts
        or (parts and whole in labels and whole not in parts_by_whole)
    }
    if unused_wholes:
        logger.warning(
            "a whole is checked only if it and its parts are tags without subclasses; skipped: %s",
            format_truncated_list(sorted(unused_wholes)),
        )
    if hierarchy.links and not (labels_by_parent or parts_by_whole):
        logger.warning("no event will be reported as unknown: no label has a parent or parts")
    return LabelTaxonomy(hierarchy, labels_by_parent, parts_by_whole)


def _find_parents(
    hierarchy: Hierarchy, bags: Sequence[Bag], labels: set[str]
) -> dict[str, list[str]]:
    """Return the labels below each parent class that gets a detector."""
    tags = labels | {tag for bag in bags for tag in _get_specific_non_target_tags(bag, hierarchy)}
    tags_by_concept: dict[str, set[str]] = {}
    for tag in tags:
        for concept in (tag, *hierarchy.get_ancestors(tag)):
            tags_by_concept.setdefault(concept, set()).add(tag)
    parents = {name for name in tags_by_concept.keys() - labels if tags_by_concept[name] & labels}
    # An ancestor that covers the same tags as one of its subclasses would be the same detector.
    redundant_parents = {
        ancestor
        for parent in parents
        for ancestor in hierarchy.get_ancestors(parent)
        if tags_by_concept[ancestor] == tags_by_concept[parent]
    }
    return {
        parent: sorted(tags_by_concept[parent] & labels)
        for parent in sorted(parents - redundant_parents)
    }


def _collect_ancestors(concepts: Iterable[str], hierarchy: Hierarchy) -> set[str]:
    return {ancestor for concept in concepts for ancestor in hierarchy.get_ancestors(concept)}


def _get_specific_non_target_tags(bag: Bag, hierarchy: Hierarchy) -> set[str]:
    """Return the non-target tags of `bag` that are not ancestors of any of its other tags."""
    return set(bag.non_target_tags) - _collect_ancestors(bag.tags | bag.non_target_tags, hierarchy)


def _build_hierarchy(links: Iterable[Link]) -> Hierarchy:
    return Hierarchy(link for link in links if link.parent)


def _add_subclasses(spec: HierarchySpec, links: Iterable[Link]) -> HierarchySpec:
    """Add those `links` whose child is not in `spec`, and whose parent already has subclasses."""
    names = {casefold_label(name) for link in spec.links for name in (link.child, link.parent)}
    parents = {casefold_label(link.parent) for link in spec.links if link.relation == "kind"}
    new_links = [
        link
        for link in links
        if casefold_label(link.child) not in names and casefold_label(link.parent) in parents
    ]
    for link in new_links:
        logger.info('Added "%s" as a subclass of %s.', link.child, link.parent)
    return replace(spec, links=spec.links + new_links)


def _rename_tags(bag: Bag, new_names: Mapping[str, str]) -> Bag:
    def rename_events(events: tuple[Event, ...]) -> tuple[Event, ...]:
        return tuple(replace(e, label=new_names.get(e.label, e.label)) for e in events)

    return replace(
        bag,
        tags=frozenset(new_names[tag] for tag in bag.tags),
        events=bag.events and rename_events(bag.events),
        confirmed_events=rename_events(bag.confirmed_events),
        negative_events=rename_events(bag.negative_events),
    )


def _validate_links(links: Sequence[Link], tags: set[str], *, user_written: bool) -> None:
    """Raise on a probable typo, or if no tag is linked.

    Concepts without tags are allowed, and tags that are not concepts only cause a warning.
    """
    children = {link.child for link in links}
    child_counts = Counter(link.parent for link in links)
    concepts = (children | child_counts.keys()) - {""}
    remedy_template = (
        'Correct it or, if both are intended, add a row with the child "{}" and no parent.'
    )
    for tag, concept in _find_similar_pairs(tags - concepts, concepts - tags):
        if user_written or len(tag) >= MIN_ONTOLOGY_TYPO_LENGTH:
            raise EarmarkError(
                f'the tag "{tag}" is not in the hierarchy, which has "{concept}". '
                + (remedy_template.format(tag) if user_written else "Correct the tag.")
            )
    if user_written:
        parents = {name for name in concepts if child_counts[name]}
        single_use_parents = {name for name in parents - children - tags if child_counts[name] == 1}
        for parent, similar_name in _find_similar_pairs(single_use_parents, parents | tags):
            if len(parent) >= MIN_PARENT_TYPO_LENGTH:
                raise EarmarkError(
                    f'the hierarchy has the parent "{parent}" once, and also "{similar_name}". '
                    + remedy_template.format(parent)
                )
    if not any(link.parent and (link.child in tags or link.parent in tags) for link in links):
        raise EarmarkError(
            f"the hierarchy links none of the tags: {format_truncated_list(sorted(tags))}"
        )
    if unlisted_tags := sorted(tags - concepts):
        logger.warning(
            "tags that are not in the hierarchy (%d): %s",
            len(unlisted_tags),
            format_truncated_list(unlisted_tags),
        )


def _find_similar_pairs(names: set[str], candidates: set[str]) -> Iterator[tuple[str, str]]:
    """Yield (name, candidate) pairs that differ by punctuation and at most one letter.

    The letter may be inserted, deleted, substituted or moved (symmetric deletion search).
    """
    if not names:
        return
    names_by_key: dict[tuple[str, str], list[str]] = {}
    for name in sorted(names):
        for key in _make_deletion_keys(name):
            names_by_key.setdefault(key, []).append(name)
    for candidate in sorted(candidates):
        for key in _make_deletion_keys(candidate):
            yield from (
                (name, candidate) for name in names_by_key.get(key, ()) if name != candidate
            )


def _make_deletion_keys(name: str) -> list[tuple[str, str]]:
    """Return the normalized `name` and its one-character deletions, each paired with its digits.

    The digits must match exactly: "type1" is not a typo for "type2".
    """
    characters = normalize_column_name(name)[:MAX_COMPARED_LENGTH]
    variants = [characters]
    if len(characters) > 2:
        variants += [characters[:i] + characters[i + 1 :] for i in range(len(characters))]
    digits = re.sub(r"\D", "", name)
    return [(variant, digits) for variant in variants]
