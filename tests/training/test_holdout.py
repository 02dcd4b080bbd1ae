import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.datasets.splits import select_validation_set
from earmark.training.folds import select_fold_groups
from earmark.training.holdout import select_holdout, split_by_group
from tests.training.factories import create_dataset


def split_dataset(dataset, rng=None):
    duplicate_groups = np.arange(len(dataset.bags))
    return select_holdout(dataset, dataset.bags, duplicate_groups, rng or np.random.default_rng(0))


def test_one_of_five_equal_sites_is_held_out():
    sites = np.arange(100) // 20
    holdout = split_dataset(create_dataset(["a", "b", "ab", ""] * 25, site=sites))
    assert sorted(np.bincount(sites, holdout.is_validation)) == [0, 0, 0, 0, 20]
    assert (holdout.groups.count, holdout.groups.retained_count) == (1, 0)


def test_dominant_site_is_trained_on():
    sites = np.repeat([0, 1, 2], [80, 12, 8])
    holdout = split_dataset(create_dataset(["a", "b", "ab", ""] * 25, site=sites))
    assert list(np.bincount(sites, holdout.is_validation)) == [0, 12, 8]


def test_label_of_one_site_is_learnable_and_validated_by_recording():
    tag_lists = [[f"r{i // 25}" if i % 25 < 5 else "ab"[i % 2]] for i in range(100)]
    dataset = create_dataset(tag_lists, site=np.arange(100) // 25)
    holdout, tag_matrix = split_dataset(dataset), dataset.build_tag_matrix(dataset.bags)
    assert list(tag_matrix[holdout.groups.is_member].sum(axis=0)) == [10, 10, 0, 0, 0, 0]
    assert list(tag_matrix[holdout.is_validation].sum(axis=0)) == [10, 10, 1, 1, 1, 1]
    assert (holdout.groups.count, holdout.groups.retained_count) == (1, 4)


@pytest.mark.parametrize(
    "sites",
    [np.arange(100) % 10, np.arange(100) > 95, np.arange(100) < 50],
    ids=["equal to the labels", "too small", "too large"],
)
def test_unusable_grouping_changes_neither_split_nor_random_stream(sites):
    dataset = create_dataset([str(i % 10) for i in range(100)], site=sites)
    rng, expected_rng = np.random.default_rng(5), np.random.default_rng(5)
    holdout = split_dataset(dataset, rng)
    expected = select_validation_set(dataset.build_tag_matrix(dataset.bags), expected_rng)
    assert holdout.groups is None
    assert list(holdout.is_validation) == list(expected)
    assert rng.random() == expected_rng.random()


def test_next_grouping_replaces_an_unusable_one():
    dataset = create_dataset("ab" * 50, site=np.arange(100) % 2, recordist=np.arange(100) // 10)
    assert split_dataset(dataset).groups.description == "recordist"


@given(st.integers(0, 9999))
def test_split_keeps_labels_learnable_and_duplicates_together(seed):
    rng = np.random.default_rng(seed)
    tag_matrix = rng.random((80, 5)) < rng.random(5) ** 2
    sites = rng.choice(10, 80, p=rng.dirichlet(np.full(10, 3)))
    sites = np.unique(sites, return_inverse=True)[1]
    duplicate_groups = np.append(np.arange(76), rng.integers(76, size=4))
    is_eligible = rng.random(80) < 0.95
    holdout = split_by_group(tag_matrix, sites, duplicate_groups, is_eligible, rng, "site")
    if holdout:
        is_validation = holdout.is_validation
        assert (2 * tag_matrix[is_validation].sum(axis=0) <= tag_matrix.sum(axis=0)).all()
        assert list(is_validation[76:]) == list(is_validation[duplicate_groups[76:]])
        assert is_eligible[is_validation].all()
        is_at_held_out_site = np.isin(sites, sites[holdout.groups.is_member])
        assert (is_at_held_out_site & ~is_validation).sum() == holdout.groups.retained_count


def test_folds_split_only_the_label_of_one_site_by_recording():
    sites = np.arange(40) // 10
    dataset = create_dataset(["r", "r", *"ab" * 19], site=sites)
    groups = select_fold_groups(dataset, dataset.bags, np.arange(40), 4, seed=0)
    assert list(groups) == [0, 1, *(sites[2:] + 2)]


@pytest.mark.parametrize("sites", [np.arange(40) // 20, np.arange(40).clip(min=36)])
def test_folds_ignore_too_few_or_unequal_sites(sites):
    dataset = create_dataset("ab" * 20, site=sites)
    groups = select_fold_groups(dataset, dataset.bags, np.arange(40), 4, seed=0)
    assert list(groups) == list(range(40))
