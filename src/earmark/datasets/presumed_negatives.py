"""Decides whether the recordings that incomplete tags omit are examples without any label."""

import logging
from collections.abc import Sequence

from earmark.core.annotations import Bag
from earmark.core.recording import Recording
from earmark.datasets.filename_index import FilenameIndex
from earmark.datasets.metadata_tags import SNIPPET_COLUMN, TextSearchTags, is_text_search
from earmark.datasets.splits import open_group_table
from earmark.io.tables import normalize_column_name
from earmark.io.tag_formats.base import TagTableOptions

logger = logging.getLogger("earmark")


def add_presumed_negatives(
    bags: Sequence[Bag], recordings: Sequence[Recording], tags: object, options: TagTableOptions
) -> list[Bag]:
    """Return `bags`, and a bag without tags for the other `recordings` if those are negatives.

    They are if `tags` is the result of a text search, which has covered them, or if there is no
    other negative. Otherwise the user may have omitted them on purpose, such as for a test set.
    """
    listed_recordings = {bag.recording for bag in bags}
    negatives = [Bag(r, frozenset()) for r in recordings if r not in listed_recordings]
    lacks_negatives = len({bag.tags for bag in bags}) == 1 and bags[0].tags
    if not negatives or not (lacks_negatives or _is_search_result(tags, recordings, options)):
        return list(bags)
    logger.info("Recordings without a row are presumed negatives: %d", len(negatives))
    return [*bags, *negatives]


def _is_search_result(
    tags: object, recordings: Sequence[Recording], options: TagTableOptions
) -> bool:
    """Return whether `tags` is the mapping or the table of a text search by `find_tags`."""
    tag_table = open_group_table(tags, FilenameIndex(recordings), options)
    if tag_table is None:
        return isinstance(tags, TextSearchTags)
    table = tag_table.table
    columns = table.find_columns({normalize_column_name(SNIPPET_COLUMN)})
    return any(is_text_search(table.get_column(column)) for column in columns)
