"""Raven selection tables and Audacity label tracks.

Both programs play a file at its nominal rate, so times and frequencies include its time expansion.
"""

from collections.abc import Iterator
from functools import lru_cache

from earmark.core.bands import FrequencyBand
from earmark.core.events import Event
from earmark.exporters.base import ExportFile, ExportSource, Rows, make_tsv_file
from earmark.io.filenames import append_suffix
from earmark.io.table_writer import format_unquoted_cell
from earmark.storage.records import RecordingResult
from earmark.storage.run import RunSettings

_RAVEN_COLUMNS = (
    "Selection",
    "View",
    "Channel",
    "Begin Time (s)",
    "End Time (s)",
    "Low Freq (Hz)",
    "High Freq (Hz)",
    "Annotation",
    "Confidence",
)


def iter_raven_files(source: ExportSource) -> Iterator[ExportFile]:
    """Yield a multi-file table for all recordings, and then a table for each recording."""
    yield make_tsv_file("raven.selections.txt", _iter_multi_file_selections(source))
    for recording, events in source.iter_events():
        selections = [
            _format_selection(source.results.run, selection_id, recording, event)
            for selection_id, event in enumerate(events, 1)
        ]
        name = append_suffix(recording.name, ".selections.txt")
        yield make_tsv_file(f"raven/{name}", [_RAVEN_COLUMNS, *selections])


def iter_audacity_files(source: ExportSource) -> Iterator[ExportFile]:
    """Yield a label track for each recording, with a time row and a frequency row per event."""
    for recording, events in source.iter_events():
        rows = []
        for event in events:
            onset, offset, low, high = _format_playback_box(source.results.run, recording, event)
            rows += [(onset, offset, format_unquoted_cell(event.label)), ("\\", low, high)]
        yield make_tsv_file(f"audacity/{append_suffix(recording.name, '.txt')}", rows)


def _iter_multi_file_selections(source: ExportSource) -> Rows:
    """Yield the rows of a table whose times are cumulative over all analysed recordings."""
    yield *_RAVEN_COLUMNS, "Begin Path", "File Offset (s)"
    # Recordings that `source` omits also count, so that all of a directory's tables share one axis.
    file_starts_s, end_s = {}, 0.0
    for recording in source.results.iter_analyzed_recordings():
        file_starts_s[recording.id] = end_s
        end_s += recording.duration_s * recording.time_expansion
    run, selection_id = source.results.run, 0
    for recording, events in source.iter_events():
        for event in events:
            selection_id += 1
            yield (
                *_format_selection(
                    run, selection_id, recording, event, file_starts_s[recording.id]
                ),
                format_unquoted_cell(recording.path),
                f"{event.onset_s * recording.time_expansion:.6f}",
            )


def _format_selection(
    run: RunSettings,
    selection_id: int,
    recording: RecordingResult,
    event: Event,
    file_start_s: float = 0.0,
) -> tuple[str, ...]:
    """Return the cells for `_RAVEN_COLUMNS`."""
    return (
        str(selection_id),
        "Spectrogram 1",
        str(run.channel or 1),
        *_format_playback_box(run, recording, event, file_start_s),
        format_unquoted_cell(event.label),
        f"{event.confidence:.4f}",
    )


def _format_playback_box(
    run: RunSettings, recording: RecordingResult, event: Event, file_start_s: float = 0.0
) -> tuple[str, str, str, str]:
    """Return the cells for onset, offset, low frequency and high frequency in playback units."""
    return (
        f"{file_start_s + event.onset_s * recording.time_expansion:.6f}",
        f"{file_start_s + event.offset_s * recording.time_expansion:.6f}",
        *_format_band(run.get_band(event.label), recording.rate_hz, recording.time_expansion),
    )


@lru_cache(maxsize=4096)
def _format_band(band: FrequencyBand, rate_hz: int, time_expansion: float) -> tuple[str, str]:
    """Return the band's edges in playback units, limited to the Nyquist frequency."""
    low_hz, high_hz = min(band.low_hz, rate_hz / 2), min(band.high_hz, rate_hz / 2)
    return f"{low_hz / time_expansion:.1f}", f"{high_hz / time_expansion:.1f}"
