import shutil
from dataclasses import replace

import numpy as np
import pytest

from earmark import Event
from earmark.core.recording import Excerpt
from earmark.datasets.loading import load_bags
from earmark.datasets.review_labels import load_review_labels
from earmark.datasets.synthetic import make_scene
from earmark.review.queues import QueueFilter
from earmark.review.service import ReviewService
from tests.helpers import invoke_cli

FILENAME = "20240501_050000.wav"


@pytest.fixture(scope="module")
def audio_directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("audio"), np.random.default_rng(3)
    make_scene(rng, duration_s=30, class_count=5).write_wav(directory / FILENAME)
    make_scene(rng, duration_s=5, class_count=1).write_wav(directory / "00.wav")
    return directory


@pytest.fixture
def service(model, audio_directory, tmp_path):
    model.detect_all(audio_directory, tmp_path / "results")
    return ReviewService(tmp_path / "results")


@pytest.fixture
def answered_items(service):
    """Four events in `FILENAME`: rejected, confirmed, relabelled and shifted. A fifth is added."""
    items = service.get_queue("surest", QueueFilter(filename=FILENAME), 4)
    rejected, confirmed, relabelled, shifted = items
    service.submit_answer(rejected.key, "no")
    service.submit_answer(confirmed.key, "yes")
    service.submit_answer(relabelled.key, "yes", replace(relabelled.event, label="=New  one"))
    onset_s = shifted.event.onset_s + 0.05
    service.submit_answer(shifted.key, "yes", replace(shifted.event, onset_s=onset_s))
    service.add_event((rejected.handle, 29.5, 99.0, "BARK"))
    return items


def apply_answers(service, bags):
    return load_review_labels(service.results_directory).apply_to_bags(bags)


@pytest.mark.usefixtures("answered_items")
def test_answers_apply_to_copy_of_tagged_recording(service, audio_directory, tmp_path):
    shutil.copytree(audio_directory, tmp_path / "copy")
    bags = load_bags(tmp_path / "copy", {FILENAME: ["Bark", "owl"], "00.wav": []})
    unreviewed, reviewed = apply_answers(service, bags)
    assert unreviewed == bags[0]
    assert reviewed.tags >= {"Bark", "owl", "=New one"}
    assert len(reviewed.confirmed_events) == len(reviewed.negative_events) == 4
    assert not reviewed.is_untagged


@pytest.mark.usefixtures("answered_items")
def test_dry_run_prints_tags_of_review_answers(service, audio_directory, tmp_path):
    (tags_path := tmp_path / "tags.csv").write_text(f"filename,tags\n{FILENAME},owl\n00.wav,\n")
    arguments = "train", audio_directory, "--tags", tags_path, "--dry-run"
    result = invoke_cli(*arguments, "--reviewed", service.results_directory)
    tags = dict(line.split("\t") for line in result.stdout.splitlines()[1:])
    assert tags.keys() == {FILENAME, "00.wav"}
    assert set(tags[FILENAME].lstrip("'").lower().split(";")) >= {"owl", "bark", "=new one"}
    assert not tags["00.wav"]


def test_tag_is_removed_only_if_whole_recording_is_reviewed(
    service, answered_items, audio_directory
):
    bags = load_bags(audio_directory, {FILENAME: ["hiss"]})
    queue_filter = QueueFilter(label="hiss", filename=FILENAME)
    items = [
        *service.get_queue("surest", queue_filter, 99),
        *service.get_queue("answered", queue_filter, 99),
    ]
    assert items
    for item in items:
        service.submit_answer(item.key, "no")
    assert "hiss" in apply_answers(service, bags)[0].tags
    service.complete_minute(answered_items[0].handle, 0)
    assert "hiss" not in apply_answers(service, bags)[0].tags


@pytest.mark.usefixtures("answered_items")
def test_answers_do_not_apply_to_another_channel(service, audio_directory):
    bags = load_bags(audio_directory, {FILENAME: []}, channel=1)
    tagged_bag, *excerpt_bags = apply_answers(service, bags)
    assert tagged_bag == bags[0]
    assert {bag.recording.channel for bag in excerpt_bags} == {None}


def test_untagged_recording_gives_one_excerpt_for_each_group_of_answers(service):
    (item,) = service.get_queue("surest", QueueFilter(filename=FILENAME), 1)
    for onset_s in 1, 8, 20:
        service.add_event((item.handle, onset_s, onset_s + 1, "owl"))
    first_bag, second_bag = apply_answers(service, [])
    assert first_bag.recording.excerpt == Excerpt(0, 14)
    assert first_bag.confirmed_events == (Event(1, 2, "owl", 1), Event(8, 9, "owl", 1))
    assert second_bag.recording.excerpt == Excerpt(15, 26)
    assert second_bag.confirmed_events == (Event(5, 6, "owl", 1),)
    assert first_bag.is_untagged and second_bag.is_untagged
