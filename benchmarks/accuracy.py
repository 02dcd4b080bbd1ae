"""Detection accuracy and training cost, compared with the peer and in adverse conditions."""

import csv
import random
import shutil
from dataclasses import dataclass
from pathlib import Path

from harness import (
    FOLD_COUNT,
    ProcessResult,
    Split,
    Workspace,
    print_metrics,
    read_audio_hours,
    read_rows,
    read_tags,
    remove_directory,
)

FLIPPED_TAG_COUNT = 20  # the number of true tags removed, and of false tags added


@dataclass(frozen=True)
class EvaluationProtocol:
    """Train/test splits, whose pooled test results are scored against `ground_truth`."""

    ground_truth: Path
    splits: list[Split]


def make_scenes_protocol(workspace: Workspace) -> EvaluationProtocol:
    test_set = workspace.make_test_scenes()
    return EvaluationProtocol(test_set, [Split(workspace.make_train_scenes(), test_set)])


def make_field_protocol(workspace: Workspace) -> EvaluationProtocol:
    splits = [workspace.make_field_split(fold) for fold in range(FOLD_COUNT)]
    return EvaluationProtocol(workspace.data_directory / "field", splits)


def evaluate_earmark(
    workspace: Workspace, name: str, protocol: EvaluationProtocol, *options: object
) -> None:
    """Train the model `<name>-<index>` with `options` on each split, and print pooled metrics."""
    trainings, detections = [], []
    for index, split in enumerate(protocol.splits):
        model_name = f"{name}-{index}"
        trainings.append(workspace.train_model(model_name, split.train_set, *options))
        detections.append(workspace.detect_events(model_name, split.test_set / "audio", "--scores"))
    directories = [detection.results_directory for detection in detections]
    processes = [*trainings, *(detection.process for detection in detections)]
    _print_pooled_metrics(workspace, name, "earmark", protocol, directories, processes)
    print_training_cost(name, trainings[0])


def print_training_cost(name: str, training: ProcessResult) -> None:
    print_metrics(
        f"{name}, training",
        wall_time_s=training.wall_time_s,
        peak_memory_mb=training.peak_memory_mb,
    )


def measure_scenes(workspace: Workspace) -> None:
    protocol = make_scenes_protocol(workspace)
    evaluate_earmark(workspace, "scenes", protocol)
    _evaluate_peer(workspace, "scenes", protocol)


def measure_field(workspace: Workspace) -> None:
    protocol = make_field_protocol(workspace)
    evaluate_earmark(workspace, "field", protocol)
    _evaluate_peer(workspace, "field", protocol)


def measure_tuned_peer(workspace: Workspace) -> None:
    _evaluate_peer(workspace, "field", make_field_protocol(workspace), tuned=True)


def measure_22_hour_training(workspace: Workspace) -> None:
    print_training_cost("22 hours", workspace.train_model("22h", workspace.make_22_hour_scenes()))
    print_metrics("22 hours", **workspace.evaluate_model("22h", workspace.make_test_scenes()))


def measure_background_false_positives(workspace: Workspace) -> None:
    background_directory = workspace.data_directory / "clips/test/backgrounds"
    _, results_directory = workspace.detect_events("scenes-0", background_directory, "--scores")
    audio_hours = read_audio_hours(results_directory)
    event_count = len(read_rows(results_directory / "events.tsv"))
    print_metrics(
        "backgrounds only",
        event_count=event_count,
        duration_minutes=audio_hours * 60,
        events_per_hour=event_count / audio_hours,
    )


def measure_low_snr(workspace: Workspace) -> None:
    """Test on the first half of each background, and pass the second half to `--background`."""
    source_clip_pool = workspace.data_directory / "clips/test"
    clip_pool = remove_directory(workspace.get_dataset_path("low-snr-pool"))
    background_directory = remove_directory(workspace.get_dataset_path("site-backgrounds"))
    workspace.run_peer_script(
        "make_audio.py", "split-backgrounds", source_clip_pool, clip_pool, background_directory
    )
    test_set = workspace.make_test_scenes("faint", "--snr", -10, 0, clip_pool=clip_pool)
    print_metrics("faint", **workspace.evaluate_model("scenes-0", test_set))
    workspace.train_model(
        "sites", workspace.make_train_scenes(), "--background", background_directory
    )
    print_metrics("faint, --background", **workspace.evaluate_model("sites", test_set))


def measure_untagged_speech(workspace: Workspace) -> None:
    options = "--untagged", "speech"
    workspace.train_model("untagged", workspace.make_train_scenes("untagged-train", *options))
    test_set = workspace.make_test_scenes("untagged-test", *options)
    print_metrics("untagged speech", **workspace.evaluate_model("untagged", test_set))


def measure_audio_formats(workspace: Workspace) -> None:
    test_set = workspace.make_test_scenes()
    for audio_format, rate_hz in ("MP3", 32_000), ("WAV", 22_050):
        converted_directory = remove_directory(workspace.get_dataset_path("converted"))
        workspace.run_peer_script(
            "make_audio.py",
            "convert",
            test_set / "audio",
            converted_directory,
            audio_format,
            rate_hz,
        )
        _, results_directory = workspace.detect_events("scenes-0", converted_directory, "--scores")
        metrics = workspace.score_results(test_set, results_directory)
        print_metrics(f"scenes as {audio_format} at {rate_hz} Hz", **metrics)


def measure_label_noise(workspace: Workspace) -> None:
    """Train with missing and false tags. Each pair is (filename, tag)."""
    train_set = workspace.make_train_scenes()
    tags_by_filename = read_tags(train_set)
    true_pairs = [(filename, tag) for filename, tags in tags_by_filename.items() for tag in tags]
    all_pairs = {(filename, tag) for filename in tags_by_filename for _, tag in true_pairs}
    false_pairs = sorted(all_pairs - set(true_pairs))

    def evaluate_tags(name: str, noisy_pairs: list[tuple[str, str]], *options: str) -> None:
        noisy_tags: dict[str, list[str]] = {filename: [] for filename in tags_by_filename}
        for filename, tag in noisy_pairs:
            noisy_tags[filename].append(tag)
        lines = [f"{filename}\t{','.join(tags)}\n" for filename, tags in noisy_tags.items()]
        tags_path = workspace.get_dataset_path(f"{name}.tsv")
        tags_path.write_text("".join(["file\ttags\n", *lines]))
        workspace.train_model(name, train_set, *options, tags_path=tags_path)
        counts = _count_doubts(workspace.get_model_path(name), set(true_pairs) ^ set(noisy_pairs))
        metrics = workspace.evaluate_model(name, workspace.make_test_scenes())
        print_metrics(name, **metrics, **counts)

    rng, pair_count = random.Random(workspace.seed), len(true_pairs)
    half_pairs = rng.sample(true_pairs, pair_count // 2)
    evaluate_tags("half", half_pairs)
    evaluate_tags("half-incomplete", half_pairs, "--incomplete")
    retained_pairs = rng.sample(true_pairs, pair_count - FLIPPED_TAG_COUNT)
    evaluate_tags("mistagged", retained_pairs + rng.sample(false_pairs, FLIPPED_TAG_COUNT))
    four_fifths_pairs = rng.sample(true_pairs, pair_count - pair_count // 5)
    evaluate_tags("fifth", four_fifths_pairs)
    evaluate_tags("fifth-incomplete", four_fifths_pairs, "--incomplete")


def _count_doubts(model_path: Path, error_pairs: set[tuple[str, str]]) -> dict[str, int]:
    """Count the rows of MODEL.doubts.tsv by verdict. A row in `error_pairs` is correct."""
    doubts = read_rows(Path(f"{model_path}.doubts.tsv"))
    counts = {}
    for verdict in "missing", "wrong":
        is_correct = [
            (doubt["filename"], doubt["tag"]) in error_pairs
            for doubt in doubts
            if doubt["verdict"] == verdict
        ]
        counts[f"{verdict}_count"] = len(is_correct)
        counts[f"{verdict}_correct_count"] = sum(is_correct)
        counts[f"{verdict}_top_10_correct_count"] = sum(is_correct[:10])
    return counts


def _evaluate_peer(
    workspace: Workspace, name: str, protocol: EvaluationProtocol, *, tuned: bool = False
) -> None:
    system, mode = ("tuned", "tuned") if tuned else ("peer", "score")
    directories, processes = [], []
    for index, split in enumerate(protocol.splits):
        directory = remove_directory(workspace.get_results_path(f"{system}-{name}-{index}"))
        processes.append(
            workspace.run_peer_script(
                "birdnet_peer.py", mode, split.train_set, split.test_set, directory
            )
        )
        directories.append(directory)
    _print_pooled_metrics(workspace, name, system, protocol, directories, processes)


def _print_pooled_metrics(
    workspace: Workspace,
    name: str,
    system: str,
    protocol: EvaluationProtocol,
    results_directories: list[Path],
    processes: list[ProcessResult],
) -> None:
    merged_directory = workspace.get_results_path(f"{system}-{name}")
    _merge_results(results_directories, merged_directory)
    metrics = workspace.score_results(protocol.ground_truth, merged_directory)
    total_s = sum(process.wall_time_s for process in processes)
    print_metrics(f"{name}, {system}", **metrics, wall_time_s=total_s)


def _merge_results(results_directories: list[Path], output_directory: Path) -> None:
    """Concatenate the folds' results. A label that a fold's model lacks scores 0 in that fold."""
    remove_directory(output_directory)
    for directory in results_directories:
        shutil.copytree(directory / "scores", output_directory / "scores", dirs_exist_ok=True)
    for filename in "events.tsv", "recordings.tsv":
        rows = [row for directory in results_directories for row in read_rows(directory / filename)]
        columns = list(dict.fromkeys(column for row in rows for column in row))
        with (output_directory / filename).open("w", newline="") as file:
            writer = csv.DictWriter(file, columns, restval=0, delimiter="\t")
            writer.writeheader()
            writer.writerows(rows)
