"""The command that detects out-of-vocabulary words."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import earmark
from earmark.cli.options import ChannelOption
from earmark.cli.output import exit_if_problems, print_path, print_problems, print_table

MAX_PRINTED_WORD_COUNT = 10

_create_recognizer_option = partial(Option, rich_help_panel="Speech recognizer")
_create_detector_option = partial(Option, rich_help_panel="Out-of-vocabulary detector")
_create_column_option = partial(Option, metavar="NAME", rich_help_panel="Table columns")


def run_words_command(
    audio: Annotated[
        list[Path],
        Argument(metavar="AUDIO", help="Speech recordings, or directories to search for them."),
    ],
    vocabulary: Annotated[
        Path, Option("--vocabulary", metavar="FILE", help="The known words, one per line.")
    ],
    output_directory: Annotated[
        Path, Option("--out", "-o", metavar="OUT", help="The directory for the output tables.")
    ],
    channel: ChannelOption = None,
    model: Annotated[
        str | None,
        _create_recognizer_option(
            "--model",
            metavar="NAME_OR_PATH",
            help="A CTC acoustic model. Default: facebook/wav2vec2-base-960h.",
        ),
    ] = None,
    text: Annotated[
        Path | None,
        _create_recognizer_option(
            "--text",
            metavar="FILE",
            help="Text to estimate a bigram language model from, or an ARPA file.",
        ),
    ] = None,
    transcripts: Annotated[
        Path | None,
        _create_detector_option(
            "--transcripts",
            metavar="TABLE",
            help="Train and evaluate a detector on a table with the columns filename and text.",
        ),
    ] = None,
    detector: Annotated[
        Path | None,
        _create_detector_option(
            "--detector", metavar="FILE", help="Use a detector saved by a run with --transcripts."
        ),
    ] = None,
    word_column: Annotated[
        str | None,
        _create_column_option("--word-column", help="The column of words in --vocabulary."),
    ] = None,
    file_column: Annotated[
        str | None,
        _create_column_option("--file-column", help="The column of file names in --transcripts."),
    ] = None,
    text_column: Annotated[
        str | None,
        _create_column_option("--text-column", help="The column of texts in --transcripts."),
    ] = None,
    speaker_column: Annotated[
        str | None,
        _create_column_option("--speaker-column", help="The column of speakers in --transcripts."),
    ] = None,
) -> None:
    """Detect out-of-vocabulary words in speech, and suggest words to add."""
    findings = earmark.find_words(
        audio,
        vocabulary,
        output_directory,
        text=text,
        transcripts=transcripts,
        detector=detector,
        model=model,
        channel=channel,
        word_column=word_column,
        file_column=file_column,
        text_column=text_column,
        speaker_column=speaker_column,
    )
    if suggestions := findings.to_add[:MAX_PRINTED_WORD_COUNT]:
        print_table(["to add", "count"], [[row.word, str(row.count)] for row in suggestions])
        print()
    if findings.eer and findings.errors_eer:
        rows = [
            [name, _format_rate(rate), _format_rate(findings.errors_eer[name])]
            for name, rate in findings.eer.items()
        ]
        print_table(["equal error rate", "out of vocabulary", "any error"], rows)
        print()
    print_path(
        f"Words: {findings.words}. To add: {len(findings.to_add)}. Results:", output_directory
    )
    print_problems(findings.problems, output_directory / "problems.tsv")
    exit_if_problems(len(findings.problems))


def _format_rate(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.1%}"
