"""One OOV search: recognizes the recordings, scores each word, and writes the tables."""

import json
import logging
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np

from earmark.audio.decoding import open_stream_with_progress
from earmark.core.recording import Recording
from earmark.io.table_writer import format_cell, write_rows, write_table
from earmark.metrics.ranking import compute_equal_error_rate, compute_roc
from earmark.plotting.det import save_det_plot
from earmark.utils.errors import AudioError, EarmarkError
from earmark.utils.outputs import remove_output, write_output
from earmark.utils.progress import show_progress
from earmark.utils.types import BoolArray, FloatArray, PathLike
from earmark.words import findings as outputs
from earmark.words.acoustic_model import DEFAULT_ACOUSTIC_MODEL, AcousticModel
from earmark.words.findings import EqualErrorRates, Findings, Suggestion
from earmark.words.language_model import read_language_model
from earmark.words.lexicon import VocabularyInput, read_lexicon
from earmark.words.oov_detectors import (
    MIN_CLASS_EXAMPLE_COUNT,
    OovNetwork,
    compute_untrained_scores,
    has_enough_examples,
    load_detector,
    predict_out_of_fold,
    save_detector,
    stack_fusion_features,
    stack_posterior_features,
)
from earmark.words.recognizer import RecognizedWord, Recognizer
from earmark.words.tokens import Alphabet
from earmark.words.transcripts import Transcript, align_with_reference

logger = logging.getLogger("earmark")

WORD_BATCH_SIZE = 256
MIN_SUGGESTION_SCORE = 0.5
WORD_TABLE_COLUMNS = (
    "filename",
    "onset",
    "offset",
    "word",
    "heard",
    "score",
    "cmax",
    "kl",
    "ratio",
)


class _ScoredWord(NamedTuple):
    filename: str
    word: RecognizedWord
    score: float


class OovPipeline:
    """The models of one search, which writes to `output_directory`. See `find_words`."""

    def __init__(
        self,
        output_directory: Path,
        model: PathLike | None,
        vocabulary: VocabularyInput,
        text: PathLike | None,
        detector: PathLike | None,
        word_column: str | None,
    ) -> None:
        self._directory = output_directory
        self._acoustic_model = AcousticModel(model or DEFAULT_ACOUSTIC_MODEL)
        self._alphabet = self._acoustic_model.alphabet
        self._lexicon = read_lexicon(vocabulary, self._alphabet, word_column)
        self._detector = (
            None if detector is None else load_detector(Path(detector), self._acoustic_model)
        )
        if rejected_entries := self._lexicon.rejected_entries:
            logger.warning(
                'skipped vocabulary entries (%d), such as "%s": %s. See vocabulary.tsv.',
                len(rejected_entries),
                *next(iter(rejected_entries.items())),
            )
        language_model = read_language_model(
            None if text is None else Path(text),
            self._lexicon.spellings,
            self._alphabet.split_words,
        )
        self._recognizer = Recognizer(self._alphabet, self._lexicon, language_model)
        self._problems: dict[str, str] = {}

    def detect_oov_words(self, recordings: Sequence[Recording]) -> Findings:
        """Score the words with the loaded detector, if any, in bounded memory."""
        return self._write_tables(
            _ScoredWord(recording.name, word, score)
            for recording, words in self._iter_word_batches(recordings)
            for word, score in zip(words, _score_words(words, self._detector), strict=True)
        )

    def train_and_evaluate_detectors(
        self, recordings: Sequence[Recording], transcripts: Mapping[Recording, Transcript]
    ) -> Findings:
        """Train the fusion detector on `transcripts`, and evaluate all detectors.

        A transcribed word's score comes from a network that was not trained on its speaker. If a
        fold's training set has too few examples for that, all words are scored by the saved
        detector, and the trained detectors are not evaluated.
        """
        words_by_recording: dict[Recording, list[RecognizedWord]] = {}
        for recording, batch in self._iter_word_batches(recordings):
            words_by_recording.setdefault(recording, []).extend(batch)
        transcribed_words = [
            (words, transcripts[recording])
            for recording, words in words_by_recording.items()
            if recording in transcripts
        ]
        if not transcribed_words:
            raise EarmarkError("no word was recognized in the recordings that have transcripts")
        targets = [
            self._compute_targets(words, transcript) for words, transcript in transcribed_words
        ]
        is_oov, is_error = map(np.concatenate, zip(*targets, strict=True))
        words = [word for recording_words, _ in transcribed_words for word in recording_words]
        folds = np.concatenate(
            [np.full(len(words), transcript.fold) for words, transcript in transcribed_words]
        )

        fusion_features = stack_fusion_features(words)
        fusion_scores = predict_out_of_fold(fusion_features, is_oov, folds)
        scores_by_detector = {
            "cmax": np.array([word.cmax for word in words]),
            "kl": np.array([word.kl_divergence for word in words]),
            "ratio": np.array([word.log_ratio for word in words]),
            "untrained": compute_untrained_scores(words),
            "network": predict_out_of_fold(stack_posterior_features(words), is_oov, folds),
            "fusion": fusion_scores,
        }
        detector = self._replace_detector(fusion_features, is_oov)
        out_of_fold_scores = {}
        if fusion_scores is None:
            logger.warning(
                "network and fusion are not %s: every training set needs at least %d "
                "out-of-vocabulary words and as many in-vocabulary words",
                "evaluated" if detector else "trained",
                MIN_CLASS_EXAMPLE_COUNT,
            )
        else:
            out_of_fold_scores = dict(zip(words, fusion_scores.tolist(), strict=True))
        findings = self._write_tables(
            _ScoredWord(recording.name, word, out_of_fold_scores.get(word, score))
            for recording, recording_words in words_by_recording.items()
            for word, score in zip(
                recording_words, _score_words(recording_words, detector), strict=True
            )
        )
        eer, errors_eer = self._write_evaluation(scores_by_detector, is_oov, is_error)
        return replace(findings, eer=eer, errors_eer=errors_eer)

    def _iter_word_batches(
        self, recordings: Sequence[Recording]
    ) -> Iterator[tuple[Recording, Sequence[RecognizedWord]]]:
        with show_progress("Recognizing speech", len(recordings)) as advance_progress:
            for recording in recordings:
                try:
                    with open_stream_with_progress(recording, advance_progress) as stream:
                        blocks = self._acoustic_model.iter_log_posteriors(stream)
                        words = self._recognizer.iter_words(
                            blocks, self._acoustic_model.frame_step_s
                        )
                        for batch in batched(words, WORD_BATCH_SIZE, strict=False):
                            yield recording, batch
                    if stream.problems:
                        self._problems[recording.name] = "; ".join(stream.problems)
                except AudioError as error:
                    self._problems[recording.name] = error.problem

    def _compute_targets(
        self, words: Sequence[RecognizedWord], transcript: Transcript
    ) -> tuple[BoolArray, BoolArray]:
        hypothesis = [word.text or word.greedy_text for word in words]
        reference = self._alphabet.split_words(transcript.text)
        return align_with_reference(hypothesis, reference, self._lexicon.spellings)

    def _replace_detector(self, features: FloatArray, is_oov: BoolArray) -> OovNetwork | None:
        """Train and save a detector or, with too few examples, delete that of an earlier run."""
        path = self._directory / outputs.DETECTOR_FILENAME
        if not has_enough_examples(is_oov):
            remove_output(path)
            return None
        detector = OovNetwork.fit(features, is_oov)
        save_detector(path, detector, self._acoustic_model)
        return detector

    def _write_evaluation(
        self, scores: Mapping[str, FloatArray | None], is_oov: BoolArray, is_error: BoolArray
    ) -> tuple[EqualErrorRates, EqualErrorRates]:
        """Write the DET plot, and write and return the rates for OOV words and for all errors."""
        oov_curves, error_curves = (
            {name: None if s is None else compute_roc(s, targets) for name, s in scores.items()}
            for targets in (is_oov, is_error)
        )
        panels = {"Out-of-vocabulary words": oov_curves, "Recognition errors": error_curves}
        save_det_plot(self._directory / outputs.DET_PLOT_FILENAME, panels)
        return (
            _write_equal_error_rates(self._directory / outputs.OOV_EER_FILENAME, oov_curves),
            _write_equal_error_rates(self._directory / outputs.ERROR_EER_FILENAME, error_curves),
        )

    def _write_tables(self, scored_words: Iterable[_ScoredWord]) -> Findings:
        collector, word_count = _SuggestionCollector(self._alphabet, self._lexicon.spellings), 0
        with write_output(self._directory / outputs.WORDS_FILENAME) as file:
            write_rows(file, [WORD_TABLE_COLUMNS])
            for scored_word in scored_words:
                collector.add_word(scored_word)
                write_rows(file, [_format_word_row(scored_word)])
                word_count += 1
        suggestions = collector.rank_suggestions()
        suggestion_rows = [
            (s.word, str(s.count), f"{s.score:.3f}", s.filename, f"{s.onset_s:.2f}")
            for s in suggestions
        ]
        write_table(
            self._directory / outputs.SUGGESTIONS_FILENAME,
            [("word", "count", "score", "filename", "onset"), *suggestion_rows],
        )
        write_table(
            self._directory / outputs.VOCABULARY_FILENAME,
            [
                ("entry", "used_as", "problem"),
                *((entry, text, "") for entry, text in self._lexicon.normalized_entries.items()),
                *((entry, "", reason) for entry, reason in self._lexicon.rejected_entries.items()),
            ],
        )
        write_table(
            self._directory / outputs.PROBLEMS_FILENAME,
            [("filename", "problem"), *self._problems.items()],
        )
        return Findings(word_count, suggestions, self._problems)


class _SuggestionCollector:
    """Counts the unconstrained spellings of high-scoring words that are not in `vocabulary`."""

    def __init__(self, alphabet: Alphabet, vocabulary: Container[str]) -> None:
        self._alphabet, self._vocabulary = alphabet, vocabulary
        self._counts: Counter[str] = Counter()
        self._best_occurrences: dict[str, _ScoredWord] = {}
        self._previous_key: tuple[str, str, int] | None = None

    def add_word(self, scored_word: _ScoredWord) -> None:
        filename, word, score = scored_word
        # One OOV word is often recognized as several known words that share their `greedy_text`.
        key = filename, word.greedy_text, word.greedy_start_frame
        if score < MIN_SUGGESTION_SCORE or key == self._previous_key:
            return
        self._previous_key = key
        spellings = word.greedy_text.split() if self._alphabet.is_graphemic else [word.greedy_text]
        for spelling in (spelling.strip("'") for spelling in spellings):
            if spelling and spelling not in self._vocabulary:
                self._counts[spelling] += 1
                if score > self._best_occurrences.setdefault(spelling, scored_word).score:
                    self._best_occurrences[spelling] = scored_word

    def rank_suggestions(self) -> list[Suggestion]:
        suggestions = [
            Suggestion(
                spelling, self._counts[spelling], best.score, best.filename, best.word.onset_s
            )
            for spelling, best in self._best_occurrences.items()
        ]
        return sorted(suggestions, key=lambda s: (-s.count, -s.score, s.word))


def _score_words(words: Sequence[RecognizedWord], detector: OovNetwork | None) -> list[float]:
    if detector is None:
        scores = compute_untrained_scores(words)
    else:
        scores = detector.compute_probabilities(stack_fusion_features(words))
    return [float(score) for score in scores]


def _format_word_row(scored_word: _ScoredWord) -> tuple[str, ...]:
    filename, word, score = scored_word
    return (
        format_cell(filename),
        f"{word.onset_s:.2f}",
        f"{word.offset_s:.2f}",
        format_cell(word.text),
        format_cell(word.greedy_text),
        *(f"{value:.6g}" for value in (score, word.cmax, word.kl_divergence, word.log_ratio)),
    )


def _write_equal_error_rates(
    path: Path, curves: Mapping[str, FloatArray | None]
) -> EqualErrorRates:
    rates = {
        name: None if roc is None else round(compute_equal_error_rate(roc), 4)
        for name, roc in curves.items()
    }
    with write_output(path) as file:
        file.write(json.dumps(rates, indent=1).encode())
    return rates
