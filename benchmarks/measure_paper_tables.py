#!/usr/bin/env python3
"""Reproduce Kumar and Raj's Tables 2 to 7 and Figures 1 to 3, with the method "net" added.

    measure_paper_tables.py TRAIN TEST NET_MODEL OUT

Prints the tables, and writes tables.md and the figures to OUT.
"""

import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import color_sequences
from matplotlib.figure import Figure

import earmark
from earmark import Evaluation

FEATURE_OPTIONS: dict[str, dict[str, Any]] = {
    "F64": {"features": "F", "components": 64},
    "F128": {"features": "F", "components": 128},
    "F+M64": {"features": "F+M", "components": 64},
}
# (key of FEATURE_OPTIONS, hidden units, learning-rate schedule)
BP_MIL_SETTINGS = [
    *(
        (features, hidden_size, schedule)
        for features, hidden_sizes in (("F64", (16, 50, 100)), ("F128", (50, 100, 150)))
        for hidden_size in hidden_sizes
        for schedule in ("constant", "falling")
    ),
    # Each F+M64 network takes minutes to train, so each hidden size has only one schedule.
    ("F+M64", 256, "constant"),
    ("F+M64", 512, "falling"),
]

type _EvaluationsByMethod = dict[str, list[Evaluation]]


def _get_metric(evaluation: Evaluation, label: str, metric: str) -> float | None:
    estimate = evaluation.labels[label][metric]
    return None if estimate is None else estimate.value


def _get_overall_auc(evaluation: Evaluation) -> float:
    estimate = evaluation.overall["auc"]
    assert estimate is not None
    return estimate.value


def _select_best_per_label(evaluations: list[Evaluation], metric: str) -> dict[str, Evaluation]:
    """Return each label's evaluation with the highest test `metric`, as the paper selects."""
    return {
        label: max(evaluations, key=lambda evaluation: _get_metric(evaluation, label, metric) or 0)
        for label in evaluations[0].labels
    }


def _format_table(title: str, columns: _EvaluationsByMethod, metric: str = "auc") -> str:
    """Return a Markdown table in which each cell is the best value of its column's evaluations."""
    selections = [_select_best_per_label(evaluations, metric) for evaluations in columns.values()]
    rows: dict[str, Any] = {}
    for label in selections[0]:
        values = [_get_metric(selection[label], label, metric) for selection in selections]
        if None not in values:
            rows[label] = values
    rows["**Mean**"] = np.mean(list(rows.values()), axis=0)
    lines = [["Event", *columns], ["---"] * (len(columns) + 1)]
    lines += [[label, *(f"{value:.3f}" for value in values)] for label, values in rows.items()]
    return "\n".join([f"### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), ""])


def _plot_roc_curves(path: Path, panels: _EvaluationsByMethod, metric: str) -> None:
    figure = Figure((4.4 * len(panels) + 1.6, 4.6), dpi=90, layout="constrained")
    all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, evaluations) in zip(all_axes, panels.items(), strict=True):
        selection = _select_best_per_label(evaluations, metric).items()
        for color, (label, evaluation) in zip(color_sequences["tab20"], selection, strict=False):
            curves = evaluation.roc if metric == "auc" else evaluation.segment_roc
            if (curve := curves.get(label)) is not None:
                axes.plot(*curve.T, color=color, label=label, linewidth=1.2)
        axes.plot((0, 1), (0, 1), ":", color="grey")
        axes.set(title=title, xlabel="false positive rate", ylabel="true positive rate")
    handles, labels = all_axes[-1].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside right center", frameon=False)
    figure.savefig(path)


def main(train_set: Path, test_set: Path, net_model_path: Path, output_directory: Path) -> None:
    def evaluate_model(model: earmark.Model) -> Evaluation:
        results_directory = output_directory / "results"
        shutil.rmtree(results_directory, ignore_errors=True)
        model.detect_all(test_set / "audio", results_directory, scores=True)
        return earmark.evaluate(
            results_directory, test_set / "weak.tsv", test_set / "strong.tsv", resamples=0
        )

    def evaluate_method(method: str, features: str, **options: Any) -> Evaluation:
        options = {"method": method, **FEATURE_OPTIONS[features], **options}
        cache_directory = output_directory / "cache"
        model = earmark.train(
            train_set / "audio", train_set / "weak.tsv", cache=cache_directory, **options
        )
        evaluation = evaluate_model(model)
        print(options, _get_overall_auc(evaluation), file=sys.stderr, flush=True)
        return evaluation

    net_column = {"net": [evaluate_model(earmark.load(net_model_path))]}
    mi_svm_evaluations = {
        features: evaluate_method("mi-svm", features) for features in FEATURE_OPTIONS
    }
    supervised_evaluation = evaluate_method("mi-svm", "F64", times=train_set / "strong.tsv")
    bp_mil_evaluations = {
        f"{features}, {hidden_size}, {schedule}": evaluate_method(
            "bp-mil", features, hidden=hidden_size, schedule=schedule
        )
        for features, hidden_size, schedule in BP_MIL_SETTINGS
    }
    methods = {
        "mi-SVM": list(mi_svm_evaluations.values()),
        "BP-MIL": list(bp_mil_evaluations.values()),
    } | net_column
    baseline_evaluations = [mi_svm_evaluations["F64"]]
    sections = [
        _format_table(
            "Table 2",
            {"mi-SVM, F64": baseline_evaluations, "Supervised, F64": [supervised_evaluation]}
            | net_column,
        ),
        _format_table(
            "Table 3",
            {"F64": baseline_evaluations, "F128": [mi_svm_evaluations["F128"]]} | net_column,
        ),
        _format_table(
            "Table 4",
            {"F64": baseline_evaluations, "F+M64": [mi_svm_evaluations["F+M64"]]} | net_column,
        ),
        _format_table("Table 5", {"mi-SVM": methods["mi-SVM"]} | net_column),
        _format_table("Table 6", {"BP-MIL": methods["BP-MIL"]} | net_column),
        _format_table("Table 7", methods, "segment_auc"),
        "### BP-MIL's settings\n\n| Features, hidden, schedule | Mean AUC |\n|---|---|",
        *(
            f"| {name} | {_get_overall_auc(evaluation):.3f} |"
            for name, evaluation in bp_mil_evaluations.items()
        ),
    ]
    markdown = "\n".join(sections) + "\n"
    (output_directory / "tables.md").write_text(markdown)
    print(markdown)
    _plot_roc_curves(output_directory / "figures-1-2.png", methods, "auc")
    _plot_roc_curves(output_directory / "figure-3.png", methods, "segment_auc")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
