"""Downloads the files of pretrained models. Only complete, verified files enter the cache."""

import logging
import shutil
import zipfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from earmark.features.backends import import_hub_client
from earmark.utils.errors import EarmarkError
from earmark.utils.files import atomic_write, compute_file_digest
from earmark.utils.progress import is_progress_visible

logger = logging.getLogger(__name__)

METADATA_TIMEOUT_S = 30


@dataclass(frozen=True)
class UrlSource:
    url: str

    def download_file(self, directory: Path, sha256: str | None = None) -> Path:
        import pooch

        pooch.get_logger().setLevel(logging.ERROR)
        has_bar = is_progress_visible()
        return Path(pooch.retrieve(self.url, sha256, "download", directory, progressbar=has_bar))


@dataclass(frozen=True)
class HubSource:
    """A large file on the Hugging Face hub, which states its SHA-256 as the ETag."""

    repository: str
    path: str

    def download_file(self, directory: Path) -> Path:
        client = import_hub_client()
        url = client.hf_hub_url(self.repository, self.path)
        metadata = client.get_hf_file_metadata(url, timeout=METADATA_TIMEOUT_S)
        return UrlSource(url).download_file(directory, metadata.etag)


@dataclass(frozen=True)
class KaggleSource:
    handle: str
    path: str

    def download_file(self, directory: Path) -> Path:
        import kagglehub

        logging.getLogger("kagglehub").setLevel(logging.ERROR)  # it logs to standard output
        return Path(kagglehub.model_download(self.handle, self.path, output_dir=str(directory)))


@dataclass(frozen=True)
class RemoteFile:
    """A file of a pretrained model.

    Attributes:
        filename: Its name in the cache.
        source: Where it is published.
        sha256: Its digest in hexadecimal. None only if `source` verifies the download.
        member: Its path in the archive, if `source` is a ZIP archive.
    """

    filename: str
    source: UrlSource | HubSource | KaggleSource
    sha256: str | None
    member: str | None = None

    @property
    def cache_path(self) -> Path:
        import platformdirs

        return platformdirs.user_cache_path("earmark") / "models" / self.filename

    def matches_digest(self, path: Path) -> bool:
        """Return whether `path` exists and has this file's digest."""
        return path.is_file() and (
            not self.sha256 or compute_file_digest(path).hex() == self.sha256
        )


def fetch_files(files: Sequence[RemoteFile], remedy: str) -> None:
    """Download each of `files` that is missing from the cache or damaged, and each source once.

    `remedy` ends the message of an error.
    """
    downloads: dict[object, Path] = {}
    with ExitStack() as stack:
        for file in files:
            if file.matches_digest(file.cache_path):
                continue
            try:
                file.cache_path.parent.mkdir(parents=True, exist_ok=True)
                temp_directory = TemporaryDirectory(dir=file.cache_path.parent)
                directory = Path(stack.enter_context(temp_directory))
                if file.source not in downloads:
                    logger.info("Downloading %s to %s", file.filename, file.cache_path.parent)
                    downloads[file.source] = file.source.download_file(directory)
                _install_file(file, downloads[file.source], directory)
            except ModuleNotFoundError:
                raise
            except Exception as error:  # the clients' exceptions have no narrower common base class
                cause = (str(error).strip() or repr(error)).splitlines()[0].rstrip(".")
                raise EarmarkError(
                    f'cannot download "{file.filename}": {cause}. {remedy}'
                ) from error


def _install_file(file: RemoteFile, download_path: Path, temp_directory: Path) -> None:
    if file.member:
        with zipfile.ZipFile(download_path) as archive:
            download_path = Path(archive.extract(file.member, temp_directory))
    if not file.matches_digest(download_path):
        raise ValueError(f"its SHA-256 is not {file.sha256}")
    with download_path.open("rb") as source, atomic_write(file.cache_path) as destination:
        shutil.copyfileobj(source, destination)
