"""Paired bootstrap confidence intervals over recordings or groups of recordings."""

from collections.abc import Mapping, Sequence

import numpy as np

from earmark.evaluation.evaluator import Evaluator
from earmark.evaluation.report import MetricEstimate, MetricRow, MetricTable
from earmark.utils.types import FloatArray, IntArray

COUNT_METRICS = ("tagged", "events")  # these describe the ground truth, so they have no interval
CONFIDENCE_QUANTILES = (0.025, 0.975)
RESAMPLE_BATCH_SIZE = 100

# By metric: a row for the original recordings, followed by a row for each resample.
MetricSamples = Mapping[str, FloatArray]


def resample_metrics(
    evaluators: Sequence[Evaluator], groups: IntArray, resample_count: int, rng: np.random.Generator
) -> list[MetricSamples]:
    """Return each evaluator's metrics on the same resamples of the recordings' `groups`."""
    group_count = groups.max() + 1
    group_probabilities = np.full(group_count, 1 / group_count)
    batches = [[evaluator.compute_metrics(np.ones((1, len(groups))))] for evaluator in evaluators]
    for start in range(0, resample_count, RESAMPLE_BATCH_SIZE):
        batch_size = min(RESAMPLE_BATCH_SIZE, resample_count - start)
        draw_counts = rng.multinomial(group_count, group_probabilities, batch_size)
        for run_batches, evaluator in zip(batches, evaluators, strict=True):
            run_batches.append(evaluator.compute_metrics(draw_counts[:, groups].astype(float)))
    return [
        {name: np.vstack([batch[name] for batch in run_batches]) for name in run_batches[0]}
        for run_batches in batches
    ]


def subtract_samples(samples: MetricSamples, baseline: MetricSamples) -> MetricSamples:
    """Return the paired differences of all metrics except `COUNT_METRICS`."""
    return {name: samples[name] - baseline[name] for name in samples if name not in COUNT_METRICS}


def estimate_metrics(samples: MetricSamples, labels: Sequence[str]) -> MetricTable:
    """Return each metric's value with its 95% percentile interval."""

    def estimate_column(names: Sequence[str], column: int) -> MetricRow:
        return {name: _estimate_metric(name, samples[name][:, column]) for name in names}

    per_label_names = [name for name, values in samples.items() if values.shape[1] > 1]
    return MetricTable(
        labels={label: estimate_column(per_label_names, i) for i, label in enumerate(labels)},
        overall=estimate_column(list(samples), -1),
    )


def _estimate_metric(name: str, samples: FloatArray) -> MetricEstimate | None:
    value, resampled = samples[0], samples[1:]
    if np.isnan(value):
        return None
    if name in COUNT_METRICS:
        return MetricEstimate(round(value))
    resampled = resampled[~np.isnan(resampled)]
    interval = np.quantile(resampled, CONFIDENCE_QUANTILES).tolist() if len(resampled) else ()
    return MetricEstimate(float(value), *interval)
