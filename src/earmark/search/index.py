"""An open index: its recordings, its metric, and the embedding of any interval of audio."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from earmark.core.recording import Recording
from earmark.inference.serialization.encoder import decode_encoder
from earmark.io.filenames import INDEX_DATABASE_FILENAME
from earmark.search.chunks import (
    CHUNK_FRAMES,
    SegmentTable,
    compute_overlap_weights,
    decode_chunks,
)
from earmark.search.clips import ClipEmbedder
from earmark.search.frames import UNITS_PER_NAT
from earmark.search.settings import IndexSettings, read_settings
from earmark.search.similarity import Metric
from earmark.storage.index import Chunk, ChunkEntry, IndexDatabase, open_index_database
from earmark.storage.records import RecordingResult
from earmark.storage.results import ResultsDatabase, open_results
from earmark.storage.search_results import RecordingEntry, list_recording_entries
from earmark.utils.errors import AudioError, EarmarkError, format_option
from earmark.utils.types import FloatArray, PathLike

METRIC_SAMPLE_SIZE = 20_000  # segments
MAX_CACHED_EMBEDDING_COUNT = 20_000


class Sample(NamedTuple):
    """Whole chunks from all over an index."""

    table: SegmentTable
    digests: list[str]  # of each chunk
    fraction: float  # of the index's segments


class Index:
    """An index directory. It keeps no file open, and any thread can use it.

    Attributes:
        directory: The index directory.
        settings: What determines its embeddings.
        run: The settings of its results database.
        recordings_by_digest: The indexed recordings, as of the time of opening. Copies of a file
            share their embeddings.
    """

    def __init__(
        self,
        directory: Path,
        settings: IndexSettings,
        results: ResultsDatabase,
        encoder_source: PathLike | None = None,
    ) -> None:
        self.directory, self.settings, self.run = directory, settings, results.run
        recordings_by_digest: defaultdict[str, list[RecordingEntry]] = defaultdict(list)
        for entry in list_recording_entries(results):
            recordings_by_digest[entry.key.digest].append(entry)
        self.recordings_by_digest = dict(recordings_by_digest)
        self._encoder_source = encoder_source
        self._embed_cached = lru_cache(MAX_CACHED_EMBEDDING_COUNT)(self._embed_interval)

    @property
    def channel(self) -> int | None:
        return self.run.channel

    @property
    def time_expansion(self) -> float | None:
        return self.run.time_expansion

    def has_recording(self, digest: str) -> bool:
        return digest in self.recordings_by_digest

    @contextmanager
    def open_database(self) -> Iterator[IndexDatabase]:
        with open_index_database(self.directory) as database:
            if database is None:
                raise _make_missing_index_error(self.directory)
            yield database

    @cached_property
    def chunk_entries(self) -> list[ChunkEntry]:
        """The chunks of the recordings that have segments, by digest and time."""
        with self.open_database() as database:
            entries = database.list_entries()
        return [e for e in entries if e.segment_count and e.digest in self.recordings_by_digest]

    def read_chunks(self, entries: Iterable[ChunkEntry]) -> list[Chunk]:
        """Return the chunks of `entries`, except any that a running `build_index` has replaced."""
        with self.open_database() as database:
            chunks = database.read_chunks(entry.id for entry in entries)
        return [chunk for chunk in chunks if self.has_recording(chunk.digest)]

    @cached_property
    def segment_count(self) -> int:
        return sum(entry.segment_count for entry in self.chunk_entries)

    def sample_entries(self, segment_count: int) -> list[ChunkEntry]:
        """Return a reproducible sample of chunks with about `segment_count` segments, or all."""
        entries = self.chunk_entries
        sample_size = math.ceil(len(entries) * segment_count / max(self.segment_count, 1))
        indices = np.sort(np.random.default_rng(0).permutation(len(entries))[:sample_size])
        return [entries[index] for index in indices]

    def read_sample(self, segment_count: int) -> Sample:
        chunks = self.read_chunks(self.sample_entries(segment_count))
        table = decode_chunks(chunks, self.settings.layout)
        fraction = len(table.records) / max(self.segment_count, 1)
        return Sample(table, [chunk.digest for chunk in chunks], fraction)

    @cached_property
    def sample(self) -> Sample:
        return self.read_sample(METRIC_SAMPLE_SIZE)

    @cached_property
    def metric(self) -> Metric:
        table = self.sample.table
        return Metric.fit(table.get_vectors(), table.records["weight"], self.settings.layout)

    @cached_property
    def background_spectrum(self) -> FloatArray:
        """The typical spectrum of the indexed audio, in nats, at an arbitrary gain."""
        records = self.sample.table.records
        spectra = records["vector"][:, self.settings.layout.spectrum_columns]
        if not len(spectra):
            return np.zeros(spectra.shape[1])
        spectrum: FloatArray = np.median(spectra, axis=0) / UNITS_PER_NAT
        return spectrum

    @cached_property
    def clip_embedder(self) -> ClipEmbedder:
        stored = self.settings.encoder
        encoder = stored and decode_encoder(stored, self._encoder_source)
        return ClipEmbedder(self.settings.front_end, encoder, self.background_spectrum)

    def embed_interval(
        self,
        recording: RecordingResult,
        onset_s: float,
        offset_s: float,
        band_hz: tuple[float, float] | None = None,
    ) -> FloatArray:
        """Return the full vector of the sound in an interval, and optionally in a band.

        A hit is read from the index. Another interval is embedded from the audio, or else, if the
        file is unreadable, approximated by the segments that overlap it.
        """
        interval_s = onset_s, offset_s
        excerpt = recording.to_recording(self.channel, interval_s)
        return self._embed_cached(excerpt, recording.digest, interval_s, band_hz)

    def _embed_interval(
        self,
        excerpt: Recording,
        digest: str,
        interval_s: tuple[float, float],
        band_hz: tuple[float, float] | None,
    ) -> FloatArray:
        interval = np.multiply(interval_s, self.settings.front_end.frames_per_s)
        with self.open_database() as database:
            chunks = database.find_chunks(digest, int(interval[0]) - CHUNK_FRAMES, int(interval[1]))
        table = decode_chunks(chunks, self.settings.layout)
        (weights,) = compute_overlap_weights(table.records, interval[None])
        onset, offset = round(interval[0], 3), math.ceil(round(interval[1], 3))
        is_hit = onset in table.records["onset"] and offset in table.records["offset"]
        if band_hz or not is_hit:
            try:
                return self.clip_embedder.embed_excerpt(excerpt, band_hz).vector
            except AudioError:
                if not weights.any():
                    raise
        indices = np.flatnonzero(weights)
        vector: FloatArray = weights[indices] @ table.get_vectors(indices) / weights.sum()
        return vector


def is_index(path: Path) -> bool:
    return (path / INDEX_DATABASE_FILENAME).is_file()


def find_index(results: ResultsDatabase) -> Path:
    """Return the directory of the index that `results` is, or whose search it holds."""
    search = results.run.search
    return Path(search.index_path) if search and search.examples else results.directory


def open_index(directory: Path, encoder: PathLike | None = None) -> Index:
    """Open an index. `encoder` is the location of its encoder, if that has moved."""
    if (settings := read_settings(directory)) is None:
        raise _make_missing_index_error(directory)
    if encoder and not settings.encoder:
        raise EarmarkError(
            f'the index "{directory}" has no encoder. Omit {format_option("encoder")}, or pass '
            "it to `earmark index` with a new output directory."
        )
    with open_results(directory) as results:
        return Index(directory, settings, results, encoder)


def _make_missing_index_error(directory: Path) -> EarmarkError:
    return EarmarkError(f'no index in "{directory}". Pass the output directory of `earmark index`.')
