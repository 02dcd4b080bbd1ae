"""End-to-end training with a teacher."""

import hashlib
import shutil

import numpy as np
import pytest

import earmark
from earmark import EarmarkError
from earmark.metrics.event_matching import match_events
from tests.helpers import invoke_cli
from tests.training.teacher.helpers import HIGH, LOW, OWN, RATE_HZ, make_tones, write_tones


def test_network_learns_the_teachers_labels_beside_the_users(tmp_path, teacher_path):
    """No tag mentions the teacher's classes, and the user's class has no negative recording."""
    teacher = shutil.copytree(teacher_path.parent, tmp_path / "teacher") / teacher_path.name
    digest = hashlib.sha256(teacher.read_bytes()).hexdigest()
    for index in range(8):
        write_tones(tmp_path / "audio" / OWN / f"{index}.wav", OWN)
    for index, labels in enumerate([[LOW], [HIGH], []] * 8):
        write_tones(tmp_path / "field" / f"{index}.wav", *labels)
    result = invoke_cli(
        *("train", tmp_path / "audio", "--background", tmp_path / "field", "--teacher", teacher),
        *("--labels", f"{LOW},{HIGH},{OWN}", "--steps", 150, "-o", tmp_path / "model"),
    )
    assert result.returncode == 0, result.stderr
    assert "model-labelled" in result.stdout.lower()

    shutil.rmtree(teacher.parent)  # detection does not need it
    model = earmark.load(tmp_path / "model")
    assert model.teacher == earmark.Teacher("tones.onnx", digest, "", (HIGH, LOW))
    tones = [(label, 1 + 2 * index) for index, label in enumerate([LOW, OWN, HIGH] * 2)]
    samples, expected = make_tones(np.random.default_rng(1), 14, *tones)
    detected = model.detect(samples, RATE_HZ).events
    assert len(match_events(expected, detected)) == len(detected) == len(expected)


def test_crossval_rejects_labels_that_only_the_teacher_has(tmp_path, teacher_path):
    for name, label in ("a", LOW), ("b", LOW), ("c", HIGH):
        write_tones(tmp_path / "audio" / f"{name}.wav", label)
    with pytest.raises(EarmarkError, match=f"labels that have no tags: {HIGH}"):
        earmark.crossval(
            tmp_path / "audio",
            {"a.wav": [LOW], "b.wav": []},
            tmp_path / "out",
            teacher=teacher_path,
            labels=[LOW, HIGH],
        )
