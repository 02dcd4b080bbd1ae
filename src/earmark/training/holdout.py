"""Selects the validation set: whole sites, recordists or sources if possible, else recordings."""

import copy
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from earmark.core.recording import Recording
from earmark.datasets.splits import (
    VALIDATION_FRACTION,
    compute_stratum_limits,
    fill_strata,
    select_validation_groups,
)
from earmark.training.dataset import TrainingDataset
from earmark.utils.types import BoolArray, IntArray

# Whole groups make up this fraction of the recordings, or the grouping is not used.
MIN_HELD_OUT_FRACTION, MAX_HELD_OUT_FRACTION = VALIDATION_FRACTION / 2, 2 * VALIDATION_FRACTION
MIN_VALIDATED_TAG_FRACTION = 0.5  # otherwise the groups mostly coincide with the labels
GROUP_QUOTA_FRACTION = 0.75  # of a stratum's quota suffices, since the last group overshoots it
MAX_RETAINED_FRACTION = 0.25  # of a held-out group, because training needs those recordings


@dataclass(frozen=True, eq=False)
class GroupHoldout:
    """The groups in a validation set.

    Attributes:
        description: That of the `Grouping`.
        is_member: Shape (recordings,): the validation recordings of the held-out groups. The
            others were added one by one, for labels that those groups cannot validate.
        count: The number of held-out groups.
        total_count: The number of all groups.
        retained_count: Their recordings that are trained on, such as a rare label's only examples.
    """

    description: str
    is_member: BoolArray
    count: int
    total_count: int
    retained_count: int


@dataclass(frozen=True, eq=False)
class Holdout:
    """A split of the tagged recordings.

    Attributes:
        is_validation: Shape (recordings,): the mask of the validation set.
        groups: None if single recordings are held out.
    """

    is_validation: BoolArray
    groups: GroupHoldout | None = None


def select_holdout(
    dataset: TrainingDataset,
    recordings: Collection[Recording],
    duplicate_groups: IntArray,
    rng: np.random.Generator,
) -> Holdout:
    """Split `recordings`, which are keys of `dataset.bags`, by the first grouping that allows it.

    `recordings` may be empty. Recordings with equal `duplicate_groups` are never separated.
    """
    if not recordings:
        return Holdout(np.zeros(0, bool))
    tag_matrix = dataset.build_tag_matrix(recordings)
    is_eligible = np.array([dataset.can_hold_out(dataset.bags[r]) for r in recordings])
    for grouping in dataset.groupings:
        groups = grouping.get_group_indices(recordings)
        # With a copy of `rng`, a grouping that is not used has no effect on the model.
        if holdout := split_by_group(
            tag_matrix,
            groups,
            duplicate_groups,
            is_eligible,
            copy.deepcopy(rng),
            grouping.description,
        ):
            return holdout
    return Holdout(select_validation_groups(tag_matrix, duplicate_groups, rng, is_eligible))


def split_by_group(
    tag_matrix: BoolArray,
    groups: IntArray,
    duplicate_groups: IntArray,
    is_eligible: BoolArray,
    rng: np.random.Generator,
    description: str,
) -> Holdout | None:
    """Hold out whole `groups`, or return None if they are too few or too unequal for that.

    The strata are those of `select_validation_set`, and the recordings with and without any tag.
    Training keeps at least half of each.
    """
    label_count = tag_matrix.shape[1]
    columns = np.column_stack([tag_matrix, tag_matrix.any(axis=1)])
    is_eligible = _is_true_for_all_duplicates(is_eligible, duplicate_groups)
    strata = np.hstack([columns, ~columns]) & is_eligible[:, None]
    sizes = strata.sum(axis=0)
    quotas, capacities = compute_stratum_limits(sizes)

    # A recording stays in training if its group has most of one of its strata.
    exceeds_capacity = _sum_by_group(strata, groups) > capacities
    is_free = is_eligible & ~(strata & exceeds_capacity[groups]).any(axis=1)
    first_duplicates = np.unique(duplicate_groups, return_index=True)[1][duplicate_groups]
    is_free &= groups == groups[first_duplicates]
    is_free = _is_true_for_all_duplicates(is_free, duplicate_groups)
    free_fractions = _sum_by_group(is_free, groups) / np.bincount(groups)
    is_free &= free_fractions[groups] >= 1 - MAX_RETAINED_FRACTION

    eligible_count = is_eligible.sum()
    is_group_selected = fill_strata(
        _sum_by_group(np.column_stack([strata, is_eligible]) & is_free[:, None], groups),
        np.append(sizes, eligible_count),
        np.append(np.ceil(GROUP_QUOTA_FRACTION * quotas).astype(int), 0),
        np.append(capacities, int(MAX_HELD_OUT_FRACTION * eligible_count)),
        rng,
    )
    is_member = is_group_selected[groups] & is_free

    member_counts = strata[is_member].sum(axis=0)
    is_validated = member_counts.reshape(2, -1)[:, :label_count].all(axis=0)
    tag_counts = sizes[:label_count]
    if (
        is_member.sum() < MIN_HELD_OUT_FRACTION * eligible_count
        or tag_counts[is_validated].sum() <= MIN_VALIDATED_TAG_FRACTION * tag_counts.sum()
    ):
        return None

    is_added = fill_strata(
        _sum_by_group(strata & ~is_member[:, None], duplicate_groups),
        sizes,
        np.where(member_counts, 0, quotas),
        capacities - member_counts,
        rng,
    )[duplicate_groups]
    is_validation = is_member | is_added
    held_out = GroupHoldout(
        description,
        is_member,
        count=int(is_group_selected.sum()),
        total_count=len(is_group_selected),
        retained_count=int((is_group_selected[groups] & ~is_validation).sum()),
    )
    return Holdout(is_validation, held_out)


def _sum_by_group(values: BoolArray, groups: IntArray) -> IntArray:
    sums = np.zeros((groups.max() + 1, *values.shape[1:]), np.int32)
    np.add.at(sums, groups, values)
    return sums


def _is_true_for_all_duplicates(mask: BoolArray, duplicate_groups: IntArray) -> BoolArray:
    is_true: BoolArray = _sum_by_group(~mask, duplicate_groups)[duplicate_groups] == 0
    return is_true
