"""Which audio and labels the teacher gets, observed through `read_tags`, which trains nothing."""

import inspect
import shutil

import numpy as np
import onnx
import pytest
import soundfile

import earmark
from earmark import EarmarkError
from earmark.core.annotations import Bag
from earmark.core.recording import Excerpt, Recording
from earmark.review.queues import QueueFilter
from earmark.review.service import ReviewService
from earmark.training.api import parse_training_arguments
from earmark.training.teacher.annotation import remove_annotated_segments
from earmark.training.teacher.segments import sample_segments
from tests.features.helpers import save_tone_classifier
from tests.helpers import assert_command_failed, invoke_cli
from tests.training.teacher.helpers import (
    HIGH,
    LOW,
    MIDDLE,
    OWN,
    RATE_HZ,
    WHISTLER,
    make_tones,
    write_tones,
)

SUFFIX = " (model-labelled)"


def test_teacher_labels_recordings_without_row_and_background(tmp_path, teacher_path):
    audio, field = tmp_path / "audio", tmp_path / "field"
    write_tones(audio / "tagged.wav", LOW, MIDDLE)  # the user tags only one of them
    write_tones(audio / "empty-row.wav", LOW)
    write_tones(audio / "no-row.wav", LOW, HIGH)
    write_tones(field / "a.wav", MIDDLE)
    write_tones(field / "b.wav")
    shutil.copy(audio / "empty-row.wav", field / "copy.wav")
    tags = {"tagged.wav": ["tonus_gravis"], "empty-row.wav": []}
    options = {"teacher": teacher_path, "background": field}

    assert earmark.read_tags(audio, tags, **options) == {
        "empty-row.wav": [],
        "tagged.wav": ["tonus_gravis"],
        "no-row.wav" + SUFFIX: ["tonus_gravis"],
        "a.wav" + SUFFIX: [],
        "b.wav" + SUFFIX: [],
    }
    result = earmark.read_tags(audio, tags, labels="Tonus_Gravis,mid=middle warbler", **options)
    assert result["tagged.wav"] == result["no-row.wav" + SUFFIX] == ["tonus_gravis"]
    assert result["a.wav" + SUFFIX] == ["mid"]


def test_labels_are_discovered_without_tags_and_sites_are_not_classes(tmp_path, teacher_path):
    expected = {}
    for index, labels in enumerate([[LOW], [HIGH, LOW], [LOW], [HIGH], [HIGH, WHISTLER], []]):
        name = f"{['north', 'south'][index % 2]}/{index}.wav"
        write_tones(tmp_path / name, *labels)
        expected[name + SUFFIX] = [label for label in labels if label != WHISTLER]  # too rare
    assert earmark.read_tags(tmp_path, teacher=teacher_path) == expected


def test_directories_named_after_classes_are_tags(tmp_path, teacher_path):
    write_tones(tmp_path / LOW / "a.wav", HIGH)
    write_tones(tmp_path / OWN / "b.wav", OWN)
    write_tones(tmp_path / "c.wav", LOW)
    expected = {f"{LOW}/a.wav": [LOW], f"{OWN}/b.wav": [OWN], "c.wav" + SUFFIX: [LOW]}
    assert earmark.read_tags(tmp_path, teacher=teacher_path) == expected

    write_tones(tmp_path / "north" / "d.wav")
    with pytest.raises(EarmarkError, match="whether the subdirectories are classes or sites"):
        earmark.read_tags(tmp_path, teacher=teacher_path)
    result = earmark.read_tags(tmp_path, teacher=teacher_path, labels=[LOW, OWN])
    assert result == expected | {"north/d.wav": []}


def test_unmatched_and_undetected_labels_are_reported(tmp_path, teacher_path, caplog):
    write_tones(tmp_path / "a.wav", LOW)
    write_tones(tmp_path / "b.wav", OWN)
    with pytest.raises(EarmarkError, match=r'"Low Warbelr" \(did you mean "Low Warbler"'):
        earmark.read_tags(tmp_path, teacher=teacher_path, labels="Low Warbelr")
    with pytest.raises(EarmarkError, match="has none of the labels"):
        earmark.read_tags(tmp_path, {"b.wav": [OWN]}, teacher=teacher_path)
    with pytest.raises(EarmarkError, match="detected no label"):
        earmark.read_tags(tmp_path, teacher=teacher_path, labels=[HIGH])
    with pytest.raises(EarmarkError, match=r"no class reaches 0\.3 in 3 of the 2 segments"):
        earmark.read_tags(tmp_path, teacher=teacher_path)
    with pytest.raises(EarmarkError, match="no audio to label"):
        earmark.read_tags(tmp_path, {"a.wav": [LOW], "b.wav": []}, teacher=teacher_path)

    caplog.clear()
    result = earmark.read_tags(
        tmp_path, {"b.wav": [OWN]}, teacher=teacher_path, labels=[LOW, HIGH, OWN]
    )
    assert result == {"b.wav": [OWN], "a.wav" + SUFFIX: [LOW]}
    assert f'from your annotations alone: "{OWN}"' in caplog.text
    assert f"did not detect: {HIGH}" in caplog.text


def test_budget_is_spent_on_salient_segments(teacher_path):
    rng = np.random.default_rng(0)
    onsets_s = [*range(104, 140, 10), *range(404, 440, 10)]  # two bouts, in 8 of 60 segments
    samples, _ = make_tones(rng, 600, *((LOW, onset_s) for onset_s in onsets_s))
    result = earmark.read_tags(
        [samples], rate_hz=RATE_HZ, teacher=teacher_path, labels=[LOW], teacher_hours=160 / 3600
    )
    assert len(result) == 16  # a random choice would include about 2 of the 8
    expected = {f"array 0 at {onset_s - 4} s{SUFFIX}" for onset_s in onsets_s}
    assert {name for name, tags in result.items() if tags} == expected


def test_segments_that_overlap_answers_are_removed(tmp_path):
    path = write_tones(tmp_path / "long.wav", duration_s=50)
    segments = sample_segments(
        [Recording("long.wav", str(path))], 100, np.random.default_rng(), map
    )
    reviewed = Recording("other name", str(path), excerpt=Excerpt(12, 23))
    kept = remove_annotated_segments(segments, [Bag(reviewed, frozenset(), is_untagged=True)])
    assert [segment.recording.excerpt[:2] for segment in kept] == [(0, 10), (30, 40), (40, 50)]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--teacher-hours", 2], "--teacher-hours requires --teacher"),
        (["--teacher", "x.onnx", "--teacher-hours", 0], "--teacher-hours must be more than 0"),
        (["--teacher", "x.onnx", "--method", "mi-svm"], "--teacher requires the method net"),
        (["--encoder-rate", 16_000], "--encoder-rate requires --encoder or --teacher"),
        (["--class-list", "x.txt"], "--class-list requires --encoder or --teacher"),
    ],
)
def test_invalid_options_are_rejected(tmp_path, options, expected_message):
    result = invoke_cli("train", tmp_path, "-o", tmp_path / "model", *options)
    assert_command_failed(result, expected_message)


def test_digital_silence_gets_no_label_from_similar_windows(tmp_path, teacher_path):
    for index, labels in enumerate([[LOW], [HIGH], []] * 7):
        write_tones(tmp_path / f"{index}.wav", *labels)
    soundfile.write(tmp_path / "silent.wav", np.zeros(4 * RATE_HZ), RATE_HZ)
    tags_by_name = earmark.read_tags(tmp_path, teacher=teacher_path)
    assert tags_by_name["silent.wav" + SUFFIX] == []


def test_tags_apply_to_a_label_that_has_another_name_of_their_class(tmp_path, teacher_path):
    write_tones(tmp_path / "Tonus gravis" / "a.wav", LOW)
    write_tones(tmp_path / "b.wav", LOW, HIGH)
    expected = {"Tonus gravis/a.wav": ["Tonus gravis"], "b.wav" + SUFFIX: [HIGH, "Tonus gravis"]}
    for tags in None, {"a.wav": ["Tonus gravis"]}:
        result = earmark.read_tags(tmp_path, tags, teacher=teacher_path, labels=[LOW, HIGH])
        assert result == expected


@pytest.mark.parametrize("labels", [None, [LOW]])
def test_rejection_replaces_the_teachers_tag_under_any_name(tmp_path, teacher_path, labels):
    audio, results = tmp_path / "audio", tmp_path / "results"
    for name in "abcd":
        write_tones(audio / f"{name}.wav", LOW)
    earmark.load_pretrained(teacher_path, ["Tonus gravis"]).detect_all(audio, results)
    service = ReviewService(results)
    (item,) = service.get_queue("surest", QueueFilter(filename="a.wav"), 9)
    service.submit_answer(item.key, "no")

    result = earmark.read_tags(audio, teacher=teacher_path, labels=labels, reviewed=results)
    expected = {f"{name}.wav{SUFFIX}": ["Tonus gravis"] for name in "bcd"}
    assert result == expected | {"a.wav at 0 s": []}


def test_sites_are_not_classes_when_there_is_a_background(tmp_path, teacher_path):
    audio, field = tmp_path / "audio", tmp_path / "field"
    write_tones(audio / "north" / "a.wav", LOW)
    write_tones(field / "b.wav")
    result = earmark.read_tags(audio, teacher=teacher_path, labels=[LOW], background=field)
    assert result == {"north/a.wav" + SUFFIX: [LOW], "b.wav" + SUFFIX: []}


def test_softmax_teacher_gives_no_tag_to_noise(tmp_path):
    """In noise, each of its four classes has a probability of about 0.25."""
    teacher_path = save_tone_classifier(tmp_path / "teacher")
    network = onnx.load(teacher_path)
    network.graph.node[-1].output[0] = "dense"
    network.graph.node.append(onnx.helper.make_node("Softmax", ["dense"], ["logits"]))
    onnx.save(network, teacher_path)
    tags_by_name = {"a.wav": [LOW], "b.wav": [HIGH], "c.wav": []}
    for name, labels in tags_by_name.items():
        write_tones(tmp_path / "audio" / name, *labels)
    result = earmark.read_tags(tmp_path / "audio", teacher=teacher_path, labels=[LOW, HIGH])
    assert result == {name + SUFFIX: labels for name, labels in tags_by_name.items()}


@pytest.mark.parametrize(
    ("encoder", "expected"), [("a.onnx", (8000, "a.txt")), ("b.onnx", (None, None))]
)
def test_rate_and_class_list_are_shared_only_by_the_same_model(encoder, expected):
    defaults = {name: p.default for name, p in inspect.signature(earmark.train).parameters.items()}
    options = {"teacher": "a.onnx", "encoder": encoder, "class_list": "a.txt"}
    config = parse_training_arguments(defaults | options | {"encoder_rate_hz": 8000})
    assert (config.method.encoder_rate_hz, config.dataset.class_list) == (8000, "a.txt")
    assert (config.dataset.encoder_rate_hz, config.method.class_list) == expected
