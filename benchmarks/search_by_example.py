"""Search by example: its accuracy, the cost of indexing, and the cost of searching 1,000 hours."""

import json
from pathlib import Path
from statistics import median

from detection_speed import measure_peer_throughput
from harness import (
    Workspace,
    print_metrics,
    remove_directory,
    run_earmark,
    run_script,
)

SEARCHED_HOURS = 1000
REPEAT_COUNT = 3


def measure_search_accuracy(workspace: Workspace) -> None:
    process = run_script(
        "measure_search.py",
        workspace.data_directory,
        workspace.find_birdnet(),
        workspace.work_directory / "search",
        "--encoder",
        *("--scenes", workspace.make_train_scenes(), workspace.make_test_scenes()),
        *("--seed", workspace.seed),
    )
    print(process.stdout, end="", flush=True)


def measure_search_speed(workspace: Workspace) -> None:
    peer_real_time_factor = measure_peer_throughput(workspace)
    field_directory = workspace.data_directory / "field/audio"
    dense_path, minute_directory = map(workspace.get_dataset_path, ("field-1h.wav", "minutes"))
    workspace.run_peer_script("make_audio.py", "concatenate", field_directory, dense_path, 1)
    remove_directory(minute_directory)
    workspace.run_peer_script("make_audio.py", "segment", dense_path, minute_directory, 60)
    for path in list(minute_directory.iterdir()):  # with clock times, as from a recorder
        path.rename(path.with_stem(f"20240501_05{int(path.stem):02}00"))
    index_directory = workspace.get_results_path("index")
    for audio_path in workspace.make_long_file("1h.wav"), dense_path, minute_directory:
        wall_time_s = median(
            run_earmark("index", audio_path, "-o", remove_directory(index_directory)).wall_time_s
            for _ in range(REPEAT_COUNT)
        )
        print_metrics(
            f"index, {audio_path.name}",
            wall_time_s=wall_time_s,
            speedup=3600 / wall_time_s / peer_real_time_factor,
            size_mb=_get_size_mb(index_directory),
        )
        if audio_path in (dense_path, minute_directory):
            name = f"{SEARCHED_HOURS} hours, {audio_path.name}"
            _measure_large_search(workspace, name, index_directory, min(field_directory.iterdir()))
    remove_directory(index_directory)


def _measure_large_search(
    workspace: Workspace, name: str, index_directory: Path, example_path: Path
) -> None:
    run_script("make_index.py", index_directory, SEARCHED_HOURS)
    directory = workspace.get_results_path("search")
    processes = [
        run_earmark("search", index_directory, example_path, "-o", remove_directory(directory))
        for _ in range(REPEAT_COUNT)
    ]
    print_metrics(
        name,
        size_mb=_get_size_mb(index_directory),
        wall_time_s=median(process.wall_time_s for process in processes),
        peak_memory_mb=max(process.peak_memory_mb for process in processes),
        **json.loads(run_script("measure_reranking.py", directory).stdout),
    )


def _get_size_mb(directory: Path) -> float:
    return sum(path.stat().st_size for path in directory.iterdir()) / 1e6
