"""The classes of a pretrained classifier, and the matching of a user's labels to them."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.text import casefold_label, format_truncated_list

MAX_SUGGESTION_COUNT = 3
MAX_DESCRIBED_LABEL_COUNT = 10  # each takes a pass over all class names
MIN_SUGGESTION_SIMILARITY = 0.7


@dataclass(frozen=True)
class ClassList:
    """A classifier's classes, in the order of its outputs.

    Attributes:
        names: Each class's names: the display name, then any scientific name, synonym or code.
    """

    names: tuple[tuple[str, ...], ...] = ()

    def __len__(self) -> int:
        return len(self.names)

    def __reduce__(self) -> tuple[type[ClassList], tuple[object]]:
        return ClassList, (self.names,)  # without the cached indices

    def check_length(self, class_count: int, filename: str) -> None:
        """Raise unless this list, from the file `filename`, has `class_count` classes."""
        if len(self) != class_count:
            raise EarmarkError(
                f'"{filename}" lists {len(self):,} classes, but the classifier has '
                f"{class_count:,} outputs. Pass its complete list, with one class on each row in "
                f"the order of the outputs, as {format_option('class_list')}."
            )

    def with_names_from(self, other: ClassList) -> ClassList:
        """Return a copy in which scientific names gain the common names that `other` has."""
        other_names = {name: names for names in other.names for name in names[1:]}
        return ClassList(
            tuple(other_names.get(names[0], names[:1]) + names[1:] for names in self.names)
        )

    def get_name(self, index: int) -> str:
        """Return the display name of a class: its common name, if the list has one."""
        return self.names[index][0]

    def match_labels(self, labels: Iterable[str] | Mapping[str, Iterable[str]]) -> dict[str, int]:
        """Return the class index of each of `labels` that has one. Raise if one is ambiguous.

        A label matches by any of a class's names, regardless of case, separators, diacritics and
        Unicode form. With a mapping, a label that has no match is looked up by its synonyms.
        """
        class_indices = {}
        for label in labels:
            synonyms = labels[label] if isinstance(labels, Mapping) else ()
            matches = self._find_classes(label) or set().union(*map(self._find_classes, synonyms))
            if len(matches) > 1:
                candidates = [f'"{"_".join(self.names[i][1::-1])}"' for i in sorted(matches)]
                raise EarmarkError(
                    f'the label "{label}" matches several classes of the classifier: '
                    f"{format_truncated_list(candidates)}. Use one of these names."
                )
            if matches:
                class_indices[label] = min(matches)
        return class_indices

    def match_unambiguous_labels(self, labels: Iterable[str]) -> dict[str, int]:
        """Return the class index of each of `labels` that matches exactly one class."""
        matches = {label: self._find_classes(label) for label in labels}
        return {label: min(indices) for label, indices in matches.items() if len(indices) == 1}

    def suggest_names(self, label: str) -> list[str]:
        """Return names that contain `label`, or else that resemble it, best first."""
        key = _get_loose_key(label)
        names_by_key = self._names_by_loose_key
        keys = sorted((k for k in names_by_key if len(key) > 3 and key in k), key=len)
        keys = keys or difflib.get_close_matches(
            key, names_by_key, MAX_SUGGESTION_COUNT, MIN_SUGGESTION_SIMILARITY
        )
        return [names_by_key[k] for k in keys[:MAX_SUGGESTION_COUNT]]

    def describe_unmatched(self, labels: Iterable[str]) -> str:
        """Return `labels` for a message, such as `"Blackbrd" (did you mean "Blackbird"?), "x"`."""
        descriptions = [f'"{label}"' for label in labels]
        for index, description in enumerate(descriptions[:MAX_DESCRIBED_LABEL_COUNT]):
            if suggestions := '" or "'.join(self.suggest_names(description)):
                descriptions[index] += f' (did you mean "{suggestions}"?)'
        return format_truncated_list(descriptions, MAX_DESCRIBED_LABEL_COUNT)

    def _find_classes(self, name: str) -> set[int]:
        """Return the indices of the classes called `name`. A closer match takes precedence."""
        exact_index, loose_index, synonym_index = self._indices
        key = _get_loose_key(name)
        return (
            exact_index.get(casefold_label(name))
            or loose_index.get(key)
            or synonym_index.get(key, set())
        )

    @cached_property
    def _indices(self) -> tuple[dict[str, set[int]], ...]:
        """Class indices by case-folded name, by loose key, and by the loose key of a synonym."""
        exact_index, loose_index, synonym_index = (
            defaultdict[str, set[int]](set) for _ in range(3)
        )
        for index, names in enumerate(self.names):
            keys = [_get_loose_key(name) for name in names]
            # A label can have two names, as in "Turdus merula_Eurasian Blackbird".
            for key in filter(None, (*keys, *map("".join, permutations(keys[:2])))):
                loose_index[key].add(index)
            for name in names:
                exact_index[casefold_label(name)].add(index)
                if "," in name:  # as in AudioSet's "Chirp, tweet"
                    for key in filter(None, map(_get_loose_key, name.split(","))):
                        synonym_index[key].add(index)
        return exact_index, loose_index, synonym_index

    @cached_property
    def _names_by_loose_key(self) -> dict[str, str]:
        return {_get_loose_key(name): name for names in self.names for name in names}


def _get_loose_key(name: str) -> str:
    """Return `name` in lower case, without separators, punctuation or Latin diacritics."""
    if name.isascii():
        return re.sub("[^a-z0-9]", "", name.lower())
    return "".join(
        character
        for character in unicodedata.normalize("NFKD", casefold_label(name))
        if unicodedata.category(character)[0] in "LMN" and not "\u0300" <= character <= "\u036f"
    )
