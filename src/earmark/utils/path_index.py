"""Finds the items whose paths are most similar to a path, in constant time for each."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from pathlib import PurePath


class PathIndex[Item]:
    """Items by path, such as the identical copies of a file after their directory was moved."""

    def __init__(self) -> None:
        # After many deletions, the first key of a plain dict takes linear time to find.
        self._items: defaultdict[tuple[str, ...], OrderedDict[str, Item]] = defaultdict(OrderedDict)

    def insert_item(self, path: str, item: Item) -> None:
        for suffix in _list_suffixes(path):
            self._items[suffix][path] = item

    def remove_item(self, path: str) -> None:
        for suffix in _list_suffixes(path):
            self._items[suffix].pop(path, None)

    def iter_similar_items(self, path: str) -> Iterator[Item]:
        """Yield all items, by the descending number of last components shared with `path`."""
        yielded_paths = set()
        for suffix in _list_suffixes(path):
            for other_path, item in self._items.get(suffix, {}).items():
                if other_path not in yielded_paths:
                    yielded_paths.add(other_path)
                    yield item


def _list_suffixes(path: str) -> list[tuple[str, ...]]:
    parts = PurePath(path).parts
    return [parts[start:] for start in range(len(parts) + 1)]
