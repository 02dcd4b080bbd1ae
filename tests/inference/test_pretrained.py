import pickle
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import earmark
from earmark import EarmarkError, Event
from earmark.core.recording import AudioStream
from earmark.features.encoders import Encoder
from tests.features.helpers import save_tone_classifier
from tests.helpers import assert_command_failed, assert_same_events, invoke_cli, read_tsv

RATE_HZ = 16_000
FREQUENCIES_HZ = {"low_warbler": 1000, "TONUS ACUTUS": 3000}
EVENTS = [
    Event(0.2, 0.5, "low_warbler", 1),
    Event(8.8, 9.3, "TONUS ACUTUS", 1),  # across two tiles
    Event(18.5, 18.8, "low_warbler", 1),
]


def make_audio(events=EVENTS, duration_s=19.1, rate_hz=RATE_HZ, noise_level=0.003):
    times_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    samples = noise_level * np.random.default_rng(0).standard_normal(len(times_s))
    for event in events:
        is_active = (times_s >= event.onset_s) & (times_s < event.offset_s)
        frequency_hz = FREQUENCIES_HZ.get(event.label, 6500)
        samples[is_active] += 0.1 * np.sin(2 * np.pi * frequency_hz * times_s[is_active])
    return samples.astype(np.float32)


def assert_events_found(actual, expected=EVENTS):
    assert_same_events(actual, expected, tolerance_s=0.061)


@pytest.fixture(scope="module")
def classifier_path(tmp_path_factory):
    return save_tone_classifier(tmp_path_factory.mktemp("classifier"))


@pytest.fixture(scope="module")
def model(classifier_path):
    return earmark.load_pretrained(classifier_path, list(FREQUENCIES_HZ))


@pytest.fixture
def run_windows(model, monkeypatch):
    """The windows on which the classifier has run."""
    windows, run_window = [], Encoder.run_window

    def record_window(encoder, window, class_indices=None):
        windows.append(window)
        return run_window(encoder, window, class_indices)

    monkeypatch.setattr(Encoder, "run_window", record_window)
    return windows


@pytest.mark.parametrize("rate_hz", [8000, 16_000, 44_100, 11_025])
@pytest.mark.parametrize("noise_level", [0, 0.003])
def test_detect_finds_onsets_and_offsets_within_windows(model, rate_hz, noise_level):
    detection = model.detect(make_audio(rate_hz=rate_hz, noise_level=noise_level), rate_hz)
    assert_events_found(detection.events)
    assert min(detection.probabilities.values()) > 0.9


def test_detect_separates_labels_that_share_a_window(model):
    events = [Event(4.0, 4.3, "low_warbler", 1), Event(5.5, 5.8, "TONUS ACUTUS", 1)]
    samples = make_audio([*events, Event(6.9, 7.1, "unlisted", 1)], 12)
    assert_events_found(model.detect(samples, RATE_HZ).events, events)


def test_detect_keeps_stationary_sound_between_salient_ones(model):
    calls = [Event(onset_s, onset_s + 0.2, "TONUS ACUTUS", 1) for onset_s in (2, 6, 10)]
    events = [Event(0, 12, "low_warbler", 1), *calls]
    assert_events_found(model.detect(make_audio(events, 12), RATE_HZ).events, events)


@pytest.mark.parametrize("other_gain", [0, -1])
def test_detect_reads_stereo_with_silent_or_inverted_channel(model, other_gain):
    samples = make_audio()
    stereo = np.stack([other_gain * samples, samples], axis=1)
    assert_events_found(model.detect(stereo, RATE_HZ).events)


@pytest.mark.parametrize("sample_count", [3, 321, 16_001, 48_000, 48_001, 96_100])
def test_score_has_one_finite_row_per_frame(model, sample_count):
    samples = make_audio([Event(0, 0.4, "low_warbler", 1)], sample_count / RATE_HZ)
    logits = model.score(samples, RATE_HZ).logits
    assert logits.shape == (-(-sample_count // 320), 2)
    assert np.isfinite(logits).all()


@pytest.mark.parametrize(("noise_level", "expected_count"), [(0, 0), (0.003, 10)])
def test_audio_without_labels_has_no_candidates_or_overlapping_windows(
    model, run_windows, noise_level, expected_count
):
    samples = make_audio([], 30, noise_level=noise_level)
    assert model.with_threshold(0).detect(samples, RATE_HZ).events == []
    assert len(run_windows) == expected_count


def test_listen_matches_detect(model):
    samples = make_audio()
    events = model.listen(iter(np.array_split(samples[:, None], 77)), RATE_HZ)
    assert sorted(events) == model.detect(samples, RATE_HZ).events


def test_memory_does_not_grow_with_duration(model):
    def measure_peak_bytes(block_count):
        blocks = (np.zeros((10 * RATE_HZ, 1), np.float32) for _ in range(block_count))
        tracemalloc.start()
        try:
            for _ in model.scorer.iter_logits(AudioStream("long", RATE_HZ, blocks), map):
                pass
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert measure_peak_bytes(120) < 1.2 * measure_peak_bytes(30)


def test_model_round_trips_through_file_and_pickle(model, tmp_path):
    model.save(tmp_path / "model")
    samples = make_audio()
    expected = model.with_threshold(0).detect(samples, RATE_HZ)
    for copy in earmark.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert (copy.fingerprint, copy.teacher) == (model.fingerprint, model.teacher)
        assert copy.postprocessing == model.postprocessing
        assert copy.with_threshold(0).detect(samples, RATE_HZ) == expected


def test_labels_default_to_all_classes_with_distinct_names(tmp_path):
    path = save_tone_classifier(tmp_path, {"A a_Wren": 1000, "B b_Owl": 2000, "C c_wren": 3000})
    assert earmark.load_pretrained(path).labels == ("Wren (1)", "Owl", "wren (3)")


def test_only_softmax_classifier_has_label_warnings(model, monkeypatch, classifier_path):
    assert model.label_warnings == {}
    encoder = model.scorer.classifier.encoder
    encoder = replace(encoder, processing=replace(encoder.processing, score_type="softmax_logits"))
    monkeypatch.setattr("earmark.inference.pretrained.load_encoder", lambda *arguments: encoder)
    softmax_model = earmark.load_pretrained(classifier_path, "Low Warbler")
    assert "always chooses a class" in softmax_model.label_warnings["Low Warbler"]
    # The four classes are equally likely in noise.
    probabilities = softmax_model.detect(make_audio([], 3), RATE_HZ).probabilities
    assert probabilities["Low Warbler"] == pytest.approx(0.25, abs=0.05)


def test_birdnet_requires_labels_and_records_licence(birdnet_path):
    with pytest.raises(EarmarkError, match=r"6,522 classes.*labels"):
        earmark.load_pretrained(birdnet_path)
    model = earmark.load_pretrained(birdnet_path, "turdus_merula, great tit")
    assert model.labels == model.teacher.labels == ("turdus_merula", "great tit")
    assert model.teacher.licence == "CC BY-NC-SA 4.0"


def test_birdnet_has_no_events_in_white_noise(birdnet_path):
    """BirdNET gives this species about 0.06 there, which the full logit offset would report."""
    model = earmark.load_pretrained(birdnet_path, "European Robin").with_threshold(0.2)
    assert model.detect(make_audio([], 9, 32_000), 32_000).events == []


def test_command_lists_known_models():
    result = invoke_cli("pretrained")
    assert result.returncode == 0
    rows = {line.split()[0]: line for line in result.stdout.splitlines() if line}
    assert "CC BY-NC-SA 4.0" in rows["birdnet-2.4"]
    assert "Apache-2.0" in rows["perch-2"]


def test_command_rejects_unmatched_label_with_suggestion(classifier_path, tmp_path):
    arguments = "--labels", "Low Warbler,Hihg Warbler", "-o", tmp_path / "model"
    result = invoke_cli("pretrained", classifier_path, *arguments)
    assert_command_failed(result, '"Hihg Warbler" (did you mean "High Warbler"')
    assert not (tmp_path / "model").exists()


def test_command_without_pytorch_writes_model_that_detects_and_resumes(classifier_path, tmp_path):
    (tmp_path / "labels.txt").write_text("\n".join(FREQUENCIES_HZ))
    code = "import sys; sys.modules['torch'] = None; from earmark.cli.main import main; main()"
    arguments = "pretrained", classifier_path, "--labels", "labels.txt", "-o", "model"
    result = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr
    assert "tones.onnx. Licence: unknown" in result.stdout

    soundfile.write(path := tmp_path / "a.wav", make_audio(), RATE_HZ)
    model = earmark.load(tmp_path / "model")
    assert model.detect_all(path, tmp_path / "plain").events == len(EVENTS)
    assert earmark.load(tmp_path / "model").detect_all(path, tmp_path / "plain").new == 0
    model.detect_all(path, tmp_path / "scored", scores=True)
    rows = read_tsv(tmp_path / "scored/events.tsv")
    assert rows.equals(read_tsv(tmp_path / "plain/events.tsv"))
    assert_events_found(
        [Event(row.onset, row.offset, row.event_label, 1) for row in rows.itertuples()]
    )
