"""The commands that produce a model or its training labels: demo, tags, train and crossval."""

import inspect
import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

import earmark
from earmark.cli.options import TABLE_PANEL, MediaArgument, ReferenceTimesOption, create_flag
from earmark.cli.output import (
    escape_control_characters,
    print_evaluation,
    print_path,
    print_table,
)
from earmark.cli.training_options import TrainingOptions, expand_training_options
from earmark.cli.training_report import print_training_report
from earmark.training.config import DEFAULT_FOLD_COUNT, DEFAULT_SEED

AudioDirectoryArgument = Annotated[
    Path, Argument(metavar="AUDIO_DIR", help="The directory of training recordings.")
]
TagsOption = Annotated[
    Path | None,
    Option(
        "--tags",
        metavar="TABLE",
        help="Weak labels: a CSV, TSV or Excel table with the columns filename and tags. "
        "Default: each subdirectory is a class. Optional with --teacher or --reviewed.",
        rich_help_panel=TABLE_PANEL,
    ),
]
GroupOption = Annotated[
    str | None,
    Option(
        "--group",
        metavar="NAME_OR_TABLE",
        help="Hold out whole groups: site, day, a column of --tags, a table of sites, or none. "
        "Default: the site, recordist or source, where the data shows it.",
    ),
]


def run_demo_command(
    directory: Annotated[
        Path, Option("--out", "-o", metavar="DIR", help="The directory for the demo's files.")
    ] = Path("earmark-demo"),
    seed: Annotated[
        int, Option("--seed", metavar="N", min=0, help="Random seed of the audio and the training.")
    ] = DEFAULT_SEED,
) -> None:
    """Synthesize recordings, train on their tags, and detect events in new recordings."""
    from earmark import demo
    from earmark.datasets.synthetic import DEMO_TEST_COUNT, DEMO_TRAIN_COUNT

    print(f"Synthesizing {DEMO_TRAIN_COUNT} recordings, and training on their tags.", flush=True)
    result = demo.run_demo(directory, seed)
    print_training_report(result.model)
    match_count = len(result.matches)
    print(
        f"\nIn {DEMO_TEST_COUNT} new recordings the model found {match_count} of the "
        f"{result.true_event_count} events, and {result.detected_event_count - match_count} "
        f"false positives.\nMedian error: onset {result.median_onset_error_s * 1000:.0f} ms, "
        f"offset {result.median_offset_error_s * 1000:.0f} ms.\n\n"
        "One more recording has a bird species that is not in the training set."
    )
    if event := result.novel_event:
        print(
            f"Detected: {event.label} from {event.onset_s:.2f} to {event.offset_s:.2f} s. "
            f"Score as a bird: {event.general:.2f}; as a known species: {event.specific:.2f}. "
            f"Nearest: {event.nearest}."
        )
    else:
        print("The model did not detect it.")
    print_path("Plot:", result.plot_path)


def run_tags_command(
    media: MediaArgument,
    table_path: Annotated[
        Path, Option("--out", "-o", metavar="TABLE", help="The .csv or .tsv file to write.")
    ],
    label_lists: Annotated[
        list[str] | None,
        Option(
            "--labels",
            metavar="LIST",
            help="Labels to search for, with synonyms: 'dog=puppy|hound,cat', or a file. "
            "Repeatable. Default: the species in GUANO metadata.",
        ),
    ] = None,
    file_names: Annotated[
        bool, create_flag("--file-names", help="Also search the file names.")
    ] = False,
) -> None:
    """Build a table of weak labels from titles, descriptions and other metadata."""
    from earmark.io.label_lists import read_label_list

    synonyms_by_label: dict[str, list[str]] = {}
    for label_list in label_lists or ():
        synonyms_by_label |= read_label_list(label_list)
    tags_by_file = earmark.find_tags(
        media, synonyms_by_label or None, table_path, file_names=file_names
    )
    counts = Counter(dict.fromkeys(synonyms_by_label, 0))
    counts.update(tag for tags in tags_by_file.values() for tag in tags)
    print_table(["tag", "recordings"], [[tag, str(count)] for tag, count in sorted(counts.items())])
    print_path("\nSaved", table_path)
    print("Check the table, and then train with --incomplete.")


@expand_training_options
def run_train_command(
    audio_directory: AudioDirectoryArgument,
    options: TrainingOptions,
    model_path: Annotated[
        Path | None,
        Option("--out", "-o", metavar="MODEL", help="The model file to write. Required to train."),
    ] = None,
    dry_run: Annotated[
        bool,
        create_flag("--dry-run", help="Print each recording's tags as TSV, instead of training."),
    ] = False,
    tags: TagsOption = None,
    times: Annotated[
        Path | None,
        Option(
            "--times",
            metavar="TABLE",
            help="Strong labels for some or all recordings: a Raven, Audacity or DCASE table, "
            "or a directory of them.",
            rich_help_panel=TABLE_PANEL,
        ),
    ] = None,
    reviewed: Annotated[
        list[Path] | None,
        Option(
            "--reviewed",
            metavar="OUT",
            help="Train on the review answers in this results directory, with or without tags. "
            "Repeatable.",
            rich_help_panel=TABLE_PANEL,
        ),
    ] = None,
    group: GroupOption = None,
) -> None:
    """Train a sound event detector for every tag."""
    from earmark.inference.report import write_doubts
    from earmark.io.archive import check_archive_path
    from earmark.io.table_writer import check_table_path

    if dry_run:
        parameters = inspect.signature(earmark.read_tags).parameters
        keywords = {name: value for name, value in asdict(options).items() if name in parameters}
        with redirect_stdout(sys.stderr):
            tags_by_name = earmark.read_tags(
                audio_directory, tags, times=times, reviewed=reviewed or (), **keywords
            )
        _print_tags(tags_by_name)
        return
    if model_path is None:
        raise BadParameter("is required, except with --dry-run", param_hint="--out / -o")
    doubts_path = Path(f"{model_path}.doubts.tsv")
    check_archive_path(model_path, "model")
    check_table_path(doubts_path)
    with _open_cache(options.cache, Path(f"{model_path}.features")) as cache:
        keywords = asdict(replace(options, cache=cache))
        model = earmark.train(
            audio_directory, tags, times=times, reviewed=reviewed or (), group=group, **keywords
        )
        model.save(model_path)
    write_doubts(doubts_path, model.doubts)
    print_training_report(model)
    print_path(f"Tags that may be missing or wrong ({len(model.doubts)}):", doubts_path)
    print_path("Saved", model_path)


@expand_training_options
def run_crossval_command(
    audio_directory: AudioDirectoryArgument,
    results_directory: Annotated[
        Path, Option("--out", "-o", metavar="OUT", help="The results directory to write.")
    ],
    options: TrainingOptions,
    fold_count: Annotated[
        int, Option("--folds", metavar="N", help="Number of folds.")
    ] = DEFAULT_FOLD_COUNT,
    group: GroupOption = None,
    tags: TagsOption = None,
    times: ReferenceTimesOption = None,
    train_on_times: Annotated[
        bool,
        create_flag(
            "--train-on-times",
            help="Also train on the strong labels of the training folds.",
            rich_help_panel=TABLE_PANEL,
        ),
    ] = False,
) -> None:
    """Estimate a method's accuracy by k-fold cross-validation."""
    with _open_cache(options.cache, results_directory / "models" / "all.features") as cache:
        evaluation = earmark.crossval(
            audio_directory,
            tags,
            results_directory,
            times=times,
            train_on_times=train_on_times,
            folds=fold_count,
            group=group,
            **asdict(replace(options, cache=cache)),
        )
    print_evaluation(evaluation, results_directory / "evaluation.html")


def _print_tags(tags_by_name: Mapping[str, list[str]]) -> None:
    """Print a TSV table. A tag is in quotes only if it contains the separator."""
    from earmark.io.cell_lists import quote_item
    from earmark.io.table_writer import format_cell

    print("filename\ttags")
    for name, tags in tags_by_name.items():
        tag_list = ";".join(quote_item(tag) if ";" in tag else tag for tag in tags)
        print(*(format_cell(escape_control_characters(t)) for t in (name, tag_list)), sep="\t")


def _open_cache(cache: Path | None, default_directory: Path) -> AbstractContextManager[Path]:
    """Return a context for `cache`, or else `default_directory`, which is removed on success."""
    from earmark.training.feature_cache import keep_cache_until_success

    return nullcontext(cache) if cache else keep_cache_until_success(default_directory)
