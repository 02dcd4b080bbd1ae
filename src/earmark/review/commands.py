"""The shell commands that the review page suggests as next steps, with the run's own paths."""

import os
import shlex
import subprocess

from earmark.review.similarity import INDEX_SUBDIRECTORY
from earmark.storage.results import ResultsDatabase


def format_index_command(results: ResultsDatabase) -> str:
    """Return the command that indexes the run's audio where the review finds that index."""
    run, directory = results.run, results.directory.absolute() / INDEX_SUBDIRECTORY
    options = {"--channel": run.channel, "--time-expansion": run.time_expansion}
    arguments = ["index", _find_audio_directory(results), "-o", str(directory)]
    for option, value in options.items():
        arguments += [option, f"{value:g}"] if value else []
    return _join_arguments(arguments)


def format_train_command(results: ResultsDatabase) -> str:
    """Return the command that trains a detector on the run's answers alone."""
    audio_directory, directory = _find_audio_directory(results), str(results.directory.absolute())
    return _join_arguments(["train", audio_directory, "--reviewed", directory, "-o", "my.model"])


def _find_audio_directory(results: ResultsDatabase) -> str:
    """Return the directory that the first recording's name is relative to, or a placeholder."""
    recording = next(results.iter_analyzed_recordings(), None)
    if recording is None:
        return "AUDIO"
    directory = recording.path
    for _ in recording.name.split("/"):
        directory = os.path.dirname(directory)
    return directory


def _join_arguments(arguments: list[str]) -> str:
    join_arguments = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join_arguments(["earmark", *arguments])
