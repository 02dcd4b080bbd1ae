#!/usr/bin/env python3
"""Reproduce the measurements of docs/figures.md, and print one JSON line for each.

`make benchmark DATA=directory` installs the peer and runs this script. Requires Linux, about 14 GB
of disk space and an otherwise idle machine.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import accuracy
import active_learning
import added_classes
import application_accuracy
import command_speed
import detection_speed
import field_accuracy
import method_comparison
import open_set_accuracy
import search_by_example
import search_training
from harness import Workspace

PARTS: dict[str, Callable[[Workspace], None]] = {
    "scenes": accuracy.measure_scenes,
    "field": accuracy.measure_field,
    "tuned": accuracy.measure_tuned_peer,
    "far": field_accuracy.measure_far,
    "xeno": field_accuracy.measure_xeno,
    "cattle": field_accuracy.measure_cattle,
    "scale": accuracy.measure_22_hour_training,
    "backgrounds": accuracy.measure_background_false_positives,
    "faint": accuracy.measure_low_snr,
    "untagged": accuracy.measure_untagged_speech,
    "formats": accuracy.measure_audio_formats,
    "incomplete": accuracy.measure_label_noise,
    "init": added_classes.measure_added_classes,
    "segmental": method_comparison.measure_segmental_methods,
    "paper": method_comparison.measure_paper_tables,
    "plain": method_comparison.measure_baseline_on_scenes,
    "plain_field": method_comparison.measure_baseline_on_field,
    "svm_scale": method_comparison.measure_22_hour_mi_svm,
    "times": method_comparison.measure_strong_labels,
    "birdnet": method_comparison.measure_birdnet_encoder,
    "whisper": method_comparison.measure_whisper_encoder,
    "mil": method_comparison.measure_mil_estimators,
    "unknown_scenes": open_set_accuracy.measure_open_set_on_scenes,
    "unknown_field": open_set_accuracy.measure_open_set_on_field,
    "words": application_accuracy.measure_words,
    "people": application_accuracy.measure_people,
    "answers": active_learning.measure_review_with_all_tags,
    "few_tags": active_learning.measure_review_with_few_tags,
    "naming": active_learning.measure_cluster_naming,
    "search_training": search_training.measure_search_training,
    "page": command_speed.measure_review_page,
    "speed": detection_speed.measure_throughput,
    "unknown_speed": detection_speed.measure_open_set_throughput,
    "growth": detection_speed.measure_scaling,
    "kills": detection_speed.measure_crash_recovery,
    "listen": detection_speed.measure_listen_latency,
    "commands": command_speed.measure_commands,
    "search": search_by_example.measure_search_accuracy,
    "search_speed": search_by_example.measure_search_speed,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data_directory",
        type=Path,
        metavar="data",
        help="contains clips/, field/, far/, xeno/, cattle/, mil/, speech/ and faces/",
    )
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=PARTS,
        default=list(PARTS),
        help="the parts to run; most reuse the models that scenes and field train",
    )
    parser.add_argument("--work", dest="work_directory", type=Path, default=Path("build/benchmark"))
    parser.add_argument("--peer-python", type=Path, default=Path(".venv-peer/bin/python"))
    parser.add_argument(
        "--seeds",
        "--seed",
        nargs="+",
        type=int,
        default=[0, 1, 2],
        help="far, xeno and cattle train with each; the other parts use the first",
    )
    parser.add_argument(
        "--rows",
        nargs="+",
        choices=field_accuracy.ROW_NAMES,
        default=field_accuracy.ROW_NAMES,
        help="the models to measure in far, xeno and cattle",
    )
    parser.add_argument(
        "--training-processes",
        type=int,
        default=1,
        help="in far, xeno and cattle, run this many single-threaded trainings at once",
    )
    args = parser.parse_args()
    workspace = Workspace(
        data_directory=args.data_directory.resolve(),
        work_directory=args.work_directory.resolve(),
        peer_python=args.peer_python,
        seeds=tuple(args.seeds),
        row_names=tuple(args.rows),
        training_process_count=args.training_processes,
    )
    for part in args.parts:
        PARTS[part](workspace)


if __name__ == "__main__":
    main()
