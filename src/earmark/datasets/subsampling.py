"""Selects a class-balanced subset of the recordings within a limit on their total duration."""

import logging
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from earmark.audio.decoding import read_duration_s
from earmark.core.annotations import Bag
from earmark.datasets.tags import collect_tags
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.threads import Mapper

logger = logging.getLogger("earmark")

MAX_SKIPPED_RECORDING_COUNT = 200  # recordings that did not fit; sampling stops above this count


def subsample_by_duration(
    bags: Sequence[Bag], max_hours: float, seed: int, mapper: Mapper
) -> tuple[list[Bag], float]:
    """Return bags that total at most `max_hours`, in their given order, and that total in seconds.

    Tags are sampled round-robin, so rare tags are kept. No recording is truncated, because its
    tagged sound could be anywhere in it.
    """
    order = _order_round_robin(bags, seed) if math.isfinite(max_hours) else range(len(bags))
    durations_s = mapper(lambda index: read_duration_s(bags[index].recording), order)
    selected_indices, total_s, skipped_count = [], 0.0, 0
    for index, duration_s in zip(order, durations_s, strict=True):
        if total_s + duration_s <= max_hours * 3600:
            selected_indices.append(index)
            total_s += duration_s
        else:
            skipped_count += 1
            if skipped_count > MAX_SKIPPED_RECORDING_COUNT:
                break
    limit_description = f"{format_option('max_hours')} {max_hours:g}"
    if not selected_indices:
        raise EarmarkError(f"every recording is longer than {limit_description}")
    selected_bags = [bags[index] for index in sorted(selected_indices)]
    if dropped_tags := collect_tags(bags) - collect_tags(selected_bags):
        logger.warning(
            "%s excludes the tags: %s", limit_description, ", ".join(sorted(dropped_tags))
        )
    return selected_bags, total_s


def _order_round_robin(bags: Sequence[Bag], seed: int) -> list[int]:
    """Return the bags' indices in a random order that cycles through the tags.

    Bags without tags form two more strata: those with and those without non-target tags.
    """
    stratum_counts: Counter[str | bool] = Counter()
    round_by_index = {}
    for index in np.random.default_rng(seed).permutation(len(bags)).tolist():
        strata = bags[index].tags or {bool(bags[index].non_target_tags)}
        stratum_counts.update(strata)
        round_by_index[index] = min(stratum_counts[stratum] for stratum in strata)
    return sorted(round_by_index, key=round_by_index.__getitem__)
