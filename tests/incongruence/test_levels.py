import numpy as np

from earmark import Hierarchy
from earmark.incongruence import Verdict, compare, verdicts


def test_compare_matches_manual_calculation_of_paper_example():
    """The three items are a known subclass, a novel subclass, and all parts without the whole."""
    parts = [(part, "dog", "part") for part in ("head", "legs", "tail")]
    subclasses = [(breed, "dog") for breed in ("afghan", "beagle", "collie")]
    levels = compare(
        Hierarchy(parts + subclasses),
        {"dog": [0.9, 0.9, 0.1], "head": [1, 1, 0.9], "legs": [1, 1, 1], "tail": [0.9, 0.9, 0.9]}
        | {"afghan": [0.2, 0.05, 0], "beagle": [0.9, 0.05, 0], "collie": [0, 0, 0.1]},
    )
    np.testing.assert_allclose(levels["dog"].new_kind, [-0.1, 0.8, 0], atol=1e-9)
    np.testing.assert_allclose(levels["dog"].new_whole, [0, 0, 0.71], atol=1e-9)
    assert levels["beagle"].from_general is levels["beagle"].from_specific is None
    assert levels["head"].from_specific is None


def test_compare_handles_depth_multiple_parents_and_single_subclass():
    links = [
        ("wren", "bird"),
        ("wren", "songbird"),
        ("bird", "animal"),
        ("wren", "animal"),
        ("frog", "amphibian"),
        ("amphibian", "animal"),
    ]
    levels = compare(
        Hierarchy(links),
        {"animal": 1, "bird": 0.5, "songbird": 0.4, "wren": 0.3, "frog": 0.2, "car": 1},
    )
    assert levels["animal"].from_specific == 0.5 + 0.2  # "bird" already includes "wren"
    assert levels["bird"].from_specific == 0.3
    assert levels["wren"].from_general == 0.5 * 0.4
    assert levels["car"].new_kind is levels["car"].new_whole is None


def test_verdicts_cover_all_four_cases():
    actual = verdicts([0.1, 0.9, 0.1, 0.9], [-1, -1, 2, 2], thresholds=(0.5, 0))
    assert list(actual) == [Verdict.NOISE, Verdict.INCONGRUENT, Verdict.INCONSISTENT, Verdict.KNOWN]
