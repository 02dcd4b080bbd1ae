"""Scans an index coarse-to-fine for the segments that are most like a query."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from earmark.search.chunks import decode_chunks
from earmark.search.hits import Hit as Hit
from earmark.search.hits import Matches, find_hits
from earmark.search.index import Index
from earmark.search.query import NEIGHBOR_COUNT, Query, QueryModel
from earmark.storage.index import ChunkEntry
from earmark.utils.arrays import find_segment_argmax
from earmark.utils.threads import create_thread_mapper
from earmark.utils.types import FloatArray, IntArray

BATCH_SEGMENT_COUNT = 12_000
CONVERTED_ROW_COUNT = 1024  # keeps the floats of a coarse scan in the CPU cache
MIN_RESCORED_COUNT = 150_000  # of each query; in a smaller index, every segment is rescored
EXPANSION_SAMPLE_SIZE = 250_000  # the segments among which a query finds its neighbors
SHORTLIST_SIZE = 40_000


class ScanResult(NamedTuple):
    matches: list[Matches]  # of each query
    best_similarities: FloatArray  # (files, queries), in the order of `recordings_by_digest`


@dataclass(frozen=True)
class Shortlist:
    """The segments that are most like a query, which a refined query can rank without a scan."""

    index: Index
    positions: IntArray
    vectors: IntArray

    def rank_hits(self, query: Query, max_count: int) -> list[Hit]:
        """Return up to `max_count` hits, best first."""
        model = QueryModel.from_query(query, self.index.metric)
        if query.needs_expansion:
            model = model.shift_to_neighbors(
                self.vectors, self._compute_similarities(model), self.index.metric
            )
        matches = Matches(self._compute_similarities(model), self.positions, self.vectors)
        return find_hits(self.index, matches, max_count, query.duration_s)

    def _compute_similarities(self, model: QueryModel) -> FloatArray:
        blocks = np.array_split(self.vectors, len(self.vectors) // CONVERTED_ROW_COUNT + 1)
        features = map(self.index.metric.compute_features, blocks)
        return np.concatenate(list(map(model.compute_similarities, features)))


def create_shortlist(index: Index, query: Query) -> Shortlist:
    (matches,) = scan_index(index, [query], SHORTLIST_SIZE, keep_vectors=True).matches
    return Shortlist(index, matches.positions, matches.vectors)


def scan_index(
    index: Index, queries: Sequence[Query], match_count: int, *, keep_vectors: bool = False
) -> ScanResult:
    """Return each query's `match_count` best segments, and its best similarity in each file."""
    models = [QueryModel.from_query(query, index.metric) for query in queries]
    if expanded := [number for number, query in enumerate(queries) if query.needs_expansion]:
        entries = index.sample_entries(EXPANSION_SAMPLE_SIZE)
        scan = _scan_chunks(
            index, entries, [models[n] for n in expanded], NEIGHBOR_COUNT, keep_vectors=True
        )
        for number, (similarities, _, vectors) in zip(expanded, scan.matches, strict=True):
            models[number] = models[number].shift_to_neighbors(vectors, similarities, index.metric)
    return _scan_chunks(index, index.chunk_entries, models, match_count, keep_vectors=keep_vectors)


def _scan_chunks(
    index: Index,
    entries: Sequence[ChunkEntry],
    models: Sequence[QueryModel],
    match_count: int,
    *,
    keep_vectors: bool,
) -> ScanResult:
    """Scan the chunks of `entries` for each of `models`.

    A linear score of the stored vectors selects each chunk's best segment and the best of the whole
    index. Only those are whitened and compared exactly.
    """
    metric, layout = index.metric, index.settings.layout
    linear_weights = metric.compute_linear_weights(
        np.array([model.direction for model in models])
    ).T
    segment_weights, window_weights = np.split(linear_weights, [layout.segment_size])
    file_indices = {digest: i for i, digest in enumerate(index.recordings_by_digest)}
    thresholds = _estimate_thresholds(index, linear_weights, max(MIN_RESCORED_COUNT, match_count))

    def score_batch(batch: Sequence[ChunkEntry]) -> Matches:
        """Return the rescored segments, with one column of similarities for each query."""
        chunks = index.read_chunks(batch)
        table = decode_chunks(chunks, layout)
        scores = _multiply_quantized(table.records["vector"], segment_weights)
        scores += _multiply_quantized(table.windows, window_weights)[table.window_indices]
        is_selected = (scores >= thresholds).any(axis=1)
        chunk_starts = np.flatnonzero(np.diff(table.chunk_indices, prepend=-1))
        for column in scores.T:
            is_selected[find_segment_argmax(column, chunk_starts)] = True
        indices = np.flatnonzero(is_selected)
        vectors = table.get_vectors(indices)
        features = metric.compute_features(vectors)
        files = np.array([file_indices[chunk.digest] for chunk in chunks], int)
        edges = table.records["onset"][indices], table.records["offset"][indices]
        return Matches(
            np.column_stack([model.compute_similarities(features) for model in models]),
            np.column_stack([files[table.chunk_indices[indices]], *edges]),
            vectors if keep_vectors else vectors[:, :0].copy(),
        )

    vector_size = len(linear_weights) if keep_vectors else 0
    no_matches = Matches(np.empty(0), np.empty((0, 3), int), np.empty((0, vector_size), np.int8))
    collectors = [_MatchCollector(no_matches, match_count) for _ in models]
    best_similarities = np.zeros((len(file_indices), len(models)), np.float32)
    batches = _iter_batches(sorted(entries, key=attrgetter("id")))  # as on the disk
    with create_thread_mapper() as mapper:
        for similarities, positions, vectors in mapper(score_batch, batches):
            np.maximum.at(best_similarities, positions[:, 0], similarities)
            for collector, column in zip(collectors, similarities.T, strict=True):
                collector.add_matches(Matches(column, positions, vectors))
    return ScanResult([c.merge_matches() for c in collectors], best_similarities.clip(0, 1))


class _MatchCollector:
    """Keeps the best `max_count` matches, in memory proportional to that."""

    def __init__(self, no_matches: Matches, max_count: int) -> None:
        self._batches, self._max_count = [no_matches], max_count
        self._pending_count, self._min_similarity = 0, -np.inf

    def add_matches(self, matches: Matches) -> None:
        indices = np.flatnonzero(matches.similarities > self._min_similarity)
        indices = indices[np.argsort(matches.similarities[indices])[-self._max_count :]]
        self._batches.append(matches.select_rows(indices))
        self._pending_count += len(indices)
        if self._pending_count > self._max_count:
            self._min_similarity = float(self.merge_matches().similarities.min())

    def merge_matches(self) -> Matches:
        merged = Matches(*map(np.concatenate, zip(*self._batches, strict=True)))
        self._batches, self._pending_count = [merged.select_best(self._max_count)], 0
        return self._batches[0]


def _estimate_thresholds(index: Index, linear_weights: FloatArray, count: int) -> FloatArray:
    """Return the linear score that about `count` segments of `index` reach, for each query."""
    table, _, fraction = index.sample
    if count * fraction >= len(table.records):
        return np.full(linear_weights.shape[1], -np.inf)
    scores = _multiply_quantized(table.get_vectors(), linear_weights)
    thresholds: FloatArray = np.quantile(scores, 1 - count * fraction / len(scores), axis=0)
    return thresholds


def _multiply_quantized(vectors: IntArray, weights: FloatArray) -> FloatArray:
    products = np.empty((len(vectors), weights.shape[1]), np.float32)
    for start in range(0, len(vectors), CONVERTED_ROW_COUNT):
        rows = slice(start, start + CONVERTED_ROW_COUNT)
        np.matmul(vectors[rows].astype(np.float32), weights, out=products[rows])
    return products


def _iter_batches(entries: Iterable[ChunkEntry]) -> Iterator[list[ChunkEntry]]:
    batch, segment_count = [], 0
    for entry in entries:
        batch.append(entry)
        segment_count += entry.segment_count
        if segment_count >= BATCH_SEGMENT_COUNT:
            yield batch
            batch, segment_count = [], 0
    if batch:
        yield batch
