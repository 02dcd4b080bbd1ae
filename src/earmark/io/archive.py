"""The container of model, word detector and group files: a zip of JSON and binary members.

Nothing is unpickled. Each format declares its JSON as a `TypedDict` and writes literal keys and
member names, so that renaming a Python identifier cannot change a stored file.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from earmark.utils.errors import EarmarkError
from earmark.utils.files import DEFAULT_FILE_MODE, atomic_write, read_file_prefix
from earmark.utils.outputs import check_output

FORMAT_VERSIONS = {"model": 2, "detector": 2, "group": 2}
MAX_UNCOMPRESSED_BYTES = 1 << 30
ZIP_LOCAL_HEADER_BYTES = 30  # the offset of the first member's name

ArchiveKind = Literal["model", "detector", "group"]
Members = Mapping[str, bytes]


class _Header(TypedDict):
    format: str
    version: int


def encode_arrays(prefix: str, arrays: Mapping[str, ArrayLike]) -> dict[str, bytes]:
    """Return a member named `<prefix>.<key>.npy` for each of `arrays`."""
    members = {}
    for key, array in arrays.items():
        np.save(buffer := io.BytesIO(), array)
        members[f"{prefix}.{key}.npy"] = buffer.getvalue()
    return members


def decode_array(members: Members, prefix: str, key: str) -> NDArray[Any]:
    """Return the array in the member `<prefix>.<key>.npy`."""
    array: NDArray[Any] = np.load(io.BytesIO(members[f"{prefix}.{key}.npy"]))
    return array


@dataclass(frozen=True)
class _ArchiveLog:
    """A `DigestLog` that needs no storage, since an archive's first member identifies it."""

    kind: ArchiveKind

    def has_digest(self, path: Path, digest: bytes) -> bool:
        first_member = f"{self.kind}.json".encode()
        prefix = read_file_prefix(path, ZIP_LOCAL_HEADER_BYTES + len(first_member))
        return prefix.startswith(b"PK") and prefix.endswith(first_member)


def check_archive_path(path: Path, kind: ArchiveKind) -> None:
    """Raise unless `path` is new, empty, or a valid or damaged archive of the same `kind`."""
    check_output(path, _ArchiveLog(kind), f"an earmark {kind}")


def write_archive(
    path: Path,
    kind: ArchiveKind,
    metadata: Mapping[str, object],
    members: Members,
    *,
    mode: int = DEFAULT_FILE_MODE,
) -> None:
    """Atomically write `metadata` as `<kind>.json`, followed by `members`.

    `mode` applies only if `path` is new.
    """
    check_archive_path(path, kind)
    header: _Header = {"format": f"earmark-{kind}", "version": FORMAT_VERSIONS[kind]}
    metadata_json = json.dumps({**header, **metadata}, indent=1).encode()
    with atomic_write(path, mode=mode) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in {f"{kind}.json": metadata_json, **members}.items():
            # A default ZipInfo has a fixed timestamp, so equal content gives identical files.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


@contextmanager
def read_archive[Schema](
    path: Path, kind: ArchiveKind, schema: type[Schema]
) -> Iterator[tuple[Schema, Members]]:
    """Yield the metadata, validated against `schema`, and the binary members.

    A `LookupError`, `TypeError` or `ValueError` in the block, as from a missing or malformed
    member, is reported as a damaged file.
    """
    if not path.is_file():
        raise EarmarkError(f'no {kind} file "{path}"')
    damaged_error = EarmarkError(
        f'"{path}" is damaged, or is not an earmark {kind}. Restore it from a copy, or recreate it.'
    )
    try:
        members = _read_members(path)
    except PermissionError as error:
        raise EarmarkError(f'no permission to read "{path}"') from error
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise damaged_error from error
    try:
        metadata = json.loads(members.pop(f"{kind}.json"))
        header = msgspec.convert(metadata, _Header)
        if header["format"] != f"earmark-{kind}":
            raise damaged_error
        if header["version"] > FORMAT_VERSIONS[kind]:
            raise EarmarkError(
                f'"{path}" is from a newer earmark (format version {header["version"]}; '
                f"this release reads up to {FORMAT_VERSIONS[kind]}). Upgrade earmark to use it."
            )
        yield msgspec.convert(metadata, schema), members
    except (EOFError, LookupError, MemoryError, RecursionError, TypeError, ValueError) as error:
        raise damaged_error from error


def _read_members(path: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNCOMPRESSED_BYTES:
            raise EarmarkError(f'"{path}" exceeds the limit of 1 GiB of uncompressed content')
        return {name: archive.read(name) for name in archive.namelist()}
