"""A recording's start time by the recorder's clock. An uncertain time is reported as None."""

import os
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta, timezone
from typing import NamedTuple

from earmark.audio.filename_times import FilenameTime, parse_filename
from earmark.audio.timestamp_formats import parse_formatted_time
from earmark.audio.triggered import EXPANDED_COMMENT_PREFIX

AUDIOMOTH_COMMENT_PATTERN = re.compile(
    r"Recorded at (?P<time>\d\d:\d\d:\d\d)(?P<fraction>\.\d+)? (?P<date>\d\d/\d\d/\d{4}) "
    r"\(UTC(?:(?P<sign>[+-])(?P<hours>\d+)(?::(?P<minutes>\d+))?)?\)"
)
MIN_YEAR, MAX_YEAR = 1972, 2100
START_TIME_TOLERANCE = timedelta(milliseconds=1999)
# Without other evidence, a name that ends in _001 to _009 is that of a segment.
MIN_LIKELY_MILLISECONDS = 10


class StartTime(NamedTuple):
    """At most one field is set: a usable `time`, or the reading of a clock that was never set."""

    time: datetime | None = None
    unset_clock_time: datetime | None = None


def find_start_time(
    path: str,
    comment: str,
    guano: Mapping[str, str],
    bext_timestamp: str = "",
    timestamp_format: str | None = None,
) -> StartTime:
    """Combine the file's name, its GUANO fields, an AudioMoth `comment` and the BWF timestamp."""
    formatted_time = parse_formatted_time(path, timestamp_format) if timestamp_format else None
    parsed_name = (
        FilenameTime(formatted_time) if formatted_time else parse_filename(os.path.basename(path))
    )
    guano_time = _parse_valid_time(_parse_iso_time, guano.get("Timestamp", ""))
    comment_time = _parse_valid_time(_parse_comment_time, comment)
    bext_time = _parse_valid_time(_parse_iso_time, bext_timestamp)
    metadata_times = [guano_time, comment_time]
    if not parsed_name:  # an editor can replace the BWF timestamp with the time of saving
        metadata_times.append(bext_time)
    usable_times = [time for time in metadata_times if time and not _is_clock_unset(time)]
    # The first time that has a zone, or else the first time.
    metadata_time = min(usable_times, key=lambda time: not time.tzinfo, default=None)
    if parsed_name and not _is_clock_unset(parsed_name.time):
        is_expanded = comment.startswith(EXPANDED_COMMENT_PREFIX)  # then the digits are certain
        if not is_expanded and _has_segment_index(path, parsed_name.milliseconds):
            parsed_name = parsed_name._replace(is_segment=True)
        return StartTime(_reconcile_times(parsed_name, metadata_time))
    if metadata_time:
        return StartTime(metadata_time)
    unset_times = filter(None, [parsed_name and parsed_name.time, *metadata_times])
    return StartTime(unset_clock_time=next(unset_times, None))


def _reconcile_times(parsed_name: FilenameTime, metadata_time: datetime | None) -> datetime | None:
    name_time, milliseconds = parsed_name.time, parsed_name.milliseconds
    # A tool that splits a file may copy its metadata unchanged to each segment.
    is_inherited = not metadata_time or _is_same_time(metadata_time, name_time, timedelta(0))
    if parsed_name.is_segment:
        return None if is_inherited else metadata_time
    if milliseconds:
        name_time += timedelta(milliseconds=milliseconds)
    if not metadata_time:
        return name_time
    if _is_same_time(metadata_time, name_time, START_TIME_TOLERANCE):
        zone = metadata_time.tzinfo or name_time.tzinfo
        microsecond = metadata_time.microsecond or (name_time.microsecond if is_inherited else 0)
        return metadata_time.replace(microsecond=microsecond, tzinfo=zone)
    # A plain name takes precedence, because users rename a file whose metadata is wrong.
    return metadata_time if parsed_name.has_remark or milliseconds else name_time


def _has_segment_index(path: str, number: int | None) -> bool:
    """Return whether the three-digit `number` in the name is small, or a sibling continues it."""
    if not number:
        return False
    head, _, tail = path.rpartition(f"_{number:03}")
    return number < MIN_LIKELY_MILLISECONDS or any(
        os.path.exists(f"{head}_{number + step:03}{tail}") for step in (-1, 1)
    )


def _is_clock_unset(time: datetime) -> bool:
    """Return whether `time` follows an epoch at which clocks restart: 1970, 1980 or 2000."""
    return (
        not MIN_YEAR <= time.year <= MAX_YEAR
        or time.year == 1980
        or (time.year, time.month) == (2000, 1)
        # An epoch in UTC is on the day before in western time zones.
        or (time.year, time.month, time.day) in ((1979, 12, 31), (1999, 12, 31))
    )


def _is_same_time(metadata_time: datetime, name_time: datetime, tolerance: timedelta) -> bool:
    """Return whether the times differ by at most `tolerance`, apart from the name's microseconds.

    A naive `name_time` may be in the metadata's time zone or in UTC.
    """
    if not metadata_time.tzinfo:
        metadata_time = metadata_time.replace(tzinfo=name_time.tzinfo or UTC)
    zones = [name_time.tzinfo] if name_time.tzinfo else [metadata_time.tzinfo, UTC]
    return any(
        abs(name_time.replace(microsecond=0, tzinfo=zone) - metadata_time) <= tolerance
        for zone in zones
    )


def _parse_valid_time(parse: Callable[[str], datetime | None], text: str) -> datetime | None:
    try:
        return parse(text) if text else None
    except ValueError, OverflowError:  # such as month 13
        return None


def _parse_iso_time(timestamp: str) -> datetime | None:
    # Wildlife Acoustics writes a space for the T, and some of its recorders a one-digit UTC offset.
    timestamp = re.sub(r"([+-])(\d:\d\d)$", r"\g<1>0\2", timestamp)
    return datetime.fromisoformat(timestamp) if ":" in timestamp else None


def _parse_comment_time(comment: str) -> datetime | None:
    match = AUDIOMOTH_COMMENT_PATTERN.search(comment)
    if not match:
        return None
    offset = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
    day, month, year = match["date"].split("/")
    time = datetime.fromisoformat(f"{year}-{month}-{day}T{match['time']}{match['fraction'] or ''}")
    return time.replace(tzinfo=timezone(-offset if match["sign"] == "-" else offset))
