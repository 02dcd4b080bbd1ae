"""`earmark.build_index`: resumable embedding of many recordings, into an index directory."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from earmark.audio.decoding import open_stream
from earmark.audio.discovery import find_recordings
from earmark.audio.fingerprint import StreamFingerprinter
from earmark.audio.windows import AudioWindow
from earmark.core.bands import FrequencyBand
from earmark.core.recording import AudioStream, Recording
from earmark.exporters.api import update_outputs
from earmark.features.encoders import Encoder, load_encoder
from earmark.features.mel import FrontEnd
from earmark.inference.resume import find_pending_recordings
from earmark.inference.runs import (
    Analysis,
    describe_recording,
    open_run,
    report_unset_clock,
    store_analyses,
)
from earmark.inference.serialization.encoder import decode_encoder, encode_encoder
from earmark.io.filenames import INDEX_DATABASE_FILENAME, RESULTS_DATABASE_FILENAME
from earmark.parallel.executor import map_recordings
from earmark.parallel.tasks import TaskOutcome
from earmark.search.chunks import (
    CHUNK_FRAMES,
    Layout,
    SegmentRecords,
    Windows,
    create_default_windows,
    create_records,
    iter_encoded_chunks,
    quantize_vectors,
)
from earmark.search.clusters import CLUSTER_LABEL, CLUSTER_PARENT, iter_recurring_sounds
from earmark.search.embedding import choose_front_end
from earmark.search.frames import Frames, FrameScorer, load_frame_scorer, scale_directions
from earmark.search.index import Index
from earmark.search.segmentation import find_segments
from earmark.search.settings import IndexSettings, encode_settings, read_settings
from earmark.storage.aggregates import Tally
from earmark.storage.answer_matching import relink_answers
from earmark.storage.index import Chunk, IndexDatabase, open_index_database
from earmark.storage.run import RunSettings, SearchSettings
from earmark.utils.arrays import select_evenly
from earmark.utils.blocks import Block, iter_overlapping_blocks
from earmark.utils.errors import AudioError, EarmarkError, format_option
from earmark.utils.threads import Mapper, resolve_job_count
from earmark.utils.types import FloatArray, IntArray, PathLike

logger = logging.getLogger("earmark")

PROBED_RECORDING_COUNT = 50
RATE_QUANTILE = 0.75  # of the probed sample rates, which sets the default band
MIN_ENCODER_HOP_S = 1.0  # bounds the size of an index
MAX_UNREPORTED_BANDWIDTH_RATIO = 2  # of a recording's Nyquist frequency to the default band's top


@dataclass(frozen=True)
class _IndexingTask:
    """Embeds one recording, possibly in another process or on a cluster worker."""

    scorer: FrameScorer
    layout: Layout
    encoder: Encoder | None

    def __call__(
        self, recording: Recording, stream: AudioStream, mapper: Mapper
    ) -> Analysis[list[Chunk]]:
        fingerprinter = StreamFingerprinter(recording, stream)
        report_unset_clock(stream)
        front_end = self.scorer.front_end
        if not _get_band(front_end).is_below_nyquist(stream.rate_hz):
            stream.problems.append(
                f"{stream.rate_hz} Hz is too low a sample rate for the indexed band, "
                f"{front_end.low_hz:g} to {front_end.high_hz:g} Hz"
            )
        outputs = self.scorer.iter_logits(stream, mapper, 1)
        blocks = iter_overlapping_blocks(outputs, CHUNK_FRAMES, 0, 0)
        chunk_records, activity_sums = zip(*mapper(self._segment_block, blocks), strict=True)
        frame_count = int(np.ceil(stream.position_s * front_end.frames_per_s))
        result = replace(
            describe_recording(recording, stream, fingerprinter),
            # The mean activity also tells a change of the audio from an edit of its metadata.
            probabilities=np.array([sum(activity_sums) / frame_count]),
        )
        if self.encoder:
            windows = self._embed_windows(self.encoder, recording, mapper)
        else:
            windows = create_default_windows(frame_count)
        return Analysis(
            result, (), list(iter_encoded_chunks(result.digest, chunk_records, windows))
        )

    def _segment_block(self, block: Block) -> tuple[SegmentRecords, float]:
        """Return the segments of `block`, and the sum of its frames' activity."""
        frames = Frames.from_outputs(block.padded)
        segments = find_segments(frames, self.scorer.front_end.frames_per_s)
        return create_records(segments, block.start, self.layout), float(frames.activity.sum())

    def _embed_windows(self, encoder: Encoder, recording: Recording, mapper: Mapper) -> Windows:
        """Run `encoder` in a second pass, since decoding takes a small fraction of its time."""

        def embed_window(window: AudioWindow) -> tuple[tuple[float, float], IntArray]:
            vector = scale_directions(encoder.run_window(window, []).embedding)
            return (window.start_s, window.end_s), quantize_vectors(vector)

        hop_s = max(encoder.window_s / 2, min(encoder.window_s, MIN_ENCODER_HOP_S))
        with open_stream(recording) as stream:
            outputs = mapper(embed_window, encoder.iter_windows(stream, hop_s))
            intervals_s, vectors = zip(*outputs, strict=True)
        intervals: FloatArray = np.array(intervals_s) * self.scorer.front_end.frames_per_s
        return Windows(intervals, np.array(vectors))


def build_index(
    audio: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    encoder: PathLike | None = None,
    encoder_rate_hz: int | None = None,
    band_hz: tuple[float, float] | None = None,
    frames_per_s: int | None = None,
    channel: int | None = None,
    time_expansion: float | None = None,
    timestamp_format: str | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
) -> Tally:
    """Embed many files for `search_index`, and write or resume an index directory.

    The index is also a results directory, whose events are clusters of its recurring sounds.
    An existing index keeps its encoder, band and frame rate.

    Args:
        audio: Files, and directories to search recursively.
        out: The index directory. Recordings that it already has are skipped.
        encoder: The name or path of a pretrained model whose embeddings are also stored.
        encoder_rate_hz: The encoder's sample rate, if it is unknown and does not declare one.
        band_hz: The lowest and highest frequency to index. By default, all that the audio has.
        frames_per_s: The frame rate, from 50 to 800. By default 100, or more for ultrasound.
        channel: As in `Model.detect`.
        time_expansion: As in `Model.detect`.
        timestamp_format: As in `Model.detect`.
        jobs: As in `Model.detect_all`.
        cluster: As in `Model.detect_all`.

    Returns:
        The totals of the index.
    """
    directory, jobs = Path(out), resolve_job_count(jobs)
    recordings = find_recordings(
        audio, channel, time_expansion=time_expansion, timestamp_format=timestamp_format
    )
    _check_no_orphaned_database(directory)
    settings, loaded_encoder = _resolve_settings(
        directory, recordings, encoder, encoder_rate_hz, band_hz, frames_per_s
    )
    requested_run = RunSettings(
        model_fingerprint=settings.fingerprint,
        channel=channel,
        labels=(CLUSTER_LABEL,),
        bands_hz=(_get_band(settings.front_end),),
        model_thresholds=(0.0,),
        parents={CLUSTER_PARENT: []},
        formats=("tsv",),
        time_expansion=recordings[0].time_expansion,
        search=SearchSettings(str(directory.absolute())),
    )
    with (
        open_run(directory, requested_run) as results,
        open_index_database(directory, create=True) as database,
    ):
        assert database is not None
        database.save_settings(encode_settings(settings))
        run = replace(
            results.run,
            timestamp_format=timestamp_format or results.run.timestamp_format,
            finished=False,
            search=requested_run.search,
        )
        digests = set(database.list_digests())
        pending = find_pending_recordings(results, run, recordings, lambda r: r.digest in digests)
        if not band_hz:
            _warn_about_unindexed_band(pending, settings.front_end)
        results.save_run(run)
        relink_answers(results, warn=False)

        task = _IndexingTask(load_frame_scorer(settings.front_end), settings.layout, loaded_encoder)
        batches = map_recordings(
            task, pending, "Indexing", jobs, cluster, allow_processes=loaded_encoder is None
        )
        analyzed_count = store_analyses(results, batches, partial(_store_chunks, database))

        index = Index(directory, settings, results)
        obsolete_digests = [d for d in database.list_digests() if not index.has_recording(d)]
        database.replace_chunks(dict.fromkeys(obsolete_digests, ()))
        candidates = list(iter_recurring_sounds(index))
        results.delete_candidates()
        results.insert_candidates(candidates)
        relink_answers(results)
        tally = update_outputs(results, analyzed_count)
        results.save_run(replace(results.run, finished=True))
        return tally


def _check_no_orphaned_database(directory: Path) -> None:
    path = directory / INDEX_DATABASE_FILENAME
    if path.exists() and not (directory / RESULTS_DATABASE_FILENAME).exists():
        raise EarmarkError(
            f'"{path}" exists without {RESULTS_DATABASE_FILENAME}, so it would be overwritten. '
            "Choose another output directory."
        )


def _resolve_settings(
    directory: Path,
    recordings: Sequence[Recording],
    encoder_source: PathLike | None,
    encoder_rate_hz: int | None,
    band_hz: tuple[float, float] | None,
    frames_per_s: int | None,
) -> tuple[IndexSettings, Encoder | None]:
    """Return the stored settings if the options agree with them, or else new settings."""
    stored = read_settings(directory)
    if encoder_rate_hz and not (encoder_source or (stored and stored.encoder)):
        raise EarmarkError(
            f"{format_option('encoder_rate_hz')} requires {format_option('encoder')}"
        )
    if stored is None:
        rates_hz = _probe_sample_rates(recordings)
        if not (rates_hz or band_hz):
            with open_stream(recordings[0]):  # raises with the file's problem
                pass
        rate_hz = int(np.quantile(rates_hz or [0], RATE_QUANTILE, method="higher"))
        front_end = choose_front_end(rate_hz, band_hz, frames_per_s)
        encoder = load_encoder(encoder_source, encoder_rate_hz) if encoder_source else None
        silence = AudioWindow(np.zeros(1, np.float32), encoder.rate_hz) if encoder else None
        encoder_size = len(encoder.run_window(silence, []).embedding) if encoder and silence else 0
        layout = Layout(load_frame_scorer(front_end).embedding_size, encoder_size)
        settings = IndexSettings(front_end, layout, encode_encoder(encoder) if encoder else None)
    else:
        front_end, settings = stored.front_end, stored
        requested = choose_front_end(
            0,
            band_hz or (front_end.low_hz, front_end.high_hz),
            frames_per_s or front_end.frames_per_s,
        )
        if (band_hz or frames_per_s) and requested != front_end:
            raise EarmarkError(
                f'"{directory}" is an index of {front_end.low_hz:g} to {front_end.high_hz:g} Hz '
                f"at {front_end.frames_per_s} frames per second. Omit {format_option('band_hz')} "
                f"and {format_option('frames_per_s')}, or choose another output directory."
            )
        if encoder_source and not stored.encoder:
            raise EarmarkError(
                f'"{directory}" is an index without an encoder. Omit {format_option("encoder")}, '
                "or choose another output directory."
            )
        encoder = stored.encoder and decode_encoder(stored.encoder, encoder_source)
    return settings, encoder


def _warn_about_unindexed_band(recordings: Sequence[Recording], front_end: FrontEnd) -> None:
    max_rate_hz = max(_probe_sample_rates(recordings), default=0)
    if max_rate_hz / 2 > MAX_UNREPORTED_BANDWIDTH_RATIO * front_end.high_hz:
        logger.warning(
            "some recordings are sampled at %d Hz, but the index ends at %d Hz. To search higher "
            "sounds, index those recordings separately.",
            max_rate_hz,
            front_end.high_hz,
        )


def _probe_sample_rates(recordings: Sequence[Recording]) -> list[int]:
    """Return the real-time sample rates of some `recordings`; none only if all are unreadable."""
    rates_hz = []
    for recording in select_evenly(recordings, PROBED_RECORDING_COUNT):
        with suppress(AudioError), open_stream(recording) as stream:
            rates_hz.append(stream.rate_hz)
    for recording in () if rates_hz else recordings:
        with suppress(AudioError), open_stream(recording) as stream:
            return [stream.rate_hz]
    return rates_hz


def _get_band(front_end: FrontEnd) -> FrequencyBand:
    """Return the indexed band, centered so that any recording that reaches into it is analysed."""
    center_hz = front_end.centers_hz[0]
    return FrequencyBand(round(front_end.low_hz), round(center_hz), round(front_end.high_hz))


def _store_chunks(
    database: IndexDatabase, outcomes: Sequence[TaskOutcome[Analysis[list[Chunk]]]]
) -> None:
    analyses = filter(None, (outcome.result for outcome in outcomes))
    database.replace_chunks({analysis.recording.digest: analysis.output for analysis in analyses})
