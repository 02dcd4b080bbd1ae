"""Quarter-hour bins, the finest unit in which activity is counted.

Every time zone's hours begin on a quarter hour of UTC, so a bin lies within one hour of any zone.
"""

from typing import NamedTuple

QUARTER_HOUR_S = 900


class QuarterHourSegment(NamedTuple):
    """The part of an interval that lies in the bin `bin_index`."""

    bin_index: int
    start_s: float
    end_s: float


def get_quarter_hour_index(time_s: float, phase_s: float = 0) -> int:
    """Return the bin of `time_s`, on a time axis whose origin lies `phase_s` into bin 0."""
    return int((phase_s + time_s) // QUARTER_HOUR_S)


def split_at_quarter_hours(
    start_s: float, end_s: float, phase_s: float = 0
) -> list[QuarterHourSegment]:
    """Return one segment for each bin from that of `start_s` to that of `end_s`, inclusive.

    The origin of the time axis lies `phase_s` into bin 0. If `end_s` is on a bin's edge, the last
    segment is empty.
    """
    first_index = get_quarter_hour_index(start_s, phase_s)
    last_index = get_quarter_hour_index(end_s, phase_s)
    segments = []
    for index in range(first_index, last_index + 1):
        bin_start_s = index * QUARTER_HOUR_S - phase_s
        bin_end_s = bin_start_s + QUARTER_HOUR_S
        segments.append(QuarterHourSegment(index, max(bin_start_s, start_s), min(bin_end_s, end_s)))
    return segments
