"""One-to-one matching of predicted events to reference events."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from earmark.core.events import Event, get_event_intervals, merge_event_intervals
from earmark.utils.intervals import compute_overlaps

MIN_IOU = 0.3
COLLAR_S, OFFSET_COLLAR_FRACTION = 0.2, 0.2  # as in the DCASE challenges


def compute_iou(first: Event, second: Event) -> float:
    """Return the intersection over union in time: negative if disjoint, 0 if the labels differ."""
    intersection_s = min(first.offset_s, second.offset_s) - max(first.onset_s, second.onset_s)
    union_s = max(first.offset_s, second.offset_s) - min(first.onset_s, second.onset_s)
    return intersection_s / union_s if union_s and first.label == second.label else 0.0


def match_events(
    references: Iterable[Event], predictions: Iterable[Event]
) -> list[tuple[Event, Event]]:
    """Return a maximum matching of (reference, prediction) pairs with IoU >= `MIN_IOU`."""
    return _find_maximum_matching(
        references,
        predictions,
        lambda reference, prediction: compute_iou(reference, prediction) >= MIN_IOU,
        lambda reference: (reference.offset_s - reference.onset_s) / MIN_IOU,
    )


def count_collar_matches(references: Iterable[Event], predictions: Iterable[Event]) -> int:
    """Return the size of a maximum matching of one label's events, by DCASE's event-based metric.

    Onsets must agree within `COLLAR_S`. Offsets must agree within the larger of `COLLAR_S` and
    `OFFSET_COLLAR_FRACTION` of the reference's duration.
    """
    pairs = _find_maximum_matching(
        references, predictions, _is_within_collar, lambda reference: 2 * COLLAR_S
    )
    return len(pairs)


def count_isolated_events(predictions: Iterable[Event], references: Iterable[Event]) -> int:
    """Return the number of `predictions` that overlap none of the `references`, of any label."""
    union = merge_event_intervals(references)
    return int((compute_overlaps(get_event_intervals(predictions), union) <= 0).sum())


def _find_maximum_matching(
    references: Iterable[Event],
    predictions: Iterable[Event],
    is_match: Callable[[Event, Event], bool],
    get_search_radius_s: Callable[[Event], float],
) -> list[tuple[Event, Event]]:
    """Return as many disjoint (reference, prediction) pairs as possible that satisfy `is_match`.

    Only predictions whose onset is within `get_search_radius_s(reference)` of the reference's are
    tested, which keeps the time linear.
    """
    references, predictions = list(references), sorted(predictions)
    onsets_s = [event.onset_s for event in predictions]
    edges = [
        (reference_index, index)
        for reference_index, reference in enumerate(references)
        for index in range(
            bisect_left(onsets_s, reference.onset_s - get_search_radius_s(reference)),
            bisect_right(onsets_s, reference.onset_s + get_search_radius_s(reference)),
        )
        if is_match(reference, predictions[index])
    ]
    if not edges:
        return []
    graph = csr_array((np.ones(len(edges)), np.transpose(edges)))
    indices = maximum_bipartite_matching(graph, perm_type="column").tolist()
    return [(references[row], predictions[i]) for row, i in enumerate(indices) if i >= 0]


def _is_within_collar(reference: Event, prediction: Event) -> bool:
    duration_s = reference.offset_s - reference.onset_s
    offset_collar_s = max(COLLAR_S, OFFSET_COLLAR_FRACTION * duration_s)
    return (
        abs(reference.onset_s - prediction.onset_s) <= COLLAR_S
        and abs(reference.offset_s - prediction.offset_s) <= offset_collar_s
    )
