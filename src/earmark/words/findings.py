"""The result of an OOV search, and the names of its files."""

from dataclasses import dataclass

WORDS_FILENAME = "words.tsv"
SUGGESTIONS_FILENAME = "add.tsv"
VOCABULARY_FILENAME = "vocabulary.tsv"
PROBLEMS_FILENAME = "problems.tsv"
TABLE_FILENAMES = (WORDS_FILENAME, SUGGESTIONS_FILENAME, VOCABULARY_FILENAME, PROBLEMS_FILENAME)

# These are written only with transcripts.
OOV_EER_FILENAME = "eer.json"
ERROR_EER_FILENAME = "eer-errors.json"
DET_PLOT_FILENAME = "det.png"
EVALUATION_FILENAMES = (OOV_EER_FILENAME, ERROR_EER_FILENAME, DET_PLOT_FILENAME)
DETECTOR_FILENAME = "words.detector"

EqualErrorRates = dict[str, float | None]  # by detector; None if it could not be evaluated


@dataclass(frozen=True)
class Suggestion:
    """A `word` to add to the vocabulary, which occurred `count` times.

    `score`, `filename` and `onset_s` describe its highest-scoring occurrence.
    """

    word: str
    count: int
    score: float
    filename: str
    onset_s: float


@dataclass(frozen=True)
class Findings:
    """The result of `earmark.find_words`.

    Attributes:
        words: The number of recognized words.
        to_add: The suggested words, most frequent first.
        problems: By file name, why a file was skipped or only partly read.
        eer: With transcripts, each detector's equal error rate for out-of-vocabulary words.
        errors_eer: With transcripts, each detector's equal error rate for all recognition errors.
    """

    words: int
    to_add: list[Suggestion]
    problems: dict[str, str]
    eer: EqualErrorRates | None = None
    errors_eer: EqualErrorRates | None = None
