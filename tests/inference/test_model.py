import inspect
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import resample_poly

import earmark
from earmark import AudioError, EarmarkError
from earmark.core.bands import FrequencyBand
from earmark.datasets.synthetic import RATE_HZ, make_scene
from earmark.incongruence import Context
from tests.helpers import GOLDEN_DIRECTORY, assert_same_events, read_tsv
from tests.inference.scenes import make_sequence_scene


def shift_events(events, shift_s):
    return [replace(e, onset_s=e.onset_s + shift_s, offset_s=e.offset_s + shift_s) for e in events]


def test_detected_events_match_ground_truth(scene_detections, scene):
    assert_same_events(scene_detections, scene.events, tolerance_s=0.1)


@pytest.mark.parametrize("shift_samples", [1, 137, 320, 4801])
def test_events_shift_with_audio(model, scene, scene_detections, shift_samples):
    samples = np.concatenate([scene.samples[-shift_samples:], scene.samples])
    expected = shift_events(scene_detections, shift_samples / RATE_HZ)
    assert_same_events(model.detect(samples, RATE_HZ).events, expected, tolerance_s=0.06)


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda samples: samples / 32, id="attenuated"),
        pytest.param(lambda samples: samples * 32, id="amplified"),
        pytest.param(lambda samples: samples + 0.3, id="dc_offset"),
        pytest.param(lambda samples: (samples * 32767).astype(np.int16), id="int16"),
        pytest.param(lambda samples: np.stack([samples, -samples]), id="opposite_polarity"),
        pytest.param(lambda samples: np.stack([0 * samples, samples], 1), id="silent_channel"),
    ],
)
def test_events_are_invariant_to_gain_offset_and_channels(
    model, scene, scene_detections, transform
):
    assert_same_events(model.detect(transform(scene.samples), RATE_HZ).events, scene_detections)


def test_digital_silence_has_no_events(model):
    detection = model.detect(np.zeros(30 * RATE_HZ, np.float32), RATE_HZ)
    assert detection.events == []
    assert max(detection.probabilities.values()) < 0.01


def test_padding_with_silence_adds_no_events(model, scene, scene_detections):
    events = model.detect(np.pad(scene.samples, 30 * RATE_HZ), RATE_HZ).events
    assert_same_events(events, shift_events(scene_detections, 30), tolerance_s=0.1)


@pytest.mark.parametrize("sample_count", [1, 319, 321, 1000])
def test_short_recordings_are_scored_to_last_sample(model, scene, sample_count):
    scores = model.score(scene.samples[:sample_count], RATE_HZ)
    assert scores.edges_s[-1] == sample_count / RATE_HZ
    assert np.isfinite(scores.values).all()


def test_labels_above_nyquist_are_reported(model, scene):
    (problem,) = model.detect(resample_poly(scene.samples, 1, 2), 8000).problems
    assert "hiss" in problem
    assert "bark" not in problem


@pytest.mark.parametrize("model_name", ["demo.model", "mi-svm.model"])
def test_label_above_nyquist_has_nan_probability_and_no_events(scene, tmp_path, model_name):
    model = earmark.load(GOLDEN_DIRECTORY / model_name).with_threshold(0)
    label = model.detect(scene.samples, RATE_HZ).events[0].label
    bands_hz = [FrequencyBand(100, 9000 if name == label else 500, 9500) for name in model.labels]
    limited_model = replace(model, bands_hz=tuple(bands_hz))
    detection = limited_model.detect(scene.samples, RATE_HZ)
    assert [name for name, value in detection.probabilities.items() if np.isnan(value)] == [label]
    scene.write_wav(tmp_path / "a.wav")
    limited_model.detect_all(tmp_path / "a.wav", tmp_path / "out")
    expected = {event.label for event in model.detect(scene.samples, RATE_HZ).events} - {label}
    assert {event.label for event in detection.events} == expected
    assert {event.label for event in limited_model.listen([scene.samples], RATE_HZ)} == expected
    assert set(read_tsv(tmp_path / "out/events.tsv").event_label) == expected


def test_threshold_only_filters_events(model, scene):
    candidates = model.with_threshold(0).detect(scene.samples, RATE_HZ).events
    median = float(np.median([event.confidence for event in candidates]))
    events = model.with_threshold(median).detect(scene.samples, RATE_HZ).events
    assert events == [event for event in candidates if event.confidence >= median] != candidates


def test_array_requires_sample_rate(model, scene):
    with pytest.raises(EarmarkError, match="rate_hz"):
        model.detect(scene.samples)


def test_event_in_last_100_ms_is_detected(model, scene):
    expected = next(event for event in scene.events if event.label in ("bark", "chirp", "hiss"))
    sample_count = round((expected.onset_s + 0.1) * RATE_HZ)
    events = model.with_threshold(0).detect(scene.samples[:sample_count], RATE_HZ).events
    onsets_s = [event.onset_s for event in events if event.offset_s == sample_count / RATE_HZ]
    assert onsets_s[:1] == [pytest.approx(expected.onset_s, abs=0.05)]


def test_channel_selects_one_channel(model, scene, scene_detections):
    noise = make_scene(np.random.default_rng(3), duration_s=20, class_count=0).samples
    stereo = np.stack([noise, scene.samples])
    assert model.detect(stereo, RATE_HZ, channel=2).events == scene_detections
    assert model.detect(stereo, RATE_HZ, channel=1).events == model.detect(noise, RATE_HZ).events
    with pytest.raises(AudioError, match="no channel 3: the channel count is 2"):
        model.detect(stereo, RATE_HZ, channel=3)


def test_out_of_context_event_keeps_label_and_is_marked(demo_directory, tmp_path):
    labels = ["bark", "chirp", "engine", "hiss", "trill"]
    forest_tags = np.isin(labels, ["chirp", "trill"])
    town_tags = np.isin(labels, ["bark", "engine"])
    context = Context.learn([forest_tags, town_tags] * 60, labels)
    replace(earmark.load(demo_directory / "demo.model"), context=context).save(tmp_path / "model")
    model, rng = earmark.load(tmp_path / "model"), np.random.default_rng(7)
    make_sequence_scene(rng, "chirp", "trill", "bark").write_wav(tmp_path / "in/mixed.wav")
    make_sequence_scene(rng, "engine", "bark").write_wav(tmp_path / "in/town.wav")

    model.detect_all(tmp_path / "in", tmp_path / "out")
    table = read_tsv(tmp_path / "out/events.tsv")
    assert table.event_label.tolist() == ["chirp", "trill", "bark", "engine", "bark"]
    assert table.remark.tolist() == ["", "", "out of context", "", ""]
    live_events = model.listen(tmp_path / "in/mixed.wav")
    assert [event.out_of_context for event in live_events] == [False, False, True]


def test_public_methods_have_inspectable_signatures(model):
    for name, method in inspect.getmembers(model, inspect.ismethod):
        if not name.startswith("_"):
            assert inspect.signature(method).parameters


def test_detection_imports_no_training_libraries(demo_directory):
    script = """
import sys, earmark
earmark.load("demo.model").detect("stranger.wav")
print(*sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=demo_directory, text=True)
    assert {"matplotlib", "pydantic", "scipy", "sklearn", "torch"}.isdisjoint(output.split())
