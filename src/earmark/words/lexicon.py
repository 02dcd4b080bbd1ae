"""Reads the user's vocabulary into the lexicon of the constrained recognizer."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from earmark.io.table_readings import TableReading, log_table_readings
from earmark.io.tables import (
    Table,
    find_header,
    is_numeric,
    normalize_column_name,
    open_table_sources,
    select_headerless_source,
)
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.types import PathLike
from earmark.words.columns import select_column
from earmark.words.tokens import IPA_ONLY_SYMBOLS, Alphabet, Spelling

VocabularyInput = PathLike | Iterable[str]

MAX_VOCABULARY_SIZE = 500_000
MAX_HEADER_ROW_COUNT = 3  # a header, and the titles above it
MAX_WORD_LENGTH = 100  # in tokens
WORD_COLUMNS = {"word", "words", "vocabulary", "term", "terms"}
PHONE_COLUMNS = {"phones", "phonemes", "pronunciation"}
_KALDI_SYMBOL_PATTERN = re.compile(r"<[^>]*>|\[[^\]]*\]|#\d+|!SIL")
_ARPABET_PATTERN = re.compile(
    r"(A[AEHOWY]|E[HRY]|I[HY]|O[WY]|U[HW])[012]?|[BDFGKLMNPRSTVWYZ]|[CDHJSTZ]H|NG", re.IGNORECASE
)
_NUMBER_PATTERN = re.compile(r"[-+]?\d[\d.,]*([eE][-+]?\d+)?[.)]?")  # a count, rank or probability


@dataclass(frozen=True)
class Lexicon:
    spellings: dict[str, list[Spelling]]  # by word
    normalized_entries: dict[str, str]  # entry -> its words, if they differ by more than case
    rejected_entries: dict[str, str]  # entry -> the reason


def read_lexicon(
    vocabulary: VocabularyInput, alphabet: Alphabet, word_column: str | None = None
) -> Lexicon:
    """Spell each entry of `vocabulary`, a file or a list of words, in `alphabet`."""
    if isinstance(vocabulary, str | os.PathLike):
        rows, has_phones = _read_vocabulary_rows(Path(vocabulary), word_column, alphabet)
    else:
        rows = [[word] for word in vocabulary]
        has_phones = _is_pronouncing_dictionary(rows, alphabet)
    if len(rows) > MAX_VOCABULARY_SIZE:
        raise EarmarkError(
            f"the vocabulary has {len(rows):,} entries; the limit is {MAX_VOCABULARY_SIZE:,}"
        )
    spellings: dict[str, list[Spelling]] = {}
    normalized_entries, rejected_entries = {}, {}
    for entry, phones in _iter_entries(rows, has_phones=has_phones):
        words = [] if _KALDI_SYMBOL_PATTERN.fullmatch(entry) else alphabet.split_words(entry)
        if words and not alphabet.is_graphemic:  # the phones belong to the whole entry
            words = ["".join(words)]
        for word in dict.fromkeys(words):
            symbols = list(word) if alphabet.is_graphemic else phones
            spelling = alphabet.encode_symbols(symbols)
            if not spelling or len(spelling) > MAX_WORD_LENGTH:
                rejected_entries[entry] = _explain_rejection(symbols, alphabet)
            elif spelling not in spellings.setdefault(word, []):
                spellings[word].append(spelling)
        if not words:
            rejected_entries[entry] = "not a word"
        elif entry not in rejected_entries and " ".join(words) != entry.lower():
            normalized_entries[entry] = " ".join(words)
    if not spellings:
        example = next((f': "{entry}": {reason}' for entry, reason in rejected_entries.items()), "")
        raise EarmarkError(f"the vocabulary has no word that the acoustic model can spell{example}")
    return Lexicon(spellings, normalized_entries, rejected_entries)


def _read_vocabulary_rows(
    path: Path, word_column: str | None, alphabet: Alphabet
) -> tuple[list[list[str]], bool]:
    """Return the rows of entries, and whether the first field of each is followed by its phones."""
    sources = open_table_sources(path, multiline_cells=False, na_is_empty=False)
    if word_column:
        table = find_header(sources, {normalize_column_name(word_column)}, min_column_count=1)
        if not table:
            raise EarmarkError(f'{path.name} has no column "{word_column}"')
    else:
        table = find_header(sources, WORD_COLUMNS)
    if table and (word_column or _has_header(table)):
        columns = [select_column(table, WORD_COLUMNS, word_column, "word_column")]
        if not alphabet.is_graphemic:
            columns += table.find_columns(PHONE_COLUMNS)
        log_table_readings([TableReading.from_table(table, "a vocabulary", columns)])
        rows = [[row.cells[column] for column in columns] for row in table.rows]
        return rows[:-1] if _ends_with_total(table) else rows, not alphabet.is_graphemic

    rows = [row.cells for row in select_headerless_source(sources).iter_rows()]
    rows = [cells for cells in rows if not re.match("# |;;;", ";".join(cells))]
    has_phones = _is_pronouncing_dictionary(rows, alphabet)
    if not has_phones:
        _check_single_text_column(path.name, rows)
    format_name = "a pronouncing dictionary" if has_phones else "a word list"
    log_table_readings([TableReading(path.name, format_name)])
    return rows, has_phones


def _check_single_text_column(name: str, rows: list[list[str]]) -> None:
    """Raise if `rows` may be a table, whose header or other columns would be read as words."""
    is_wide = [len(_drop_numbers(list(filter(None, row)))) > 1 for row in rows]
    if len(rows) > 1 and (any(is_wide[:MAX_HEADER_ROW_COUNT]) or 2 * sum(is_wide) > len(rows)):
        raise EarmarkError(
            f'{name} has several columns of text, as in "{", ".join(rows[is_wide.index(True)])}", '
            f'and none is named "word". Add a header, set {format_option("word_column")}, '
            "or write one word per line."
        )


def _has_header(table: Table) -> bool:
    """Return False if `table.header` is an entry such as "word" with its count or phones.

    A single line with "word" among other entries is no header either.
    """
    cells = [cell for cell in table.header if normalize_column_name(cell) not in WORD_COLUMNS]
    is_entry = any(is_numeric(cell) or _is_pronunciation(cell.split()) for cell in cells)
    return not is_entry and bool(table.rows or table.key_column == 0)


def _ends_with_total(table: Table) -> bool:
    """Return whether the last row is named "total", and has the sum of a column of counts."""
    if len(table.rows) < 3 or not re.fullmatch(
        r"(grand)?totals?|sum", normalize_column_name(table.rows[-1].cells[table.key_column])
    ):
        return False
    return any(
        all(map(str.isdecimal, cells)) and sum(map(int, cells[:-1])) == int(cells[-1])
        for cells in map(table.get_column, range(len(table.header)))
    )


def _is_pronunciation(fields: list[str]) -> bool:
    is_arpabet = all(map(_ARPABET_PATTERN.fullmatch, fields))
    return bool(fields) and (is_arpabet or not IPA_ONLY_SYMBOLS.isdisjoint("".join(fields)))


def _is_pronouncing_dictionary(rows: list[list[str]], alphabet: Alphabet) -> bool:
    pronunciation_count = sum(_is_pronunciation(_split_fields(row)[1:]) for row in rows)
    return not alphabet.is_graphemic or 2 * pronunciation_count > len(rows)


def _split_fields(row: list[str]) -> list[str]:
    """Return the whitespace-separated fields of `row`, without numbers and a trailing comment."""
    return _drop_numbers(re.sub(r" #\D.*", "", " ".join(row)).split())


def _iter_entries(rows: list[list[str]], *, has_phones: bool) -> Iterator[tuple[str, list[str]]]:
    """Yield (entry, phones), without counts, comments, or the "(2)" of a variant pronunciation."""
    if has_phones:
        for entry, *phones in filter(None, map(_split_fields, rows)):
            yield re.sub(r"(?<=.)\(\d+\)$", "", entry), phones
    else:
        for row in rows:
            entries = (" ".join(_drop_numbers(cell.split())) for cell in _drop_numbers(row))
            yield from ((entry, []) for entry in entries if entry)


def _drop_numbers(fields: list[str]) -> list[str]:
    """Remove numeric `fields`, unless there are no others: a lone number is an entry."""
    return [field for field in fields if field and not _NUMBER_PATTERN.fullmatch(field)] or fields


def _explain_rejection(symbols: list[str], alphabet: Alphabet) -> str:
    if not symbols:
        return "the acoustic model requires the word's phones after it"
    for symbol in symbols:
        if not alphabet.encode_symbols([symbol]):
            advice = "; write the number in words" if symbol.isdigit() else ""
            return f'the acoustic model has no "{symbol}"{advice}'
    return f"longer than {MAX_WORD_LENGTH} letters"
