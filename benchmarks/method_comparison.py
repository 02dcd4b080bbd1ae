"""The accuracy of Kumar and Raj's methods, of strong labels, and of pretrained encoders."""

import json
from statistics import mean

from accuracy import EvaluationProtocol, evaluate_earmark, make_field_protocol, make_scenes_protocol
from harness import (
    Workspace,
    compute_auc,
    measure_process_tree_memory,
    print_metrics,
    read_rows,
    read_tags,
    run_script,
)

FIXED_C = 7e-5  # the median of the three values that training selects from
FIXED_C_OPTIONS = "--method", "mi-svm", "-C", FIXED_C
STRONGLY_LABELLED_SCENE_COUNT = 20  # of the 200 training scenes


def measure_paper_tables(workspace: Workspace) -> None:
    process = run_script(
        "measure_paper_tables.py",
        workspace.make_train_scenes(),
        workspace.make_test_scenes(),
        workspace.get_model_path("scenes-0"),
        workspace.work_directory / "paper",
    )
    print(process.stdout, flush=True)


def measure_segmental_methods(workspace: Workspace) -> None:
    for method in "mi-svm", "bp-mil":
        options = "--method", method
        evaluate_earmark(workspace, f"field-{method}", make_field_protocol(workspace), *options)
        evaluate_earmark(workspace, f"scenes-{method}", make_scenes_protocol(workspace), *options)


def measure_baseline_on_scenes(workspace: Workspace) -> None:
    protocol = make_scenes_protocol(workspace)
    evaluate_earmark(workspace, "scenes-fixed-C", protocol, *FIXED_C_OPTIONS)
    _evaluate_baseline(workspace, "scenes", protocol)


def measure_baseline_on_field(workspace: Workspace) -> None:
    _evaluate_baseline(workspace, "field", make_field_protocol(workspace))


def measure_22_hour_mi_svm(workspace: Workspace) -> None:
    train_set = workspace.make_22_hour_scenes()
    training, peak_mb = measure_process_tree_memory(
        lambda: workspace.train_model("22h-svm", train_set, *FIXED_C_OPTIONS)
    )
    print_metrics("22 hours, mi-SVM", wall_time_s=training.wall_time_s, peak_memory_mb=peak_mb)
    metrics = workspace.evaluate_model("22h-svm", workspace.make_test_scenes())
    print_metrics("22 hours, mi-SVM", **metrics)


def measure_strong_labels(workspace: Workspace) -> None:
    header, *lines = (workspace.make_train_scenes() / "strong.tsv").read_text().splitlines()
    filenames = list(dict.fromkeys(line.split("\t")[0] for line in lines))
    selected_filenames = filenames[:STRONGLY_LABELLED_SCENE_COUNT]
    selected_lines = [line for line in lines if line.split("\t")[0] in selected_filenames]
    path = workspace.get_dataset_path("partial-times.tsv")
    path.write_text("\n".join([header, *selected_lines]) + "\n")
    evaluate_earmark(workspace, "partial-times", make_scenes_protocol(workspace), "--times", path)


def measure_birdnet_encoder(workspace: Workspace) -> None:
    cache_directory = workspace.work_directory / "embeddings"
    options = "--encoder", workspace.find_birdnet(), "--cache", cache_directory
    evaluate_earmark(workspace, "field-birdnet", make_field_protocol(workspace), *options)


def measure_whisper_encoder(workspace: Workspace) -> None:
    options = "--encoder", "openai/whisper-tiny"
    evaluate_earmark(workspace, "scenes-whisper", make_scenes_protocol(workspace), *options)


def measure_mil_estimators(workspace: Workspace) -> None:
    process = run_script("measure_mil_accuracy.py", workspace.data_directory / "mil")
    for line in process.stdout.splitlines():
        print_metrics(**json.loads(line))


def _evaluate_baseline(workspace: Workspace, name: str, protocol: EvaluationProtocol) -> None:
    """Print the mean recording-level AUC of baseline_mi_svm.py, and its total training time."""
    margins_path = workspace.get_results_path("baseline.tsv")
    training_s = 0.0
    margins_by_filename: dict[str, dict[str, str]] = {}
    for split in protocol.splits:
        process = run_script(
            "baseline_mi_svm.py", split.train_set, split.test_set, margins_path, FIXED_C
        )
        training_s += float(process.stdout)
        margins_by_filename |= {row["filename"]: row for row in read_rows(margins_path)}
    tags_by_filename = read_tags(protocol.ground_truth)
    aucs = []
    for label in {tag for tags in tags_by_filename.values() for tag in tags}:
        positive_margins: list[float] = []
        negative_margins: list[float] = []
        for filename, tags in tags_by_filename.items():
            margin = float(margins_by_filename[filename].get(label, "-inf"))
            (positive_margins if label in tags else negative_margins).append(margin)
        aucs.append(compute_auc(positive_margins, negative_margins))
    print_metrics(f"{name}, plain mi-SVM", tag_auc=mean(aucs), training_s=training_s)
