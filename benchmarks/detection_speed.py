"""Detection throughput, scaling, crash recovery and live latency."""

import json
import random
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from harness import (
    EXIT_SKIPPED_FILES,
    Workspace,
    print_metrics,
    read_rows,
    remove_directory,
    run_earmark,
    run_script,
)

CORRUPT_FILE_COUNT = 20
KILL_COUNT = 20
WAV_HEADER_BYTES = 44


def measure_throughput(workspace: Workspace) -> None:
    peer_real_time_factor = measure_peer_throughput(workspace)
    paths = [workspace.make_long_file(f"1h.{suffix}") for suffix in ("wav", "flac", "mp3")]
    for model_name in "scenes-0", "field-0":
        for audio_path in *paths, workspace.make_short_files(720):
            _measure_speedup(workspace, model_name, audio_path, peer_real_time_factor)


def measure_open_set_throughput(workspace: Workspace) -> None:
    peer_real_time_factor = measure_peer_throughput(workspace)
    audio_path = workspace.make_long_file("1h.wav")
    for model_name in "unknown-scenes-0", "unknown-field-0":
        _measure_speedup(workspace, model_name, audio_path, peer_real_time_factor)


def measure_scaling(workspace: Workspace) -> None:
    for model_name in "scenes-0", "field-0":
        for filename in "1h.wav", "10h.wav":
            audio_path = workspace.make_long_file(filename)
            metrics = _time_detection(workspace, model_name, audio_path, repeat_count=3)
            print_metrics(f"{filename}, {model_name}", **metrics)
    for filename in "1.5h.mp3", "15h.mp3":
        audio_path = workspace.make_long_file(filename)
        print_metrics(filename, **_time_detection(workspace, "scenes-0", audio_path))
    for file_count in 1000, 10_000, 100_000:
        audio_path = workspace.make_short_files(file_count)
        print_metrics(f"{file_count} files", **_time_detection(workspace, "scenes-0", audio_path))


def measure_crash_recovery(workspace: Workspace) -> None:
    """Compare the output tables of an uninterrupted run and of a repeatedly killed run."""
    audio_directory, rng = workspace.make_short_files(10_000), random.Random(workspace.seed)
    _corrupt_files(audio_directory, rng)
    reference_run, reference_directory = workspace.detect_events(
        "scenes-0", audio_directory, "--format", "raven", expected_status=EXIT_SKIPPED_FILES
    )
    print_metrics(
        f"10,000 files, {CORRUPT_FILE_COUNT} corrupt",
        recording_count=len(read_rows(reference_directory / "recordings.tsv")),
        problem_count=len(read_rows(reference_directory / "problems.tsv")),
        wall_time_s=reference_run.wall_time_s,
    )

    resumed_directory = remove_directory(workspace.get_results_path("killed"))
    model_path = workspace.get_model_path("scenes-0")
    arguments = "detect", model_path, audio_directory, "-o", resumed_directory, "--format", "raven"
    for _ in range(KILL_COUNT):
        with subprocess.Popen([sys.executable, "-m", "earmark", *arguments]) as child:
            time.sleep(rng.uniform(0, reference_run.wall_time_s / 6))
            child.kill()
    last_run = run_earmark(*arguments, expected_status=EXIT_SKIPPED_FILES)
    actual_tables, expected_tables = (
        _read_tables(resumed_directory),
        _read_tables(reference_directory),
    )
    print_metrics(
        f"{KILL_COUNT} kills",
        table_count=len(expected_tables),
        mismatch_count=sum(
            actual_tables.get(path) != expected_tables.get(path)
            for path in actual_tables | expected_tables
        ),
        last_run_s=last_run.wall_time_s,
    )


def measure_listen_latency(workspace: Workspace) -> None:
    audio_directory = workspace.make_test_scenes() / "audio"
    process = run_script(
        "measure_listen_latency.py", workspace.get_model_path("scenes-0"), audio_directory
    )
    print_metrics("listen", **json.loads(process.stdout))


def measure_peer_throughput(workspace: Workspace) -> float:
    """Print and return the peer's speed on one hour of WAV, as a multiple of real time."""
    audio_path = workspace.make_long_file("1h.wav")
    real_time_factor = float(
        workspace.run_peer_script("birdnet_peer.py", "speed", audio_path).stdout
    )
    print_metrics("one hour, peer", times_real_time=real_time_factor)
    return real_time_factor


def _measure_speedup(
    workspace: Workspace, model_name: str, audio_path: Path, peer_real_time_factor: float
) -> None:
    """Print the cost of detection in `audio_path` (one hour), and the speedup over the peer."""
    metrics = _time_detection(workspace, model_name, audio_path, repeat_count=5)
    speedup = 3600 / metrics["wall_time_s"] / peer_real_time_factor
    print_metrics(f"{audio_path.name}, {model_name}", **metrics, speedup=speedup)


def _time_detection(
    workspace: Workspace, model_name: str, audio_path: Path, repeat_count: int = 1
) -> dict[str, float]:
    """Return the median wall time and the maximum peak memory."""
    processes = [
        workspace.detect_events(model_name, audio_path).process for _ in range(repeat_count)
    ]
    return {
        "wall_time_s": median(process.wall_time_s for process in processes),
        "peak_memory_mb": max(process.peak_memory_mb for process in processes),
    }


def _corrupt_files(directory: Path, rng: random.Random) -> None:
    """Replace random WAV files with an empty file, text, random bytes, or only a header."""
    paths = rng.sample(sorted(directory.rglob("*.wav")), CORRUPT_FILE_COUNT)
    for index, path in enumerate(paths):
        contents = b"", b"not audio", rng.randbytes(9999), path.read_bytes()[:WAV_HEADER_BYTES]
        path.unlink()  # writing through the hard link would corrupt the shared segment
        path.write_bytes(contents[index % len(contents)])


def _read_tables(directory: Path) -> dict[Path, bytes]:
    """Return the contents of the .tsv and .txt files, by relative path."""
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.t??")}
