"""Stratified multi-label splits, and the groups of recordings that a split must keep together.

A `tag_matrix` has the shape (bags, labels), and is true where a bag is tagged with a label.
"""

import os
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import chain
from pathlib import Path

import numpy as np

from earmark.core.recording import Recording
from earmark.datasets.duplicates import factorize_keys
from earmark.datasets.filename_index import FilenameIndex
from earmark.datasets.sites import SitesInput, create_site_resolver
from earmark.io.strong_labels import is_event_table
from earmark.io.tables import TableRow, normalize_column_name
from earmark.io.tag_formats.base import ColumnsInput, TagTableOptions
from earmark.io.weak_labels import TagTable, open_tag_table
from earmark.storage.records import RecordingResult
from earmark.utils.errors import EarmarkError
from earmark.utils.text import casefold_label
from earmark.utils.types import BoolArray, FloatArray, IntArray

VALIDATION_FRACTION = 0.2
MIN_STRATUM_SIZE = 3  # one bag for validation and two for training
GROUPING_METHODS = ("site", "day", "folder", "prefix", "recorder")


def select_validation_set(tag_matrix: BoolArray, rng: np.random.Generator) -> BoolArray:
    """Return a mask of about `VALIDATION_FRACTION` of the bags, by iterative stratification.

    Each label's positive bags and its negative bags are strata, which are filled smallest first.
    Training keeps at least half of each stratum, and all of a stratum below `MIN_STRATUM_SIZE`.
    """
    strata = np.hstack([tag_matrix, ~tag_matrix])
    sizes = strata.sum(axis=0)
    return fill_strata(strata, sizes, *compute_stratum_limits(sizes), rng)


def compute_stratum_limits(sizes: IntArray) -> tuple[IntArray, IntArray]:
    """Return each stratum's target and maximum number of bags in the validation set."""
    quotas = np.round(sizes * VALIDATION_FRACTION).clip(min=1).astype(int)
    return quotas, np.where(sizes >= MIN_STRATUM_SIZE, sizes // 2, 0)


def fill_strata(
    counts: BoolArray | IntArray,
    sizes: IntArray,
    quotas: IntArray,
    capacities: IntArray,
    rng: np.random.Generator,
) -> BoolArray:
    """Return a mask of items that meets the `quotas` where the `capacities` allow it.

    `counts` has the shape (items, strata): an item's bags in each stratum. The strata are filled
    by ascending `sizes`, with the items that exceed the quotas least.
    """
    is_selected = np.zeros(len(counts), bool)
    for stratum in np.argsort(sizes, kind="stable"):
        candidates = rng.permutation(np.flatnonzero((counts[:, stratum] > 0) & ~is_selected))
        if quotas[stratum] <= 0:
            continue
        excess_counts = (counts[candidates] - quotas.clip(min=0)).clip(min=0).sum(axis=1)
        for item_index in _sort_with_random_ties(candidates, excess_counts):
            if (counts[item_index] <= capacities).all():
                is_selected[item_index] = True
                capacities, quotas = capacities - counts[item_index], quotas - counts[item_index]
                if quotas[stratum] <= 0:
                    break
    return is_selected


def select_validation_groups(
    tag_matrix: BoolArray,
    groups: IntArray,
    rng: np.random.Generator,
    is_eligible: BoolArray | None = None,
) -> BoolArray:
    """Like `select_validation_set`, but keep `groups` intact. A group has all its bags' tags.

    A group with a bag that is false in `is_eligible` is never selected.
    """
    group_tags = np.zeros((groups.max() + 1, tag_matrix.shape[1]), bool)
    np.logical_or.at(group_tags, groups, tag_matrix)
    is_selected = np.ones(len(group_tags), bool)
    if is_eligible is not None:
        is_selected[groups[~is_eligible]] = False
    is_selected[is_selected.nonzero()] = select_validation_set(group_tags[is_selected], rng)
    return is_selected[groups]


def assign_stratified_group_folds(
    tag_matrix: BoolArray, groups: IntArray, fold_count: int, rng: np.random.Generator
) -> IntArray:
    """Return each bag's fold index, keeping `groups` intact and balancing labels and fold sizes.

    Groups are assigned greedily, starting with those that hold the largest fraction of any label.
    Each group is assigned to the fold in which its labels are least represented.
    """
    group_count = groups.max() + 1
    strata = np.column_stack([tag_matrix, np.ones(len(tag_matrix))])  # plus a stratum of all bags
    bag_counts = np.zeros((group_count, strata.shape[1]))
    np.add.at(bag_counts, groups, strata)
    fractions = bag_counts / bag_counts.sum(axis=0).clip(min=1)
    fold_fractions = np.zeros((fold_count, strata.shape[1]))
    group_folds = np.zeros(group_count, int)
    candidates = rng.permutation(len(bag_counts))
    for group in _sort_with_random_ties(candidates, -fractions[candidates].max(axis=1)):
        group_folds[group] = (fold_fractions @ fractions[group]).argmin()
        fold_fractions[group_folds[group]] += fractions[group]
    return group_folds[groups]


def assign_groups(
    results: Sequence[RecordingResult],
    group: SitesInput,
    tags: object,
    file_column: str | None,
    ignore_column: ColumnsInput = None,
) -> IntArray:
    """Return each recording's group index.

    `group` is, by priority, a column of `tags` if that is a table's path, one of
    `GROUPING_METHODS`, or a table or mapping of sites.
    """
    if isinstance(group, str):
        options = TagTableOptions(file_column, ignore_column=ignore_column)
        if values := _read_group_column(results, tags, group, options):
            return factorize_keys(values)
        if group == "day":
            return factorize_keys(map(_get_start_date, results))
        if group not in GROUPING_METHODS and not Path(group).exists():
            raise EarmarkError(
                f'cannot group by "{group}". Use a column of the tags, a table of sites, '
                f"or one of: {', '.join(GROUPING_METHODS)}"
            )
    get_site = create_site_resolver(None if group == "site" else group, lambda: results)
    return factorize_keys(map(get_site, results))


def open_group_table(
    tags: object, index: FilenameIndex, options: TagTableOptions
) -> TagTable | None:
    """Return the table of tags at the path `tags`, or None if `tags` is anything else."""
    if not isinstance(tags, str | os.PathLike) or Path(tags).is_dir() or is_event_table(Path(tags)):
        return None
    return open_tag_table(Path(tags), index.has_match, options)


def iter_column_values(
    tag_table: TagTable, index: FilenameIndex, column: int
) -> Iterator[tuple[TableRow, Recording, str]]:
    """Yield each non-empty, case-folded cell of `column`, once for each of its row's recordings."""
    for row, filenames in zip(tag_table.table.rows, tag_table.filenames_by_row, strict=True):
        if value := casefold_label(row.cells[column]):
            for recording in chain.from_iterable(map(index.find_recordings, filenames)):
                yield row, recording, value


def _sort_with_random_ties(shuffled_indices: IntArray, keys: FloatArray | IntArray) -> IntArray:
    """Sort by ascending `keys`. The sort is stable, so the shuffle breaks ties at random."""
    return shuffled_indices.take(np.argsort(keys, kind="stable"))


def _get_start_date(result: RecordingResult) -> date:
    if not result.start:
        raise EarmarkError(f'cannot group by day: "{result.name}" has no clock time')
    return result.start.date()


def _read_group_column(
    results: Sequence[RecordingResult], tags: object, column_name: str, options: TagTableOptions
) -> list[str] | None:
    """Return each recording's case-folded value, or None if the table has no such column."""
    index = FilenameIndex([Recording(result.name, result.path) for result in results])
    tag_table = open_group_table(tags, index, options)
    if tag_table is None:
        return None
    table = tag_table.table
    columns = table.find_columns({normalize_column_name(column_name)})
    if not columns:
        return None
    table.check_cells(columns[:1])
    values: dict[Recording, str] = {}
    for row, recording, value in iter_column_values(tag_table, index, columns[0]):
        if values.setdefault(recording, value) != value:
            raise EarmarkError(
                f'{table.format_location(row)}: "{recording.name}" has another '
                f"{column_name} in an earlier row"
            )
    for recording in index.recordings:
        if recording not in values:
            raise EarmarkError(f'{table.name} has no {column_name} for "{recording.name}"')
    return [values[recording] for recording in index.recordings]
