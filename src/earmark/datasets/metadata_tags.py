"""Derives tags from media metadata: titles, descriptions, keywords and GUANO species.

The rules for plurals and negation are those of English.
"""

import json
import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from earmark.audio.containers import open_media_file, read_metadata
from earmark.audio.discovery import find_recordings
from earmark.io.cell_lists import join_list
from earmark.io.label_lists import LabelsInput, read_label_list
from earmark.io.table_writer import check_table_path, write_table
from earmark.io.tag_formats.kaleidoscope import parse_manual_ids
from earmark.utils.errors import AudioError, EarmarkError, format_option
from earmark.utils.progress import show_progress
from earmark.utils.text import normalize_label
from earmark.utils.types import PathLike

logger = logging.getLogger("earmark")

GUANO_SPECIES_FIELD = "Species Manual ID"
DESCRIPTIVE_FIELDS = {
    *"title subtitle description synopsis summary comment subject keywords tags".split(),
    *("isbj", "ikey", "tit3"),  # subject and keywords in WAV, and subtitle in MP3
}
SIDECAR_FIELDS = ("title", "description", "tags")
MAX_SIDECAR_BYTES = 1 << 26
SNIPPET_COLUMN = "found_in"  # its cells have the form "<field>: <text>"
MAX_SNIPPET_LENGTH = 120  # characters of each text in that column

URL_OR_EMAIL_PATTERN = re.compile(r"\w+://\S+|www\.\S+|\S*@\S+")
# Thai, Japanese and Chinese have no spaces between words, so each character is one token.
UNSPACED_SCRIPT_RANGES = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
TEXT_TOKEN_PATTERN = re.compile(
    rf"[{UNSPACED_SCRIPT_RANGES}]|(?:(?![{UNSPACED_SCRIPT_RANGES}])[^\W_])+"
    r"|[.,;:!?()|\n]|\s[-\u2013\u2014]\s"
)
IRREGULAR_PLURALS = dict(
    pair.split(">")
    for pair in "mouse>mice goose>geese man>men woman>women child>children wolf>wolves "
    "calf>calves leaf>leaves knife>knives hoof>hooves foot>feet ox>oxen person>people".split()
)

NEGATION_CUES = {"no", "not", "without", "never", "neither", "nor", "zero"}
PSEUDO_NEGATION_PATTERN = re.compile(r"\b(no copyright|not (stop|only|just)|never ending)\b")
POST_NEGATION_PATTERN = re.compile(
    r"((is|are|was|were|:) )?(absent|none|not (heard|present|audible))\b"
)
SCOPE_TERMINATORS = set("but only just except though although however with while then".split())
DISJUNCTIONS = {"or", "nor"}
NEGATION_SCOPE_WORD_COUNT = 4  # a cue negates a label that starts within this many words
POST_NEGATION_TOKEN_COUNT = 3  # tokens after a label that `POST_NEGATION_PATTERN` is matched on
LIST_LOOKAHEAD_TOKEN_COUNT = 8  # tokens after a comma that are searched for a disjunction


class TextSearchTags(dict[str, list[str]]):
    """Tags by file name from a search of text, in which the omitted files mention no label."""


def is_text_search(snippets: Iterable[str]) -> bool:
    """Return whether any snippet is not GUANO's species, which only reviewed files have."""
    return any(text and not text.startswith(f"{GUANO_SPECIES_FIELD}:") for text in snippets)


def find_tags(
    media: PathLike | Iterable[PathLike],
    labels: LabelsInput | None = None,
    table: PathLike | None = None,
    *,
    file_names: bool = False,
) -> dict[str, list[str]]:
    """Derive each recording's tags from its metadata and from yt-dlp's `.info.json` file.

    Args:
        media: Files or directories.
        labels: The labels to search for: a list, a mapping to synonyms, a table's path, or text
            such as "dog=puppy|hound, cat". By default, the tags are GUANO's species.
        table: The path of a new table to write the tags to, with the text that each came from.
        file_names: Whether to search the file names too.

    Returns:
        The sorted tags by file name. A recording that mentions no label is omitted. After a
        search of text, `train` with `incomplete` takes those recordings as presumed negatives.
    """
    if table is not None:
        check_table_path(Path(table))
    matcher = None if labels is None else LabelMatcher(read_label_list(labels))
    recordings = find_recordings(media)
    snippets_by_name = {}
    with show_progress("Reading", len(recordings)) as advance_progress:
        for recording in recordings:
            path = Path(str(recording.source))
            fields = list(_iter_text_fields(recording.name, path))
            if file_names:
                fields.append(_TextField("file name", path.stem))
            if snippets := _find_tag_snippets(fields, matcher):
                snippets_by_name[recording.name] = snippets
            advance_progress(1)
    if not snippets_by_name:
        if matcher:
            raise EarmarkError("no recording's metadata mentions any of the labels")
        raise EarmarkError(
            f'no recording has a "{GUANO_SPECIES_FIELD}". '
            f"Specify the labels to search for with {format_option('labels')}."
        )
    if skipped_count := len(recordings) - len(snippets_by_name):
        logger.warning(
            "skipped recordings that mention no label: %d of %d", skipped_count, len(recordings)
        )
    if table is not None:
        rows = [
            (name, join_list(sorted(snippets)), " | ".join(dict.fromkeys(snippets.values())))
            for name, snippets in snippets_by_name.items()
        ]
        write_table(Path(table), [("filename", "tags", SNIPPET_COLUMN), *rows])
    tags_by_name = {name: sorted(snippets) for name, snippets in snippets_by_name.items()}
    all_snippets = (text for snippets in snippets_by_name.values() for text in snippets.values())
    return TextSearchTags(tags_by_name) if is_text_search(all_snippets) else tags_by_name


class Mention(NamedTuple):
    label: str
    is_negated: bool


class LabelMatcher:
    """Finds whole-word mentions of labels or their synonyms, in the singular or the plural."""

    def __init__(self, synonyms_by_label: Mapping[str, Iterable[str]]) -> None:
        self._labels_by_phrase: dict[tuple[str, ...], set[str]] = {}
        for label, synonyms in synonyms_by_label.items():
            for name in (label, *synonyms):
                *leading_tokens, last_token = _tokenize_text(name) or [""]
                for form in _inflect_noun(last_token):
                    self._labels_by_phrase.setdefault((*leading_tokens, form), set()).add(label)
        self._max_phrase_length = max(map(len, self._labels_by_phrase))

    def iter_mentions(self, text: str) -> Iterator[Mention]:
        """Yield the mentions in `text`. Of overlapping phrases, the longest matches."""
        tokens = _tokenize_text(text)
        index = 0
        remaining_word_count = 0  # in the scope of the current negation
        while index < len(tokens):
            phrase = self._match_phrase(tokens, index)
            if not phrase:
                remaining_word_count = _update_negation_scope(tokens, index, remaining_word_count)
                index += 1
                continue
            index += len(phrase)
            following_text = " ".join(tokens[index : index + POST_NEGATION_TOKEN_COUNT])
            is_negated = bool(remaining_word_count or POST_NEGATION_PATTERN.match(following_text))
            for label in sorted(self._labels_by_phrase[phrase]):
                yield Mention(label, is_negated)
            if remaining_word_count:
                remaining_word_count = NEGATION_SCOPE_WORD_COUNT
            if tokens[index : index + 1] == [","] and self._match_phrase(tokens, index + 1):
                index += 1  # a comma between two labels does not end the scope

    def _match_phrase(self, tokens: list[str], index: int) -> tuple[str, ...] | None:
        """Return the longest known phrase that starts at `index`, if there is one."""
        for length in range(self._max_phrase_length, 0, -1):
            phrase = tuple(tokens[index : index + length])
            if phrase in self._labels_by_phrase:
                return phrase
        return None


def _tokenize_text(text: str) -> list[str]:
    """Return the words and punctuation of `text`, case-folded and without accents or URLs."""
    text = URL_OR_EMAIL_PATTERN.sub(" ", "\n".join(map(normalize_label, text.split("\n"))))
    text = unicodedata.normalize("NFKD", text).casefold().replace("\u2019", "'")
    text = re.sub("[\u0300-\u036f]", "", text).replace("n't", " not").replace("w/o", "without")
    text = re.sub(r"\b(\w+)-free\b", r". no \1 .", PSEUDO_NEGATION_PATTERN.sub(" ", text))
    return TEXT_TOKEN_PATTERN.findall(re.sub(r"'s\b", "s", text))


def _inflect_noun(word: str) -> set[str]:
    """Return `word` and its possible plurals."""
    if len(word) <= 1:
        return {word}
    forms = {word, IRREGULAR_PLURALS.get(word, word)}
    forms.add(word[:-1] + "ies" if re.search("[^aeiou]y$", word) else word + "s")
    if word.endswith(("s", "x", "z", "ch", "sh", "o")):
        forms.add(word + "es")
    return forms


def _update_negation_scope(tokens: list[str], index: int, remaining_word_count: int) -> int:
    """Return the number of words that a negation covers after `tokens[index]`."""
    token = tokens[index]
    if token in NEGATION_CUES:
        return NEGATION_SCOPE_WORD_COUNT
    if not remaining_word_count or token in SCOPE_TERMINATORS:
        return 0
    if token == ",":  # "no dogs, cats or birds" is a list; "no wind, dogs bark" is not
        lookahead = " ".join(tokens[index + 1 : index + 1 + LIST_LOOKAHEAD_TOKEN_COUNT])
        clause = re.split(r"[.;:!?\n]", lookahead)[0].split()
        return NEGATION_SCOPE_WORD_COUNT if DISJUNCTIONS.intersection(clause) else 0
    if token in DISJUNCTIONS:
        return NEGATION_SCOPE_WORD_COUNT
    return remaining_word_count - 1 if token.isalnum() else 0


class _TextField(NamedTuple):
    name: str
    text: str


def _find_tag_snippets(
    fields: Iterable[_TextField], matcher: LabelMatcher | None
) -> dict[str, str]:
    """Return each tag with the first text that mentions it, except tags that any text negates."""
    snippets: dict[str, str] = {}
    negated_labels = set()
    for field in fields:
        mentions = matcher.iter_mentions(field.text) if matcher else _iter_species(field)
        for label, is_negated in mentions:
            if is_negated:
                negated_labels.add(label)
            elif label not in snippets:
                snippet = " ".join(field.text.split())[:MAX_SNIPPET_LENGTH]
                snippets[label] = f"{field.name}: {snippet}"
    return {label: snippet for label, snippet in snippets.items() if label not in negated_labels}


def _iter_species(field: _TextField) -> Iterator[Mention]:
    if field.name == GUANO_SPECIES_FIELD:
        for species in parse_manual_ids({field.name: field.text}).tags:
            yield Mention(normalize_label(species), is_negated=False)


def _iter_text_fields(recording_name: str, path: Path) -> Iterator[_TextField]:
    """Yield the descriptive fields of the file and its sidecar, or warn on a read error."""
    try:
        with open_media_file(recording_name, path) as file:
            metadata = read_metadata(file.container)
    except AudioError as error:
        logger.warning("%s", error)
        return
    yield _TextField(GUANO_SPECIES_FIELD, file.header.guano.get(GUANO_SPECIES_FIELD, ""))
    # An AudioMoth's comment describes its battery and its filters.
    if " by AudioMoth " not in metadata.get("comment", ""):
        for name, text in metadata.items():
            if name in DESCRIPTIVE_FIELDS:
                yield _TextField(name, text)
    yield from _iter_sidecar_fields(recording_name, path)


def _iter_sidecar_fields(recording_name: str, path: Path) -> Iterator[_TextField]:
    """Yield the fields of the .info.json file that yt-dlp writes beside the video at `path`."""
    try:
        for sidecar in path.with_suffix(".info.json"), path.with_name(path.name + ".info.json"):
            if sidecar.is_file() and sidecar.stat().st_size < MAX_SIDECAR_BYTES:
                metadata = json.loads(sidecar.read_bytes())
                for name in SIDECAR_FIELDS:
                    value = metadata.get(name)
                    values = value if isinstance(value, list) else [value]
                    yield from (_TextField(name, text) for text in values if isinstance(text, str))
    except OSError, ValueError, AttributeError, RecursionError:
        logger.warning("%s: cannot read its .info.json file", recording_name)
