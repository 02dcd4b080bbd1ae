"""End-to-end training. Each run takes many seconds, so several tests share a run.

The results depend on the CPU's arithmetic. The data is therefore easy, and exact behaviour is
tested stage by stage in the other modules.
"""

import pickle
import subprocess
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import soundfile

import earmark
from earmark import EarmarkError
from earmark.audio.discovery import collect_recordings
from earmark.datasets.review_labels import load_review_labels
from earmark.datasets.synthetic import (
    RATE_HZ,
    make_scene,
    make_time_axis,
    synthesize_tone,
    synthesize_warble,
)
from earmark.features.encoders import Encoder, load_encoder
from earmark.metrics.event_matching import match_events
from earmark.review.queues import QueueFilter
from earmark.review.service import ReviewService
from earmark.training.config import ExecutorConfig
from earmark.training.feature_cache import FeatureCache
from earmark.training.net import pipeline
from earmark.training.net.encoder_head import extract_encoder_outputs
from tests.features.helpers import save_spectrum_onnx
from tests.helpers import assert_command_failed, assert_same_events, build_command, run_command
from tests.inference.scenes import SONG, make_phrase_scene, make_sequence_scene

SOUND_NAMES = ("bark", "chirp", "trill")


def make_easy_scene(rng, sound_count, duration_s=4):
    """Return a scene with `sound_count` different, non-overlapping sounds."""
    names = rng.choice(SOUND_NAMES, sound_count, replace=False).tolist()
    return make_sequence_scene(rng, *names, duration_s=duration_s, pause_s=(0.4, 0.6))


def compute_precision_and_recall(model, scenes, labels):
    match_count = expected_count = detected_count = 0
    for scene in scenes:
        expected = [event for event in scene.events if event.label in labels]
        detected = [e for e in model.detect(scene.samples, RATE_HZ).events if e.label in labels]
        match_count += len(match_events(expected, detected))
        expected_count += len(expected)
        detected_count += len(detected)
    return match_count / detected_count, match_count / expected_count


def add_hum(rng, samples):
    pitch_hz = np.full_like(make_time_axis(len(samples) / RATE_HZ), rng.uniform(950, 1050))
    return samples + samples.std() * synthesize_tone(pitch_hz, 2)


@dataclass(frozen=True)
class MixedRun:
    model: earmark.Model
    directory: Path
    audio: list


@pytest.fixture(scope="module")
def mixed_run(tmp_path_factory):
    """Recordings from 1 to 200 s, a stationary sound, background audio and an encoder."""
    rng, directory = np.random.default_rng(0), tmp_path_factory.mktemp("mixed")
    scenes = [make_easy_scene(rng, index % 3) for index in range(90)]
    scenes += [make_scene(rng, 1, 0), make_easy_scene(rng, 1, duration_s=2)]
    scenes += [make_easy_scene(rng, 2, duration_s) for duration_s in (10, 200)]
    audio, tags = [scene.samples for scene in scenes], [scene.tags for scene in scenes]
    for index in range(0, 90, 2):
        audio[index] = add_hum(rng, audio[index])
        tags[index].append("hum")
    (directory / "private").mkdir()
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("XDG_CACHE_HOME", str(directory / "user-cache"))
        earmark.train(
            audio,
            tags,
            rate_hz=RATE_HZ,
            background=[make_scene(rng, 30, 0).samples],
            encoder=save_spectrum_onnx(directory / "private/encoder.onnx"),
            encoder_rate_hz=RATE_HZ,
            cache=directory / "features",
            steps=250,
        ).save(directory / "trained.model")
        # A model is pickled when it is sent to a cluster.
        model = pickle.loads(pickle.dumps(earmark.load(directory / "trained.model")))
        yield MixedRun(model, directory, audio)


def test_events_are_detected_and_listen_matches_detect(mixed_run):
    rng = np.random.default_rng(9)
    scenes = [make_easy_scene(rng, 3, duration_s=6) for _ in range(10)]
    precision, recall = compute_precision_and_recall(
        mixed_run.model, scenes, mixed_run.model.labels
    )
    assert 2 * precision * recall / (precision + recall) > 0.75
    samples = scenes[0].samples
    live_events = mixed_run.model.listen(np.array_split(samples, 50), RATE_HZ)
    assert_same_events(live_events, mixed_run.model.detect(samples, RATE_HZ).events)


def test_stationary_sound_is_detected_throughout(mixed_run):
    rng = np.random.default_rng(9)
    for sound_count in range(3):
        samples = make_easy_scene(rng, sound_count).samples
        events = mixed_run.model.detect(add_hum(rng, samples), RATE_HZ).events
        assert sum(e.offset_s - e.onset_s for e in events if e.label == "hum") > 3.6
        assert mixed_run.model.detect(samples, RATE_HZ).probabilities["hum"] < 0.5


def test_model_requires_same_encoder_and_stores_no_path(mixed_run, demo_directory, tmp_path):
    model_path = mixed_run.directory / "trained.model"
    with zipfile.ZipFile(model_path) as archive:
        assert b"private" not in archive.read("model.json")
    moved_path = (mixed_run.directory / "private/encoder.onnx").rename(tmp_path / "moved.onnx")
    other_path = save_spectrum_onnx(tmp_path / "other.onnx", kernel_size=32)
    arguments = "detect", model_path, demo_directory / "test/00.wav", "-o", tmp_path / "out"
    try:
        assert_command_failed(run_command(*arguments), "encoder.onnx", "--encoder")
        result = run_command(*arguments, "--encoder", other_path)
        assert_command_failed(result, "is not the encoder")
        assert run_command(*arguments, "--encoder", moved_path).returncode == 0
        assert run_command(*arguments).returncode == 0
    finally:
        moved_path.rename(mixed_run.directory / "private/encoder.onnx")


def test_cached_embeddings_are_reused_after_encoder_moves(mixed_run, tmp_path, monkeypatch):
    encoder = load_encoder(save_spectrum_onnx(tmp_path / "moved.onnx"), RATE_HZ)
    monkeypatch.setattr(Encoder, "run_window", None)
    recordings = collect_recordings(mixed_run.audio, RATE_HZ)
    cache = FeatureCache(mixed_run.directory / "features")
    outputs = extract_encoder_outputs(encoder, {}, recordings, cache, ExecutorConfig(jobs=1))
    assert len(outputs.windows) == len(mixed_run.audio)


@dataclass(frozen=True)
class IncompleteRun:
    model: earmark.Model
    scenes: dict  # by recording name
    missing_tags: set  # of (recording name, tag)


@pytest.fixture(scope="module")
def results_directory(demo_directory, tmp_path_factory):
    """Results in which a reviewer has named the cluster of unknown birds "warble"."""
    rng, directory = np.random.default_rng(5), tmp_path_factory.mktemp("reviewed")
    for index in range(12):
        scene = make_scene(rng, 10, 0, {"warble": synthesize_warble})
        scene.write_wav(directory / f"audio/{index}.wav")
    demo_model = earmark.load(demo_directory / "demo.model")
    demo_model.detect_all(directory / "audio", directory / "results")
    service = ReviewService(directory / "results")
    members = service.get_queue("members", QueueFilter(cluster=1), 999)
    with pytest.raises(EarmarkError, match="clusters have changed"):
        service.name_cluster(members[0].key, len(members) + 1, "warble")
    service.submit_answer(members[-1].key, "no")
    service.submit_answer(members[0].key, "yes")
    saved = service.name_cluster(members[0].key, len(members), "warble")
    assert saved.answer_count == len(members) - 1
    return directory / "results"


@pytest.fixture(scope="module")
def incomplete_run(results_directory):
    """A third of each label's tags are missing, and the first recording has a wrong tag."""
    rng = np.random.default_rng(0)
    scenes = {f"array {index}": make_easy_scene(rng, index % 3) for index in range(90)}
    true_tags = [
        (name, tag) for tag in SOUND_NAMES for name, scene in scenes.items() if tag in scene.tags
    ]
    missing_tags = set(true_tags[::3])
    tags = [
        [tag for tag in scene.tags if (name, tag) not in missing_tags]
        for name, scene in scenes.items()
    ]
    tags[0] = ["chirp"]
    model = earmark.train(
        [scene.samples for scene in scenes.values()],
        tags,
        rate_hz=RATE_HZ,
        reviewed=results_directory,
        incomplete=True,
        steps=240,
    )
    return IncompleteRun(model, scenes, missing_tags)


def test_missing_and_wrong_tags_are_listed(incomplete_run):
    missing = [doubt for doubt in incomplete_run.model.doubts if doubt.verdict == "missing"][:20]
    assert len({(d.filename, d.tag) for d in missing} & incomplete_run.missing_tags) >= 17
    first = missing[0]
    (event,) = [e for e in incomplete_run.scenes[first.filename].events if e.label == first.tag]
    assert event.onset_s <= first.at_s <= event.offset_s
    wrong = [doubt.filename for doubt in incomplete_run.model.doubts if doubt.verdict == "wrong"]
    assert "array 0" in wrong[:3]


def test_events_are_detected_despite_missing_tags(incomplete_run):
    rng = np.random.default_rng(9)
    scenes = [make_easy_scene(rng, 3, duration_s=6) for _ in range(10)]
    assert min(compute_precision_and_recall(incomplete_run.model, scenes, SOUND_NAMES)) > 0.7


def test_named_cluster_becomes_label(incomplete_run, results_directory):
    links = load_review_labels(results_directory).cluster_links
    assert [(link.child, link.parent) for link in links] == [("warble", "bird")]
    rng = np.random.default_rng(9)
    scenes = [make_sequence_scene(rng, "warble", name) for name in SOUND_NAMES * 3]
    assert min(compute_precision_and_recall(incomplete_run.model, scenes, ["warble"])) > 0.8
    assert "only in review answers" in incomplete_run.model.report[-1].warning


def test_model_with_only_composite_label_rejects_inconsistent_option(demo_directory, tmp_path):
    rng = np.random.default_rng(0)
    audio = [
        make_phrase_scene(rng, *names).samples for names in [SONG, ("bark",), ("chirp", "hiss")] * 3
    ]
    links = [(part, "song", "part") for part in SONG]
    tags = ["song", "bark", "chirp;hiss"] * 3
    model = earmark.train(audio, tags, rate_hz=RATE_HZ, hierarchy=links, steps=5)
    assert model.labels == (*sorted(SONG), "song", "unknown song")
    model.save(model_path := tmp_path / "song.model")
    arguments = model_path, demo_directory / "test/00.wav", "-o", tmp_path / "out"
    assert_command_failed(run_command("detect", *arguments, "--inconsistent"), "subclasses")


def make_bat_recording(rng, rate_hz, onsets_s):
    """Return 0.5 s of noise with a 10 ms sweep from 70 to 50 kHz at each onset."""
    samples, time_s = rng.normal(0, 0.01, rate_hz // 2), np.arange(rate_hz // 100) / rate_hz
    sweep = np.sin(2 * np.pi * (70_000 * time_s - 1e6 * time_s**2)) * np.hanning(len(time_s))
    for onset_s in onsets_s:
        start = round(onset_s * rate_hz)
        samples[start : start + len(sweep)] += 0.2 * sweep
    return samples


def test_ultrasonic_calls_are_detected_at_mixed_sample_rates(tmp_path, caplog):
    rng = np.random.default_rng(0)
    for index in range(30):
        rate_hz, label = (250_000, 384_000, 192_000)[index % 3], ("bat", "noise")[index % 2]
        onsets_s = rng.uniform(0, 0.45, 3 if label == "bat" else 0)
        (tmp_path / label).mkdir(exist_ok=True)
        samples = make_bat_recording(rng, rate_hz, onsets_s)
        soundfile.write(tmp_path / label / f"{index}.wav", samples, rate_hz)
    soundfile.write(tmp_path / "bat/low.wav", make_bat_recording(rng, 48_000, []), 48_000)

    model = earmark.train(tmp_path, labels=["bat"], steps=150)
    assert "too low for their tag (1): bat/low.wav (bat)" in caplog.text
    events = model.detect(make_bat_recording(rng, 256_000, [0.1, 0.3]), 256_000).events
    assert [event.onset_s for event in events] == pytest.approx([0.1, 0.3], abs=0.006)
    (problem,) = model.detect(make_bat_recording(rng, 48_000, []), 48_000).problems
    assert all(text in problem for text in ("sample rate", "too low", "bat"))


def test_killed_training_keeps_old_model_and_resumes_from_cache(model_path, tmp_path, monkeypatch):
    """Cached and uncached training must give equal models, so this also tests determinism."""
    rng, audio_directory = np.random.default_rng(0), tmp_path / "audio"
    for index, name in enumerate(SOUND_NAMES * 3):
        make_sequence_scene(rng, name).write_wav(audio_directory / name / f"{index}.wav")
    output_path, cache_directory = tmp_path / "output", tmp_path / "output.features"
    output_path.write_bytes(model_path.read_bytes())

    def count_cached_spectrograms():
        return sum(path.stat().st_size > 99_999 for path in cache_directory.glob("*.features"))

    arguments = "train", audio_directory, "-o", output_path
    with subprocess.Popen(build_command(*arguments, "--steps", 99_999)) as process:
        try:
            while count_cached_spectrograms() < 9 and process.poll() is None:
                time.sleep(0.1)
            assert "another earmark" in run_command(*arguments).stderr
        finally:
            process.kill()
    assert output_path.read_bytes() == model_path.read_bytes()

    expected = earmark.train(audio_directory, steps=5, device="cpu")
    for decoder in "decode_track", "_read_pcm16_samples":
        monkeypatch.setattr(f"earmark.audio.decoding.{decoder}", None)
    assert earmark.train(audio_directory, steps=5, device="cpu", cache=cache_directory) == expected


def test_no_copy_of_a_validation_recording_is_trained_on(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    for index in range(20):
        samples = rng.integers(-999, 999, RATE_HZ, np.int16)
        for name in (
            f"in/{index % 2}/{index:02}.wav",
            f"in/{index % 2}/{index:02}.flac",
            f"background/{index:02}.aiff",
        ):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(tmp_path / name, samples, RATE_HZ)
    example_sets = []

    def record_example_set(example_set, *args):
        example_sets.append(example_set)
        raise KeyboardInterrupt

    monkeypatch.setattr(pipeline, "fit_network", record_example_set)
    with pytest.raises(KeyboardInterrupt):
        earmark.train(tmp_path / "in", background=tmp_path / "background", device="cpu")
    (example_set,) = example_sets
    validation, training, background = (
        {example.features.novelty.tobytes() for example in examples}
        for examples in (
            example_set.validation_split.examples,
            example_set.train_split.examples,
            example_set.background,
        )
    )
    assert (len(validation), len(training), example_set.is_validation.sum()) == (4, 16, 8)
    assert validation.isdisjoint(training)
    assert background == training
