"""Checks a stream's limits and samples, and finds its gaps: the intervals without a signal."""

from collections.abc import Iterator

import numpy as np

from earmark.core.recording import AudioStream
from earmark.utils.arrays import find_true_runs
from earmark.utils.errors import AudioError
from earmark.utils.intervals import compute_overlaps, get_lengths, merge_intervals
from earmark.utils.types import BoolArray, FloatArray

MIN_RATE_HZ, MAX_RATE_HZ = 50, 2_000_000
MAX_CHANNEL_COUNT = 64
MAX_AMPLITUDE = 1e10  # exceeds any 32-bit integer sample, and its power still fits in a float32
MIN_INVALID_GAP_S = 0.01  # fewer invalid samples hide no event
MIN_SILENT_GAP_S = 5  # shorter digital silence is usual in edited and padded clips
PROBE_SAMPLES = 32


def check_channel_count(name: str, channel_count: int, channel: int | None = None) -> None:
    """Raise if `channel_count` exceeds the limit, or is less than the requested `channel`."""
    if channel_count > MAX_CHANNEL_COUNT:
        raise AudioError(name, f"{channel_count} channels; the limit is {MAX_CHANNEL_COUNT}")
    if channel and channel > channel_count:
        raise AudioError(name, f"no channel {channel}: the channel count is {channel_count}")


def compute_real_rate(name: str, rate_hz: int, time_expansion: float = 1) -> int:
    """Return the sample rate with `time_expansion` undone, or raise if it is out of range."""
    real_rate_hz = rate_hz * time_expansion
    if not MIN_RATE_HZ <= real_rate_hz <= MAX_RATE_HZ:
        limit = "2 MHz" if real_rate_hz > MAX_RATE_HZ else f"{MIN_RATE_HZ} Hz"
        cause = "" if time_expansion == 1 else f" with a time expansion of {time_expansion:g}"
        raise AudioError(
            name, f"a sample rate of {real_rate_hz:.10g} Hz{cause}; the limit is {limit}"
        )
    return round(real_rate_hz)


def validate_stream(stream: AudioStream, channel: int | None) -> AudioStream:
    """Check the sample rate, and return `stream` with its blocks wrapped in validation.

    The wrapper selects `channel`, zeroes invalid samples, updates `read_sample_count`, and after
    the last block completes `gaps_s`.
    """
    rate_hz = compute_real_rate(stream.name, stream.rate_hz)

    def validate_blocks(blocks: Iterator[FloatArray]) -> Iterator[FloatArray]:
        invalid_count = 0
        invalid_runs = _RunCollector(MIN_INVALID_GAP_S * rate_hz)
        silence_finder = _SilenceFinder(MIN_SILENT_GAP_S * rate_hz)
        for block in blocks:
            check_channel_count(stream.name, block.shape[1], channel)
            if channel:
                block = block[:, channel - 1 : channel]
            if not -MAX_AMPLITUDE < block.min() <= block.max() < MAX_AMPLITUDE:
                is_valid = np.abs(block) < MAX_AMPLITUDE
                invalid_count += block.size - int(is_valid.sum())
                invalid_runs.add_mask(stream.read_sample_count, ~is_valid.any(axis=1))
                block = np.where(is_valid, block, np.float32(0))
            if not stream.triggered:  # its recorder listened during the silence
                silence_finder.add_block(stream.read_sample_count, block)
            stream.read_sample_count += len(block)
            yield block
        if not stream.read_sample_count:
            raise AudioError(stream.name, "no audio samples")
        if invalid_count:
            stream.problems.append(
                f"partly read: {invalid_count} invalid samples were replaced with silence"
            )
        silent_runs = silence_finder.list_runs(stream.read_sample_count)
        _report_gaps(stream, invalid_runs.list_runs(stream.read_sample_count), silent_runs)

    stream.blocks = validate_blocks(stream.blocks)
    return stream


class _RunCollector:
    """Collects the runs of at least `min_length` true values in masks of consecutive blocks."""

    def __init__(self, min_length: float) -> None:
        self.min_length = min_length
        self._runs: list[tuple[int, int]] = []
        self._last_run = (0, 0)  # the next block may extend it

    def add_mask(self, offset: int, mask: BoolArray) -> None:
        runs = find_true_runs(mask)
        starts, stops = runs.T
        may_be_long = (starts == 0) | (stops == len(mask)) | (stops - starts >= self.min_length)
        for start, stop in runs[may_be_long].tolist():
            self.add_run(offset + start, offset + stop)

    def add_run(self, start: int, stop: int) -> None:
        last_start, last_stop = self._last_run
        if start <= last_stop:
            start = last_start
        elif last_stop - last_start >= self.min_length:
            self._runs.append(self._last_run)
        self._last_run = (start, stop)

    def list_runs(self, total_length: int) -> list[tuple[int, int]]:
        """Return the (start, stop) runs. One that covers `total_length` may be shorter."""
        start, stop = self._last_run
        is_long = stop - start >= min(self.min_length, max(total_length, PROBE_SAMPLES))
        return [*self._runs, self._last_run] if is_long else self._runs


class _SilenceFinder(_RunCollector):
    """Collects runs of digital silence: samples that repeat their predecessor in every channel."""

    def __init__(self, min_length: float) -> None:
        super().__init__(min_length)
        self._previous_row: FloatArray | None = None

    def add_block(self, offset: int, block: FloatArray) -> None:
        previous_row = block[:1] if self._previous_row is None else self._previous_row
        self._previous_row = block[-1:]
        if not self._may_contain_run(block):
            return
        is_repeated = (block == np.concatenate([previous_row, block[:-1]])).all(axis=1)
        is_repeated[:-1] |= is_repeated[1:] & (block[:-1] == 0).all(axis=1)  # a run's first zero
        self.add_mask(offset, is_repeated)

    def _may_contain_run(self, block: FloatArray) -> bool:
        """Test a few short probes, since comparing all samples would slow down detection."""
        last_start = max(len(block) - PROBE_SAMPLES, 0)
        for start in (*range(0, last_start, int(self.min_length) // 2), last_start):
            probe = block[start : start + PROBE_SAMPLES, 0]
            if probe[0] == probe[-1] and np.ptp(probe) == 0:
                return True
        return False


def _report_gaps(
    stream: AudioStream, invalid_runs: list[tuple[int, int]], silent_runs: list[tuple[int, int]]
) -> None:
    """Merge the runs of samples into `stream.gaps_s`, and report silence that is not damage."""
    if not (stream.gaps_s or invalid_runs or silent_runs):
        return
    invalid_s, silent_s = (
        np.reshape(runs, (-1, 2)) / stream.rate_hz for runs in (invalid_runs, silent_runs)
    )
    damaged_s = np.concatenate([np.reshape(stream.gaps_s, (-1, 2)), invalid_s])
    damaged_s = merge_intervals(damaged_s) if len(damaged_s) else damaged_s
    gaps_s = merge_intervals(np.concatenate([damaged_s, silent_s]))
    stream.gaps_s = [(start_s, end_s) for start_s, end_s in gaps_s.tolist()]
    undamaged_lengths_s = get_lengths(silent_s) - compute_overlaps(silent_s, damaged_s)
    is_unreported = undamaged_lengths_s >= min(MIN_SILENT_GAP_S, stream.position_s) / 2
    if is_unreported.any():
        stream.problems.append(
            f"no signal: {undamaged_lengths_s[is_unreported].sum():.2f} s of "
            f"{stream.position_s:.2f} s are digital silence, first at "
            f"{silent_s[is_unreported][0, 0]:.2f} s, and count as no effort"
        )
