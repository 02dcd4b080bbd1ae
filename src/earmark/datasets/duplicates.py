"""Finds the recordings that are copies of each other, so that no split separates them.

Two recordings are duplicates if they decode to the same samples at the same rate, whatever their
names, metadata and lossless formats.
"""

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import partial

import numpy as np

from earmark.audio.decoding import open_stream
from earmark.core.recording import Recording
from earmark.utils.errors import AudioError
from earmark.utils.threads import create_thread_mapper
from earmark.utils.types import FloatArray, IntArray

PREFIX_SAMPLE_COUNT = 1 << 15


def group_duplicates(recordings: Sequence[Recording], jobs: int | None = None) -> IntArray:
    """Return group indices that are equal only for duplicates, in order of first appearance.

    A recording is decoded in full only if another has the same first `PREFIX_SAMPLE_COUNT` samples.
    """
    with create_thread_mapper(jobs) as mapper:
        compute_prefix_key = partial(_compute_content_key, max_sample_count=PREFIX_SAMPLE_COUNT)
        prefix_keys = list(mapper(compute_prefix_key, recordings))
        key_counts = Counter(prefix_keys)
        full_keys = mapper(
            _compute_content_key,
            (r for r, key in zip(recordings, prefix_keys, strict=True) if key_counts[key] > 1),
        )
        return factorize_keys(
            (key, next(full_keys) if key_counts[key] > 1 else None) for key in prefix_keys
        )


def group_equal_arrays(arrays: Iterable[FloatArray]) -> IntArray:
    """Like `group_duplicates`, for features that cover each recording, without decoding."""
    return factorize_keys(hashlib.sha256(array.tobytes()).digest() for array in arrays)


def factorize_keys(keys: Iterable[Hashable]) -> IntArray:
    """Replace each key with its index among the distinct keys, in order of first appearance."""
    indices: dict[Hashable, int] = {}
    return np.array([indices.setdefault(key, len(indices)) for key in keys], int)


def connect_groups(first_groups: IntArray, second_groups: IntArray) -> IntArray:
    """Return the finest grouping in which no group of either argument is divided."""
    from scipy.cluster.hierarchy import DisjointSet

    components = DisjointSet(first_groups.tolist())
    first_by_second: dict[int, int] = {}
    for first, second in zip(first_groups.tolist(), second_groups.tolist(), strict=True):
        components.merge(first, first_by_second.setdefault(second, first))
    return factorize_keys(components[group] for group in first_groups.tolist())


def _compute_content_key(recording: Recording, max_sample_count: int | None = None) -> Hashable:
    """Return a digest of the decoded samples. An unreadable `recording` is its own key."""
    hasher, remaining_count = hashlib.sha256(), max_sample_count
    try:
        with open_stream(recording) as stream:
            for block in stream.blocks:
                hasher.update(np.ascontiguousarray(block[:remaining_count], np.float32))
                if remaining_count is not None:
                    remaining_count -= len(block)
                    if remaining_count <= 0:
                        break
    except AudioError:
        return recording
    return stream.rate_hz, hasher.digest()
