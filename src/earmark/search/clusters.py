"""Selects the recurring sounds of an index, which its results directory then clusters."""

from collections.abc import Iterator

import numpy as np

from earmark.core.events import Event
from earmark.exporters.clusters import MIN_INDEX_LINKAGE_SIMILARITY
from earmark.incongruence.clustering import cluster_embeddings
from earmark.search.embedding import MIN_FRAME_WEIGHT
from earmark.search.frames import UNITS_PER_NAT
from earmark.search.index import Index
from earmark.utils.arrays import find_segment_argmax

CLUSTER_PARENT = "sound"
CLUSTER_LABEL = f"unknown {CLUSTER_PARENT}"
SAMPLE_SIZE = 200_000  # segments
MAX_CLUSTERED_COUNT = 2000
MIN_ACTIVITY = 0.6
MIN_CONTRAST_NATS = 2.0  # the range over frequency of a sound's level above the background
MIN_SOUND_FRAMES = 3
MIN_CLUSTER_SIZE = 3


def iter_recurring_sounds(index: Index) -> Iterator[tuple[int, Event]]:
    """Yield a sample of the sounds that resemble several others, each with its recording's ID.

    An event's confidence is its activity.
    """
    table, digests, _ = index.read_sample(SAMPLE_SIZE)
    records, layout = table.records, index.settings.layout
    frame_counts = records["offset"] - records["onset"]
    activity = (records["weight"] / frame_counts - MIN_FRAME_WEIGHT).clip(0, 1)
    indices = np.flatnonzero((activity >= MIN_ACTIVITY) & (frame_counts >= MIN_SOUND_FRAMES))
    # A chunk's least active segment shows its background, at another gain.
    is_chunk_start = np.diff(table.chunk_indices, prepend=-1) > 0
    quietest = find_segment_argmax(-activity, np.flatnonzero(is_chunk_start))
    backgrounds = quietest[np.cumsum(is_chunk_start)[indices] - 1]
    spectra = records["vector"][:, layout.spectrum_columns]
    excess = (spectra[indices].astype(np.float32) - spectra[backgrounds]) / UNITS_PER_NAT
    indices = indices[np.ptp(excess, axis=1) >= MIN_CONTRAST_NATS]
    indices = np.sort(np.random.default_rng(0).permutation(indices)[:MAX_CLUSTERED_COUNT])
    features = index.metric.compute_features(table.get_vectors(indices))[:, : layout.segment_size]
    features = features.astype(np.float16)  # as they are stored
    cluster_indices = cluster_embeddings(features, MIN_INDEX_LINKAGE_SIMILARITY).cluster_indices
    is_recurring = np.bincount(cluster_indices)[cluster_indices] >= MIN_CLUSTER_SIZE
    frames_per_s = index.settings.front_end.frames_per_s
    for row, embedding in zip(indices[is_recurring], features[is_recurring], strict=True):
        recording = index.recordings_by_digest[digests[table.chunk_indices[row]]][0]
        onset_s, offset_s = (int(records[edge][row]) / frames_per_s for edge in ("onset", "offset"))
        offset_s, confidence = min(offset_s, recording.duration_s), float(activity[row])
        yield recording.id, Event(onset_s, offset_s, CLUSTER_LABEL, confidence, embedding=embedding)
