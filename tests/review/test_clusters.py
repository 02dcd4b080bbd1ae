from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import earmark
from earmark import EarmarkError, Event
from earmark.review.clusters import list_clusters
from earmark.review.queues import QueueFilter
from earmark.review.service import ReviewService
from earmark.storage.results import open_results
from tests.helpers import read_tsv
from tests.review.helpers import (
    SyntheticRecording,
    create_audio_run,
    create_service,
    make_unknown_events,
)


@pytest.fixture
def cluster_service(tmp_path):
    """A run whose five candidates form cluster 1, in the order of their onsets."""
    candidates = [Event(s, s + 1, "owl", 0.9, embedding=np.ones(4)) for s in range(0, 50, 10)]
    service = create_service(tmp_path, [SyntheticRecording("a", 60, candidates)])
    with open_results(tmp_path, writable=True) as results:
        results.replace_clusters(results.read_embeddings(), [1] * 5, range(1, 6))
        results.commit()
    return service


def get_members(service):
    return service.get_queue("members", QueueFilter(cluster=1), 99)


def answer_members_individually(service):
    """Reject, relabel, shorten and skip four members, and return the fifth, unanswered one."""
    rejected, relabelled, shortened, skipped, unanswered = get_members(service)
    service.submit_answer(rejected.key, "no")
    service.submit_answer(relabelled.key, "yes", replace(relabelled.event, label="wren"))
    service.submit_answer(shortened.key, "yes", replace(shortened.event, offset_s=20.5))
    service.submit_answer(skipped.key, "skip")
    return unanswered


def test_naming_cluster_keeps_individual_rejections_labels_and_boundaries(cluster_service):
    example = answer_members_individually(cluster_service)
    assert cluster_service.name_cluster(example.key, 5, " Type  1").answer_count == 3
    events = [item.answer.confirmed_event for item in get_members(cluster_service)]
    assert events == [
        None,
        Event(10, 11, "wren", 1),
        Event(20, 20.5, "Type 1", 1),
        Event(30, 31, "Type 1", 1),
        Event(40, 41, "Type 1", 1),
    ]


def test_rejecting_cluster_keeps_individual_confirmations(cluster_service):
    example = answer_members_individually(cluster_service)
    assert cluster_service.name_cluster(example.key, 5, None).answer_count == 2
    verdicts = [item.answer.verdict for item in get_members(cluster_service)]
    assert verdicts == ["no", "yes", "yes", "no", "no"]


def test_naming_cluster_fails_if_its_size_has_changed(cluster_service):
    with pytest.raises(EarmarkError, match="clusters have changed"):
        cluster_service.name_cluster(get_members(cluster_service)[0].key, 6, "type 1")


@pytest.fixture
def named_service(tmp_path):
    """A run whose seven unknown events form cluster 1, which is named "warble"."""
    recording = SyntheticRecording("site/a.wav", 8, make_unknown_events(7))
    service = ReviewService(create_audio_run(tmp_path, [recording]))
    name_first_cluster(service, "warble")
    return service


def name_first_cluster(service, name):
    members = get_members(service)
    return service.name_cluster(members[0].key, len(members), name)


def get_cluster_name(service):
    with service.open_results() as results:
        (cluster,) = list_clusters(results, 1, 9).clusters
    return cluster.answer and cluster.answer.cluster_name


def list_remarks(service):
    return [(item.current_event.label, item.answer.remark) for item in get_members(service)]


def test_named_cluster_is_exported_unconfirmed_with_model_confidences(named_service):
    named_service.write_tables()
    directory = named_service.results_directory
    events = read_tsv(directory / "events.tsv")
    assert events.event_label.tolist() == ["warble"] * 7
    assert events.confidence.tolist() == pytest.approx([0.9 - 0.01 * index for index in range(7)])
    assert read_tsv(directory / "checked/events.tsv").empty


@pytest.mark.parametrize("label", ["", "warble", "unknown bird"])
def test_named_events_stay_in_queue_until_they_are_heard(named_service, label):
    first, *others = named_service.get_queue("surest", QueueFilter(label), 99)
    assert [item.current_event.label for item in (first, *others)] == ["warble"] * 7
    assert named_service.submit_answer(first.key, "yes").item.answer.remark == "confirmed"
    remaining = named_service.get_queue("surest", QueueFilter(label), 99)
    assert [item.key for item in remaining] == [item.key for item in others]


def test_presence_of_cluster_name_is_settled_only_by_confirmation(named_service):
    (item,) = named_service.get_queue("presence", QueueFilter(), 99)
    assert item.current_event.label == "warble"
    named_service.submit_answer(item.key, "yes")
    assert not named_service.get_queue("presence", QueueFilter(), 99)


def test_skipped_member_keeps_name_and_is_not_confirmed_with_its_minute(named_service):
    skipped = get_members(named_service)[0]
    named_service.submit_answer(skipped.key, "skip")
    named_service.complete_minute(skipped.handle, 0)
    expected = [("warble", "named with its cluster")] + [("warble", "confirmed")] * 6
    assert list_remarks(named_service) == expected


@pytest.mark.parametrize("confirmed_count", [1, 5, 7])
def test_rename_applies_to_confirmed_members(named_service, confirmed_count):
    for item in get_members(named_service)[:confirmed_count]:
        named_service.submit_answer(item.key, "yes")
    assert get_cluster_name(named_service) == "warble"
    name_first_cluster(named_service, "trill")
    expected = [("trill", "confirmed")] * confirmed_count
    expected += [("trill", "named with its cluster")] * (7 - confirmed_count)
    assert list_remarks(named_service) == expected
    assert get_cluster_name(named_service) == "trill"


def test_cluster_keeps_name_when_all_examples_are_rejected(named_service):
    for item in get_members(named_service)[:5]:
        named_service.submit_answer(item.key, "no")
    assert get_cluster_name(named_service) == "warble"


def test_request_reads_one_snapshot_while_export_removes_clusters(named_service):
    with ThreadPoolExecutor(1) as pool:
        with named_service.open_results() as results:
            export = pool.submit(earmark.export, named_service.results_directory, threshold=1)
            with pytest.raises(TimeoutError):  # its commit waits for the snapshot
                export.result(timeout=0.3)
            (cluster,) = list_clusters(results, 1, 9).clusters
        export.result()
    assert (cluster.event_count, len(cluster.examples)) == (7, 3)
    with named_service.open_results() as results:
        assert list_clusters(results, 1, 9) == (0, [])


def test_cluster_counts_are_those_of_clusters_table(tmp_path):
    recordings = [
        SyntheticRecording(name, 4, make_unknown_events(3)) for name in ("a.wav", "b.wav")
    ]
    service = ReviewService(create_audio_run(tmp_path, recordings))
    for item in get_members(service):
        if item.recording.name == "b.wav" or item.event.onset_s < 1:
            service.submit_answer(item.key, "no")
    with service.open_results() as results:
        (cluster,) = list_clusters(results, 1, 6).clusters
    assert (cluster.member_count, cluster.event_count, cluster.recording_count) == (6, 2, 1)
    service.write_tables()
    row = read_tsv(service.results_directory / "clusters.tsv").iloc[0]
    assert (row.events, row.recordings) == (2, 1)
