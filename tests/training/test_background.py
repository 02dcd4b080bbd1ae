import numpy as np
import pytest
import soundfile

import earmark
from earmark.datasets.synthetic import RATE_HZ, make_scene
from earmark.training.background import ScoredAudio, estimate_prevalence_ratio, scale_odds
from tests.training.factories import CONFIG, IDENTITY, create_scores


@pytest.mark.parametrize(
    ("candidate_count", "duration_s", "expected_ratio"),
    [
        (2000, 3600, 1),
        (9000, 3600, 1),
        (1000, 3600, 0.5),
        (0, 3600, 0.25),
        (0, 18, 1),
    ],
    ids=["as frequent", "more frequent", "half as frequent", "absent", "absent from little audio"],
)
def test_prevalence_ratio_compares_rates(candidate_count, duration_s, expected_ratio):
    validation = ScoredAudio([create_scores([0] * 200)], [360])  # 1000 true events an hour
    background = ScoredAudio([create_scores([0] * candidate_count)], [duration_s])
    ratio = estimate_prevalence_ratio(background, validation, IDENTITY)
    assert ratio == pytest.approx(expected_ratio)


def test_scaled_odds_lower_confidences_and_keep_the_events():
    config = scale_odds(CONFIG, 0.25, label_count=1)
    for calibration in config.event_calibration, config.recording_calibration:
        assert list(calibration.compute_probabilities(np.zeros(2))) == pytest.approx([0.2, 0.5])
    audio = ScoredAudio([create_scores([-1, -0.01, 0.01, 3])], [1])
    assert audio.count_events(config, 2).tolist() == [[2, 0]]


def test_training_measures_and_calibrates_on_the_background(tmp_path, monkeypatch):
    monkeypatch.setattr("earmark.training.assembly.estimate_prevalence_ratio", lambda *_: 0.01)
    rng = np.random.default_rng(0)
    scenes = [make_scene(rng, 4, class_count=index % 3) for index in range(30)]
    for index, scene in enumerate(scenes):
        scene.write_wav(tmp_path / f"in/site{index // 6}/{index}.wav")
    (tmp_path / "field").mkdir()
    for index in range(3):
        samples = make_scene(rng, 20, class_count=1).samples
        hum = 0.3 * np.sin(2 * np.pi * 3000 * np.arange(len(samples)) / RATE_HZ)
        soundfile.write(tmp_path / f"field/{index}.wav", samples + hum, RATE_HZ, "FLOAT")
    tags = {f"site{index // 6}/{index}.wav": scene.tags for index, scene in enumerate(scenes)}
    options = {"method": "mi-svm", "C": 0.003, "components": 4, "jobs": 1}
    model = earmark.train(tmp_path / "in", tags, background=tmp_path / "field", **options)
    model.save(tmp_path / "a.model")
    loaded = earmark.load(tmp_path / "a.model")

    assert (loaded.report, loaded.validation) == (model.report, model.validation)
    assert loaded.audio_profile == model.audio_profile
    assert "by site (from the paths)" in model.validation.split
    assert "unlike the tagged audio" in model.validation.warning
    assert model.validation.prevalence_ratio == 0.01
    assert max(model.postprocessing.thresholds) <= 0.01  # from at most 0.5
    events = [e for path in (tmp_path / "field").iterdir() for e in model.detect(path).events]
    assert events
    for row in model.report:
        assert row.field_events == earmark.EventRate(sum(e.label == row.label for e in events), 60)
