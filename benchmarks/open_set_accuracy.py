"""Open-set accuracy on scenes and on field, each with three choices of held-out classes."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from harness import (
    FOLD_COUNT,
    Workspace,
    print_metrics,
    read_audio_hours,
    read_rows,
    read_tags,
    remove_directory,
    run_script,
)

TRIAL_COUNT = 3
HELD_OUT_SPECIES_STRIDE = 8  # every eighth species is held out


class OpenSetSplit(NamedTuple):
    """A split in which `test_set`/unseen.txt lists the classes excluded from `train_set`."""

    hierarchy_path: Path
    train_set: Path
    test_set: Path


def measure_open_set_on_scenes(workspace: Workspace) -> None:
    background_directory = workspace.data_directory / "clips/test/backgrounds"
    _run_trials(
        workspace,
        "scenes",
        make_open_set_scenes,
        lambda _workspace, _test_set: background_directory,
    )


def measure_open_set_on_field(workspace: Workspace) -> None:
    _run_trials(workspace, "field", _make_open_set_field, _make_field_negatives)


def make_open_set_scenes(workspace: Workspace, trial_index: int) -> OpenSetSplit:
    """Hold out the subclass at `trial_index` of every parent."""
    hierarchy_path = workspace.data_directory / "clips/hierarchy.csv"
    subclasses_by_parent: dict[str, list[str]] = {}
    for row in read_rows(hierarchy_path, ","):
        subclasses_by_parent.setdefault(row["parent"], []).append(row["child"])
    novel_labels = [subclasses[trial_index] for subclasses in subclasses_by_parent.values()]
    train_set = workspace.make_train_scenes(f"without-{trial_index}", "--without", *novel_labels)
    test_set = workspace.make_test_scenes(f"unseen-{trial_index}", "--unseen", *novel_labels)
    return OpenSetSplit(hierarchy_path, train_set, test_set)


def _make_open_set_field(workspace: Workspace, trial_index: int) -> OpenSetSplit:
    """Return a split that tests on fold `trial_index` and all recordings of held-out species."""
    field_directory = workspace.data_directory / "field"
    species_rows = read_rows(field_directory / "species.csv", ",")
    species = sorted({row["scientific"] for row in species_rows})
    novel_species = species[trial_index::HELD_OUT_SPECIES_STRIDE]
    novel_labels = {row["label"] for row in species_rows if row["scientific"] in novel_species}
    test_filenames = {
        filename
        for row_index, (filename, tags) in enumerate(read_tags(field_directory).items())
        if row_index % FOLD_COUNT == trial_index or novel_labels.intersection(tags)
    }
    train_set = workspace.make_field_subset(
        f"field-without-{trial_index}", lambda _, filename: filename not in test_filenames
    )
    test_set = workspace.make_field_subset(
        f"field-unseen-{trial_index}", lambda _, filename: filename in test_filenames
    )
    shutil.copy(field_directory / "strong.tsv", test_set)
    (test_set / "unseen.txt").write_text("\n".join(sorted(novel_labels)) + "\n")
    return OpenSetSplit(field_directory / "hierarchy.csv", train_set, test_set)


def _make_field_negatives(workspace: Workspace, test_set: Path) -> Path:
    """Return a directory of the recordings of `test_set` without weak or strong labels."""
    untagged_filenames = {filename for filename, tags in read_tags(test_set).items() if not tags}
    negative_filenames = untagged_filenames - {
        row["filename"] for row in read_rows(test_set / "strong.tsv")
    }
    subset = workspace.make_field_subset(
        "field-empty", lambda _, filename: filename in negative_filenames
    )
    return subset / "audio"


def _run_trials(
    workspace: Workspace,
    dataset_name: str,
    make_split: Callable[[Workspace, int], OpenSetSplit],
    make_negatives: Callable[[Workspace, Path], Path],
) -> None:
    """Print each trial's metrics and their means, and plot the ROC curves of both datasets."""
    trials_directory = workspace.get_results_path("open-set")
    trial_metrics = []
    for trial_index in range(TRIAL_COUNT):
        split = make_split(workspace, trial_index)
        model_name = f"unknown-{dataset_name}-{trial_index}"
        training = workspace.train_model(
            model_name, split.train_set, "--hierarchy", split.hierarchy_path
        )
        trial_directory = remove_directory(trials_directory / f"{dataset_name}-{trial_index}")
        metrics = _evaluate_open_set(workspace, model_name, split, trial_directory)
        metrics["false_positives_per_hour"] = _count_unknown_events_per_hour(
            workspace, model_name, make_negatives(workspace, split.test_set)
        )
        print_metrics(model_name, **metrics, training_s=training.wall_time_s)
        trial_metrics.append(metrics)
    mean_metrics = {
        key: mean(metrics[key] for metrics in trial_metrics) for key in trial_metrics[0]
    }
    print_metrics(f"unknown-{dataset_name}", **mean_metrics)
    plot_path = workspace.work_directory / "unknowns.png"
    trial_directories = sorted(trials_directory.iterdir(), reverse=True)
    run_script("measure_open_set.py", "plot", plot_path, *trial_directories)


def _evaluate_open_set(
    workspace: Workspace, model_name: str, split: OpenSetSplit, trial_directory: Path
) -> dict[str, float]:
    _, results_directory = workspace.detect_events(model_name, split.test_set / "audio", "--scores")
    paths = workspace.get_model_path(model_name), split.train_set, split.test_set, results_directory
    process = run_script("measure_open_set.py", "measure", *paths, trial_directory)
    for filename in "events.tsv", "recordings.tsv":
        shutil.copy(results_directory / filename, trial_directory)
    hierarchy_metrics = workspace.score_results(split.test_set, results_directory)
    flat_metrics = workspace.score_results(split.test_set, trial_directory)
    return json.loads(process.stdout) | {
        "unknown_auc": hierarchy_metrics["unknown_auc"],
        "frame_ap": hierarchy_metrics["frame_ap"],
        "frame_ap_without_hierarchy": flat_metrics["frame_ap"],
    }


def _count_unknown_events_per_hour(workspace: Workspace, model_name: str, audio: Path) -> float:
    _, results_directory = workspace.detect_events(model_name, audio, "--scores")
    events = read_rows(results_directory / "events.tsv")
    unknown_count = sum(event["event_label"].startswith("unknown ") for event in events)
    return unknown_count / read_audio_hours(results_directory)
