"""Text normalization and formatting."""

import re
import string
import unicodedata
from collections.abc import Collection, Sequence
from functools import lru_cache

# Control characters other than whitespace, and Unicode's default ignorable code points.
_INVISIBLE_RANGES = (
    "\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    "\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e0fff"
)
_INVISIBLE_PATTERN = re.compile(f"[{_INVISIBLE_RANGES}]")
# Joiners and variation selectors are visible inside Arabic and Indic words, and in emoji.
_SHAPING_PATTERN = (
    "(?<=[\u0600-\u0dff])[\u200c\u200d][\u0600-\u0dff]"
    "|(?<=[\u2600-\u27bf\ufe0f\U0001f000-\U0001faff])[\u200d\ufe0f]"
)
_NON_SHAPING_INVISIBLE_PATTERN = re.compile(f"(?!{_SHAPING_PATTERN})[{_INVISIBLE_RANGES}]")
_FULL_WIDTH_TO_ASCII = {ord(c) + 0xFEE0: c for c in string.ascii_letters + string.digits}
_PADDING_PATTERN = re.compile(rf"[\s{_INVISIBLE_RANGES}]*")
_TYPOGRAPHIC_PUNCTUATION = str.maketrans("\u2018\u2019\u02bc\u2010", "'''-")


def strip_padding(text: str) -> str:
    """Return `text` without whitespace and invisible characters at either end."""
    if text.isascii():
        return text.strip()
    for _ in range(2):  # a search for trailing padding would take quadratic time
        text = _PADDING_PATTERN.sub("", text, count=1)[::-1]
    return text


@lru_cache(maxsize=4096)  # labels repeat in many rows
def normalize_label(label: str) -> str:
    """Return `label` in Unicode NFC, without invisible, full-width or redundant characters."""
    visible_text = _NON_SHAPING_INVISIBLE_PATTERN.sub("", label).translate(_FULL_WIDTH_TO_ASCII)
    return " ".join(unicodedata.normalize("NFC", visible_text).split())


@lru_cache(maxsize=4096)
def casefold_label(label: str) -> str:
    """Return a comparison key for labels.

    It ignores case, redundant whitespace, invisible characters, Unicode normalization (NFKC), a
    final period, and the typographic forms of the apostrophe and the hyphen.
    """
    text = unicodedata.normalize("NFKC", _INVISIBLE_PATTERN.sub("", label))
    key = normalize_label(text.casefold().translate(_TYPOGRAPHIC_PUNCTUATION))
    return re.sub(r"(?<=\w)\.$", "", key)


def match_label(label: str, known_labels: Collection[str]) -> str:
    """Return `label` as it is spelled in `known_labels`, or unchanged if it is not among them."""
    if label in known_labels:
        return label
    key = casefold_label(label)
    return next((known for known in known_labels if casefold_label(known) == key), label)


def format_truncated_list(items: Sequence[str], max_count: int = 5) -> str:
    """Join the first `max_count` items with commas, and mark any others with an ellipsis."""
    return ", ".join(items[:max_count]) + (", ..." if len(items) > max_count else "")
