"""Accuracy and speed on far, xeno and cattle, with and without a pretrained classifier.

Models and measurements stay in the work directory, and a later run reuses them. Delete a model
to train and measure it again, or a file in measurements/ to only measure it again.
"""

import json
import shutil
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import mean

from harness import (
    Split,
    Workspace,
    print_metrics,
    read_rows,
    read_tags,
    remove_directory,
    run_earmark,
)

ROW_NAMES = "pretrained", "teacher", "teacher-encoder", "no-tags", "default"
COMPARED_METRICS = "frame_ap", "tag_ap"

type Metrics = dict[str, float]


@dataclass(frozen=True)
class _Run:
    """One model of a table's row. `arguments` are those of earmark, without the output."""

    row_name: str
    model_name: str
    arguments: tuple[object, ...]


def measure_far(workspace: Workspace) -> None:
    split = Split(workspace.data_directory / "far/train", _make_far_test_set(workspace))
    unlabelled_directory = workspace.data_directory / "far/unlabelled"
    birdnet_path, rows = workspace.find_birdnet(), _build_rows(workspace, split)
    teacher_options = "--teacher", birdnet_path, "--background", unlabelled_directory
    rows["teacher"] = *rows["default"], *teacher_options
    rows["teacher-encoder"] = *rows["teacher"], "--encoder", birdnet_path
    labels = _join_labels(split.train_set)
    rows["no-tags"] = "train", unlabelled_directory, "--teacher", birdnet_path, "--labels", labels
    _measure_table(workspace, "far", split, rows, "stock", workspace.make_long_file("1h.wav"))


def measure_xeno(workspace: Workspace) -> None:
    split = _get_split(workspace, "xeno")
    _measure_table(workspace, "xeno", split, _build_rows(workspace, split), "stock")


def measure_cattle(workspace: Workspace) -> None:
    split = _get_split(workspace, "cattle")
    _measure_table(workspace, "cattle", split, {"default": _build_training(split)}, "tuned")


def _get_split(workspace: Workspace, name: str) -> Split:
    directory = workspace.data_directory / name
    return Split(directory / "train", directory / "test")


def _make_far_test_set(workspace: Workspace) -> Path:
    """Return far's test set: its own tables, and those of field's recordings that they name."""
    tables_directory = workspace.data_directory / "far/test"
    filenames = read_tags(tables_directory)
    dataset = workspace.make_field_subset("far-test", lambda _, filename: filename in filenames)
    for filename in "weak.tsv", "strong.tsv":
        shutil.copyfile(tables_directory / filename, dataset / filename)
    return dataset


def _join_labels(dataset: Path) -> str:
    return ",".join(sorted({tag for tags in read_tags(dataset).values() for tag in tags}))


def _build_training(split: Split) -> tuple[object, ...]:
    return "train", split.train_set / "audio", "--tags", split.train_set / "weak.tsv"


def _build_rows(workspace: Workspace, split: Split) -> dict[str, tuple[object, ...]]:
    """Return earmark's arguments for the rows "pretrained" and "default"."""
    labels = _join_labels(split.train_set)
    return {
        "pretrained": ("pretrained", workspace.find_birdnet(), "--labels", labels),
        "default": _build_training(split),
    }


def _measure_table(
    workspace: Workspace,
    name: str,
    split: Split,
    rows: Mapping[str, tuple[object, ...]],
    peer_mode: str,
    hour_path: Path | None = None,
) -> None:
    """Create all models, and then detect with one at a time, so that the times are comparable.

    With `hour_path`, also time detection in that hour of audio, against the peer's `speed`.
    """
    runs = _list_runs(workspace, name, rows)
    with ThreadPoolExecutor(workspace.training_process_count) as executor:
        trainings = list(executor.map(partial(_create_model, workspace), runs))

    peer = _cache_metrics(
        _get_measurement_path(workspace, f"{name}-{peer_mode}"),
        partial(_measure_peer, workspace, name, peer_mode, split, hour_path),
    )
    print_metrics(f"{name}, {peer_mode} peer", **peer)
    metrics_by_row: dict[str, list[Metrics]] = {}
    for run, training in zip(runs, trainings, strict=True):
        metrics = training | _cache_metrics(
            _get_measurement_path(workspace, run.model_name),
            partial(_measure_model, workspace, run.model_name, split.test_set, hour_path),
        )
        print_metrics(run.model_name, **metrics)
        metrics_by_row.setdefault(run.row_name, []).append(metrics)
    for row_name, row in metrics_by_row.items():
        means = {key: mean(item[key] for item in row if key in item) for key in row[0]}
        ratios = {f"{key}_ratio": means[key] / peer[key] for key in COMPARED_METRICS}
        ratios["detection_speedup"] = peer["detection_s"] / means["detection_s"]
        if hour_path:
            ratios["hour_speedup"] = peer["hour_s"] / means["hour_s"]
        print_metrics(f"{name}, {row_name}, mean of {len(row)}", **means, **ratios)


def _list_runs(
    workspace: Workspace, name: str, rows: Mapping[str, tuple[object, ...]]
) -> list[_Run]:
    """Return one run of each selected row for each seed, or a single one if it trains nothing."""
    common_options = ["--cache", workspace.work_directory / "features"]
    if workspace.training_process_count > 1:
        common_options += ["--jobs", "1"]
    runs = []
    for row_name in filter(rows.__contains__, workspace.row_names):
        arguments = rows[row_name]
        if arguments[0] != "train":
            runs.append(_Run(row_name, f"{name}-{row_name}", arguments))
            continue
        runs += [
            _Run(
                row_name, f"{name}-{row_name}-{seed}", (*arguments, *common_options, "--seed", seed)
            )
            for seed in workspace.seeds
        ]
    return runs


def _create_model(workspace: Workspace, run: _Run) -> Metrics:
    """Create the model unless it exists, and return the time that this took."""
    model_path = workspace.get_model_path(run.model_name)
    training_path = _get_measurement_path(workspace, f"{run.model_name}-training")
    if not (model_path.exists() and training_path.exists()):
        training_path.unlink(missing_ok=True)
        _get_measurement_path(workspace, run.model_name).unlink(missing_ok=True)

    def run_training() -> Metrics:
        is_single_threaded = workspace.training_process_count > 1
        process = run_earmark(*run.arguments, "-o", model_path, single_threaded=is_single_threaded)
        return {"training_s": process.wall_time_s}

    return _cache_metrics(training_path, run_training)


def _measure_peer(
    workspace: Workspace, name: str, mode: str, split: Split, hour_path: Path | None
) -> Metrics:
    """`detection_s` is the time of the whole script, with any training."""
    directory = remove_directory(workspace.get_results_path(f"{name}-{mode}"))
    process = workspace.run_peer_script("birdnet_peer.py", mode, *split, directory)
    metrics = workspace.score_results(split.test_set, directory)
    metrics["detection_s"] = process.wall_time_s
    if hour_path:
        speed = workspace.run_peer_script("birdnet_peer.py", "speed", hour_path)
        metrics["hour_s"] = 3600 / float(speed.stdout)
    return metrics


def _measure_model(
    workspace: Workspace, model_name: str, test_set: Path, hour_path: Path | None
) -> Metrics:
    metrics = {}
    if hour_path:
        metrics["hour_s"] = workspace.detect_events(model_name, hour_path).process.wall_time_s
    process, directory = workspace.detect_events(model_name, test_set / "audio", "--scores")
    metrics["detection_s"] = process.wall_time_s
    tags, events = read_tags(test_set), read_rows(directory / "events.tsv")
    metrics["event_count"] = len(events)
    if events:
        metrics["mean_confidence"] = mean(float(event["confidence"]) for event in events)
        metrics["tagged_share"] = mean(e["event_label"] in tags[e["filename"]] for e in events)
    return workspace.score_results(test_set, directory) | metrics


def _get_measurement_path(workspace: Workspace, name: str) -> Path:
    return workspace.work_directory / "measurements" / f"{name}.json"


def _cache_metrics(path: Path, measure: Callable[[], Metrics]) -> Metrics:
    """Return the metrics in `path`, after writing the result of `measure` if it does not exist."""
    if not path.exists():
        metrics = measure()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(metrics))
    return json.loads(path.read_text())
