"""Reference transcripts, their speaker-disjoint folds, and their alignment with hypotheses."""

import logging
import os
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from unicodedata import normalize

import numpy as np
from rapidfuzz.distance import Levenshtein, Prefix

from earmark.core.recording import Recording
from earmark.datasets.duplicates import connect_groups, factorize_keys, group_duplicates
from earmark.datasets.filename_index import FilenameIndex
from earmark.io.recording_tables import read_recording_table
from earmark.io.table_readings import TableReading, log_table_readings
from earmark.io.tables import FileRecord, Table, normalize_column_name
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.types import BoolArray, IntArray, PathLike
from earmark.words.columns import select_column

logger = logging.getLogger("earmark")

TEXT_COLUMNS = {"text", "transcript", "transcription", "sentence", "words"}
SPEAKER_COLUMNS = set("speaker speakerid speakername spk spkid talker person clientid".split())
SPEAKER_FOLD_COUNT = 5
_ANNOTATION_PATTERN = re.compile(r"\[[^\]]*\]|<[^>]*>")  # such as [laughs]


@dataclass(frozen=True)
class Transcript:
    text: str  # without bracketed annotations
    fold: int  # no speaker is in two folds


@dataclass(frozen=True, slots=True)
class _TranscriptRecord(FileRecord):
    text: str
    speakers: frozenset[str] = frozenset()  # normalized; one for each speaker column


def read_transcripts(
    source: PathLike | Mapping[str, str],
    recordings: Sequence[Recording],
    file_column: str | None = None,
    text_column: str | None = None,
    speaker_column: str | None = None,
) -> dict[Recording, Transcript]:
    """Return the transcripts in `source`: a table, or a mapping from file name to text."""
    index = FilenameIndex(recordings)
    if isinstance(source, Mapping):
        records = [
            _TranscriptRecord("the transcripts", os.fspath(name), text)
            for name, text in source.items()
        ]
    else:
        table = read_recording_table(Path(source), index.has_match, file_column)
        records = _parse_transcript_table(table, text_column, speaker_column)
    groups = index.group_records([r for r in records if r.text.strip()], "transcripts")
    folds = _assign_folds(groups)
    # Several rows for one recording are its sentences, in order.
    texts = {recording: " ".join(r.text for r in group) for recording, group in groups.items()}
    return {
        recording: Transcript(_ANNOTATION_PATTERN.sub(" ", text), folds[recording])
        for recording, text in texts.items()
    }


def align_with_reference(
    hypothesis: Sequence[str], reference: Sequence[str], vocabulary: Container[str]
) -> tuple[BoolArray, BoolArray]:
    """Return two masks over `hypothesis`: the words that align with an OOV word, and the errors."""
    is_oov, is_error = np.zeros((2, len(hypothesis)), bool)
    hypothesis_start = reference_start = 0
    for match in Levenshtein.opcodes(hypothesis, reference).as_matching_blocks():
        error_slice = slice(hypothesis_start, match.a)
        error_words, reference_words = hypothesis[error_slice], reference[reference_start : match.b]
        is_error[error_slice] = True
        if error_words and reference_words:
            is_reference_oov = np.array([word not in vocabulary for word in reference_words])
            # An OOV word is often recognized as several known words, or merged with its neighbor.
            reference_indices = _align_words_by_letters(error_words, reference_words)
            error_indices = _align_words_by_letters(reference_words, error_words)
            is_oov[error_slice] = is_reference_oov[reference_indices]
            is_oov[error_slice][error_indices[is_reference_oov]] = True
        hypothesis_start, reference_start = match.a + match.size, match.b + match.size
    return is_oov, is_error


def _align_words_by_letters(words: Sequence[str], target_words: Sequence[str]) -> IntArray:
    """Return, for each of `words`, the index of the target word that its middle aligns with."""
    operations = Levenshtein.opcodes("".join(words), "".join(target_words))
    alignment = np.array([(0, 0), *((op.src_end, op.dest_end) for op in operations)])
    lengths = np.array([len(word) for word in words])
    target_positions = np.interp(lengths.cumsum() - lengths / 2, *alignment.T)
    target_ends = np.cumsum([len(word) for word in target_words])
    indices: IntArray = target_ends.searchsorted(target_positions).clip(max=len(target_words) - 1)
    return indices


def _parse_transcript_table(
    table: Table, text_column: str | None, speaker_column: str | None
) -> list[_TranscriptRecord]:
    """Return a record for each row that has a text."""
    text_index = select_column(table, TEXT_COLUMNS, text_column, "text_column")
    if speaker_column:
        speaker_indices = [select_column(table, (), speaker_column, "speaker_column")]
    else:
        speaker_indices = list(filter(table.has_values, table.find_columns(SPEAKER_COLUMNS)))
    if not table.has_values(text_index):
        raise EarmarkError(f'{table.name} has no text in the column "{table.header[text_index]}"')
    table.check_cells(speaker_indices)
    used_indices = table.key_column, text_index, *speaker_indices
    log_table_readings([TableReading.from_table(table, "transcripts", used_indices)])

    # An unquoted text with commas continues in the unnamed columns that follow it.
    named_indices = [index for index, name in enumerate(table.header) if name]
    text_stop = next((index for index in named_indices if index > text_index), None)
    records = []
    for row in table.rows:
        location = table.format_location(row)
        if text_stop and any(row.cells[named_indices[-1] + 1 :]):
            raise EarmarkError(f"{location}: more cells than columns. Quote the text.")
        text = " ".join(row.cells[text_index:text_stop])
        if not text.strip():
            continue
        names = (normalize("NFKC", row.cells[index]) for index in speaker_indices)
        speakers = frozenset(map(normalize_column_name, names)) - {""}
        if speaker_indices and not speakers:
            raise EarmarkError(
                f'{location}: no name in the column "{table.header[speaker_indices[0]]}". Write '
                "the speaker in each row, so that no speaker is in both training and test data."
            )
        records.append(_TranscriptRecord(location, row.cells[table.key_column], text, speakers))
    return records


def _assign_folds(groups: Mapping[Recording, list[_TranscriptRecord]]) -> dict[Recording, int]:
    """Identify speakers by their column, or else by directory, or else by file name prefix.

    Duplicate recordings share a fold, whatever their speakers.
    """
    recordings = list(groups)
    speakers = [set().union(*(row.speakers for row in rows)) for rows in groups.values()]
    if all(speakers):
        speaker_groups = _connect_speakers(speakers)
    else:
        speaker_groups = factorize_keys(os.path.dirname(r.name) for r in recordings)
        if not speaker_groups.any():
            speaker_groups = _group_by_prefix([recording.name for recording in recordings])
    folds = connect_groups(speaker_groups, group_duplicates(recordings)) % SPEAKER_FOLD_COUNT
    return dict(zip(recordings, folds.tolist(), strict=True))


def _connect_speakers(speakers: Sequence[set[str]]) -> IntArray:
    """Return each recording's group, which is equal for recordings with a common speaker."""
    sizes = np.array([len(names) for names in speakers])
    recording_indices = np.repeat(np.arange(len(speakers)), sizes)
    speaker_indices = factorize_keys(name for names in speakers for name in names)
    groups: IntArray = connect_groups(recording_indices, speaker_indices)[sizes.cumsum() - 1]
    return groups


def _group_by_prefix(names: Sequence[str]) -> IntArray:
    """Split the sorted `names` at their shortest common prefixes, which may separate speakers."""
    logger.warning(
        'no column "speaker" and no directory per speaker: inferring speakers from name prefixes. '
        "If a column has the speakers, pass its name as %s.",
        format_option("speaker_column"),
    )
    sorted_names, ranks = np.unique(names, return_inverse=True)
    prefix_lengths = np.array([Prefix.similarity(a, b) for a, b in pairwise(sorted_names.tolist())])
    max_split_length = np.sort(prefix_lengths)[: SPEAKER_FOLD_COUNT - 1].max(initial=0)
    groups: IntArray = np.concatenate([[0], np.cumsum(prefix_lengths <= max_split_length)])[ranks]
    return groups
