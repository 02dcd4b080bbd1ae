"""`earmark.find_words`. It validates its arguments before the slow imports."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from earmark.audio.discovery import AudioInput, collect_recordings
from earmark.io.archive import check_archive_path
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.files import lock_directory
from earmark.utils.imports import require_extra
from earmark.utils.outputs import check_output, remove_output
from earmark.utils.types import PathLike
from earmark.words.findings import (
    DETECTOR_FILENAME,
    EVALUATION_FILENAMES,
    TABLE_FILENAMES,
    Findings,
)
from earmark.words.lexicon import VocabularyInput


def find_words(
    audio: AudioInput | Sequence[AudioInput],
    vocabulary: VocabularyInput,
    out: PathLike,
    *,
    text: PathLike | None = None,
    transcripts: PathLike | Mapping[str, str] | None = None,
    detector: PathLike | None = None,
    model: PathLike | None = None,
    rate_hz: int | None = None,
    channel: int | None = None,
    word_column: str | None = None,
    file_column: str | None = None,
    text_column: str | None = None,
    speaker_column: str | None = None,
) -> Findings:
    """Detect out-of-vocabulary words in speech.

    Args:
        audio: Files, directories or arrays.
        vocabulary: A file with one word per line, or the words themselves.
        out: The directory for the output tables.
        text: Plain text to estimate a bigram language model from, or an ARPA file.
        transcripts: A table's path, or a mapping from file name to text. If given, a detector is
            trained and saved, and all detectors are evaluated.
        detector: A detector file from an earlier run with `transcripts`.
        model: A CTC acoustic model: a name on the Hugging Face hub, or a directory.
        rate_hz: The sample rate of arrays.
        channel: The only channel to read, counted from 1.
        word_column: The column of words in `vocabulary`, if it is not recognized.
        file_column, text_column, speaker_column: The columns of `transcripts`, if they are not
            recognized.

    Returns:
        The words to add to the vocabulary and, with `transcripts`, the equal error rates.
    """
    if transcripts is not None and detector is not None:
        raise EarmarkError(
            f"{format_option('transcripts')} trains a new detector, "
            f"so it cannot be combined with {format_option('detector')}"
        )
    for path in vocabulary, text, detector:
        if isinstance(path, str | Path) and not Path(path).exists():
            raise EarmarkError(f'no file "{path}"')
    recordings = collect_recordings(audio, rate_hz, channel)
    with require_extra("words", "Finding words"):
        from earmark.words.transcripts import read_transcripts

        references = None
        if transcripts is not None:
            columns = file_column, text_column, speaker_column
            references = read_transcripts(transcripts, recordings, *columns)
        import transformers  # noqa: F401  (reports a missing package before any work is done)

        from earmark.words.pipeline import OovPipeline
    directory = Path(out)
    with lock_directory(directory):
        for filename in *TABLE_FILENAMES, *EVALUATION_FILENAMES:
            check_output(directory / filename)
        if references is not None:
            check_archive_path(directory / DETECTOR_FILENAME, "detector")
        pipeline = OovPipeline(directory, model, vocabulary, text, detector, word_column)
        if references is not None:
            return pipeline.train_and_evaluate_detectors(recordings, references)
        findings = pipeline.detect_oov_words(recordings)
        for filename in EVALUATION_FILENAMES:  # stale files of an earlier run
            remove_output(directory / filename)
        return findings
