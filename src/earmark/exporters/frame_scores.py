"""The tables in `scores/`, which have one recording's score for each frame and label."""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from earmark.core.scores import Scores
from earmark.io.filenames import append_suffix
from earmark.io.table_writer import format_cell, make_label_columns, write_rows
from earmark.utils.errors import EarmarkError
from earmark.utils.types import FloatArray

_TIME_COLUMNS = ("onset", "offset")
_MAX_SCALED_SCORE = 99_999_992  # the largest float32 below 1e8


def get_scores_name(recording_name: str) -> str:
    """Return the path of a recording's table, relative to the results directory."""
    return "scores/" + append_suffix(recording_name, ".tsv")


def get_scores_path(directory: Path, recording_name: str) -> Path:
    return directory / get_scores_name(recording_name)


def has_scores(directory: Path, recording_name: str, expected_bytes: int) -> bool:
    """Return whether the recording's table exists and has the size `expected_bytes`."""
    path = get_scores_path(directory, recording_name)
    return bool(expected_bytes) and path.exists() and path.stat().st_size == expected_bytes


def read_scores(directory: Path, recording_name: str) -> tuple[FloatArray, FloatArray]:
    """Return the frame edges in seconds, shape (frames + 1,), and the scores, (frames, labels)."""
    path = get_scores_path(directory, recording_name)
    try:
        rows = np.loadtxt(path, delimiter="\t", skiprows=1, ndmin=2, encoding="utf-8")
    except ValueError as error:
        raise EarmarkError(f'"{path}" is damaged. Delete it, and run detection again.') from error
    return np.append(rows[:, 0], rows[-1, 1]), rows[:, 2:]


def tee_scores(blocks: Iterable[Scores], file: BinaryIO) -> Iterator[Scores]:
    """Yield `blocks` while writing their table to `file`."""
    for block in blocks:
        if block.first_frame == 0:
            label_columns = make_label_columns(block.labels, _TIME_COLUMNS)
            write_rows(file, [(*_TIME_COLUMNS, *map(format_cell, label_columns))])
        file.write(_format_score_rows(block))
        yield block


def _format_score_rows(scores: Scores) -> bytes:
    """Return the table's lines, with scores to eight decimals.

    The decimals are looked up four at a time, which is far faster than formatting each score.
    """
    scaled_scores = np.minimum(scores.values * 1e8, _MAX_SCALED_SCORE).astype(np.int32)
    high_digits, low_digits = np.divmod(scaled_scores, 10_000)
    cells = np.empty(scaled_scores.shape, [("prefix", "S3"), ("high", "S4"), ("low", "S4")])
    cells["prefix"] = b"\t0."
    cells["high"] = _get_four_digit_strings()[high_digits]
    cells["low"] = _get_four_digit_strings()[low_digits]
    score_rows = cells.view(f"S{cells.itemsize * len(scores.labels)}")[:, 0].tolist()
    edges = [b"%.6f" % edge_s for edge_s in scores.edges_s.tolist()]
    return b"".join(b"%b\t%b%b\n" % row for row in zip(edges, edges[1:], score_rows, strict=False))


@cache
def _get_four_digit_strings() -> NDArray[np.bytes_]:
    return np.array([b"%04d" % value for value in range(10_000)])
