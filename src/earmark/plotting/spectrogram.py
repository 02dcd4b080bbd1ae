"""Plots a recording's spectrogram above each label's score curve and events."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from earmark.core.events import Event
from earmark.plotting.style import use_plain_text
from earmark.utils.errors import EarmarkError
from earmark.utils.outputs import check_output, write_output
from earmark.utils.types import FloatArray

IMAGE_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
MIN_PLOTTED_LABEL_COUNT, MAX_PLOTTED_LABEL_COUNT = 3, 10


@dataclass(frozen=True)
class SpectrogramPlot:
    """The data of one figure. The time bins divide `time_range_s` evenly."""

    title: str
    time_range_s: tuple[float, float]
    power: FloatArray  # (time bins, bands)
    band_centers_hz: FloatArray
    scores: FloatArray  # (time bins, labels), from 0 to 1
    labels: Sequence[str]
    events: Sequence[Event]
    reference_events: Sequence[Event] = ()


def get_image_format(path: Path) -> str:
    """Return the format that the extension names. Raise if an image cannot be saved at `path`."""
    check_output(path)
    image_format = path.suffix[1:].lower()
    if image_format not in IMAGE_FORMATS:
        raise EarmarkError(f'"{path}" must end in one of: {", ".join(IMAGE_FORMATS)}')
    return image_format


def save_spectrogram_plot(plot: SpectrogramPlot, path: Path) -> None:
    """Save `plot`, with curves for the labels that have events, or else the highest scores."""
    event_labels = {event.label for event in (*plot.events, *plot.reference_events)}
    max_scores = dict(zip(plot.labels, plot.scores.max(axis=0), strict=True))
    ranked_labels = sorted(
        max_scores, key=lambda label: (label not in event_labels, -max_scores[label])
    )
    max_label_count = min(max(len(event_labels), MIN_PLOTTED_LABEL_COUNT), MAX_PLOTTED_LABEL_COUNT)
    labels = sorted(ranked_labels[:max_label_count])

    title = plot.title.encode(errors="replace").decode()  # a file name may contain surrogates
    if len(event_labels) > MAX_PLOTTED_LABEL_COUNT:
        title += f"  ({len(event_labels) - MAX_PLOTTED_LABEL_COUNT} more labels not shown)"
    legend = "line: score, 0 to 1;  shaded: event"
    if plot.reference_events:
        legend += ";  black: ground truth"

    with use_plain_text():
        figure = Figure((12, 3.6 + 0.55 * len(labels)), dpi=110, layout="constrained")
        spectrogram_axes, *label_axes = figure.subplots(
            len(labels) + 1, sharex=True, height_ratios=[6] + [1] * len(labels)
        )
        spectrogram_axes.set_title(title, loc="left")
        _draw_spectrogram(spectrogram_axes, plot)
        for index, (label, axes) in enumerate(zip(labels, label_axes, strict=True)):
            _draw_label_scores(axes, plot, label, color=f"C{index}")
        label_axes[-1].set(xlabel=f"seconds      ({legend})", xlim=plot.time_range_s)
        with write_output(path) as file:
            figure.savefig(file, format=get_image_format(path))


def _draw_spectrogram(axes: Axes, plot: SpectrogramPlot) -> None:
    power_db = 10 * np.log10(plot.power.T + 1e-30)
    max_db, band_count = power_db.max(), len(power_db)
    min_db = np.clip(np.quantile(power_db, 0.1), max_db - 80, max_db - 20)
    extent = (*plot.time_range_s, -0.5, band_count - 0.5)
    axes.imshow(
        power_db, "magma", aspect="auto", origin="lower", extent=extent, vmin=min_db, vmax=max_db
    )
    ticks = np.linspace(0, band_count - 1, 7).astype(int)
    axes.set_yticks(ticks, [f"{hz / 1000:.3g}" for hz in plot.band_centers_hz[ticks].round(-1)])
    axes.set_ylabel("kHz")


def _draw_label_scores(axes: Axes, plot: SpectrogramPlot, label: str, color: str) -> None:
    def get_bar_extents(events: Sequence[Event]) -> list[tuple[float, float]]:
        return [(e.onset_s, e.offset_s - e.onset_s) for e in events if e.label == label]

    edges_s = np.linspace(*plot.time_range_s, len(plot.scores) + 1)
    scores = plot.scores[:, plot.labels.index(label)]
    axes.plot((edges_s[:-1] + edges_s[1:]) / 2, scores, color=color, linewidth=1)
    axes.broken_barh(get_bar_extents(plot.events), (0, 1), color=color, alpha=0.3, linewidth=0.5)
    reference_bars = get_bar_extents(plot.reference_events)
    axes.broken_barh(reference_bars, (1.1, 0.12), color="black", linewidth=0)
    axes.set(ylim=(-0.05, 1.25), yticks=[])
    axes.set_ylabel(label, rotation=0, horizontalalignment="right", verticalalignment="center")
    axes.spines[["top", "right", "left"]].set_visible(False)
