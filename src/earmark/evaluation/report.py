"""The result of an evaluation, and its JSON and HTML reports."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np

from earmark.utils.outputs import check_output, write_output
from earmark.utils.types import FloatArray, PathLike

FORMAT_NAME = "earmark-evaluation"
FORMAT_VERSION = 1
REPORT_SUFFIXES = (".json", ".html")
CHART_SIZE = 200  # in SVG user units

METRIC_DESCRIPTIONS = {
    "tagged": "Recordings with the tag",
    "auc": "Area under the ROC curve, over recordings",
    "auc_at_least": "Lower bound of the area under the ROC curve, given missing tags",
    "ap": "Average precision, over recordings",
    "recall": "Fraction of the tagged recordings that have a detection",
    "precision": "Fraction of the recordings with a detection that have the tag",
    "false_per_hour": "Detections per hour where the label is known to be absent",
    "events": "Reference events",
    "event_recall": "Fraction of the reference events detected, at an IoU of 0.3",
    "event_f1": "Event F1, matched at an IoU of 0.3",
    "collar_f1": "Event F1, matched within DCASE's collar of 200 ms",
    "segment_f1": "F1 over one-second segments",
    "segment_auc": "Area under the ROC curve, over segments; positive if events cover half",
    "psds1": "Polyphonic sound detection score, DCASE scenario 1: exact timing",
    "psds2": "Polyphonic sound detection score, DCASE scenario 2: confusion between labels",
    "unknown_tag_auc": "Area under the ROC curve: recordings with a novel class against the others",
    "unknown_auc": "Area under the ROC curve: novel against known reference events",
    "unknown_found": "Fraction of novel reference events that an unknown detection overlaps",
    "known_called_unknown": "Fraction of known reference events that an unknown detection overlaps",
    "false_unknown_per_hour": "Unknown detections per hour that overlap no reference event",
}


class MetricEstimate(NamedTuple):
    """A metric's `value`, with the bounds `low` and `high` of its 95% interval, if it has one."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def excludes_zero(self) -> bool:
        """Whether the interval lies entirely on one side of zero."""
        return self.low is not None and self.high is not None and self.low * self.high > 0


MetricRow = dict[str, MetricEstimate | None]  # by metric name; None where a metric is undefined


@dataclass(frozen=True, eq=False, kw_only=True)
class MetricTable:
    """The metrics of one run, or the differences between two runs.

    Attributes:
        labels: The metrics of each label.
        overall: The metrics over all labels.
        roc: By label, (false positive rate, true positive rate) rows over recordings.
        segment_roc: By label, ROC curves over segments.
        unknown_roc: ROC curves of novel against known "events" and "recordings".
    """

    labels: dict[str, MetricRow]
    overall: MetricRow
    roc: dict[str, FloatArray] = field(default_factory=dict)
    segment_roc: dict[str, FloatArray] = field(default_factory=dict)
    unknown_roc: dict[str, FloatArray] = field(default_factory=dict)

    @property
    def per_label_metrics(self) -> list[str]:
        """The names of the metrics in `labels`."""
        return list(next(iter(self.labels.values())))


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Evaluation(MetricTable):
    """A run's `MetricTable`, with the evaluation's metadata and any comparison.

    Attributes:
        run_names: The names of the results directories: this run, then any `against` run.
        recording_count: The number of evaluated recordings.
        timed_recording_count: The number of recordings that event and segment metrics cover.
        hours: The duration of the evaluated recordings, without their gaps.
        group_count: The number of recordings or groups that were resampled.
        resample_count: The number of bootstrap resamples; 0 if there are no intervals.
        score_source: The input of segment AUC and PSDS: "frames", "candidates", or None.
        against: The other run's metrics.
        difference: This run's metrics minus the other run's.
    """

    run_names: list[str]
    recording_count: int
    timed_recording_count: int
    hours: float
    group_count: int
    resample_count: int
    score_source: str | None
    against: MetricTable | None
    difference: MetricTable | None

    def __repr__(self) -> str:
        return f"Evaluation(overall={self.overall})"

    def save(self, path: PathLike) -> list[Path]:
        """Write `<path>.json` and `<path>.html`, and return those paths.

        A directory as `path` stands for `<path>/evaluation`. Only an unmodified
        output of earmark is replaced.
        """
        paths = check_report_paths(Path(path))
        texts = json.dumps(_encode_evaluation(self), indent=1), _render_html(self)
        for report_path, text in zip(paths, texts, strict=True):
            with write_output(report_path) as file:
                file.write(text.encode(errors="backslashreplace"))
        return paths


def check_report_paths(path: Path) -> list[Path]:
    """Return the JSON and HTML paths for `path`. Raise if either may not be replaced."""
    stem = path.with_suffix("") if path.suffix.lower() in REPORT_SUFFIXES else path
    stem = stem / "evaluation" if stem.is_dir() else stem
    paths = [Path(f"{stem}{suffix}") for suffix in REPORT_SUFFIXES]
    for report_path in paths:
        check_output(report_path)
    return paths


def format_estimate(metric: str, estimate: MetricEstimate | None, *, signed: bool = False) -> str:
    """Return the value as tables show it, or "-" if it is undefined."""
    return "-" if estimate is None else _format_number(metric, estimate.value, signed)


def format_interval(metric: str, estimate: MetricEstimate | None, *, signed: bool = False) -> str:
    """Return "<low> to <high>", or an empty string if there is no interval."""
    if estimate is None or estimate.low is None or estimate.high is None:
        return ""
    return " to ".join(_format_number(metric, x, signed) for x in (estimate.low, estimate.high))


def _format_number(metric: str, value: float, signed: bool) -> str:
    is_hourly_rate = metric in ("false_per_hour", "false_unknown_per_hour")
    digit_count = 0 if isinstance(value, int) else 1 if is_hourly_rate else 3
    return f"{value:{'+' if signed else ''}z.{digit_count}f}"


class _EstimateSchema(TypedDict):
    value: float
    low: float | None
    high: float | None


class _TableSchema(TypedDict):
    overall: dict[str, _EstimateSchema | None]
    labels: dict[str, dict[str, _EstimateSchema | None]]


class _EvaluationSchema(_TableSchema):
    """Version 1 of the evaluation JSON."""

    format: str
    version: int
    runs: list[str]
    recordings: int
    timed: int
    hours: float
    units: int
    resamples: int
    scores: str | None
    against: _TableSchema | None
    difference: _TableSchema | None


def _encode_evaluation(evaluation: Evaluation) -> _EvaluationSchema:
    return {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "runs": evaluation.run_names,
        "recordings": evaluation.recording_count,
        "timed": evaluation.timed_recording_count,
        "hours": evaluation.hours,
        "units": evaluation.group_count,
        "resamples": evaluation.resample_count,
        "scores": evaluation.score_source,
        "against": _encode_table(evaluation.against) if evaluation.against else None,
        "difference": _encode_table(evaluation.difference) if evaluation.difference else None,
        **_encode_table(evaluation),
    }


def _encode_table(table: MetricTable) -> _TableSchema:
    labels = {label: _encode_row(row) for label, row in table.labels.items()}
    return {"overall": _encode_row(table.overall), "labels": labels}


def _encode_row(row: MetricRow) -> dict[str, _EstimateSchema | None]:
    return {
        name: {"value": e.value, "low": e.low, "high": e.high} if e else None
        for name, e in row.items()
    }


def _render_html(evaluation: Evaluation) -> str:
    """Return a self-contained page that runs no script and loads no resource."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("earmark.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("report.html").render(
        evaluation=evaluation,
        descriptions=METRIC_DESCRIPTIONS,
        format_estimate=format_estimate,
        format_interval=format_interval,
        format_polyline=_format_polyline,
        compute_mean_roc=_compute_mean_roc,
    )


def _format_polyline(roc: FloatArray) -> str:
    """Return SVG polyline points, rounded to half a unit, without consecutive duplicates."""
    points = np.round(np.column_stack([roc[:, 0], 1 - roc[:, 1]]) * CHART_SIZE * 2) / 2
    points = points[np.diff(points, axis=0, prepend=-1).any(axis=1)]
    return " ".join(f"{x:g},{y:g}" for x, y in points.tolist())


def _compute_mean_roc(curves: Mapping[str, FloatArray]) -> FloatArray | None:
    """Return the mean true positive rate over `curves`, at evenly spaced false positive rates."""
    if not curves:
        return None
    rates = np.linspace(0, 1, 2 * CHART_SIZE + 1)
    recalls = np.mean([np.interp(rates, *curve.T) for curve in curves.values()], axis=0)
    return np.vstack([[0, 0], np.column_stack([rates, recalls])])
