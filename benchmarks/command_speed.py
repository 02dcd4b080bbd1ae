"""The latency of every command, its Python call and the review page, on small and large inputs."""

import json
import random
import shutil
import sys
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path

from harness import (
    Workspace,
    print_metrics,
    remove_directory,
    run_earmark,
    run_process,
    run_script,
)

SHORT_FILENAME = "0.002h.flac"  # 7 s
DETECT_COMMAND = "detect {model} {audio} -o {output}"
DETECT_CALL = "earmark.load({model}).detect_all({audio}, {output})"


def measure_commands(workspace: Workspace) -> None:
    output_directory = workspace.get_results_path("commands")
    _time_command_and_call("start", "--help", "pass", {})
    _time_training_commands(workspace, output_directory)
    _time_detection_commands(workspace, output_directory)
    _time_reporting_commands(workspace, output_directory)
    _time_application_commands(workspace, output_directory)


def measure_review_page(workspace: Workspace) -> None:
    short_path = workspace.make_long_file(SHORT_FILENAME)
    long_path = workspace.make_long_file("9h.flac")
    model_path = workspace.get_model_path("scenes-0")
    for audio_path, recording_count, event_count in (
        (short_path, 200, 1000),
        (long_path, 100, 10**6),
        (short_path, 10**5, 10**6),
    ):
        results_directory = remove_directory(workspace.get_results_path("page"))
        arguments = model_path, audio_path, results_directory, recording_count, event_count
        metrics = json.loads(run_script("measure_page_latency.py", *arguments).stdout)
        print_metrics(
            f"{event_count} events in {recording_count} links to {audio_path.name}", **metrics
        )


def _time_command_and_call(
    name: str,
    command_template: str,
    call_template: str,
    paths: dict[str, Path],
    setup: Callable[[], object] = lambda: None,
) -> None:
    """Run an earmark command and the equivalent Python call, each in a new process after `setup`.

    The templates' fields are the keys of `paths`.
    """
    arguments = [token.format(**paths) for token in command_template.split()]
    literals = {key: repr(str(path)) for key, path in paths.items()}
    setup()
    command_process = run_earmark(*arguments)
    setup()
    call_process = run_process(
        sys.executable, "-c", "import earmark; " + call_template.format(**literals)
    )
    print_metrics(
        name,
        command_s=command_process.wall_time_s,
        python_s=call_process.wall_time_s,
        peak_memory_mb=max(command_process.peak_memory_mb, call_process.peak_memory_mb),
    )


def _write_random_tags(
    path: Path, audio_directory: Path, label_count: int, min_row_count: int
) -> None:
    """Write three tags per file. Rows for nonexistent files pad the table to `min_row_count`."""
    rng = random.Random(0)
    filenames = sorted(
        str(file.relative_to(audio_directory)) for file in audio_directory.rglob("*.wav")
    )
    # Generators, because a list would count towards the peak memory of every later subprocess.
    padding_filenames = (
        f"nonexistent/{index}-x.wav" for index in range(min_row_count - len(filenames))
    )
    lines = (
        f"{filename},tag{index % label_count};"
        f"tag{rng.randrange(label_count)};tag{rng.randrange(label_count)}\n"
        for index, filename in enumerate(chain(filenames, padding_filenames))
    )
    with path.open("w") as file:
        file.writelines(chain(["filename,tags\n"], lines))


def _time_training_commands(workspace: Workspace, output_directory: Path) -> None:
    """Use only 100 training steps, so that reading, scoring and saving dominate the time."""
    audio_directory, tags_path = (
        workspace.make_short_files(720),
        workspace.get_dataset_path("random.csv"),
    )
    model_path = workspace.get_model_path("random-tags")
    paths = {
        "model": model_path,
        "audio": audio_directory,
        "tags": tags_path,
        "output": output_directory,
    }
    remove_output = partial(remove_directory, output_directory)
    for name, label_count, min_row_count in (
        ("train, 10 labels", 10, 0),
        ("train, a million rows, 10 labels", 10, 10**6),
        ("train, 500 labels", 500, 0),
    ):
        _write_random_tags(tags_path, audio_directory, label_count, min_row_count)
        command = "train {audio} --tags {tags} --steps 100 -o {model}"
        call = "earmark.train({audio}, {tags}, steps=100).save({model})"
        _time_command_and_call(name, command, call, paths)

    name = "detect, 720 files, 500 labels"
    _time_command_and_call(name, DETECT_COMMAND, DETECT_CALL, paths, remove_output)
    command, call = "evaluate {output} --tags {tags}", "earmark.evaluate({output}, {tags})"
    _time_command_and_call("evaluate, 720 files, 500 labels", command, call, paths)

    fold_dataset = workspace.make_field_split(0).test_set
    paths = {
        "audio": fold_dataset / "audio",
        "tags": fold_dataset / "weak.tsv",
        "output": output_directory,
    }
    command = "crossval {audio} --tags {tags} --steps 100 -o {output}"
    call = "earmark.crossval({audio}, {tags}, {output}, steps=100)"
    _time_command_and_call("crossval, 115 files", command, call, paths, remove_output)

    command = "tags {media} --labels birds,001 --file-names -o {table}"
    call = "earmark.find_tags({media}, ['birds', '001'], {table}, file_names=True)"
    for name, media_path in (
        ("tags, 115 files", fold_dataset / "audio"),
        ("tags, 720 files", audio_directory),
    ):
        paths = {"media": media_path, "table": output_directory / "tags.csv"}
        _time_command_and_call(name, command, call, paths, remove_output)


def _time_detection_commands(workspace: Workspace, output_directory: Path) -> None:
    model_path, test_set = workspace.get_model_path("scenes-0"), workspace.make_test_scenes()
    short_path = workspace.make_long_file(SHORT_FILENAME)
    hour_path = workspace.make_long_file("1h.wav")
    remove_output = partial(remove_directory, output_directory)
    paths = {
        "model": workspace.get_model_path("random-tags"),
        "audio": hour_path,
        "output": output_directory,
    }
    name = "detect, 1 h, 500 labels"
    _time_command_and_call(name, DETECT_COMMAND, DETECT_CALL, paths, remove_output)

    for duration_text, audio_path in ("7 s", short_path), ("1 h", hour_path):
        paths = {
            "model": model_path,
            "audio": audio_path,
            "output": output_directory,
            "image": output_directory / "plot.png",
        }
        name = f"detect, {duration_text}"
        _time_command_and_call(name, DETECT_COMMAND, DETECT_CALL, paths, remove_output)
        command = f"{DETECT_COMMAND} --scores"
        call = "earmark.load({model}).detect_all({audio}, {output}, scores=True)"
        name = f"detect --scores, {duration_text}"
        _time_command_and_call(name, command, call, paths, remove_output)
        command, call = "listen {model} {audio}", "list(earmark.load({model}).listen({audio}))"
        _time_command_and_call(f"listen, {duration_text}", command, call, paths)
        command = "plot {model} {audio} -o {image}"
        call = "earmark.load({model}).plot({audio}, {image})"
        _time_command_and_call(f"plot, {duration_text}", command, call, paths)

    run_earmark(
        "detect",
        model_path,
        test_set / "audio",
        "-o",
        remove_directory(output_directory),
        "--scores",
    )
    paths = {
        "output": output_directory,
        "tags": test_set / "weak.tsv",
        "times": test_set / "strong.tsv",
    }
    command = "evaluate {output} --tags {tags} --times {times}"
    call = "earmark.evaluate({output}, {tags}, {times})"
    _time_command_and_call("evaluate --times, 100 min", command, call, paths)


def _time_reporting_commands(workspace: Workspace, output_directory: Path) -> None:
    model_path, audio_path = (
        workspace.get_model_path("scenes-0"),
        workspace.make_long_file(SHORT_FILENAME),
    )
    synthetic_results = workspace.get_results_path("synthetic")

    def reset_output() -> None:
        """Restore the database, which would otherwise retain the formats of earlier exports."""
        remove_directory(output_directory).mkdir()
        shutil.copy(synthetic_results / "results.sqlite", output_directory)

    for recording_count, event_count in (200, 1000), (10_000, 10**6):
        remove_directory(synthetic_results)
        run_script(
            "make_results.py",
            model_path,
            audio_path,
            synthetic_results,
            recording_count,
            event_count,
        )
        call = (
            "summary = earmark.summarize({output}); summary.save({output} + '/summary.tsv'); "
            "summary.draw({output} + '/summary')"
        )
        name = f"summary, {event_count} events"
        _time_command_and_call(
            name, "summary {output}", call, {"output": output_directory}, reset_output
        )
        for export_format in "tsv", "csv", "parquet", "raven", "audacity":
            command = f"export {{output}} --format {export_format}"
            call = f"earmark.export({{output}}, formats={export_format!r})"
            name = f"export {export_format}, {event_count} events"
            _time_command_and_call(name, command, call, {"output": output_directory}, reset_output)


def _time_application_commands(workspace: Workspace, output_directory: Path) -> None:
    speech_directory, faces_directory = (
        workspace.data_directory / "speech",
        workspace.data_directory / "faces",
    )
    group_path = workspace.work_directory / "models/faces.group"
    remove_output = partial(remove_directory, output_directory)

    command = "words {audio} --vocabulary {vocabulary} -o {output}"
    call = "earmark.find_words({audio}, {vocabulary}, {output})"
    for audio_path in (
        min((speech_directory / "accented").rglob("*.*")),
        speech_directory / "accented",
    ):
        paths = {
            "audio": audio_path,
            "vocabulary": speech_directory / "vocabulary.txt",
            "output": output_directory,
        }
        _time_command_and_call(f"words, {audio_path.name}", command, call, paths, remove_output)

    command, call = "people enroll {faces} -o {group}", "earmark.enroll({faces}).save({group})"
    name = "people enroll, 200 photographs"
    _time_command_and_call(name, command, call, {"faces": faces_directory, "group": group_path})

    command = "people check {group} {media} -o {table}"
    call = "earmark.load_group({group}).check({media}, {table})"
    for media_path in faces_directory / "s1/1.pgm", faces_directory:
        paths = {
            "group": group_path,
            "media": media_path,
            "table": output_directory / "verdicts.tsv",
        }
        _time_command_and_call(
            f"people check, {media_path.name}", command, call, paths, remove_output
        )
