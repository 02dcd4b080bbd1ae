"""References to recordings, and open audio streams."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from earmark.utils.types import FloatArray

LIVE_BLOCK_S = 0.2  # the duration that each stage of a live stream buffers


@dataclass(frozen=True, eq=False)
class Waveform:
    """Audio in memory."""

    samples: FloatArray  # (samples, channels)
    rate_hz: int


class Excerpt(NamedTuple):
    """A time range of a file."""

    start_s: float
    end_s: float
    # Event times in a damaged file come from counting samples, so it is decoded without seeking.
    damaged: bool = False


@dataclass(frozen=True, slots=True)
class Recording:
    """A file or a waveform, with the name that identifies it in tables."""

    name: str
    source: str | Waveform  # a path is a `str`: a million `Path` objects would take 400 MB more
    channel: int | None = None  # the only channel to read, counted from 1
    excerpt: Excerpt | None = None  # the only time range to read
    time_expansion: float | None = None  # overrides the factor in the file's metadata
    timestamp_format: str | None = None  # a `strptime` pattern for the start time in the path


@dataclass
class AudioStream:
    """An open recording: an iterator over blocks of shape (samples, channels), with metadata.

    The decoder updates `read_sample_count` and the fields after it during iteration.
    """

    name: str
    rate_hz: int  # the real-time sample rate, with `time_expansion` undone
    blocks: Iterator[FloatArray]
    expected_duration_s: float = 0.0  # from the file's header; 0 if unknown
    start: datetime | None = None  # by the recorder's clock; naive unless the time zone is known
    recorder: str = ""  # the recorder's serial number, optionally after its model
    time_expansion: float = 1  # the factor by which the file plays slower than real time
    unset_clock_time: datetime | None = None  # replaces `start` if the clock was never set
    triggered: bool = False  # the recorder listened throughout, but stored only loud intervals
    live: bool = False
    read_sample_count: int = 0
    problems: list[str] = field(default_factory=list)  # messages for the user
    # The sorted, disjoint (start, end) intervals without a signal, which are no survey effort.
    gaps_s: list[tuple[float, float]] = field(default_factory=list)
    damaged: bool = False  # undecodable audio was replaced with silence
    decoding_failed: bool = False  # an error ended the stream before the end of the source
    io_failed: bool = False  # that error was a read error, so a retry may read more

    @property
    def position_s(self) -> float:
        """The duration of the audio read so far."""
        return self.read_sample_count / self.rate_hz

    def limit_duration(self, max_duration_s: float) -> None:
        """End the stream before the first block that starts at or after `max_duration_s`."""
        max_sample_count = max_duration_s * self.rate_hz
        self.blocks = takewhile(
            lambda block: self.read_sample_count - len(block) < max_sample_count, self.blocks
        )

    def get_block_size(self, default_size: int, rows_per_s: int) -> int:
        """Return the rows per block: `default_size`, or a small even number for a live stream."""
        return 2 * max(1, round(LIVE_BLOCK_S * rows_per_s / 2)) if self.live else default_size
