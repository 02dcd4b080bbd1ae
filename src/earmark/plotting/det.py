"""Detection error tradeoff (DET) curves."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtri

from earmark.utils.outputs import write_output
from earmark.utils.types import FloatArray

TICK_PERCENTS = np.array([0.2, 1, 2, 5, 10, 20, 40, 60, 80])


def save_det_plot(path: Path, panels: Mapping[str, Mapping[str, FloatArray | None]]) -> None:
    """Write a PNG file. `panels` maps each title to ROC curves by name; None is skipped."""
    figure = Figure((5 * len(panels), 5), dpi=110, layout="constrained")
    ticks, tick_labels = ndtri(TICK_PERCENTS / 100), [f"{percent:g}" for percent in TICK_PERCENTS]
    (axes_row,) = figure.subplots(1, len(panels), squeeze=False)
    for axes, (title, curves) in zip(axes_row, panels.items(), strict=True):
        for index, (name, roc) in enumerate(curves.items()):
            if roc is not None:
                false_alarm_probits, hit_probits = ndtri(roc.clip(1e-4, 1 - 1e-4)).T
                axes.plot(false_alarm_probits, -hit_probits, f"C{index}", label=name)
        axes.set_xticks(ticks, tick_labels)
        axes.set_yticks(ticks, tick_labels)
        axes.set(xlim=ticks[[0, -1]], ylim=ticks[[0, -1]], title=title)
        axes.set(xlabel="false alarms, %", ylabel="misses, %")
        axes.grid(color="0.9")
        if axes.lines:
            axes.legend()
    with write_output(path) as file:
        figure.savefig(file, format="png")
