"""NumPy helpers, most of them along the time axis."""

from collections.abc import Sequence

import numpy as np

from earmark.utils.types import BoolArray, FloatArray, IntArray


def sigmoid(logits: FloatArray) -> FloatArray:
    probabilities: FloatArray = 1 / (1 + np.exp(-logits.clip(-40, 40)))
    return probabilities


def divide_or_nan(numerator: FloatArray, denominator: FloatArray | IntArray) -> FloatArray:
    """Return the elementwise quotient, or NaN where `denominator` is not positive."""
    result = np.full(np.broadcast_shapes(numerator.shape, denominator.shape), np.nan)
    np.divide(numerator, denominator, out=result, where=denominator > 0)
    return result


def normalize_rows(rows: FloatArray) -> FloatArray:
    """Scale the vectors along the last axis to unit L2 norm. Zero vectors stay zero."""
    normalized: FloatArray = rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-12)
    return normalized


def sliding_reduce(
    operation: np.ufunc, values: FloatArray, left_context: int, right_context: int
) -> FloatArray:
    """Reduce a sliding window of rows with `np.add`, `np.minimum` or `np.maximum`.

    The edge rows are repeated as padding. The window doubles in each of log2(width) passes, so,
    unlike with a running sum, a row's result does not depend on where the array was split. The
    last pass may overlap the earlier ones, so a sum requires a width that is a power of two.
    """
    width = left_context + 1 + right_context
    values = np.concatenate(
        [values[:1].repeat(left_context, 0), values, values[-1:].repeat(right_context, 0)]
    )
    reduced_width = 1
    while reduced_width < width:
        step = min(reduced_width, width - reduced_width)
        values = operation(values[:-step], values[step:])
        reduced_width += step
    return values


def find_segment_argmax(values: FloatArray, starts: IntArray) -> IntArray:
    """Return the index of the first maximum in each segment of `values` that begins at `starts`."""
    maxima = np.maximum.reduceat(values, starts).repeat(np.diff(starts, append=len(values)))
    indices = np.flatnonzero(values == maxima)
    return indices[np.searchsorted(indices, starts)]


def find_true_runs(mask: BoolArray, max_gap: int = 0) -> IntArray:
    """Return (start, stop) rows for runs of true values, merged across gaps up to `max_gap`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    gap_starts = np.flatnonzero(edges[2::2] - edges[1:-1:2] <= max_gap) * 2 + 1
    return np.delete(edges, np.concatenate([gap_starts, gap_starts + 1])).reshape(-1, 2)


def sum_columns(rows: FloatArray) -> FloatArray:
    """Return shape (rows, 1). A matrix product is several times faster than `sum`."""
    return rows @ np.ones((rows.shape[1], 1), np.float32)


def select_evenly[Item](items: Sequence[Item], max_count: int) -> list[Item]:
    """Return at most `max_count` of `items`, evenly spaced from the first to the last."""
    indices = np.linspace(0, len(items) - 1, min(max_count, len(items))).round().astype(int)
    return [items[index] for index in indices.tolist()]
