#!/usr/bin/env python3
"""Measure how `Group.check` finds people in conversations that are spliced from read speech.

    measure_person_presence.py DATA

Prints one JSON line for files with an enrolled speaker, and one for files of strangers only. The
enrolled speaker's turn is from another chapter than the enrollment, and begins at a random time.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import earmark
from earmark.people.identification import UNKNOWN_PERSON

GROUP_SIZE = 6
ENROLLED_UTTERANCE_COUNT = 5  # about a minute
FILE_COUNT = 24  # per condition
FILE_DURATION_S = 34
RATE_HZ = 16_000


def _read_speech(paths: list[Path]) -> np.ndarray:
    clips, rates_hz = zip(*map(soundfile.read, paths), strict=True)
    assert set(rates_hz) == {RATE_HZ}
    return np.concatenate(clips)


def main(data_directory: Path, work_directory: Path) -> None:
    speech_directory, rng = data_directory / "speech", np.random.default_rng(0)
    utterances = {path.name: sorted(path.iterdir()) for path in speech_directory.glob("read/*")}
    turns = {name: sorted(speech_directory.glob(f"voices/{name}-*")) for name in sorted(utterances)}
    people = rng.permutation([name for name in turns if turns[name]])[:GROUP_SIZE].tolist()
    strangers = sorted(utterances.keys() - people)
    for person in people:
        (work_directory / "team" / person).mkdir(parents=True)
        for path in utterances[person][:ENROLLED_UTTERANCE_COUNT]:
            (work_directory / "team" / person / path.name).symlink_to(path.absolute())
    group = earmark.enroll(work_directory / "team")

    for condition, has_turn in ("with an enrolled speaker", True), ("strangers only", False):
        errors_s, false_accept_count = [], 0
        for index in range(FILE_COUNT):
            person = people[index % GROUP_SIZE] if has_turn else None
            turn = _read_speech(turns[person]) if person else np.empty(0)
            paths = utterances[strangers[index % len(strangers)]]
            other = _read_speech([paths[i] for i in rng.permutation(len(paths))[:6]])
            other = other[: FILE_DURATION_S * RATE_HZ - len(turn)]
            path = work_directory / "conversation.wav"
            soundfile.write(path, np.insert(other, rng.integers(len(other)), turn), RATE_HZ)
            seconds_by_person = group.check(path).seconds_by_person[path.name]
            false_accept_count += bool(seconds_by_person.keys() - {person, UNKNOWN_PERSON})
            if person in seconds_by_person:
                errors_s.append(abs(seconds_by_person[person] - len(turn) / RATE_HZ))
        metrics = {
            "files": FILE_COUNT,
            "found": len(errors_s),
            "false_accepts": false_accept_count,
            "mean_error_s": round(float(np.mean(errors_s)), 1) if errors_s else None,
        }
        print(json.dumps({"run": condition, **metrics}), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(sys.argv[1]), Path(directory))
