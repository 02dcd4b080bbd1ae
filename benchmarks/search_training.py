"""The accuracy of a detector from two examples and 50 simulated answers for each label."""

import json
import random
from pathlib import Path

from harness import Workspace, print_metrics, read_rows, remove_directory, run_earmark, run_script

EXAMPLE_COUNT = 2  # for each label, from different recordings
ANSWER_COUNT = 50  # for each label


def measure_search_training(workspace: Workspace) -> None:
    """Train one model for all labels of xeno on answers alone, and one on all the tags."""
    train_set, test_set = (workspace.data_directory / "xeno" / part for part in ("train", "test"))
    audio, times_path = train_set / "audio", train_set / "strong.tsv"
    index = remove_directory(workspace.get_results_path("xeno-index"))
    run_earmark("index", audio, "-o", index)
    for seed in workspace.seeds:
        examples_path = workspace.get_dataset_path("xeno-examples.tsv")
        write_example_times(times_path, examples_path, seed)
        results = remove_directory(workspace.get_results_path("xeno-search"))
        run_earmark("search", index, audio, "--times", examples_path, "-o", results)
        reviewer = run_script("simulate_reviewer.py", "search", results, times_path, ANSWER_COUNT)
        print_metrics(f"answers, seed {seed}", **json.loads(reviewer.stdout))

        frame_aps = {}
        supervision = {
            "answers": ("--reviewed", results),
            "tags": ("--tags", train_set / "weak.tsv"),
        }
        for name, options in supervision.items():
            model_name = f"xeno-{name}"
            model_path = workspace.get_model_path(model_name)
            run_earmark("train", audio, *options, "--seed", seed, "-o", model_path)
            metrics = workspace.evaluate_model(model_name, test_set)
            print_metrics(f"trained on {name}, seed {seed}", **metrics)
            frame_aps[name] = metrics["frame_ap"]
        print_metrics(f"ratio, seed {seed}", frame_ap=frame_aps["answers"] / frame_aps["tags"])


def write_example_times(times_path: Path, examples_path: Path, seed: int) -> None:
    """Write a table with a random event from each of `EXAMPLE_COUNT` recordings of each label."""
    rows_by_label: dict[str, dict[str, list[dict[str, str]]]] = {}
    for row in read_rows(times_path):
        rows_by_label.setdefault(row["event_label"], {}).setdefault(row["filename"], []).append(row)
    rng = random.Random(seed)
    examples = [
        rng.choice(rows)
        for rows_by_filename in rows_by_label.values()
        for rows in rng.sample(list(rows_by_filename.values()), EXAMPLE_COUNT)
    ]
    lines = [examples[0].keys(), *(row.values() for row in examples)]
    examples_path.parent.mkdir(parents=True, exist_ok=True)
    examples_path.write_text("".join("\t".join(cells) + "\n" for cells in lines))
