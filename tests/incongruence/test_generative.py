import math

import numpy as np
import pytest

from earmark.incongruence import Grammar


def test_log_ratios_match_manual_calculation():
    """Each unigram probability is 5/11, and each context has a count of 4 or 0."""
    grammar = Grammar(["ab"] * 4)
    np.testing.assert_allclose(grammar.compute_bigram_probabilities("ab"), [(4 + 5 / 11) / 5] * 2)
    np.testing.assert_allclose(grammar.log_ratios("ba"), [math.log(1 / 5), 0], atol=1e-12)
    assert grammar.log_q("ba", -7) - grammar.log_qg("ba", -7) == pytest.approx(math.log(1 / 5))
    assert grammar.log_qg("ab", -7) == pytest.approx(-7 + 2 * math.log(5 / 11))


def test_known_parts_in_unseen_order_are_incongruent():
    grammar = Grammar(["abc", "abd"] * 30)
    assert grammar.log_ratios("abd").min() > 0
    assert grammar.log_ratios("acb").argmin() == 1
    assert grammar.log_ratios("acb").min() < -4


def test_bigram_probabilities_sum_to_one():
    grammar = Grammar(["abc", "abd"] * 30)
    probabilities = [grammar.compute_bigram_probabilities(f"a{part}")[1] for part in "abcd?"]
    assert sum(probabilities) == pytest.approx(1)
