"""Directory names as tags, with the conventions of BirdNET's training data."""

from collections.abc import Iterable

from earmark.io.cell_lists import CommaMeaning, make_ambiguous_list_error, split_column
from earmark.utils.text import casefold_label

NON_EVENT_NAMES = {"noise", "other", "background", "silence"}
NEGATION_PREFIX = "-"


def parse_directory_names(
    names: Iterable[str], separator: str | None = None
) -> dict[str, list[str]]:
    """Return each directory's tags: two for `robin,wren`, and none for `-robin` or `Noise`."""
    tags_by_name = {}
    for name, items in split_column(names, CommaMeaning.PART_OF_NAME, separator).items():
        if items is None:
            raise make_ambiguous_list_error(f'the directory "{name}"', name)
        tags_by_name[name] = [
            item
            for item in items
            if not item.startswith(NEGATION_PREFIX) and casefold_label(item) not in NON_EVENT_NAMES
        ]
    return tags_by_name
