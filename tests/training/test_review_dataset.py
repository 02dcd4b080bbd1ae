"""Training data from review answers alone."""

import numpy as np
import pytest

import earmark
from earmark import EarmarkError, Event
from earmark.review.queues import QueueFilter
from earmark.review.service import ReviewService
from earmark.training import review_dataset
from earmark.training.api import parse_training_arguments, train
from earmark.training.feature_cache import open_feature_cache
from earmark.training.holdout import select_holdout
from earmark.training.loading import load_training_dataset
from earmark.training.net.dataset import ExampleSet
from earmark.training.net.examples import select_calibration_targets
from earmark.training.sampling import profile_dataset
from tests.review.helpers import SyntheticRecording, create_audio_run


def create_answered_run(directory, recordings, min_confidence=0.9):
    """Return a run in which the candidates from `min_confidence` are confirmed."""
    service = ReviewService(create_audio_run(directory, recordings))
    for item in service.get_queue("surest", QueueFilter(min_confidence=min_confidence), 999):
        service.submit_answer(item.key, "yes")
    return service.results_directory


def parse_config(directory, **options):
    arguments = {"audio": directory / "in", "tags": None, "reviewed": directory / "out", "jobs": 1}
    return parse_training_arguments({**train.__kwdefaults__, **arguments, **options})


def load_dataset(directory, **options):
    config = parse_config(directory, **options)
    with open_feature_cache(None, config.executor) as cache:
        return load_training_dataset(config.dataset, cache, config.executor, 0)


def make_owl(onset_s, confidence=0.95):
    return Event(onset_s, onset_s + 1, "owl", confidence)


def test_unreviewed_audio_is_negative_except_near_answers_and_at_events(tmp_path):
    recordings = [
        SyntheticRecording("hill/a.wav", 140, [make_owl(24)]),
        SyntheticRecording("lake/a.wav", 50, [make_owl(12, 0.6), make_owl(32, 0.2)]),
    ]
    create_answered_run(tmp_path, recordings)
    dataset = load_dataset(tmp_path)
    bags = {recording.name: bag for recording, bag in dataset.bags.items()}
    excerpt = bags.pop("hill/a.wav at 9 s")
    assert excerpt.confirmed_events == (Event(15, 16, "owl", 1),)
    assert dataset.labels == ["owl"] and not any(bag.tags for bag in bags.values())
    assert {name for name, bag in bags.items() if bag.uncertain_tags} == {
        "lake/a.wav at 10 s",
        *(f"hill/a.wav at {start_s} s" for start_s in range(40, 90, 10)),
    }
    assert {name for name, bag in bags.items() if not bag.uncertain_tags} == {
        *(f"lake/a.wav at {start_s} s" for start_s in (0, 20, 30, 40)),
        *(f"hill/a.wav at {start_s} s" for start_s in range(90, 140, 10)),
    }


def test_most_confident_half_is_uncertain_if_every_segment_has_an_event(tmp_path):
    events = [make_owl(10 * index + 2, 0.8 - index / 100) for index in range(6)]
    recordings = [
        SyntheticRecording("a.wav", 5, [make_owl(2)]),
        SyntheticRecording("b.wav", 60, events),
    ]
    create_answered_run(tmp_path, recordings)
    bags = load_dataset(tmp_path).bags
    uncertain_names = [recording.name for recording, bag in bags.items() if bag.uncertain_tags]
    assert uncertain_names == [f"b.wav at {start_s} s" for start_s in (0, 10, 20)]


def test_sample_of_unreviewed_audio_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(review_dataset, "UNREVIEWED_SAMPLE_S", 40)
    recordings = [SyntheticRecording(f"{index}.wav", 30, []) for index in range(12)]
    create_answered_run(tmp_path, [SyntheticRecording("owl.wav", 1.5, [make_owl(0)]), *recordings])
    assert sum(not bag.tags for bag in load_dataset(tmp_path).bags.values()) == 4


@pytest.mark.parametrize(
    ("directories", "labels", "expected_tags"),
    [
        (("hill", "lake"), None, {"owl"}),
        (("Owl", "lake"), None, {"owl"}),
        (("Owl", "wren", "frog"), None, {"Owl", "wren", "frog"}),
        (("toad", "frog"), "owl,frog", {"owl", "frog"}),
    ],
)
def test_directories_are_tags_only_if_named_after_labels(
    tmp_path, directories, labels, expected_tags
):
    recordings = [SyntheticRecording(f"{name}/{name}.wav", 3, []) for name in directories]
    recordings.append(SyntheticRecording(f"{directories[0]}/answered.wav", 3, [make_owl(1)]))
    results_directory = create_answered_run(tmp_path, recordings)
    tags = earmark.read_tags(tmp_path / "in", reviewed=results_directory, labels=labels)
    assert set().union(*tags.values()) == expected_tags


def test_rejections_alone_are_refused(tmp_path):
    service = ReviewService(
        create_audio_run(tmp_path, [SyntheticRecording("a.wav", 3, [make_owl(1)])])
    )
    service.submit_answer(service.get_queue("surest", QueueFilter(), 1)[0].key, "no")
    with pytest.raises(EarmarkError, match="no answer confirms a label"):
        load_dataset(tmp_path)


def hold_out_bags(dataset):
    indices = np.arange(len(dataset.bags))
    holdout = select_holdout(dataset, dataset.bags, indices, np.random.default_rng(0))
    bags = np.array(list(dataset.bags.values()))
    return bags[holdout.is_validation], bags[~holdout.is_validation]


def test_whole_recordings_are_held_out(tmp_path):
    names = "abcdefghij"
    recordings = [SyntheticRecording(f"{name}.wav", 50, [make_owl(2)]) for name in names]
    create_answered_run(tmp_path, recordings)
    held_out, trained = hold_out_bags(load_dataset(tmp_path))
    held_out_paths = {bag.recording.source for bag in held_out}
    assert len(held_out_paths) == 2
    assert held_out_paths.isdisjoint(bag.recording.source for bag in trained)


def test_single_recording_has_disjoint_excerpts_of_which_one_is_held_out(tmp_path):
    events = [make_owl(onset_s) for onset_s in range(5, 300, 10)]
    create_answered_run(tmp_path, [SyntheticRecording("a.wav", 400, events)])
    dataset = load_dataset(tmp_path)
    intervals_s = [recording.excerpt[:2] for recording, bag in dataset.bags.items() if bag.tags]
    assert intervals_s == [(0, 60.5), (60.5, 120.5), (120.5, 180.5), (180.5, 240.5), (240.5, 311)]
    held_out, trained = hold_out_bags(dataset)
    assert sum(len(bag.confirmed_events) for bag in held_out) == 6
    assert sum(len(bag.confirmed_events) for bag in trained) == 24


def test_front_end_covers_confirmed_sound_instead_of_louder_neighbour(tmp_path):
    times_s = np.arange(20 * 32_000) / 32_000
    samples = np.random.default_rng(0).normal(0, 0.01, len(times_s))
    for onset_s, frequency_hz, amplitude in (2.3, 10_000, 0.02), (8, 500, 0.8):
        envelope = np.exp(-(((times_s - onset_s - 0.2) / 0.1) ** 2))
        samples += amplitude * envelope * np.sin(2 * np.pi * frequency_hz * times_s)
    recordings = [
        SyntheticRecording("a.wav", 20, [make_owl(2)], rate_hz=32_000, samples=samples),
        SyntheticRecording("b.wav", 5, [], rate_hz=32_000),
    ]
    create_answered_run(tmp_path, recordings)
    executor = parse_config(tmp_path).executor
    with open_feature_cache(None, executor) as cache:
        profile = profile_dataset(load_dataset(tmp_path), cache, executor, np.random.default_rng(0))
    assert 2000 < profile.front_end.low_hz < 10_000 < profile.front_end.high_hz


def test_calibration_omits_uncertain_segments_and_labels_without_held_out_answer(tmp_path):
    recordings = [
        SyntheticRecording("owl.wav", 2, [make_owl(0)]),
        SyntheticRecording("wren.wav", 2, [Event(0, 1, "wren", 0.95)]),
        SyntheticRecording("x.wav", 2, [make_owl(0, 0.6)]),
        SyntheticRecording("y.wav", 2, []),
    ]
    create_answered_run(tmp_path, recordings)
    dataset = load_dataset(tmp_path)
    is_validation = np.array([True, False, True, True])
    example_set = ExampleSet([None] * 4, dataset.build_tag_matrix(dataset.bags), is_validation)
    (mask,) = select_calibration_targets(dataset, list(dataset.bags), example_set)
    assert mask.tolist() == [[True, False], [False, False], [True, False]]
