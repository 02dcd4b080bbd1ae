"""Late fusion of a network's frame-level logits with a pretrained encoder's window logits."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, islice, pairwise
from typing import Protocol

import numpy as np

from earmark.core.recording import AudioStream
from earmark.features.encoders import Encoder, WindowOutput
from earmark.features.mel import FrontEnd
from earmark.inference.scorers.onnx import OnnxScorer
from earmark.mil.linear_model import LinearModel
from earmark.utils.blocks import tee_blocks
from earmark.utils.threads import Mapper
from earmark.utils.types import FloatArray

# In logits. The encoder can suppress an event, but not create one from silence.
MAX_ENCODER_BOOST = 1.5
# The fusion weight of a label that the classifier knows. It is not selected on the validation set,
# whose recordings are often cleaner than field audio, or were tagged by that same classifier.
CLASS_FUSION_WEIGHT = 2.5
# A logit up to this margin below the gate's minimum is a candidate if it exceeds all of its label's
# in that many preceding windows. So a persistent background sound is checked only occasionally.
WEAK_CANDIDATE_MARGIN, GATE_HISTORY_WINDOW_COUNT = 1.5, 20
MAX_BATCH_WINDOW_COUNT = 64  # bounds the read-ahead in audio without candidates


class Window(Protocol):
    @property
    def center_s(self) -> float: ...


type _Knot = tuple[float, FloatArray]  # a time in seconds, and each label's offset
type _OptionalKnot = tuple[float, FloatArray | None]  # None for a window that was skipped


@dataclass(frozen=True, eq=False)
class WindowGate:
    """Selects the windows that the encoder runs on.

    Attributes:
        min_logit: A frame is always a candidate if the network's logit for any label exceeds this.
        default_logits: Shape (labels,): replaces the head's logits where no window was run.
    """

    min_logit: float
    default_logits: FloatArray

    def select_windows[WindowT: Window](
        self, windows: Iterable[WindowT], logit_blocks: Iterable[FloatArray], frames_per_s: int
    ) -> Iterator[tuple[WindowT, bool]]:
        """Yield each window, and whether its center is the nearest one to any candidate frame."""
        label_count = len(self.default_logits)
        frames = chain.from_iterable(logits[:, :label_count] for logits in logit_blocks)
        min_weak_logits = np.full(label_count, self.min_logit - WEAK_CANDIDATE_MARGIN)
        recent_peaks: deque[FloatArray] = deque(maxlen=GATE_HISTORY_WINDOW_COUNT)
        start_frame = 0
        for window, next_window in pairwise(chain(windows, [None])):
            assert window is not None
            frame_count = None  # the last window takes all remaining frames
            if next_window is not None:
                midpoint_s = (window.center_s + next_window.center_s) / 2
                frame_count = round(midpoint_s * frames_per_s) - start_frame
                start_frame += frame_count
            peaks = np.max([min_weak_logits, *islice(frames, frame_count)], axis=0)
            thresholds = np.max([min_weak_logits, *recent_peaks], axis=0).clip(max=self.min_logit)
            yield window, bool((peaks > thresholds).any())
            recent_peaks.append(peaks)


@dataclass(frozen=True, eq=False)
class EncoderHead:
    """Converts an encoder's outputs to offsets of the network's logits.

    Attributes:
        classifier: From an embedding to each label's logit. For a label in `class_indices`, the
            result is a correction that is added to the encoder's own logit.
        weight: The fusion weight of the labels that are not in `class_indices`.
        class_indices: By label index, the encoder's class, in the order of `WindowOutput.logits`.
        class_weight: The fusion weight of the labels in `class_indices`.
        gate: None if every window is run.
    """

    classifier: LinearModel
    weight: float
    class_indices: Mapping[int, int] = field(default_factory=dict)
    class_weight: float = CLASS_FUSION_WEIGHT
    gate: WindowGate | None = None

    def compute_logits(self, output: WindowOutput) -> FloatArray:
        """Return each label's logit, for one window or for arrays with a row per window."""
        logits = self.classifier.decision_function(output.embedding)
        logits[..., list(self.class_indices)] += output.logits
        return logits

    def fuse_logits[WindowT: Window](
        self,
        logit_blocks: Iterable[FloatArray],
        windows: Iterable[WindowT],
        run_window: Callable[[WindowT], WindowOutput],
        frames_per_s: int,
        mapper: Mapper = map,
        max_batch_size: int = 1,
    ) -> Iterator[FloatArray]:
        """Add the windows' offsets to the known labels in `logit_blocks`. All inputs are lazy.

        Args:
            logit_blocks: The network's consecutive outputs, each of shape (frames, outputs).
            windows: Half-overlapping windows of the same recording.
            run_window: Called only for the windows that `gate` selects.
            frames_per_s: The frame rate of `logit_blocks`.
            mapper: Calls `run_window`, possibly in parallel.
            max_batch_size: The maximum number of windows in one item of `mapper`.
        """
        selection: Iterator[tuple[WindowT, bool]] = ((window, True) for window in windows)
        default_offsets = np.zeros_like(self._weights)
        if self.gate:
            logit_blocks, gate_blocks = tee_blocks(logit_blocks)
            selection = self.gate.select_windows(windows, gate_blocks, frames_per_s)
            default_offsets = self._compute_offsets(self.gate.default_logits)

        def compute_offsets(window: WindowT) -> FloatArray:
            return self._compute_offsets(self.compute_logits(run_window(window)))

        def run_batch(batch: list[tuple[float, WindowT | None]]) -> list[_OptionalKnot]:
            return [
                (center_s, None if window is None else compute_offsets(window))
                for center_s, window in batch
            ]

        centers = chain.from_iterable(mapper(run_batch, _iter_batches(selection, max_batch_size)))
        return _add_offsets(logit_blocks, _iter_knots(centers, default_offsets), frames_per_s)

    @cached_property
    def _weights(self) -> FloatArray:
        weights = np.full(len(self.classifier.bias), self.weight, np.float32)
        weights[list(self.class_indices)] = self.class_weight
        return weights

    def _compute_offsets(self, logits: FloatArray) -> FloatArray:
        """Return weight * log probability + min(weight, 1) * MAX_ENCODER_BOOST for each label."""
        boosts = MAX_ENCODER_BOOST / np.maximum(self._weights, 1)
        return (self._weights * (boosts - np.logaddexp(0, -logits))).astype(np.float32)


@dataclass(frozen=True, eq=False)
class EncoderFusionScorer:
    network: OnnxScorer
    encoder: Encoder
    head: EncoderHead

    @property
    def front_end(self) -> FrontEnd:
        return self.network.front_end

    @property
    def output_count(self) -> int:
        return self.network.output_count

    def iter_logits(
        self, stream: AudioStream, mapper: Mapper, logit_count: int | None = None
    ) -> Iterator[FloatArray]:
        network_blocks, encoder_blocks = tee_blocks(stream.blocks)
        return self.head.fuse_logits(
            self.network.iter_logits(replace(stream, blocks=network_blocks), mapper, logit_count),
            self.encoder.iter_windows(replace(stream, blocks=encoder_blocks)),
            partial(self.encoder.run_window, class_indices=list(self.head.class_indices.values())),
            self.front_end.frames_per_s,
            mapper,
            max_batch_size=1 if stream.live else MAX_BATCH_WINDOW_COUNT,
        )


def _iter_batches[WindowT: Window](
    selection: Iterable[tuple[WindowT, bool]], max_batch_size: int
) -> Iterator[list[tuple[float, WindowT | None]]]:
    """Yield lists of (center, window if selected), which end at their first selected window.

    A mapper prefetches a few items, so single windows would rarely be run in parallel.
    """
    batch: list[tuple[float, WindowT | None]] = []
    for window, is_selected in selection:
        batch.append((window.center_s, window if is_selected else None))
        if is_selected or len(batch) == max_batch_size:
            yield batch
            batch = []
    if batch:
        yield batch


def _iter_knots(centers: Iterable[_OptionalKnot], default_offsets: FloatArray) -> Iterator[_Knot]:
    """Yield both ends of each interval between two `centers`, which lies within both windows.

    If only one of these was run, its offsets apply throughout; if neither, `default_offsets`.
    """
    padded_centers = chain([(0.0, None)], centers, [(math.inf, None)])
    for (start_s, first), (end_s, second) in pairwise(padded_centers):
        offsets = [item for item in (first, second) if item is not None] or [default_offsets]
        yield start_s, offsets[0]
        yield end_s, offsets[-1]


def _add_offsets(
    logit_blocks: Iterable[FloatArray], knots: Iterator[_Knot], frames_per_s: int
) -> Iterator[FloatArray]:
    """Add the linear interpolation of `knots`, which end at infinity, to the first columns."""
    knot_times_s: list[float] = []
    knot_offsets: list[FloatArray] = []
    first_frame = 0
    for logits in logit_blocks:
        times_s = (first_frame + np.arange(len(logits)) + 0.5) / frames_per_s
        while not knot_times_s or knot_times_s[-1] <= times_s[-1]:
            time_s, offsets = next(knots)
            knot_times_s.append(time_s)
            knot_offsets.append(offsets)
        positions = np.interp(times_s, knot_times_s, np.arange(len(knot_times_s)))
        frame_offsets = _interpolate_rows(np.array(knot_offsets), positions)
        extra_column_count = logits.shape[1] - frame_offsets.shape[1]
        yield logits + np.pad(frame_offsets, ((0, 0), (0, extra_column_count)))
        first_frame += len(logits)
        consumed_count = int(positions[-1])
        del knot_times_s[:consumed_count], knot_offsets[:consumed_count]


def _interpolate_rows(rows: FloatArray, positions: FloatArray) -> FloatArray:
    """Return `rows` linearly interpolated at the fractional row indices `positions`."""
    indices, fractions = positions.astype(int), (positions % 1).astype(np.float32)
    slopes = np.diff(rows, axis=0, append=rows[-1:])
    interpolated: FloatArray = rows[indices] + fractions[:, None] * slopes[indices]
    return interpolated
