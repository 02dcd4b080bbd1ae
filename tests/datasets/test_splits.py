import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from earmark.datasets.splits import (
    assign_stratified_group_folds,
    select_validation_groups,
    select_validation_set,
)


@given(st.integers(0, 999), st.integers(2, 60))
def test_validation_set_leaves_enough_of_each_stratum_for_training(seed, bag_count):
    rng = np.random.default_rng(seed)
    tag_matrix = rng.random((bag_count, 6)) < rng.random(6)
    is_validation = select_validation_set(tag_matrix, rng)
    for stratum in np.hstack([tag_matrix, ~tag_matrix]).T:
        assert stratum[~is_validation].sum() >= max(stratum.sum() / 2, min(stratum.sum(), 2))


def test_validation_set_has_one_fifth_of_each_label():
    tag_matrix = np.eye(5, dtype=bool).repeat(10, axis=0)
    is_validation = select_validation_set(tag_matrix, np.random.default_rng(0))
    assert list(tag_matrix[is_validation].sum(axis=0)) == [2] * 5


@given(st.integers(0, 1000), st.integers(2, 5))
def test_folds_balance_every_label(seed, fold_count):
    rng = np.random.default_rng(seed)
    tag_matrix = np.eye(6, dtype=bool)[rng.integers(6, size=100)]
    folds = assign_stratified_group_folds(tag_matrix, np.arange(100), fold_count, rng)
    counts = np.array([tag_matrix[folds == fold].sum(axis=0) for fold in range(fold_count)])
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(np.bincount(folds)) <= 6


@given(st.integers(0, 999))
def test_validation_groups_are_intact_and_eligible(seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.arange(120) % 60)
    tag_matrix = np.eye(2, dtype=bool)[groups % 2]
    is_eligible = np.ones(120, bool)
    is_eligible[np.unique(groups, return_index=True)[1][:10]] = False  # one bag of groups 0 to 9
    is_validation = select_validation_groups(tag_matrix, groups, rng, is_eligible)
    assert set(groups[is_validation]).isdisjoint(groups[~is_validation])
    assert groups[is_validation].min() >= 10
    assert list(tag_matrix[is_validation].sum(axis=0)) == [10, 10]
