"""Finds the tables in a directory, and the recording after which each is named."""

import re
from collections.abc import Callable
from pathlib import Path

from earmark.io.filenames import RESULTS_DATABASE_FILENAME
from earmark.io.tables import TABLE_SUFFIXES
from earmark.utils.errors import EarmarkError

EVENTS_FILENAME, ANSWERS_FILENAME, PROBLEMS_FILENAME = "events.tsv", "answers.tsv", "problems.tsv"
# The first word of each file or directory with events in a results directory.
EXPORT_NAMES = {"events", "inconsistent", "clusters", "raven", "audacity", "checked"}
# One of the words that programs and users append to a recording's stem.
NAME_SUFFIX_PATTERN = re.compile(
    r"(?<=[^/])([._ -]+(raven|audacity|birdnet|kaleidoscope|table(\.?\d+)?|selections?|labels?"
    r"|annotations?|results|boxes|regions|times|band\.limited\.energy\.detector)|\.r|\.sv)$",
    re.IGNORECASE,
)


def find_table_paths(directory: Path) -> list[Path]:
    """Return the tables of ground truth below `directory`.

    A results directory has a model's detections, so it is excluded. Its `checked/` has the same
    confirmed events in several formats, beside rejected ones, so only `events.tsv` is included.
    """
    paths = sorted(directory.rglob("[!.~]*"))

    def find_directories(filename: str) -> set[Path]:
        return {path.parent for path in paths if path.name == filename}

    export_directories = find_directories(EVENTS_FILENAME)
    checked_directories = export_directories & find_directories(ANSWERS_FILENAME)
    results_directories = export_directories & find_directories(PROBLEMS_FILENAME)
    if directory in results_directories:
        raise EarmarkError(
            f'"{directory}" is a results directory, whose events are detections. Specify '
            f'"{directory / "checked"}" for the confirmed events, or '
            f'"{directory / EVENTS_FILENAME}" for all of them.'
        )
    results_directories |= find_directories(RESULTS_DATABASE_FILENAME) - {directory}
    return [
        path
        for path in paths
        if path.suffix.lower() in TABLE_SUFFIXES
        and path.is_file()
        and results_directories.isdisjoint(path.parents)
        and (path.name == EVENTS_FILENAME or checked_directories.isdisjoint(path.parents))
    ]


def is_export(path: Path) -> bool:
    """Return whether `path` is among the exported events of a results directory."""
    path = path.absolute()
    return any(
        child.name.partition(".")[0] in EXPORT_NAMES
        and child.with_name(RESULTS_DATABASE_FILENAME).exists()
        for child in (path, *path.parents)
    )


def get_recording_name(table_name: str, is_recording: Callable[[str], bool]) -> str:
    """Remove the extension from `table_name`, and then suffixes until it names a recording."""
    name = re.sub(r"\.\w+$", "", table_name)
    while not is_recording(name) and (match := NAME_SUFFIX_PATTERN.search(name)):
        name = name[: match.start()]
    return name
