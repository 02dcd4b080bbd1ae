"""The time and the site prefix in the file names that recorders write."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from typing import NamedTuple

# The year comes first and has four digits, so the order of day and month is certain.
DATE_TIME_PATTERN = re.compile(
    r"""(?<!\d)(?P<year>(?:19|20)\d\d)(?P<date_separator>[-_.]?)
    (?P<month>[01]\d)(?P=date_separator)(?P<day>[0-3]\d)
    (?P<separator>[-_ ]{0,3}|[T$]|[ ]at[ ]|-birdnet-(?:RTSP_\d+-)?)
    (?P<hour>[0-2]\d)(?:(?P<time_separator>[-_:.]?)|h)
    (?P<minute>[0-5]\d)(?(time_separator)(?P=time_separator)|m)
    (?P<second>[0-5]\d)(?(time_separator)|s?)
    (?:\.(?P<fraction>\d{3}|\d{6})(?![\dA-Y])|(?<=T\d{6})(?P<milliseconds>\d{3}))?(?!\d)
    (?:[ \u202f](?P<half_day>[AP]M)\b)?""",
    re.VERBOSE | re.ASCII,
)
# SoundTrap: the serial number, then yymmddHHMMSS.
SOUNDTRAP_PATTERN = re.compile(r"(?P<serial>\d{4,10})\.(?P<time>\d{12})", re.ASCII)
# Early AudioMoth firmware: Unix time in hexadecimal. Upper case distinguishes it from a hash.
HEX_NAME_PATTERN = re.compile(r"(?P<seconds>[56][0-9A-F]{7})T?\.WAV")
# Swift puts the offset in parentheses. A negative one needs its minutes: "-01" is a file counter.
ZONE_PATTERN = re.compile(
    r"\(?(?:(?:Z|[_ ]?UTC(?![+-]))(?![A-Za-z])"
    r"|(?:[_ ]?UTC)?(?P<offset>[+-]\d\d:?\d\d|\+\d\d)(?![\d.]))\)?"
)
# The UTC offsets in use that are not whole hours.
FRACTIONAL_OFFSETS = frozenset(
    "-0930 -0430 -0330 -0230 +0330 +0430 +0530 +0545 +0630 +0845 +0930 +1030 +1130 +1245 "
    "+1345".split()
)
MIN_OFFSET_HOURS, MAX_OFFSET_HOURS = -12, 14

# The following patterns apply to the text after the time.
MILLISECONDS_PATTERN = re.compile(r"_(\d{3})(?=$|Z|[+-]\d{4}|[_ -][A-Za-z])")
END_SEPARATOR_PATTERN = re.compile(r"[-_ ]+(?:E|to[-_ ]*)?")
END_TIME_PATTERN = re.compile(r"[-_](?P<time>(?:[01]\d|2[0-3])[0-5]\d[0-5]\d)(?!\d)")
# Numbers that count no segments: coordinates, a copy's number, and a would-be UTC offset.
UNRELATED_NUMBER_PATTERN = re.compile(
    r"[+-]?\d+\.\d{4,}[ _]?[+-]?\d+\.\d{4,}(?:[+-][\d.]+)?(?:CRS\w+)?|_[+-]\d+[+-]\d+|\(\d\)"
    r"|^(?:\+\d+|-(?!00)\d{4})$"
)
SERIAL_NUMBER_PATTERN = re.compile(r"_\d{5,}")
SEGMENT_PATTERN = re.compile(
    r"(?<![a-z\d])(?:\d+(?:m?s|sec|m|min)?|(?:p|pt|s|t|sel)\d+"
    r"|(?:part|seg|segment|selec|selection|clip|chunk|split|slice|piece|cut|excerpt)\d*)(?![a-z\d])",
    re.IGNORECASE,
)
NO_REMARK_PATTERN = re.compile(r"T?(?:_SYNC)?")

PREFIX_PATTERN = re.compile(r"(.*?)(?:[_ -]+S?)")
CHANNEL_SUFFIX_PATTERN = re.compile(r"(?:__[01]|_0\+1|[_-](?:[LR]|left|right|ch\d+))$", re.I)
KALEIDOSCOPE_CHANNEL_PATTERN = re.compile(r"_[01]$")
FRONTIER_NAME_PATTERN = re.compile(r"_([A-Za-z][A-Za-z\d-]*)")


class FilenameTime(NamedTuple):
    """The parts of a file name that contains a time.

    Attributes:
        time: Naive unless the name has a time zone.
        prefix: The name of the site or recorder, if any.
        milliseconds: Three digits after the time, which may also be a segment's index.
        is_segment: The name marks a part of a longer file, whose start `time` probably is.
        has_remark: Unrecognized text follows the time.
    """

    time: datetime
    prefix: str = ""
    milliseconds: int | None = None
    is_segment: bool = False
    has_remark: bool = False


def parse_filename(filename: str) -> FilenameTime | None:
    """Return the parts of `filename`, or None if it has no valid time in a known format."""
    stem = filename.rpartition(".")[0] or filename
    with suppress(ValueError, OverflowError):  # such as 31 April
        if match := HEX_NAME_PATTERN.fullmatch(filename):
            return FilenameTime(datetime.fromtimestamp(int(match["seconds"], 16), UTC))
        if match := SOUNDTRAP_PATTERN.match(stem):
            time = datetime.strptime(match["time"], "%y%m%d%H%M%S")
            return _create_filename_time(time, match["serial"], stem[match.end() :])
        if match := DATE_TIME_PATTERN.search(stem):
            time, suffix = _parse_date_time(match)
            return _create_filename_time(time, _get_prefix(match, suffix), suffix)
    return None


def get_filename_prefix(filename: str) -> str:
    """Return `SITE` for a name such as SITE_20240501_053000.wav, without any channel suffix."""
    parsed = parse_filename(filename)
    if not parsed or parsed.is_segment:
        return ""
    prefix = CHANNEL_SUFFIX_PATTERN.sub("", parsed.prefix)
    if parsed.milliseconds is None or prefix != parsed.prefix:
        return prefix
    return KALEIDOSCOPE_CHANNEL_PATTERN.sub("", prefix)


def _parse_date_time(match: re.Match[str]) -> tuple[datetime, str]:
    """Return the time of a `DATE_TIME_PATTERN` match with its zone, and the text after them."""
    year, month, day, hour, minute, second = (
        int(match[name]) for name in ("year", "month", "day", "hour", "minute", "second")
    )
    if match["half_day"] and hour <= 12:
        hour = hour % 12 + 12 * (match["half_day"].upper() == "PM")
    microsecond = int((match["fraction"] or match["milliseconds"] or "").ljust(6, "0"))
    zone, suffix = _split_zone(match.string[match.end() :])
    return datetime(year, month, day, hour, minute, second, microsecond, zone), suffix


def _split_zone(text: str) -> tuple[timezone | None, str]:
    """Return the time zone at the start of `text`, if any, and the remaining text."""
    match = ZONE_PATTERN.match(text)
    if not match:
        return None, text
    offset = (match["offset"] or "+00").replace(":", "").ljust(5, "0")
    hours, minutes = int(offset[:3]), int(offset[0] + offset[3:])
    if offset in FRACTIONAL_OFFSETS or (
        not minutes and MIN_OFFSET_HOURS <= hours <= MAX_OFFSET_HOURS
    ):
        return timezone(timedelta(hours=hours, minutes=minutes)), text[match.end() :]
    return None, text


def _get_prefix(match: re.Match[str], suffix: str) -> str:
    """Return the text before the time, or the name that Frontier Labs' recorders put after it."""
    if "birdnet" in match["separator"]:  # BirdNET-Pi's clips begin with a species
        return ""
    if not match.start() and match["separator"] == "T":
        name = FRONTIER_NAME_PATTERN.match(suffix)
        return name[1] if name else ""
    prefix = PREFIX_PATTERN.fullmatch(match.string[: match.start()])
    return prefix[1] if prefix else ""


def _create_filename_time(time: datetime, prefix: str, suffix: str) -> FilenameTime:
    """Classify `suffix`, the text after `time` and its zone."""
    milliseconds = None
    if match := MILLISECONDS_PATTERN.match(suffix):
        milliseconds = int(match[1])
        zone, suffix = _split_zone(suffix[match.end() :])
        time = time.replace(tzinfo=time.tzinfo or zone)
    suffix = UNRELATED_NUMBER_PATTERN.sub("", _remove_end_time(time, suffix))
    is_serial_number = time.tzinfo and SERIAL_NUMBER_PATTERN.fullmatch(suffix)
    is_segment = not is_serial_number and bool(
        SEGMENT_PATTERN.search(suffix) or DATE_TIME_PATTERN.search(suffix)
    )
    has_remark = not NO_REMARK_PATTERN.fullmatch(suffix)
    return FilenameTime(time, prefix, milliseconds, is_segment, has_remark)


def _remove_end_time(start: datetime, suffix: str) -> str:
    """Return `suffix` without a leading date or time of day that is later than `start`."""
    start = start.replace(tzinfo=None)
    match = DATE_TIME_PATTERN.search(suffix)
    if match and END_SEPARATOR_PATTERN.fullmatch(suffix[: match.start()]):
        end, remainder = _parse_date_time(match)
        return remainder if end.replace(tzinfo=None) >= start else suffix
    match = END_TIME_PATTERN.match(suffix)
    # Within the same minute, the number may be a segment's index.
    if match and match["time"][:4] > f"{start:%H%M}":
        return suffix[match.end() :]
    return suffix
