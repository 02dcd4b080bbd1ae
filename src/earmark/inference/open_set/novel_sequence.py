"""Detects all parts of a composite label without the composite itself, frame by frame.

This is eq. 2 of Weinshall et al. 2008 for part membership.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from earmark.incongruence.generative import Grammar
from earmark.utils.arrays import find_true_runs, sigmoid
from earmark.utils.types import FloatArray

MIN_COMPOSITE_PROBABILITY = 0.5  # a sequence below this is incongruent
MIN_RELATIVE_PART_PROBABILITY = 0.95  # of the frame's best part; anything lower is cross-talk
MIN_PART_FRAMES = 4
MAX_DURATION_RATIO = 1.5  # of a sequence to the 75th percentile of the training sequences


@dataclass(frozen=True)
class PartSequence:
    """A minimal run of part events that contains every part."""

    start_frame: int
    stop_frame: int
    order: tuple[int, ...]  # indices into `SequenceModel.part_indices`, by first occurrence
    parts_probability: float  # Qg, by eq. 1

    @property
    def frames(self) -> slice:
        return slice(self.start_frame, self.stop_frame)

    @property
    def frame_count(self) -> int:
        return self.stop_frame - self.start_frame


@dataclass(frozen=True)
class SequenceModel:
    """A composite label, whose logit scores its presence and whose grammar scores its part order.

    Attributes:
        label_index: The index of the composite label.
        part_indices: The label index of each part.
        orders: The `PartSequence.order` of each training sequence.
        max_gap_frames: The longest gap within one part event.
        max_frames: The maximum length of a sequence.
    """

    label_index: int
    part_indices: Sequence[int]
    orders: Sequence[Sequence[int]]
    max_gap_frames: int
    max_frames: int

    @classmethod
    def fit(
        cls,
        label_index: int,
        part_indices: Sequence[int],
        examples: Iterable[FloatArray],
        max_gap_frames: int,
        max_frames: int,
    ) -> Self | None:
        """Fit to `examples`: the parts' logits, (frames, parts), in each of the label's recordings.

        Returns None if no example contains all parts within `max_frames`.
        """
        sequences: list[PartSequence] = []
        for part_logits in examples:
            overlapping = _iter_part_sequences(part_logits, max_gap_frames, max_frames)
            # The end of one composite event and the start of the next also contain all parts,
            # but over a longer interval.
            sequences += _select_shortest_disjoint(overlapping, len(part_logits))
        if not sequences:
            return None
        frame_counts = [sequence.frame_count for sequence in sequences]
        frame_limit = MAX_DURATION_RATIO * np.quantile(frame_counts, 0.75)
        orders = [sequence.order for sequence in sequences if sequence.frame_count <= frame_limit]
        max_frames = min(round(frame_limit), max_frames)
        return cls(label_index, part_indices, orders, max_gap_frames, max_frames)

    @cached_property
    def grammar(self) -> Grammar:
        return Grammar(self.orders)

    @property
    def context_frames(self) -> int:
        """The number of frames on either side that a sequence's score depends on."""
        return 2 * self.max_frames + self.max_gap_frames + 1

    def score_sequences(self, logits: FloatArray) -> list[tuple[PartSequence, float]]:
        """Return the sequences in `logits`, (frames, labels), each with its composite's Q.

        Congruent sequences come first. An incongruent sequence that overlaps one is dropped.
        """
        congruent, incongruent = [], []
        is_congruent_frame = np.zeros(len(logits), bool)
        part_logits = logits[:, self.part_indices]
        for sequence in _iter_part_sequences(part_logits, self.max_gap_frames, self.max_frames):
            order_ratio = np.exp(self.grammar.log_ratios(sequence.order).min())  # eq. 6
            peak_probability = sigmoid(logits[sequence.frames, self.label_index]).max()
            probability = float(min(peak_probability, order_ratio))
            if probability < MIN_COMPOSITE_PROBABILITY:
                incongruent.append((sequence, probability))
            else:
                is_congruent_frame[sequence.frames] = True
                congruent.append((sequence, probability))
        return congruent + [
            (sequence, probability)
            for sequence, probability in incongruent
            if not is_congruent_frame[sequence.frames].any()
        ]


class _PartEvent(NamedTuple):
    start_frame: int
    stop_frame: int
    part_index: int
    probability: float


def _find_part_events(
    part_logits: FloatArray, max_gap_frames: int, max_frames: int
) -> list[_PartEvent]:
    """Return the runs of frames in which a part is dominant, sorted by start frame."""
    probabilities = sigmoid(part_logits)
    min_probabilities = MIN_RELATIVE_PART_PROBABILITY * probabilities.max(axis=1, keepdims=True)
    is_dominant = (probabilities > 0.5) & (probabilities >= min_probabilities)
    return sorted(
        _PartEvent(start, stop, part, float(probabilities[start:stop, part].max()))
        for part, mask in enumerate(is_dominant.T)
        for start, stop in find_true_runs(mask, max_gap_frames).tolist()
        if stop - start <= max_frames and mask[start:stop].sum() >= MIN_PART_FRAMES
    )


def _iter_part_sequences(
    part_logits: FloatArray, max_gap_frames: int, max_frames: int
) -> Iterator[PartSequence]:
    """Yield every sequence of up to `max_frames` in `part_logits`, (frames, parts)."""
    events = _find_part_events(part_logits, max_gap_frames, max_frames)
    last_index_by_part: dict[int, int] = {}
    first_index = -1
    for last_index, last_event in enumerate(events):
        last_index_by_part[last_event.part_index] = last_index
        has_all_parts = len(last_index_by_part) == part_logits.shape[1]
        if not has_all_parts or min(last_index_by_part.values()) <= first_index:
            continue
        first_index = min(last_index_by_part.values())
        run_events = events[first_index : last_index + 1]
        start_frame, stop_frame = run_events[0].start_frame, max(e.stop_frame for e in run_events)
        if stop_frame - start_frame <= max_frames:
            order = tuple(dict.fromkeys(event.part_index for event in run_events))
            peaks = [
                max(e.probability for e in run_events if e.part_index == part) for part in order
            ]
            yield PartSequence(start_frame, stop_frame, order, float(np.prod(peaks)))


def _select_shortest_disjoint(
    sequences: Iterable[PartSequence], frame_count: int
) -> list[PartSequence]:
    """Greedily select non-overlapping sequences, shortest first."""
    selected = []
    is_occupied = np.zeros(frame_count, bool)
    for sequence in sorted(sequences, key=lambda sequence: sequence.frame_count):
        if not is_occupied[sequence.frames].any():
            is_occupied[sequence.frames] = True
            selected.append(sequence)
    return selected
