import numpy as np
import pytest

from earmark.core.bands import FrequencyBand
from earmark.training.net.dataset import (
    ExampleSet,
    PseudoLabels,
    Supervision,
    TrainingExample,
    build_supervision,
)
from earmark.training.net.open_set.hierarchy import (
    build_novel_class_scorer,
    build_open_set_detector,
    extend_frequency_bands,
)
from tests.training.net.helpers import (
    COMPUTE,
    HIGH_BANDS,
    LOW_BANDS,
    TIME_SCALES,
    BandDetector,
    make_bag,
    make_curve,
    make_dataset,
    write_features,
)


@pytest.fixture
def song_dataset():
    links = [("high", "song", "part"), ("low", "song", "part"), ("low", "bird")]
    return make_dataset(make_bag("high", "low", "song"), make_bag(), links=links)


def build_song_detector(dataset, path, events):
    features = write_features(path, 300, events)
    supervision = build_supervision(dataset, next(iter(dataset.bags.values())), features)
    example_set = ExampleSet(
        [TrainingExample(features, supervision)], np.ones((1, 3), bool), np.zeros(1, bool)
    )
    network = BandDetector(HIGH_BANDS, LOW_BANDS, slice(None))
    return build_open_set_detector(dataset, example_set, network, TIME_SCALES, COMPUTE)


def test_novel_class_scorer_has_taxonomy_and_stationary_labels(tmp_path):
    links = [("owl", "bird"), ("bird", "animal"), ("dog", "animal")]
    dataset = make_dataset(make_bag("dog"), make_bag("hum"), make_bag("owl"), links=links)
    targets = np.array([make_curve(100, (0, 70, 1)), make_curve(100, (0, 90, 1))])
    example = TrainingExample(
        write_features(tmp_path / "f", 100),
        Supervision(np.array([0, 1])),
        pseudo_labels=PseudoLabels(targets, targets),
    )
    scorer = build_novel_class_scorer(dataset, [example])
    assert scorer.has_label.tolist() == [[True, False, True], [False, False, True]]
    assert scorer.has_descendant.tolist() == [[False, True], [False, False]]
    assert scorer.is_stationary.tolist() == [False, True, False]


def test_sequence_model_learns_order_and_duration_of_parts(song_dataset, tmp_path):
    events = [(50, 70, LOW_BANDS), (75, 90, HIGH_BANDS)]
    detector = build_song_detector(song_dataset, tmp_path / "f", events)
    assert detector.unknown_labels == ("unknown bird", "unknown song")
    (model,) = detector.sequence_models
    assert (model.label_index, model.part_indices, model.orders) == (2, [0, 1], [(1, 0)])
    assert model.max_frames == 1.5 * (90 - 50)


def test_composite_label_with_undetected_part_is_reported(song_dataset, tmp_path, caplog):
    detector = build_song_detector(song_dataset, tmp_path / "f", [(50, 70, LOW_BANDS)])
    assert '"song" is not checked' in caplog.text
    assert detector.sequence_models[0].max_frames == 0


def test_unknown_labels_get_bands_of_their_subclasses_or_parts(song_dataset, tmp_path):
    detector = build_song_detector(song_dataset, tmp_path / "f", [])
    high, low, song = FrequencyBand(4, 5, 6), FrequencyBand(1, 2, 3), FrequencyBand(1, 2, 6)
    bands = extend_frequency_bands([high, low, FrequencyBand(0, 0, 0)], detector)
    assert bands == (high, low, song, low, song)
