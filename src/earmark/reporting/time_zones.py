"""Maps the times in a recording to local days and hours."""

import re
import zoneinfo
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

from earmark.core.time_bins import QUARTER_HOUR_S, split_at_quarter_hours
from earmark.utils.errors import check_choices

_DEFAULT_ZONE_NAME = "each recorder's time zone"
_MIN_SEGMENT_S = 1e-6  # the rounding error of a Unix time
_UTC_OFFSET_PATTERN = (
    r"(?i:UTC|GMT)?(?P<sign>[+-])(?P<hours>[01]?\d)(?::?(?P<minutes>00|15|30|45))?"
)


class HourBin(NamedTuple):
    day: date | None  # None for a recording without a clock time
    hour: int


@dataclass(frozen=True, slots=True)
class RecordingClock:
    """A recording's start time and time zone.

    Attributes:
        start_s: The recording's start as Unix time; 0 without a clock time.
        zone: The time zone in which days are counted; None without a clock time.
    """

    start_s: float
    zone: tzinfo | None

    def get_hour_bin(self, time_s: float) -> HourBin:
        """Return the local day and hour of the Unix time `time_s`."""
        if not self.zone:
            return HourBin(None, 0)
        local_time = datetime.fromtimestamp(time_s, self.zone)
        return HourBin(local_time.date(), local_time.hour)

    def iter_hour_durations(self, start_s: float, end_s: float) -> Iterator[tuple[HourBin, float]]:
        """Split an interval of the recording, and yield each part's hour bin and duration."""
        for segment in split_at_quarter_hours(start_s, end_s, self.start_s % QUARTER_HOUR_S):
            if (duration_s := segment.end_s - segment.start_s) > _MIN_SEGMENT_S:
                yield self.get_hour_bin(self.start_s + segment.start_s + duration_s / 2), duration_s

    def split_recording(self, duration_s: float) -> list[tuple[float, float]]:
        """Return (start, end) Unix times that partition the recording, each within one hour bin."""
        segments = split_at_quarter_hours(self.start_s, self.start_s + duration_s)
        return [(start_s, end_s) for _, start_s, end_s in segments if end_s > start_s]


@dataclass(frozen=True)
class TimeZones:
    """The time zones of a report.

    Attributes:
        name: The name of `report_zone`, for display.
        report_zone: The zone in which days are counted; None for each recorder's zone.
        recorder_zone: The zone of naive clock times; None for `report_zone`.
    """

    name: str = _DEFAULT_ZONE_NAME
    report_zone: tzinfo | None = None
    recorder_zone: tzinfo | None = None

    def get_clock(self, start: datetime | None) -> RecordingClock:
        """Return the clock of a recording that begins at `start`."""
        if not start:
            return RecordingClock(0, None)
        if not start.tzinfo:
            start = start.replace(tzinfo=self.recorder_zone or self.report_zone or UTC)
        return RecordingClock(start.timestamp(), self.report_zone or start.tzinfo)


def parse_time_zones(timezone: str | None, recorder_zone: str | None) -> TimeZones:
    """Parse the public options `timezone` and `recorder_zone`."""
    return TimeZones(
        name=timezone or _DEFAULT_ZONE_NAME,
        report_zone=None if timezone is None else _parse_time_zone(timezone),
        recorder_zone=None if recorder_zone is None else _parse_time_zone(recorder_zone),
    )


def _parse_time_zone(name: str) -> tzinfo:
    """Parse an IANA name in any case, such as Europe/London, or an offset, such as UTC+5:30."""
    if match := re.fullmatch(_UTC_OFFSET_PATTERN, name):
        offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
        return timezone(-offset if match["sign"] == "-" else offset)
    canonical_names = {known.casefold(): known for known in zoneinfo.available_timezones()}
    name = canonical_names.get(name.casefold(), name)
    check_choices([name], canonical_names.values(), "time zone")
    return zoneinfo.ZoneInfo(name)
