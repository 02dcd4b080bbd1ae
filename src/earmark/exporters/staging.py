"""Replaces and deletes the files of a results directory, and backs up any with user content.

Users save their annotations in the exported Raven tables, so an edit must not block an export.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple

from earmark.storage.export_log import ExportLog
from earmark.utils.files import (
    check_path_writable,
    compute_file_digest,
    create_replacement,
    make_temp_path,
    replace_file,
)
from earmark.utils.outputs import has_user_content

logger = logging.getLogger("earmark")

_BACKUP_SUBDIRECTORY = "edited"


class StagedFile(NamedTuple):
    """A complete file that has yet to be renamed."""

    name: str  # the final path, relative to the results directory
    temp_path: Path
    digest: bytes


def stage_file[Result](
    directory: Path, name: str, write: Callable[[BinaryIO], Result]
) -> tuple[StagedFile, Result]:
    """Call `write` with a temporary file beside `directory / name`, and return both."""
    temp_path = make_temp_path(directory / name)
    try:
        with create_replacement(temp_path, directory / name) as file:
            result = write(file)
        return StagedFile(name, temp_path, compute_file_digest(temp_path)), result
    except BaseException:
        temp_path.unlink(missing_ok=True)
        raise


def publish_files(
    log: ExportLog, files: Sequence[StagedFile], round_number: int | None = None
) -> None:
    """Commit the digests of `files` with the database's pending changes, and rename the files.

    The commit comes first, so that an interruption cannot make an exported file appear edited.
    """
    paths = [log.directory / file.name for file in files]
    for path in filter(Path.exists, paths):
        check_path_writable(path)
        replace_file(path, path)  # on Windows, this fails if another program has the file open
    log.commit_digests({file.name: file.digest for file in files}, round_number)
    _back_up_edited_files(log, [file.name for file in files])
    for file, path in zip(files, paths, strict=True):
        replace_file(file.temp_path, path)


def remove_files(log: ExportLog, names: Sequence[str]) -> None:
    """Delete the files at the relative paths `names`, if they exist."""
    _back_up_edited_files(log, names)
    for name in names:
        (log.directory / name).unlink(missing_ok=True)


def move_files(log: ExportLog, name_pairs: Iterable[tuple[str, str]]) -> None:
    """Rename the existing files of (old, new) relative paths. An edited file remains edited."""
    pairs = [(old, new) for old, new in name_pairs if (log.directory / old).is_file()]
    digests = {new: compute_file_digest(log.directory / old) for old, new in pairs}
    if logged := [new for old, new in pairs if log.has_digest(log.directory / old, digests[new])]:
        log.commit_digests({name: digests[name] for name in logged})
    for old_name, new_name in pairs:
        remove_files(log, [new_name])
        (log.directory / new_name).parent.mkdir(parents=True, exist_ok=True)
        replace_file(log.directory / old_name, log.directory / new_name)


def _back_up_edited_files(log: ExportLog, names: Iterable[str]) -> None:
    """Move each file with user content to the first unused `edited/<number>/<name>`."""
    backup_directory = log.directory / _BACKUP_SUBDIRECTORY
    edited_names = [name for name in names if has_user_content(log.directory / name, log)]
    for name in edited_names:
        backup_paths = (backup_directory / str(index) / name for index in count(1))
        backup_path = next(path for path in backup_paths if not path.exists())
        backup_path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(log.directory / name, backup_path)
    if edited_names:
        logger.warning('edited files (%d) were moved to "%s"', len(edited_names), backup_directory)
