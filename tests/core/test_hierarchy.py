import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark import EarmarkError, Hierarchy


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ([("a", "a")], "cycle: a > a"),
        ([("a", "b"), ("b", "c"), ("c", "a")], "cycle"),
        ([("a", "b"), ("a", "b", "part")], "cycle"),
        ([("a", "b"), ("b", "a", "part")], "cycle"),
        ([("a", "b", "invalid")], "Try: kind, part"),
    ],
)
def test_hierarchy_rejects_cycles_and_unknown_relations(links, message):
    with pytest.raises(EarmarkError, match=message):
        Hierarchy(links)


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(1, 7))), st.sets(st.integers(0, 14)))
def test_find_nearest_specific_returns_maximal_descendants(parents_and_offsets, candidates):
    edges = [(parent, parent + offset) for parent, offset in parents_and_offsets]
    hierarchy = Hierarchy((str(child), str(parent)) for parent, child in edges)
    is_ancestor = np.zeros((15, 15), bool)
    for edge in edges:
        is_ancestor[edge] = True
    for _ in range(4):  # the transitive closure, by repeated squaring
        is_ancestor |= is_ancestor @ is_ancestor
    descendants = [node for node in candidates if is_ancestor[0, node]]
    expected = {str(node) for node in descendants if not is_ancestor[descendants, node].any()}
    assert set(hierarchy.find_specific_concepts("0", set(map(str, candidates)))) == expected
