"""The commands that identify people: people enroll and people check."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import earmark
from earmark.cli.options import MediaArgument
from earmark.cli.output import exit_if_problems, print_diagnostic, print_path, print_table

app = Typer(
    no_args_is_help=True,
    help="Open-set identification of people by voice and face. Not suitable for access control.",
)


@app.command("enroll")
def run_enroll_command(
    directory: Annotated[
        Path,
        Argument(metavar="DIR", help="A directory with a subdirectory of media for each person."),
    ],
    group_path: Annotated[
        Path, Option("--out", "-o", metavar="GROUP", help="The group file to write.")
    ],
    voice: Annotated[
        str | None,
        Option(
            "--voice",
            metavar="NAME_OR_PATH",
            help="Voice features: plp, or a pretrained encoder. Default: wav2vec2.",
        ),
    ] = None,
    face: Annotated[
        str | None,
        Option(
            "--face",
            metavar="NAME_OR_PATH",
            help="Face features: a pretrained image encoder. Default: dinov2-small.",
        ),
    ] = None,
    classifier: Annotated[
        str,
        Option(
            "--classifier",
            metavar="NAME",
            help="Open-set classifier: cosine, pairwise or one-class.",
        ),
    ] = "cosine",
) -> None:
    """Enroll the voices and faces of people who have consented."""
    from earmark.io.archive import check_archive_path

    check_archive_path(group_path, "group")
    group = earmark.enroll(directory, voice=voice, face=face, classifier=classifier)
    group.save(group_path)
    counts_by_modality = group.count_observations()
    rows = [
        [person, *(str(counts[person]) for counts in counts_by_modality.values())]
        for person in group.people
    ]
    print_table(["person", *(f"{modality} observations" for modality in counts_by_modality)], rows)
    print_path("\nSaved", group_path)


@app.command("check")
def run_check_command(
    group_path: Annotated[
        Path, Argument(metavar="GROUP", help="A group file from `earmark people enroll`.")
    ],
    media: MediaArgument,
    table_path: Annotated[
        Path, Option("--out", "-o", metavar="TABLE", help="The .tsv or .csv file to write.")
    ],
    voice: Annotated[
        str | None,
        Option("--voice", metavar="PATH", help="The group's voice encoder, if it has moved."),
    ] = None,
    face: Annotated[
        str | None,
        Option("--face", metavar="PATH", help="The group's face encoder, if it has moved."),
    ] = None,
) -> None:
    """List the enrolled and the unknown people in each file, with their seconds."""
    result = earmark.load_group(group_path, voice=voice, face=face).check(media, table_path)
    file_counts: Counter[str] = Counter()
    total_seconds: defaultdict[str, float] = defaultdict(float)
    for filename, seconds_by_person in result.seconds_by_person.items():
        file_counts.update(list(seconds_by_person) or [result.verdicts[filename].person])
        for person, seconds in seconds_by_person.items():
            total_seconds[person] += seconds
    rows = [
        [person, str(count), f"{total_seconds[person]:.0f}"]
        for person, count in file_counts.most_common()
    ]
    print_table(["person", "files", "seconds"], rows)
    print_path("\nSaved", table_path)
    if result.timelines:
        print("The timeline table is in the same directory.")
    for name, problem in result.problems.items():
        print_diagnostic("warning", f"{name}: {problem}")
    exit_if_problems(len(result.problems))
