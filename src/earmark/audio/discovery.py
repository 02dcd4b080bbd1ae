"""Converts user input (files, directories and arrays) to uniquely named recordings."""

import logging
import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from earmark.audio.proprietary import PROBLEMS_BY_SUFFIX
from earmark.audio.timestamp_formats import compile_timestamp_format, parse_formatted_time
from earmark.core.recording import Recording, Waveform
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.text import format_truncated_list
from earmark.utils.types import PathLike

logger = logging.getLogger("earmark")

AudioInput = PathLike | NDArray[Any]

MEDIA_SUFFIXES = frozenset(
    ".3g2 .3ga .3gp .aac .ac3 .aif .aifc .aiff .amr .ape .asf .au .avi .bwf .caf .dsf .dss .flac "
    ".flv .m2ts .m4a .m4b .m4r .m4v .mka .mkv .mov .mp2 .mp3 .mp4 .mpeg .mpg .mpga .mts .mxf .oga "
    ".ogg .ogv .opus .rf64 .snd .sph .spx .ts .tta .w64 .wav .wave .weba .webm .wma .wmv "
    ".wv".split()
).union(PROBLEMS_BY_SUFFIX)  # files that cannot be decoded are reported, not ignored
SYSTEM_DIRECTORIES = frozenset(
    {"$RECYCLE.BIN", "System Volume Information", "lost+found", "@eaDir", "#recycle"}
)


def create_recording(
    audio: AudioInput,
    rate_hz: int | None,
    channel: int | None = None,
    name: str = "array",
    *,
    time_expansion: float | None = None,
    timestamp_format: str | None = None,
) -> Recording:
    """Return a recording of one file, or of one array whose longer axis is time.

    `rate_hz` and `name` apply to an array only.
    """
    create = _make_recording_factory(channel, time_expansion, timestamp_format)
    if isinstance(audio, str | os.PathLike):
        return create(Path(audio).name, os.path.abspath(audio))
    if not isinstance(audio, np.ndarray):
        raise EarmarkError(f"audio must be a path or a NumPy array, not a {type(audio).__name__}")
    if rate_hz is None or rate_hz < 1:
        raise EarmarkError(
            f"an array requires its sample rate: set {format_option('rate_hz')} to a positive "
            f"integer, not {rate_hz}"
        )
    check_sample_array(audio)
    samples = np.atleast_2d(audio)
    if samples.shape[0] < samples.shape[1]:
        samples = samples.T
    return create(name, Waveform(samples, int(rate_hz)))


def collect_recordings(
    audio: AudioInput | Sequence[AudioInput],
    rate_hz: int | None,
    channel: int | None = None,
    *,
    time_expansion: float | None = None,
) -> list[Recording]:
    """Return the recordings in files and directories, then each array as `array <index>`."""
    inputs = [audio] if isinstance(audio, str | os.PathLike | np.ndarray) else list(audio)
    paths = [item for item in inputs if not isinstance(item, np.ndarray)]
    recordings = find_recordings(paths, channel, time_expansion=time_expansion) if paths else []
    for index, item in enumerate(inputs):
        if isinstance(item, np.ndarray):
            recordings.append(
                create_recording(
                    item, rate_hz, channel, f"array {index}", time_expansion=time_expansion
                )
            )
    return recordings


def find_recordings(
    paths: PathLike | Iterable[PathLike],
    channel: int | None = None,
    suffixes: frozenset[str] = MEDIA_SUFFIXES,
    *,
    time_expansion: float | None = None,
    timestamp_format: str | None = None,
) -> list[Recording]:
    """Return each file in `paths`, and each file with one of `suffixes` under its directories.

    Each file occurs once. A recording's name is its path relative to the input directory, prefixed
    with enough parent directories to be unique.
    """
    create = _make_recording_factory(channel, time_expansion, timestamp_format)
    input_paths = list_paths(paths)
    names_by_path: dict[str, str] = {}
    for input_path in input_paths:
        if not input_path.exists():
            raise EarmarkError(f'no file or directory "{input_path}"')
        root = os.path.abspath(input_path)
        for path in _iter_media_paths(root, suffixes) if input_path.is_dir() else [root]:
            relative_path = path[len(root) :].lstrip(os.sep) or os.path.basename(path)
            names_by_path.setdefault(path, relative_path.replace(os.sep, "/"))
    if not names_by_path:
        raise EarmarkError("no audio files in " + ", ".join(f'"{path}"' for path in input_paths))
    if len(input_paths) > 1:
        while qualified_names := _qualify_duplicate_names(names_by_path):
            names_by_path |= qualified_names
    if timestamp_format is not None:
        _warn_about_unmatched_names(names_by_path, timestamp_format)
    return [create(name, path) for path, name in names_by_path.items()]


def list_paths(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """Return one path or an iterable of paths as a list."""
    return list(map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths))


def is_hidden(name: str) -> bool:
    """Return whether a directory entry is a dot file or belongs to the operating system."""
    return name.startswith(".") or name in SYSTEM_DIRECTORIES


def check_channel(channel: int | None) -> None:
    if channel is not None and channel < 1:
        raise EarmarkError(f"no channel {channel}: channels are counted from 1")


def check_sample_array(samples: NDArray[Any]) -> None:
    """Raise unless `samples` has 1 or 2 dimensions and a dtype with a defined full scale."""
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "iuf":
        raise EarmarkError(
            f"audio must be real numbers in 1 or 2 dimensions, not {samples.dtype} {samples.shape}"
        )
    if samples.dtype.kind != "f" and samples.itemsize > 4:
        raise EarmarkError(
            f"audio of dtype {samples.dtype} has no defined full scale. "
            "Convert it to int16, int32, or floats from -1 to 1."
        )


def _make_recording_factory(
    channel: int | None, time_expansion: float | None, timestamp_format: str | None
) -> Callable[[str, str | Waveform], Recording]:
    """Validate the options, and return a function from a name and a source to a recording."""
    check_channel(channel)
    if time_expansion is not None and not 0 < time_expansion < math.inf:
        raise EarmarkError(
            f"{format_option('time_expansion')} must be a positive number, such as 10 for audio "
            f"that plays 10 times slower than real time, not {time_expansion}"
        )
    if timestamp_format is not None:
        compile_timestamp_format(timestamp_format)
    return partial(
        Recording, channel=channel, time_expansion=time_expansion, timestamp_format=timestamp_format
    )


def _warn_about_unmatched_names(names_by_path: dict[str, str], timestamp_format: str) -> None:
    names = [
        name
        for path, name in names_by_path.items()
        if not parse_formatted_time(path, timestamp_format)
    ]
    if names:
        logger.warning(
            '%s "%s" does not match %d of %d file names: %s',
            format_option("timestamp_format"),
            timestamp_format,
            len(names),
            len(names_by_path),
            format_truncated_list(names),
        )


def _qualify_duplicate_names(names_by_path: dict[str, str]) -> dict[str, str]:
    """Return, by path, each duplicate name with one more parent directory, if it has one."""
    name_counts = Counter(names_by_path.values())
    qualified_names = {}
    for path, name in names_by_path.items():
        if name_counts[name] > 1:
            part_count = name.count("/") + 2
            qualified_name = "/".join(Path(path).parts[1:][-part_count:])
            if qualified_name != name:
                qualified_names[path] = qualified_name
    return qualified_names


def _iter_media_paths(
    directory: str, suffixes: frozenset[str], ancestors: frozenset[str] = frozenset()
) -> Iterator[str]:
    """Yield files recursively, sorted by name. Symlinks are followed unless they form a cycle."""
    real_path = os.path.realpath(directory)
    if real_path in ancestors:
        return
    try:
        with os.scandir(directory) as scan:
            # `is_dir` can raise for a symlink, which must not exclude the other entries.
            entries = sorted(
                (entry.name, os.path.isdir(entry) if entry.is_symlink() else entry.is_dir())
                for entry in scan
            )
    except OSError:
        yield directory  # opening it fails later, so it is reported like any unreadable file
        return
    for name, is_directory in entries:
        if is_hidden(name):
            continue
        path = os.path.join(directory, name)
        if is_directory:
            yield from _iter_media_paths(path, suffixes, ancestors | {real_path})
        elif os.path.splitext(name)[1].lower() in suffixes and not _has_converted_copy(path):
            yield path


def _has_converted_copy(path: str) -> bool:
    """Return whether `path` has a proprietary format, and a WAV file of that name is beside it."""
    root, suffix = os.path.splitext(path)
    return suffix.lower() in PROBLEMS_BY_SUFFIX and any(
        os.path.exists(root + wav_suffix) for wav_suffix in (".wav", ".WAV")
    )
