from collections import Counter

import numpy as np

from earmark.core.annotations import Bag
from earmark.core.recording import Recording, Waveform
from earmark.datasets.subsampling import subsample_by_duration


def test_subsample_keeps_rare_tags_and_empty_recordings():
    one_minute = Waveform(np.zeros((6000, 1)), 100)
    rare, common, empty = frozenset({"rare"}), frozenset({"common"}), frozenset()
    tag_sets = [rare] * 3 + [common] * 200 + [empty] * 50
    bags = [Bag(Recording(str(index), one_minute), tags) for index, tags in enumerate(tag_sets)]
    selected_bags, total_s = subsample_by_duration(bags, max_hours=23 / 60, seed=0, mapper=map)
    assert total_s == 23 * 60
    assert Counter(bag.tags for bag in selected_bags) == {rare: 3, common: 10, empty: 10}
