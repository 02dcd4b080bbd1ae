import math

import numpy as np
import pytest

from earmark.incongruence import Context


def test_out_of_place_flags_unlikely_label_but_not_rare_label():
    labels = "car", "horn", "elephant", "lion", "rare"
    car, horn, elephant, lion, rare = np.eye(5, dtype=bool)
    context = Context.learn([car | horn] * 100 + [elephant | lion] * 100 + [rare], labels)
    # The count under independence, scaled by the total observed over the total expected count.
    expected_count = 100**2 / 201 * 200 / (6 * 100**2 / 201 + 400 / 201)
    ratio = context.ratios(["car", "horn", "elephant"])["elephant"]
    assert ratio == pytest.approx(-math.log(0.05) / expected_count, rel=1e-3)
    assert context.out_of_place(["car", "horn", "elephant"]) == {"elephant"}
    assert context.out_of_place(["elephant", "lion"]) == set()
    assert context.out_of_place(["car", "rare"]) == set()


def test_independent_label_does_not_mask_unlikely_pair():
    tagged = np.array([[1, 0, 1], [1, 0, 0], [0, 1, 1], [0, 1, 0]]).repeat(50, 0)
    assert Context.learn(tagged, "abc").out_of_place("abc") == {"a", "b"}


def test_single_label_examples_give_no_unlikely_pairs():
    assert Context.learn(np.eye(3).repeat(500, 0), "abc").out_of_place("ab") == set()
