"""Interprets ground-truth labels under the evaluated model's hierarchy, as training does."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from earmark.core.annotations import Bag
from earmark.core.hierarchy import UNKNOWN_PREFIX, Hierarchy
from earmark.datasets.taxonomy import LabelTaxonomy
from earmark.storage.run import RunSettings
from earmark.utils.text import casefold_label


class GroundTruthResolver:
    """Resolves labels in the largest hierarchy of `runs`. All stored names are casefolded.

    `novel_labels` are labels outside the hierarchy that the model should report as unknown.
    """

    def __init__(self, runs: Sequence[RunSettings], novel_labels: Iterable[str] = ()) -> None:
        self._novel_labels = set(map(casefold_label, novel_labels))
        run = max(runs, key=lambda run: len(run.links))
        self.known_labels = set(map(casefold_label, run.known_labels))
        self._hierarchy = Hierarchy(
            (casefold_label(link.child), casefold_label(link.parent), link.relation)
            for link in run.links
        )
        labels_by_parent: dict[str, list[str]] = {}
        for label in self.known_labels:
            for parent in self._hierarchy.get_ancestors(label):
                labels_by_parent.setdefault(parent, []).append(label)
        self.parents = set(labels_by_parent)
        self._taxonomy = LabelTaxonomy(self._hierarchy, labels_by_parent)
        self._concepts = set(self._hierarchy.concepts)

    def get_implied_concepts(self, labels: set[str]) -> set[str]:
        """Return the superclasses and parts of the casefolded `labels`."""
        return {name for label in labels for name in self._hierarchy.get_implied_concepts(label)}

    def add_implied_tags(self, bag: Bag) -> Bag:
        """Return `bag` with the known labels that its tags imply, such as a whole's parts."""
        tags = set(map(casefold_label, bag.tags))
        implied_labels = self.get_implied_concepts(tags) & self.known_labels
        return replace(bag, tags=bag.tags | (implied_labels - tags))

    def get_uncertain_labels(self, bag: Bag) -> set[str]:
        """Return the labels that `bag` may contain because it is tagged with their parent."""
        tags = frozenset(map(casefold_label, bag.tags))
        return self._taxonomy.get_uncertain_labels(
            Bag(bag.recording, tags & self.known_labels, non_target_tags=tags - self.known_labels)
        )

    def is_novel(self, label: str) -> bool:
        """Return whether the model should report `label` as unknown.

        That holds for an unlearned subclass of one of the model's parents, for `unknown <parent>`,
        and for `novel_labels`.
        """
        label = casefold_label(label)
        if label in self.known_labels or label in self.parents:
            return False
        if label.startswith(UNKNOWN_PREFIX) or label in self._novel_labels:
            return True
        ancestors = self._hierarchy.get_ancestors(label)
        return self.known_labels.isdisjoint(ancestors) and not self.parents.isdisjoint(ancestors)

    def is_unclassified(self, label: str) -> bool:
        """Return whether nothing says if `label` is a novel subclass or an unrelated sound."""
        key = casefold_label(label)
        return not (key in self._concepts or key in self.known_labels or self.is_novel(key))
