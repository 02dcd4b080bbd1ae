import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import earmark
from earmark import Event, Scores
from earmark.datasets.synthetic import RATE_HZ
from earmark.inference.open_set.detector import OpenSetDetector
from earmark.inference.open_set.novel_class import NovelClassScorer
from earmark.inference.open_set.novel_sequence import SequenceModel
from earmark.inference.postprocessing import Calibration, PostprocessingConfig, detect_events
from tests.helpers import assert_same_events, read_tsv, run_command
from tests.inference.scenes import make_sequence_scene

UNKNOWN_LABEL = "unknown bird"


@pytest.fixture(scope="module")
def open_set_model(demo_directory):
    return earmark.load(demo_directory / "demo.model")


@pytest.fixture(scope="module")
def novel_bird_run(open_set_model, tmp_path_factory):
    """A directory with `in` and `out`, and the true events by file name.

    Each recording has a known bird and a bark, and up to two calls of a novel bird.
    """
    directory, rng = tmp_path_factory.mktemp("open_set"), np.random.default_rng(5)
    true_events = {}
    for index in range(12):
        known_bird = "chirp" if index % 2 else "trill"
        scene = make_sequence_scene(rng, known_bird, *["warble"] * (index % 3), "bark")
        filename = f"20240501_06{index:02}00.wav"
        scene.write_wav(directory / "in" / filename)
        true_events[filename] = [
            replace(event, label=UNKNOWN_LABEL) if event.label == "warble" else event
            for event in scene.events
        ]
    tally = open_set_model.detect_all(directory / "in", directory / "out")
    assert (tally.unknown, tally.clusters) == (12, 1)
    return directory, true_events


def test_novel_bird_is_labelled_unknown_and_known_sounds_keep_labels(novel_bird_run):
    directory, true_events = novel_bird_run
    table = read_tsv(directory / "out/events.tsv")
    for filename, expected in true_events.items():
        rows = table[table.filename == filename][["onset", "offset", "event_label", "confidence"]]
        assert_same_events([Event(*row) for row in rows.values], expected, tolerance_s=0.15)
    unknown_rows = table[table.event_label == UNKNOWN_LABEL]
    assert (unknown_rows.general.astype(float) > 0.9).all()
    assert (unknown_rows.specific.astype(float) < 0.3).all()
    assert set(unknown_rows.nearest) <= {"chirp", "trill"}
    expected_presence = [
        UNKNOWN_LABEL in {e.label for e in events} for events in true_events.values()
    ]
    probabilities = read_tsv(directory / "out/recordings.tsv")[UNKNOWN_LABEL]
    assert (probabilities > 0.5).tolist() == expected_presence


def test_novel_sound_outside_superclass_is_not_labelled_unknown(open_set_model):
    rng = np.random.default_rng(6)
    for _ in range(5):
        scene = make_sequence_scene(rng, "thud", "engine", "thud")
        events = open_set_model.detect(scene.samples, RATE_HZ).events
        assert UNKNOWN_LABEL not in {event.label for event in events}


def test_listen_command_matches_batch_open_set_fields(novel_bird_run, demo_directory):
    directory, true_events = novel_bird_run
    filename = list(true_events)[2]
    result = run_command(
        "listen", demo_directory / "demo.model", directory / "in" / filename, "--inconsistent"
    )
    actual = pd.DataFrame(map(json.loads, result.stdout.splitlines()))
    table = pd.read_csv(directory / "out/events.tsv", sep="\t")
    expected = table[table.filename == filename].reset_index()
    columns = ["onset", "offset", "event_label", "confidence", "general", "specific", "nearest"]
    pd.testing.assert_frame_equal(actual[columns], expected[columns], atol=2e-4, check_dtype=False)
    assert not actual.inconsistent.any()


@pytest.mark.parametrize("block_frames", [6, 1000])
def test_parts_in_unseen_order_give_unknown_composite_event(block_frames):
    detector = OpenSetDetector(
        known_labels=("a", "b", "song"),
        superclasses=(),
        novel_class_scorer=NovelClassScorer(
            np.zeros((0, 3), bool), np.zeros((0, 0), bool), np.zeros(3, bool)
        ),
        sequence_models=[SequenceModel(2, [0, 1], [[0, 1]] * 20, max_gap_frames=2, max_frames=40)],
        smoothing_frames=4,
    )
    columns = np.full((200, 3), -9, np.float32)
    columns[20:30, 0] = columns[35:45, 1] = columns[20:30, 2] = 9  # a, then b
    columns[120:130, 1] = columns[135:145, 0] = columns[120:145, 2] = 9  # b, then a
    labels, calibration = ("a", "b", "song", "unknown song"), Calibration(1, (0,) * 4)
    blocks = (
        Scores(logits, labels, 10, index * block_frames, 20, open_set)
        for index, (logits, open_set) in enumerate(
            detector.iter_scores([columns], block_frames, map)
        )
    )
    config = PostprocessingConfig(4, 2, calibration, calibration, (0.5,) * 4)
    events = detect_events(blocks, config, detector.annotate_events).events
    known, unknown = (event for event in events if "song" in event.label)
    assert (known.onset_s, known.offset_s, known.label, known.unknown) == (2, 4.5, "song", False)
    assert (unknown.onset_s, unknown.offset_s, unknown.label) == (12, 14.5, "unknown song")
    assert (unknown.nearest, unknown.embedding) == ("song", None)
    assert unknown.general > 0.99 and unknown.specific < 0.1
