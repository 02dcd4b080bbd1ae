"""The queue of similar sounds, in a search, an index and a detection."""

import shlex
import shutil
from collections import Counter
from unittest.mock import Mock

import pytest

import earmark
from earmark import EarmarkError, Event
from earmark.datasets.review_labels import load_review_labels
from earmark.review import similarity
from earmark.review.clusters import list_clusters
from earmark.review.commands import format_index_command
from earmark.review.precision import build_precision_models
from earmark.review.queues import QueueFilter
from earmark.review.service import ReviewService
from earmark.search.ranking import Hit, Shortlist
from tests.helpers import invoke_cli, read_tsv
from tests.search.helpers import find_true_event


@pytest.fixture
def search_service(archive, tmp_path):
    shutil.copytree(archive.example_directory, tmp_path / "examples")
    earmark.search_index(archive.index_directory, tmp_path / "examples", tmp_path / "found")
    return ReviewService(tmp_path / "found")


@pytest.fixture
def detection_directory(model, archive, tmp_path):
    model.detect_all(archive.audio_directory, tmp_path / "out", jobs=1)
    return tmp_path / "out"


def list_similar(service, max_count=6, excluded_keys=(), **fields):
    return service.get_queue("similar", QueueFilter(**fields), max_count, excluded_keys)


def get_true_label(archive, item):
    name, event = item.recording.name, item.event
    true_event = find_true_event(archive.events_by_name, name, event.onset_s, event.offset_s)
    return true_event and true_event.label


def add_planted_event(service, archive, true_label, label):
    """Draw a box around the first planted `true_label` in the first recording."""
    name, events = next(iter(archive.events_by_name.items()))
    event = next(event for event in events if event.label == true_label)
    with service.open_results() as results:
        (recording,) = results.list_recordings_by_name(name)
    key = f"{recording.id}-{recording.digest}", event.onset_s, event.offset_s, label
    return service.add_event(key).item


def list_answer_keys(service):
    items = service.get_queue("answered", QueueFilter(), 999)
    return {(item.recording.name, item.answer.key, item.answer.verdict) for item in items}


def test_answers_rerank_label_and_undo_restores_ranking(search_service, archive):
    """The examples of "trill" are trills, but the reviewer confirms barks."""
    original_items = list_similar(search_service, 3, label="trill")
    assert [get_true_label(archive, item) for item in original_items] == ["trill"] * 3
    items = list_similar(search_service, 999, label="trill")
    saved = [search_service.submit_answer(item.key, "no") for item in items[:3]]
    for item in list_similar(search_service, 4, label="bark"):
        event = Event(item.event.onset_s, item.event.offset_s, "trill", 1)
        saved.append(search_service.submit_answer(item.key, "yes", event))
    items = list_similar(search_service, 2, label="trill")
    assert [get_true_label(archive, item) for item in items] == ["bark"] * 2
    for step_id, _ in saved:
        search_service.undo_step(step_id)
    items = list_similar(search_service, 3, label="trill")
    assert [item.event for item in items] == [item.event for item in original_items]


def test_recordings_alternate_and_answered_sounds_do_not_return(search_service, monkeypatch):
    with search_service.open_results() as results:
        first, second, *_ = (recording.key for recording in results.iter_analyzed_recordings())
    hits = [Hit(first, 0, 1, 0.9), Hit(first, 2, 3, 0.8), Hit(second, 4, 5, 0.7)]
    monkeypatch.setattr(Shortlist, "rank_hits", lambda *_: hits)

    def list_onsets_s(**arguments):
        return [i.event.onset_s for i in list_similar(search_service, label="bark", **arguments)]

    best, other, _ = list_similar(search_service, label="bark")
    assert list_onsets_s() == [0, 4, 2]  # 0.8 / sqrt(2) < 0.7
    assert list_onsets_s(excluded_keys=[other.key], min_confidence=0.85) == [0]
    assert list_onsets_s(filename=second.name) == [4]
    search_service.submit_answer(best.key, "skip")
    hits[0] = Hit(first, 0.4, 1.9, 0.9)  # the same sound, with other edges
    assert list_onsets_s() == [4, 2]


def test_answers_survive_new_rankings_and_restoration(search_service, archive, tmp_path):
    directory = search_service.results_directory
    stored_item = search_service.get_queue("surest", QueueFilter("chirp", min_confidence=0), 1)[0]
    search_service.submit_answer(stored_item.key, "no", queue="surest")
    first, second = list_similar(search_service, 2, label="bark")
    search_service.submit_answer(first.key, "yes", queue="similar")
    search_service.submit_answer(second.key, "no", queue="similar")
    answer_keys = list_answer_keys(search_service)
    assert len(answer_keys) == 3
    with search_service.open_results() as results:
        assert len(build_precision_models(results)["chirp"].answers) == 1

    assert search_service.store_ranking()
    with search_service.open_results() as results:
        assert not build_precision_models(results)["chirp"].answers
    earmark.search_index(archive.index_directory, tmp_path / "examples" / "trill", directory)
    assert list_answer_keys(ReviewService(directory)) == answer_keys
    events = read_tsv(directory / "events.tsv")
    assert events[events.remark == "confirmed"].filename.tolist() == [first.recording.name]

    (directory / "answers.sqlite").unlink()
    earmark.export(directory, restore_answers=True)
    assert list_answer_keys(ReviewService(directory)) == answer_keys


def test_ranking_is_not_stored_after_threshold_was_chosen(search_service):
    (item,) = list_similar(search_service, 1, label="bark")
    search_service.submit_answer(item.key, "yes", queue="similar")
    search_service.set_thresholds({"bark": 0.7})
    assert not search_service.store_ranking()


def test_examples_of_search_are_training_data(search_service, tmp_path, caplog):
    (item,) = list_similar(search_service, 1, label="bark")
    search_service.submit_answer(item.key, "yes", queue="similar")
    (tmp_path / "examples" / "trill" / "clip.wav").unlink()
    bags = load_review_labels(search_service.results_directory).apply_to_bags([])
    assert Counter(tag for bag in bags for tag in bag.tags) == {"bark": 2, "chirp": 1}
    (chirp,) = (event for bag in bags if "chirp" in bag.tags for event in bag.confirmed_events)
    assert chirp.onset_s < 1.15 < chirp.offset_s
    assert "trill/clip.wav" in caplog.text


def test_drawn_box_finds_its_sound_without_changing_detections(detection_directory, archive):
    service = ReviewService(detection_directory, index_directory=archive.index_directory)
    original_events = read_tsv(detection_directory / "events.tsv")
    box = add_planted_event(service, archive, "bark", "dog")
    items = list_similar(service, 4, example_keys=(box.key,))
    assert [(i.event.label, get_true_label(archive, i)) for i in items] == [("dog", "bark")] * 4
    service.submit_answer(items[0].key, "yes", queue="similar")
    assert not service.store_ranking()
    service.write_tables()
    events = read_tsv(detection_directory / "events.tsv")
    assert sorted(events[events.event_label == "dog"].remark) == ["added", "confirmed"]
    assert events[events.event_label != "dog"].onset.tolist() == original_events.onset.tolist()


@pytest.mark.parametrize(("verdict", "expected_sign"), [("yes", 1), ("no", -1)])
def test_answer_is_positive_if_it_agrees_with_example(
    search_service, archive, verdict, expected_sign
):
    """Confirming a bark moves barks up, unless the search is for a rejected event."""
    (example,) = list_similar(search_service, 1, label="trill")
    search_service.submit_answer(example.key, verdict)
    bark = add_planted_event(search_service, archive, "bark", "trill")

    def compute_bark_confidence(*keys):
        items = list_similar(search_service, 999, example_keys=keys)
        return sum(i.event.confidence for i in items if get_true_label(archive, i) == "bark")

    hits = list_similar(search_service, 999, example_keys=(example.key, bark.key))
    assert all(item.key != example.key for item in hits)
    change = compute_bark_confidence(example.key, bark.key) - compute_bark_confidence(example.key)
    assert (change > 0) == (expected_sign > 0)


def test_suggested_command_creates_index_that_review_finds(detection_directory, archive):
    service = ReviewService(detection_directory)
    box = add_planted_event(service, archive, "chirp", "chirp")
    with pytest.raises(EarmarkError, match="requires an index"):
        list_similar(service, example_keys=(box.key,))
    with service.open_results() as results:
        _, *arguments = shlex.split(format_index_command(results))
    assert invoke_cli(*arguments, "--jobs", 1).returncode == 0
    (item,) = list_similar(service, 1, example_keys=(box.key,))
    assert get_true_label(archive, item) == "chirp"


def test_index_of_another_channel_is_refused(model, archive, tmp_path):
    model.detect_all(next(archive.audio_directory.iterdir()), tmp_path, channel=1)
    with pytest.raises(EarmarkError, match=r"channel.* unset, but these results have 1"):
        ReviewService(tmp_path, index_directory=archive.index_directory)


def test_named_cluster_of_index_is_searched_and_trained_on(archive, tmp_path):
    service = ReviewService(shutil.copytree(archive.index_directory, tmp_path / "index"))
    with service.open_results() as results:
        (cluster,) = list_clusters(results, 1, 1).clusters
    example = cluster.examples[0]
    with pytest.raises(EarmarkError, match="a name before"):
        list_similar(service, example_keys=(example.key,))
    service.name_cluster(example.key, cluster.member_count, "type 1")
    items = list_similar(service, 3, label="type 1")
    assert [get_true_label(archive, i) for i in items] == [get_true_label(archive, example)] * 3
    tags = earmark.read_tags(archive.audio_directory, reviewed=tmp_path / "index")
    assert set().union(*tags.values()) == {"type 1"}


def test_answer_reranks_without_scan_until_queue_is_reopened(search_service, monkeypatch):
    create_shortlist = Mock(wraps=similarity.create_shortlist)
    monkeypatch.setattr(similarity, "create_shortlist", create_shortlist)
    first, second = list_similar(search_service, 2, label="bark")
    search_service.submit_answer(first.key, "yes")
    list_similar(search_service, excluded_keys=[second.key], label="bark")
    assert create_shortlist.call_count == 1
    for _ in range(2):
        list_similar(search_service, label="bark")
    assert create_shortlist.call_count == 2
