"""Substring search in recordings' names that ignores case, accents and Unicode normalization."""

import os
import sqlite3
import unicodedata
from functools import lru_cache

# A condition on the `name` column. Its parameter is `os.fsencode(substring)`.
NAME_CONTAINS = "name_contains(name, ?)"

# Letters that have no Unicode decomposition. The last is the dotless i.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "\u0131": "i"})


def register_name_search(connection: sqlite3.Connection) -> None:
    """Define the SQL function of `NAME_CONTAINS` on `connection`."""
    connection.create_function("name_contains", 2, _contains_substring, deterministic=True)


def _contains_substring(name: bytes, substring: bytes) -> bool:
    return not substring or _fold_text(substring) in _fold_text(name)


@lru_cache(maxsize=2)  # retains the substring, which is the same for every row
def _fold_text(encoded_text: bytes) -> str:
    text = os.fsdecode(encoded_text)
    if text.isascii():
        return text.lower()
    characters = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN_LETTERS)
    return "".join(character for character in characters if not unicodedata.combining(character))
