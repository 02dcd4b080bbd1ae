"""The accuracy of out-of-vocabulary word detection and of open-set person identification."""

import json

from harness import (
    Workspace,
    compute_auc,
    print_metrics,
    read_rows,
    remove_directory,
    run_earmark,
    run_script,
)


def measure_words(workspace: Workspace) -> None:
    speech_directory = workspace.data_directory / "speech"
    background_directory = workspace.data_directory / "clips/test/backgrounds"
    for name, audio_directory, transcripts_path, optional_arguments in (
        ("accented", speech_directory / "accented", speech_directory / "accented.tsv", []),
        ("read", speech_directory / "read", speech_directory / "transcripts.tsv", []),
        (
            "read at 10 dB",
            speech_directory / "read",
            speech_directory / "transcripts.tsv",
            [background_directory],
        ),
    ):
        output_directory = remove_directory(workspace.get_results_path(f"words-{name}"))
        arguments = (
            speech_directory,
            audio_directory,
            transcripts_path,
            output_directory,
            *optional_arguments,
        )
        process = run_script("measure_oov_detection.py", *arguments)
        print_metrics(f"words, {name}", **json.loads(process.stdout))


def measure_people(workspace: Workspace) -> None:
    speech_directory = workspace.data_directory / "speech"
    output_directory = remove_directory(workspace.get_results_path("people"))
    group_path, verdicts_path = output_directory / "read.group", output_directory / "verdicts.tsv"
    enrollment = run_earmark("people", "enroll", speech_directory / "read", "-o", group_path)
    identification = run_earmark(
        "people", "check", group_path, speech_directory / "voices", "-o", verdicts_path
    )
    true_people = {
        row["filename"]: row["person"] for row in read_rows(speech_directory / "voices.tsv")
    }
    impostor_scores: list[float] = []
    genuine_scores: list[float] = []
    for row in read_rows(verdicts_path):
        is_impostor = true_people[row["filename"]] == "unknown"
        (impostor_scores if is_impostor else genuine_scores).append(float(row["unknown_score"]))
    print_metrics(
        "voices, command line",
        auc=compute_auc(impostor_scores, genuine_scores),
        enroll_s=enrollment.wall_time_s,
        check_s=identification.wall_time_s,
    )
    plot_path = workspace.work_directory / "people.png"
    process = run_script("measure_person_identification.py", workspace.data_directory, plot_path)
    print(process.stdout, flush=True)
