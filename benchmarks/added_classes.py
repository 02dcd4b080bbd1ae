"""The accuracy of a model's old and new classes, after `train --init` has added three."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from harness import Workspace, print_metrics, read_tags, remove_directory

ADDED_LABEL_COUNT = 3
ADDED_SCENE_COUNT = 60

type TagsByPath = Mapping[Path, Collection[str]]


class _Experiment(NamedTuple):
    name: str
    initial_tags: TagsByPath  # without the added classes
    added_tags: TagsByPath  # other recordings
    added_labels: Collection[str]
    test_set: Path


def measure_added_classes(workspace: Workspace) -> None:
    for experiment in _make_scenes_experiment(workspace), _make_xeno_experiment(workspace):
        _run_experiment(workspace, experiment)


def _make_scenes_experiment(workspace: Workspace) -> _Experiment:
    """The two trainings share no class, so the added classes never meet the old ones."""
    labels = {path.name for path in (workspace.data_directory / "clips/train/events").iterdir()}
    added_labels = _select_added_labels(labels)
    initial_set = workspace.make_train_scenes("init-old", "--without", *added_labels)
    options = "--count", ADDED_SCENE_COUNT, "--seed", 3, "--without", *(labels - added_labels)
    added_set = workspace.make_train_scenes("init-new", *options)
    initial_tags, added_tags = _read_tags_by_path(initial_set), _read_tags_by_path(added_set)
    test_set = workspace.make_test_scenes()
    return _Experiment("scenes", initial_tags, added_tags, added_labels, test_set)


def _make_xeno_experiment(workspace: Workspace) -> _Experiment:
    """The second training has the recordings of the added species, where old ones are untagged."""
    tags_by_path = _read_tags_by_path(workspace.data_directory / "xeno/train")
    added_labels = _select_added_labels(set().union(*tags_by_path.values()))
    added_tags = {p: tags for p, tags in tags_by_path.items() if added_labels.intersection(tags)}
    initial_tags = {path: tags for path, tags in tags_by_path.items() if path not in added_tags}
    test_set = workspace.data_directory / "xeno/test"
    return _Experiment("xeno", initial_tags, added_tags, added_labels, test_set)


def _select_added_labels(labels: Collection[str]) -> set[str]:
    """Return evenly spaced labels, in alphabetical order."""
    stride = len(labels) // ADDED_LABEL_COUNT
    return set(sorted(labels)[stride - 1 :: stride])


def _run_experiment(workspace: Workspace, experiment: _Experiment) -> None:
    """Score the initial model, the extended one, and one that was trained on all audio at once."""
    name, added_labels = f"init-{experiment.name}", experiment.added_labels
    all_tags = {**experiment.initial_tags, **experiment.added_tags}
    old_labels = set().union(*all_tags.values()).difference(added_labels)
    test_sets = {
        "old": _make_test_set(workspace, f"{name}-test-old", experiment.test_set, old_labels),
        "new": _make_test_set(workspace, f"{name}-test-new", experiment.test_set, added_labels),
    }
    init_options = "--init", workspace.get_model_path(f"{name}-initial")
    for row_name, tags_by_path, options in (
        (f"{name}-initial", experiment.initial_tags, ()),
        (f"{name}-extended", _select_tags(experiment.added_tags, added_labels), init_options),
        (f"{name}-joint", all_tags, ()),
    ):
        train_set = _write_dataset(workspace, row_name, tags_by_path)
        training = workspace.train_model(row_name, train_set, *options)
        detection = workspace.detect_events(row_name, experiment.test_set / "audio", "--scores")
        metrics = {
            f"{part}_{metric}": value
            for part, test_set in test_sets.items()
            for metric, value in workspace.score_results(
                test_set, detection.results_directory
            ).items()
            if metric in ("frame_ap", "event_f1")
        }
        print_metrics(row_name, **metrics, training_s=training.wall_time_s)


def _read_tags_by_path(dataset: Path) -> dict[Path, list[str]]:
    return {dataset / "audio" / filename: tags for filename, tags in read_tags(dataset).items()}


def _select_tags(tags_by_path: TagsByPath, labels: Collection[str]) -> TagsByPath:
    return {path: [tag for tag in tags if tag in labels] for path, tags in tags_by_path.items()}


def _write_dataset(workspace: Workspace, name: str, tags_by_path: TagsByPath) -> Path:
    """Return a dataset of links. A repeated filename gets its dataset's name as a prefix."""
    dataset = remove_directory(workspace.get_dataset_path(name))
    (dataset / "audio").mkdir(parents=True)
    lines = ["filename\tevent_labels"]
    for path, tags in tags_by_path.items():
        link = dataset / "audio" / path.name
        if link.exists():
            link = link.with_name(f"{path.parents[1].name}-{path.name}")
        link.symlink_to(path)
        lines.append(f"{link.name}\t{','.join(tags)}")
    (dataset / "weak.tsv").write_text("\n".join(lines) + "\n")
    return dataset


def _make_test_set(workspace: Workspace, name: str, source: Path, labels: Collection[str]) -> Path:
    """Return all recordings of `source`, with only `labels` to be scored."""
    dataset = _write_dataset(workspace, name, _select_tags(_read_tags_by_path(source), labels))
    (dataset / "strong.tsv").symlink_to(source / "strong.tsv")
    return dataset
