"""The folds of a cross-validation, and the part of a dataset that each fold's model trains on."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from earmark.core.recording import Recording
from earmark.datasets.duplicates import connect_groups
from earmark.datasets.splits import assign_stratified_group_folds
from earmark.datasets.taxonomy import build_taxonomy, select_labels
from earmark.training.dataset import TrainingDataset
from earmark.utils.errors import EarmarkError
from earmark.utils.text import format_truncated_list
from earmark.utils.types import BoolArray, IntArray

logger = logging.getLogger("earmark")

# An inferred grouping is not used beyond these limits.
MAX_INDIVIDUAL_FRACTION = 0.5  # of the recordings have a label that occurs in only one group
MIN_RELATIVE_FOLD_SIZE = 1 / 3  # the smallest fold's size, divided by the mean size


@dataclass(frozen=True)
class Folds:
    """Fold numbers, counted from 1.

    Attributes:
        tagged: The fold of each readable recording in the dataset's `bags`.
        background: For each background recording that duplicates one of those, that one's fold.
    """

    tagged: Mapping[Recording, int]
    background: Mapping[Recording, int]


def select_fold_groups(
    dataset: TrainingDataset,
    recordings: Collection[Recording],
    duplicate_groups: IntArray,
    fold_count: int,
    seed: int,
) -> IntArray:
    """Return the groups of the first grouping that gives balanced folds, or `duplicate_groups`.

    The recordings of a label that occurs in only one group are split individually.
    """
    tag_matrix = dataset.build_tag_matrix(recordings)
    for grouping in dataset.groupings:
        groups = connect_groups(grouping.get_group_indices(recordings), duplicate_groups)
        is_confined = np.array([len(set(groups[column])) == 1 for column in tag_matrix.T])
        is_individual = tag_matrix[:, is_confined].any(axis=1)
        keys = np.where(is_individual, -1 - duplicate_groups, groups)
        groups = connect_groups(keys, duplicate_groups)
        if is_individual.mean() > MAX_INDIVIDUAL_FRACTION or groups.max() + 1 < fold_count:
            continue
        fold_indices = split_into_folds(tag_matrix, groups, fold_count, seed)
        fold_fractions = np.bincount(fold_indices, minlength=fold_count) / len(groups)
        if fold_fractions.min() * fold_count < MIN_RELATIVE_FOLD_SIZE:
            continue
        logger.info("Folds by %s.", grouping.description)
        if is_confined.any():
            logger.info(
                "Tags that occur in only one group are split by recording: %s",
                format_truncated_list(list(compress(dataset.labels, is_confined))),
            )
        return groups
    logger.info("Folds by recording.")
    return duplicate_groups


def split_into_folds(
    tag_matrix: BoolArray, groups: IntArray, fold_count: int, seed: int
) -> IntArray:
    """Return each recording's fold, counted from 0."""
    group_count = len(set(groups))
    if group_count < fold_count:
        raise EarmarkError(
            f"{fold_count} folds require at least {fold_count} recordings or groups, "
            f"but there are only {group_count}. Groups that share a duplicate count as one."
        )
    rng = np.random.default_rng(seed)
    return assign_stratified_group_folds(tag_matrix, groups, fold_count, rng)


def assign_folds(
    tagged: Sequence[Recording],
    background: Sequence[Recording],
    duplicate_groups: IntArray,
    fold_indices: IntArray,
) -> Folds:
    """`fold_indices` covers `tagged`, and `duplicate_groups` covers `tagged` and `background`."""
    tagged_groups, background_groups = np.split(duplicate_groups, [len(tagged)])
    fold_numbers = (fold_indices + 1).tolist()
    fold_by_group = dict(zip(tagged_groups, fold_numbers, strict=True))
    return Folds(
        tagged=dict(zip(tagged, fold_numbers, strict=True)),
        background={
            recording: fold_by_group[group]
            for recording, group in zip(background, background_groups, strict=True)
            if group in fold_by_group
        },
    )


def remove_single_fold_labels(
    dataset: TrainingDataset, tag_matrix: BoolArray, fold_indices: IntArray
) -> TrainingDataset:
    """Remove the labels that occur in only one fold, whose model has no training examples."""
    labels_in_folds = [tag_matrix[fold_indices == fold].any(axis=0) for fold in set(fold_indices)]
    is_kept = np.sum(labels_in_folds, axis=0) > 1
    if not is_kept.any():
        raise EarmarkError("cannot cross-validate: no tag occurs in more than one fold")
    if is_kept.all():
        return dataset
    removed_labels = list(compress(dataset.labels, ~is_kept))
    logger.warning(
        "skipped tags that occur in only one fold (%d): %s",
        len(removed_labels),
        format_truncated_list(removed_labels),
    )
    hierarchy, kept_labels = dataset.taxonomy.hierarchy, list(compress(dataset.labels, is_kept))
    bags = select_labels(list(dataset.bags.values()), hierarchy, kept_labels)
    return replace(
        dataset, bags={bag.recording: bag for bag in bags}, taxonomy=build_taxonomy(hierarchy, bags)
    )


def select_training_set(dataset: TrainingDataset, folds: Folds, test_fold: int) -> TrainingDataset:
    """Return the readable part of `dataset` without the audio of `test_fold`."""
    bags = {r: dataset.bags[r] for r, fold in folds.tagged.items() if fold != test_fold}
    background = [r for r in dataset.background if folds.background.get(r) != test_fold]
    duration_s = dataset.duration_s * len(bags) / len(folds.tagged)
    return replace(dataset, bags=bags, background=background, duration_s=duration_s)
