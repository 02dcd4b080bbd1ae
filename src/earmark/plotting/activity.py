"""Heat maps of a label's event rate, by hour and day and by site and day."""

import io
import math
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from earmark.io.filenames import escape_surrogates
from earmark.plotting.style import use_plain_text
from earmark.utils.types import FloatArray

_MAX_SITE_TICK_COUNT, _MAX_DAY_TICK_COUNT = 40, 8
_LAYOUT_WIDTH_FRACTION = 0.99  # the remainder is reserved for longer colorbar tick labels
_COLORMAP = matplotlib.colormaps["viridis"].with_extremes(bad="0.88")  # NaN is grey


class FigureTexts(NamedTuple):
    """Format strings for the title and the label of the hour axis."""

    title: str = "{label}: events per hour of analysed audio (grey: no data)"
    hour_label: str = "hour of day ({zone_name}), all sites"


class ActivityFigure:
    """A figure that is reused for each label, because layout is slower than rendering."""

    def __init__(
        self,
        days: Sequence[date],
        sites: Sequence[str],
        zone_name: str,
        texts: FigureTexts | None = None,
    ) -> None:
        self._texts = texts or FigureTexts()
        site_axes_height = 0.4 + 0.2 * min(len(sites), _MAX_SITE_TICK_COUNT)
        with use_plain_text():
            self._figure = figure = Figure((10, 5 + site_axes_height), dpi=110)
            hour_axes, site_axes = figure.subplots(
                2, sharex=True, height_ratios=[4, site_axes_height]
            )
            for axes, row_count in (hour_axes, 24), (site_axes, len(sites)):
                extent = (0, len(days), row_count, 0)
                image = axes.imshow(
                    [[0]], _COLORMAP, aspect="auto", interpolation="none", extent=extent
                )
                figure.colorbar(image, cax=axes.inset_axes((1.015, 0, 0.02, 1)))
            hour_axes.set_title("Label", loc="left")  # a placeholder that reserves the space
            hour_axes.set_yticks(np.arange(0, 25, 3), [f"{hour:02}:00" for hour in range(0, 25, 3)])
            hour_axes.set_ylabel(self._texts.hour_label.format(zone_name=zone_name))
            site_names = [escape_surrogates(site) for site in sites]
            site_axes.set_yticks(*_select_ticks(site_names, _MAX_SITE_TICK_COUNT))
            site_axes.set_xticks(*_select_ticks([str(day) for day in days], _MAX_DAY_TICK_COUNT))
            figure.set_layout_engine(
                ConstrainedLayoutEngine(rect=(0, 0, _LAYOUT_WIDTH_FRACTION, 1))
            )
            figure.draw_without_rendering()
            figure.set_layout_engine(None)

    def render_png(self, label: str, rates_by_hour: FloatArray, rates_by_site: FloatArray) -> bytes:
        """Return a plot of events per hour, with shapes (24, days) and (sites, days)."""
        with use_plain_text():
            title = self._texts.title.format(label=label)
            self._figure.axes[0].set_title(title, loc="left")
            for axes, rates in zip(self._figure.axes, (rates_by_hour, rates_by_site), strict=True):
                axes.images[0].set(data=rates, clim=(0, np.nanmax(rates, initial=0) or 1))
            self._figure.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()


def _select_ticks(names: Sequence[str], max_count: int) -> tuple[list[float], list[str]]:
    """Return the centers and the names of up to `max_count` evenly spaced cells."""
    indices = range(0, len(names), math.ceil(len(names) / max_count))
    return [index + 0.5 for index in indices], [names[index] for index in indices]
