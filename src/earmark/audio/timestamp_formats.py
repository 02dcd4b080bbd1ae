"""Finds a time in a file's path by the user's `strptime` pattern."""

import os
import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from earmark.utils.errors import EarmarkError, format_option

DIRECTIVE_PATTERN = re.compile(r"%(.?)|(.)", re.DOTALL)
# Beside another directive a number needs all its digits: `strptime` reads 0530 as %H%M%S, 05:3:0.
TWO_DIGIT_DIRECTIVES = "mdHIMS"
DIRECTIVE_REGEXES = {
    "Y": r"\d{4}",
    "y": r"\d\d",
    "j": r"\d{3}",
    "f": r"\d{1,6}",
    "z": r"(?:Z|[+-]\d\d(?::?\d\d)?)",
    "p": "[AP]M",
    "b": "[A-Z]{3}",
    "B": "[A-Z]+",
    "%": "%",
} | dict.fromkeys(TWO_DIGIT_DIRECTIVES, r"\d\d")
# A format needs one directive of each: a year, a month, a day and an hour.
REQUIRED_DIRECTIVES = ("Yy", "mbBj", "dj", "HI")


@lru_cache
def compile_timestamp_format(timestamp_format: str) -> re.Pattern[str]:
    """Return a regex for the text that `timestamp_format` describes, or raise `EarmarkError`."""
    option = f'{format_option("timestamp_format")} "{timestamp_format}"'
    tokens = list(DIRECTIVE_PATTERN.finditer(timestamp_format))
    directives = [token[1] for token in tokens if token[1] not in (None, "%")]
    for directive in directives:
        if directive not in DIRECTIVE_REGEXES or directives.count(directive) > 1:
            supported = " ".join(f"%{name}" for name in sorted(DIRECTIVE_REGEXES) if name != "%")
            raise EarmarkError(f"{option} cannot have %{directive}: use at most one of {supported}")
    if not all(set(group) & set(directives) for group in REQUIRED_DIRECTIVES):
        raise EarmarkError(f"{option} needs a year, month, day and hour, as in %Y%m%d_%H%M%S")
    if "I" in directives and "p" not in directives:
        raise EarmarkError(f"{option} has the 12-hour %I without %p: use %H for a 24-hour clock")
    parts = []
    for index, token in enumerate(tokens):
        neighbors = tokens[max(index - 1, 0) : index] + tokens[index + 1 : index + 2]
        if token[1] is None:
            parts.append(re.escape(token[2]))
        elif token[1] in TWO_DIGIT_DIRECTIVES and all(other[1] is None for other in neighbors):
            parts.append(r"\d\d?")
        else:
            parts.append(DIRECTIVE_REGEXES[token[1]])
    return re.compile(rf"(?<!\d){''.join(parts)}(?!\d)", re.IGNORECASE | re.ASCII)


def parse_formatted_time(path: str, timestamp_format: str) -> datetime | None:
    """Return the first time in the file's name; each `/` in the format adds a parent directory."""
    parts = path.replace(os.sep, "/").split("/")[-1 - timestamp_format.count("/") :]
    for match in compile_timestamp_format(timestamp_format).finditer("/".join(parts)):
        with suppress(ValueError):  # such as month 13
            return datetime.strptime(match[0], timestamp_format)
    return None
