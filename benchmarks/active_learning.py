"""The accuracy gained by retraining on the answers of a simulated reviewer."""

import json
import shutil
from itertools import product
from pathlib import Path

from harness import Workspace, print_metrics, read_tags, remove_directory, run_script
from open_set_accuracy import make_open_set_scenes

TAGGED_SCENE_COUNT = 40  # in the part `few_tags`
LOW_THRESHOLD = 0.15  # gives more examples of a novel class than the default
QUEUES = "teach", "random"  # "teach" is the stored name of the most-uncertain-first queue


def measure_review_with_all_tags(workspace: Workspace) -> None:
    tags_path = workspace.make_train_scenes() / "weak.tsv"
    _measure_retraining(workspace, "all-tags", tags_path, answer_counts=(200,))


def measure_review_with_few_tags(workspace: Workspace) -> None:
    lines = (workspace.make_train_scenes() / "weak.tsv").read_text().splitlines(keepends=True)
    tags_path = workspace.get_dataset_path("few-tags.tsv")
    tags_path.write_text("".join(lines[: 1 + TAGGED_SCENE_COUNT]))
    _measure_retraining(workspace, "few-tags", tags_path, answer_counts=(50, 200, 500))


def measure_cluster_naming(workspace: Workspace) -> None:
    """Hold out four classes, and name a cluster in other scenes from the training pool."""
    split = make_open_set_scenes(workspace, 0)
    review_scenes = workspace.make_train_scenes("review", "--seed", 3)
    hierarchy_options = "--hierarchy", split.hierarchy_path
    workspace.train_model("naming", split.train_set, *hierarchy_options)
    novel_labels = (split.test_set / "unseen.txt").read_text().split()
    for options in (), ("--threshold", LOW_THRESHOLD):
        _, results_directory = workspace.detect_events("naming", review_scenes / "audio", *options)
        arguments = results_directory, review_scenes / "strong.tsv", *novel_labels
        cluster_summary = json.loads(run_script("simulate_reviewer.py", "name", *arguments).stdout)
        workspace.train_model(
            "named", split.train_set, *hierarchy_options, "--reviewed", results_directory
        )
        label = cluster_summary.pop("label")
        test_set = _make_single_label_dataset(workspace, split.test_set, label)
        metrics = workspace.evaluate_model("named", test_set)
        print_metrics(f"named {label} {options}", **cluster_summary, **metrics)
        metrics = workspace.evaluate_model("scenes-0", test_set)
        print_metrics(f"{label}, trained with its tags", **metrics)


def _measure_retraining(
    workspace: Workspace, name: str, tags_path: Path, answer_counts: tuple[int, ...]
) -> None:
    """Review the model's candidates in the training recordings, retrain, and test."""
    train_set, test_set = workspace.make_train_scenes(), workspace.make_test_scenes()
    workspace.train_model(name, train_set, tags_path=tags_path)
    print_metrics(f"{name}, no answers", **workspace.evaluate_model(name, test_set))
    _, unreviewed_directory = workspace.detect_events(name, train_set / "audio")
    for answer_count, queue in product(answer_counts, QUEUES):
        reviewed_directory = remove_directory(workspace.get_results_path("answers"))
        shutil.copytree(unreviewed_directory, reviewed_directory)
        arguments = (
            reviewed_directory,
            train_set / "strong.tsv",
            queue,
            answer_count,
            workspace.seed,
        )
        run_script("simulate_reviewer.py", "answer", *arguments)
        workspace.train_model(
            "answered", train_set, "--reviewed", reviewed_directory, tags_path=tags_path
        )
        metrics = workspace.evaluate_model("answered", test_set)
        print_metrics(f"{name}, {queue}, {answer_count}", **metrics)


def _make_single_label_dataset(workspace: Workspace, source_dataset: Path, label: str) -> Path:
    """Copy `source_dataset` with only `label` in weak.tsv, so score.py scores only `label`."""
    dataset = remove_directory(workspace.get_dataset_path("single-label"))
    dataset.mkdir()
    (dataset / "audio").symlink_to(source_dataset / "audio")
    shutil.copy(source_dataset / "strong.tsv", dataset)
    lines = [
        f"{filename}\t{label if label in tags else ''}\n"
        for filename, tags in read_tags(source_dataset).items()
    ]
    (dataset / "weak.tsv").write_text("filename\tevent_labels\n" + "".join(lines))
    return dataset
