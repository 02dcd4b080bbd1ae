"""Parses and formats a list of names in one table cell."""

import re
from collections.abc import Collection, Iterable, Iterator
from enum import Enum, auto

from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.text import casefold_label

# A collection as Python, JSON or R prints it.
COLLECTION_PATTERN = re.compile(
    r"""\[(.*)\]|\{(\s*['"].*)\}|c?\((\s*['"].*)\)|character\(0\)|set\(\)""", re.DOTALL
)
_PARENTHESES = r"\([^();|\n]*+\)"
_QUOTED_ITEM_END = r"""(?=\s*(?:[,;|]|$)|\s+['"])"""
# An item in double quotes, in single quotes, or unquoted. The last may contain ", ".
ITEM_PATTERN = re.compile(
    rf"""\s*+(?:"((?:[^"]|"")*+)"{_QUOTED_ITEM_END}|'([^']*+)'{_QUOTED_ITEM_END}"""
    rf"""|((?:{_PARENTHESES}|[^,;|\n]|,(?= +[^\s'"]))++)|[,;|]|$)"""
)
ITEM_PART_PATTERN = re.compile(rf"(?:{_PARENTHESES}|[^,])+")

# Between two labels, these may mean "both" or "either", or be part of a third label's name.
CONJUNCTION_PATTERN = re.compile(r"( ?[/+&] ?| and | or )")
EMPTY_CELL_PATTERN = re.compile("[-\u2013\u2014]+|n/a", re.IGNORECASE)
NO_SOUND_LABEL = "nocall"  # BirdNET's placeholder for a recording without detections


class CommaMeaning(Enum):
    """What a comma that is followed by a space means in a column. Other commas separate items."""

    SEPARATOR = auto()  # "robin, wren"
    PART_OF_NAME = auto()  # "Tit, Great"
    UNKNOWN = auto()


def split_list(text: str) -> list[str]:
    """Return the items of `a, b`, `a; b`, `a|b` or `['a', 'b']`. Quotes escape separators."""
    return [part for _, parts in _iter_items(text) for part in parts]


def join_list(items: Iterable[str]) -> str:
    """Return text that `split_list` parses as `items`."""
    special_pattern = r"""^['"\[{]|^c?\(|[,;|\n]|^(character\(0|set\()\)$"""
    return "; ".join(quote_item(i) if re.search(special_pattern, i) else i for i in items)


def quote_item(item: str) -> str:
    return '"' + item.replace('"', '""') + '"'


def split_column(
    texts: Iterable[str], comma_meaning: CommaMeaning, separator: str | None = None
) -> dict[str, list[str] | None]:
    """Return the items of each of a column's `texts`, or None where that is ambiguous.

    `a, b` is two items if both also occur alone. Otherwise `comma_meaning` decides, unless the
    column contradicts it. `a/b` and `a and b` are ambiguous if both occur alone, and so is `a b` in
    a column of lists that has no separator. If `separator` is given, it is the only separator.
    """
    if separator:
        return {text: _strip_items(text.split(separator)) for text in texts}
    items_by_text = {text: list(_iter_items(text)) for text in dict.fromkeys(texts)}
    known_keys = {
        casefold_label(item)
        for items in items_by_text.values()
        for item, parts in items
        if len(parts) == 1
    }
    has_lists = any(sum(len(parts) for _, parts in items) > 1 for items in items_by_text.values())
    may_use_spaces = comma_meaning is CommaMeaning.SEPARATOR and not has_lists
    if comma_meaning is CommaMeaning.SEPARATOR and any(
        len(items) > 1 and re.search("[;|]", text) for text, items in items_by_text.items()
    ):
        comma_meaning = CommaMeaning.UNKNOWN

    def are_known_items(terms: list[str]) -> bool:
        return len(terms) > 1 and known_keys.issuperset(map(casefold_label, terms))

    def resolve_commas(items: list[tuple[str, list[str]]]) -> list[str] | None:
        names = []
        for item, parts in items:
            if are_known_items(CONJUNCTION_PATTERN.split(item)[::2]) or (
                may_use_spaces and are_known_items(item.split())
            ):
                return None
            is_known = [casefold_label(part) in known_keys for part in parts]
            if all(is_known) or comma_meaning is CommaMeaning.SEPARATOR:
                names += parts
            elif comma_meaning is CommaMeaning.PART_OF_NAME and not any(is_known):
                names.append(item)
            else:
                return None
        return names

    return {text: resolve_commas(items) for text, items in items_by_text.items()}


def make_ambiguous_list_error(subject: str, text: str) -> EarmarkError:
    """Return the error for a `text` that `split_column` maps to None. `subject` starts it."""
    conjunction = CONJUNCTION_PATTERN.search(text)
    separator = "," if "," in text else conjunction[0] if conjunction else " "
    return EarmarkError(
        f"{subject} could be one tag or several. Specify {format_option('tag_separator')} "
        f'"{separator}" to split it, or ";" not to.'
    )


def find_uncertain_label(labels: Collection[str]) -> str | None:
    """Return one of `labels` that is only question marks, or another label followed by one."""
    keys = {"", *map(casefold_label, labels)}
    questions = (label for label in labels if label.endswith(("?", "(?)")))
    return next((q for q in questions if casefold_label(q.rstrip("(?)")) in keys), None)


def _iter_items(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each item with its parts, of which there are several only if it contains ", "."""
    if collection := COLLECTION_PATTERN.fullmatch(text):
        text = "".join(collection.groups(""))
    for double_quoted, single_quoted, unquoted in ITEM_PATTERN.findall(text):
        if quoted := (double_quoted.replace('""', '"') + single_quoted).strip():
            yield quoted, [quoted]
        elif parts := _strip_items(ITEM_PART_PATTERN.findall(unquoted)):
            if collection or len(parts) == 1:
                yield from ((part, [part]) for part in parts)
            else:
                yield unquoted.strip(), parts


def _strip_items(items: Iterable[str]) -> list[str]:
    return [item for item in map(str.strip, items) if item]
