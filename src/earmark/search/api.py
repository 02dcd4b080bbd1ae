"""`earmark.search_index`: searches an index by example, and writes a results directory."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from earmark.core.bands import FrequencyBand
from earmark.core.events import Event, Threshold, resolve_thresholds
from earmark.datasets.strong_labels import TimesInput
from earmark.exporters.api import add_export_options, update_outputs
from earmark.exporters.formats import resolve_formats
from earmark.inference.runs import open_run
from earmark.io.tag_formats.base import ColumnsInput
from earmark.search.examples import load_examples
from earmark.search.feedback import collect_queries as collect_queries
from earmark.search.frames import BANDS_PER_SPECTRUM_BIN, UNITS_PER_NAT
from earmark.search.hits import SEGMENTS_PER_HIT, Hit, find_hits
from earmark.search.index import Index, find_index, open_index
from earmark.search.query import Query
from earmark.search.ranking import scan_index
from earmark.storage.aggregates import Tally
from earmark.storage.answer_matching import relink_answers
from earmark.storage.results import ResultsDatabase, open_results
from earmark.storage.run import RunSettings, SearchSettings
from earmark.storage.search_results import replace_recordings, update_probabilities
from earmark.utils.errors import EarmarkError, check_range, format_option
from earmark.utils.text import format_truncated_list
from earmark.utils.types import PathLike

logger = logging.getLogger("earmark")

DEFAULT_MAX_EVENTS, MAX_EVENTS = 5000, 1_000_000
DEFAULT_THRESHOLD = 0.7
MIN_CANDIDATE_SIMILARITY = 0.01
BAND_EXCESS_RATIO = 0.5  # a label's band has this fraction of its peak above the background


def search_index(
    index: PathLike,
    examples: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    times: TimesInput | None = None,
    label: str | None = None,
    label_column: str | None = None,
    ignore_column: ColumnsInput = None,
    threshold: Threshold | None = None,
    max_events: int | None = None,
    time_expansion: float | None = None,
    encoder: PathLike | None = None,
    formats: str | Iterable[str] = (),
) -> Tally:
    """Find the indexed sounds that are most like the examples, and write a results directory.

    Args:
        index: A directory from `build_index`.
        examples: A clip, a directory of one label's clips, a directory with a subdirectory for
            each label, or several of those. With `times`, the recordings that contain the examples.
        out: The results directory. An earlier search in it is replaced, and its review answers
            are kept and refine this one.
        times: A table of times, a directory of tables, or a mapping from file name to
            (onset_s, offset_s, label) tuples.
        label: The label of all examples. By default, that in `times`, or the name of the
            directory or the clip.
        label_column: As in `train`.
        ignore_column: As in `train`.
        threshold: As in `export`. An event's confidence is its similarity, from 0 to 1.
        max_events: The maximum number of candidates of each label; 5,000 by default.
        time_expansion: The factor by which the examples play slower than real time. By default,
            the one that was passed to `build_index`, or else that in their metadata.
        encoder: The path or name of the index's encoder, if it has moved.
        formats: Additional export formats, such as "raven".

    Returns:
        The totals of the results directory.
    """
    check_range("max_events", max_events, 1, MAX_EVENTS)
    formats, opened_index = resolve_formats(formats), open_index(Path(index), encoder)
    loaded_examples = load_examples(
        opened_index,
        examples,
        times=times,
        label=label,
        label_column=label_column,
        ignore_column=ignore_column,
        time_expansion=time_expansion,
    )
    search = SearchSettings(str(Path(index).absolute()), loaded_examples)
    requested_run = RunSettings(
        model_fingerprint=opened_index.settings.fingerprint,
        channel=opened_index.channel,
        labels=(),
        bands_hz=(),
        model_thresholds=(),
        time_expansion=opened_index.time_expansion,
        search=search,
    )
    with open_run(Path(out), requested_run) as results:
        if max_events is None and results.run.search:
            max_events = results.run.search.max_events
        run = replace(results.run, search=replace(search, max_events=max_events))
        return _write_search(
            results, opened_index, add_export_options(run, formats, False), threshold
        )


def update_search(out: Path, index: Path | None = None) -> Tally:
    """Repeat the search in `out` with its current answers. `index` replaces the stored path."""
    with open_results(out, writable=True) as results:
        if results.run.search is None or results.run.is_index:
            raise EarmarkError(f'"{out}" is not the output of `earmark search`')
        index = index or find_index(results)
        search = replace(results.run.search, index_path=str(index.absolute()))
        return _write_search(results, open_index(index), replace(results.run, search=search), None)


def _write_search(
    results: ResultsDatabase, index: Index, run: RunSettings, threshold: Threshold | None
) -> Tally:
    """Replace the recordings, candidates and exports of `results`, in one transaction."""
    assert run.search is not None
    max_events = run.search.max_events or DEFAULT_MAX_EVENTS
    _check_same_audio(results, index)
    with open_results(index.directory, snapshot=True) as source:
        source.warn_if_unfinished()
        replace_recordings(results, source)
    results.stage_run(run)
    queries = collect_queries(results, index)
    labels = tuple(queries)
    overrides = {} if threshold is None else resolve_thresholds(threshold, labels)
    scan = scan_index(index, list(queries.values()), max_events * SEGMENTS_PER_HIT)
    hits_by_label = {
        label: find_hits(index, matches, max_events, queries[label].duration_s)
        for label, matches in zip(labels, scan.matches, strict=True)
    }
    run = replace(
        run,
        labels=labels,
        bands_hz=tuple(_estimate_band(index, query) for query in queries.values()),
        model_thresholds=(DEFAULT_THRESHOLD,) * len(labels),
        threshold_overrides={**run.threshold_overrides, **overrides},
        timestamp_format=index.run.timestamp_format,
        finished=True,
    )
    results.stage_run(run)
    _warn_about_truncation(run, hits_by_label, max_events)
    # A running `build_index` may have added recordings since `index` was opened.
    update_probabilities(results, index.recordings_by_digest, scan.best_similarities)
    find_recording = cache(results.find_recording)
    results.insert_candidates(
        (recording.id, Event(hit.onset_s, hit.offset_s, label, hit.confidence))
        for label, hits in hits_by_label.items()
        for hit in hits
        if hit.confidence >= MIN_CANDIDATE_SIMILARITY
        and (recording := find_recording(hit.recording))
    )
    relink_answers(results)
    return update_outputs(results, sum(map(len, index.recordings_by_digest.values())))


def _check_same_audio(results: ResultsDatabase, index: Index) -> None:
    """Raise if `results` has recordings, and `index` has none of them."""
    recordings = results.iter_analyzed_recordings
    if next(recordings(), None) and not any(index.has_recording(r.digest) for r in recordings()):
        raise EarmarkError(
            f'"{results.directory}" has a search of other recordings than those of '
            f'"{index.directory}". Choose another output directory.'
        )


def _estimate_band(index: Index, query: Query) -> FrequencyBand:
    """Return the frequencies at which the positives rise most above the index's background."""
    spectrum = np.mean(query.positives, axis=0)[index.settings.layout.spectrum_columns]
    excess = spectrum / UNITS_PER_NAT - index.background_spectrum
    excess -= excess.min()
    bins = np.flatnonzero(excess >= BAND_EXCESS_RATIO * excess.max())
    edges_hz = index.settings.front_end.edges_hz
    indices = np.array([bins[0], excess.argmax(), bins[-1] + 1]) * BANDS_PER_SPECTRUM_BIN
    return FrequencyBand(*edges_hz[indices + np.array([0, 1, 1])].round().astype(int).tolist())


def _warn_about_truncation(
    run: RunSettings, hits_by_label: Mapping[str, list[Hit]], max_events: int
) -> None:
    truncated_labels = [
        label
        for (label, hits), threshold in zip(hits_by_label.items(), run.thresholds, strict=True)
        if len(hits) == max_events and hits[-1].confidence >= threshold
    ]
    if truncated_labels:
        logger.warning(
            "only the best %d events are listed for %s. To list more, raise %s.",
            max_events,
            format_truncated_list(truncated_labels),
            format_option("max_events"),
        )
