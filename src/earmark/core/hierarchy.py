"""The class hierarchy: the partial order of Weinshall et al. 2008, section 2."""

from collections.abc import Container, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from earmark.utils.errors import EarmarkError, check_choices

RELATIONS = ("kind", "part")
UNKNOWN_PREFIX = "unknown "  # followed by a parent's name, the label of an incongruent event

_Graph = Mapping[str, list[str]]


class Link(NamedTuple):
    """`child` is a subclass ("kind") or a component ("part") of `parent`."""

    child: str
    parent: str
    relation: str = "kind"


class Hierarchy:
    """A directed acyclic graph of concepts, each with any number of parents.

    A subclass is more specific than its parent: every beagle is a dog. A part is more general than
    its whole: every dog has a head, and so do other animals.

    Args:
        links: Tuples of (child, parent) or (child, parent, relation).

    Attributes:
        links: The distinct links, in the given order.
        concepts: All names, in order of first appearance.
        subclasses, superclasses, parts: The direct neighbours of each concept by one relation.
        more_specific, more_general: The direct neighbours of each concept in the partial order.
    """

    def __init__(self, links: Iterable[tuple[str, ...]]) -> None:
        self.links = tuple(dict.fromkeys(Link(*link) for link in links))
        check_choices((link.relation for link in self.links), RELATIONS, "relation")
        self.concepts = tuple(
            dict.fromkeys(name for link in self.links for name in (link.child, link.parent))
        )

        def create_graph() -> dict[str, list[str]]:
            return {concept: [] for concept in self.concepts}

        self.subclasses, self.superclasses = create_graph(), create_graph()
        self.more_specific, self.more_general = create_graph(), create_graph()
        self.parts, children = create_graph(), create_graph()
        for child, parent, relation in self.links:
            children[parent].append(child)
            if relation == "kind":
                self.subclasses[parent].append(child)
                self.superclasses[child].append(parent)
                specific, general = child, parent
            else:
                self.parts[parent].append(child)
                specific, general = parent, child
            self.more_specific[general].append(specific)
            self.more_general[specific].append(general)
        _check_no_cycles(children)
        _check_no_cycles(self.more_specific)

    def __repr__(self) -> str:
        return f"Hierarchy({list(map(tuple, self.links))})"

    def get_ancestors(self, concept: str) -> list[str]:
        """Return all direct and indirect superclasses of `concept`, nearest first."""
        return list(_find_reachable_nodes(self.superclasses, [concept]))

    def get_implied_concepts(self, concept: str) -> list[str]:
        """Return the concepts that `concept` implies: its superclasses and parts, transitively."""
        return list(_find_reachable_nodes(self.more_general, [concept]))

    def find_specific_concepts(self, concept: str, candidates: Container[str]) -> list[str]:
        """Return the nearest of `candidates` that are more specific than `concept`."""
        return _find_nearest_nodes(self.more_specific, concept, candidates)

    def find_general_concepts(self, concept: str, candidates: Container[str]) -> list[str]:
        """Return the nearest of `candidates` that are more general than `concept`."""
        return _find_nearest_nodes(self.more_general, concept, candidates)


def _check_no_cycles(graph: _Graph) -> None:
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = " > ".join(error.args[1])
        raise EarmarkError(f"the hierarchy has a cycle: {cycle}") from None


def _find_nearest_nodes(graph: _Graph, start: str, candidates: Container[str]) -> list[str]:
    """Return the `candidates` reachable from `start`, except those reachable from another one."""
    matches = [
        node for node in _find_reachable_nodes(graph, [start], candidates) if node in candidates
    ]
    redundant = _find_reachable_nodes(graph, matches)
    return [node for node in matches if node not in redundant]


def _find_reachable_nodes(
    graph: _Graph, starts: Iterable[str], terminals: Container[str] = ()
) -> dict[str, None]:
    """Return the nodes reachable from `starts`, breadth-first, without expanding `terminals`."""
    visited: dict[str, None] = {}
    queue = [node for start in starts for node in graph.get(start, ())]
    for node in queue:
        if node not in visited:
            visited[node] = None
            queue.extend(() if node in terminals else graph[node])
    return visited
