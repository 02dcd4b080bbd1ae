"""The codec of the open-set detector."""

from typing import TypedDict

from numpy.typing import ArrayLike

from earmark.inference.open_set.detector import OpenSetDetector
from earmark.inference.open_set.novel_class import NovelClassScorer
from earmark.inference.open_set.novel_sequence import SequenceModel
from earmark.inference.serialization.common import Number
from earmark.io.archive import Members, decode_array, encode_arrays


class _SequenceModelJson(TypedDict):
    label: int
    parts: list[int]
    orders: list[list[int]]
    gap_frames: int
    max_frames: int


class OpenSetJson(TypedDict):
    families: tuple[str, ...]
    wholes: list[_SequenceModelJson]
    boundary: Number


def encode_open_set(detector: OpenSetDetector) -> tuple[OpenSetJson, Members]:
    stored: OpenSetJson = {
        "families": detector.superclasses,
        "wholes": list(map(_encode_sequence_model, detector.sequence_models)),
        "boundary": detector.threshold,
    }
    scorer = detector.novel_class_scorer
    arrays: dict[str, ArrayLike] = {
        "members": scorer.has_label,
        "narrower": scorer.has_descendant,
        "steady": scorer.is_stationary,
        "lift": scorer.logit_offset,
    }
    return stored, encode_arrays("families", arrays)


def decode_open_set(
    stored: OpenSetJson, members: Members, labels: tuple[str, ...], smoothing_frames: int
) -> OpenSetDetector:
    superclasses = stored["families"]
    known_labels = labels[: len(labels) - len(superclasses) - len(stored["wholes"])]
    scorer = NovelClassScorer(
        has_label=decode_array(members, "families", "members"),
        has_descendant=decode_array(members, "families", "narrower"),
        is_stationary=decode_array(members, "families", "steady"),
        logit_offset=decode_array(members, "families", "lift"),
    )
    expected_shape = len(superclasses), len(known_labels)
    if scorer.has_label.shape != expected_shape:
        raise ValueError(f"has_label has shape {scorer.has_label.shape}, not {expected_shape}")
    return OpenSetDetector(
        known_labels=known_labels,
        superclasses=superclasses,
        novel_class_scorer=scorer,
        sequence_models=list(map(_decode_sequence_model, stored["wholes"])),
        smoothing_frames=smoothing_frames,
        threshold=stored["boundary"],
    )


def _encode_sequence_model(model: SequenceModel) -> _SequenceModelJson:
    return {
        "label": model.label_index,
        "parts": list(model.part_indices),
        "orders": list(map(list, model.orders)),
        "gap_frames": model.max_gap_frames,
        "max_frames": model.max_frames,
    }


def _decode_sequence_model(stored: _SequenceModelJson) -> SequenceModel:
    return SequenceModel(
        label_index=stored["label"],
        part_indices=stored["parts"],
        orders=stored["orders"],
        max_gap_frames=stored["gap_frames"],
        max_frames=stored["max_frames"],
    )
