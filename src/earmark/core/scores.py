"""Frame-level scores with their time grid."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from earmark.utils.arrays import sigmoid
from earmark.utils.types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class OpenSetScores:
    """The values from which an event's open-set fields are computed, with one row per frame.

    Attributes:
        general_logits: Shape (frames, parents): the logit that the parent class is present.
        specific_logits: Shape (frames, parents): the logit that the sound is of a known class.
        nearest_label_indices: Shape (frames,): the most likely known label of a novel class.
        embeddings: Shape (frames, dimensions): the cluster embedding of a novel class.
    """

    general_logits: FloatArray
    specific_logits: FloatArray
    nearest_label_indices: IntArray
    embeddings: FloatArray

    def __getitem__(self, rows: slice | IntArray | BoolArray) -> OpenSetScores:
        return OpenSetScores(
            self.general_logits[rows],
            self.specific_logits[rows],
            self.nearest_label_indices[rows],
            self.embeddings[rows],
        )


@dataclass(frozen=True, eq=False)
class Scores:
    """Each label's score in consecutive frames of one recording.

    Attributes:
        logits: Shape (frames, labels).
        labels: The label of each column.
        frames_per_s: The frame rate.
        first_frame: The index of the first row's frame in the recording.
        end_s: The end time of the last frame, which may be shorter than the others.
        undetectable_labels: The labels whose frequency band the audio lacks. Their scores are 0.
        open_set: Internal. Set only in the streamed blocks of a model with a hierarchy.
    """

    logits: FloatArray
    labels: tuple[str, ...]
    frames_per_s: int
    first_frame: int
    end_s: float
    open_set: OpenSetScores | None = field(default=None, repr=False)
    undetectable_labels: tuple[str, ...] = ()

    @property
    def values(self) -> FloatArray:
        """The sigmoid of `logits`: shape (frames, labels), from 0 to 1."""
        return sigmoid(self.logits)

    @property
    def edges_s(self) -> FloatArray:
        """Each frame's onset, followed by the last frame's offset: shape (frames + 1,)."""
        edges_s = (self.first_frame + np.arange(len(self.logits) + 1)) / self.frames_per_s
        edges_s[-1] = self.end_s
        return edges_s


def concatenate_scores(blocks: Iterable[Scores]) -> Scores:
    """Join consecutive blocks of one recording's scores, without their `open_set` scores."""
    blocks = list(blocks)
    logits = np.concatenate([block.logits for block in blocks])
    return replace(blocks[0], logits=logits, end_s=blocks[-1].end_s, open_set=None)


def concatenate_open_set_scores(blocks: Sequence[OpenSetScores]) -> OpenSetScores:
    if len(blocks) == 1:
        return blocks[0]
    return OpenSetScores(
        np.concatenate([block.general_logits for block in blocks]),
        np.concatenate([block.specific_logits for block in blocks]),
        np.concatenate([block.nearest_label_indices for block in blocks]),
        np.concatenate([block.embeddings for block in blocks]),
    )
