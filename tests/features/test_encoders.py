import pickle

import numpy as np
import pytest
from onnx import helper

from earmark import EarmarkError
from earmark.audio.windows import AudioWindow
from earmark.features.encoders import load_encoder
from earmark.features.processing import Processing
from earmark.inference.serialization.encoder import decode_encoder, encode_encoder
from earmark.utils.arrays import normalize_rows
from tests.features.helpers import (
    HIDDEN_WEIGHTS,
    OUTPUT_WEIGHTS,
    create_stream,
    normalize_peak,
    save_classifier_onnx,
    save_classifier_tflite,
    save_onnx,
    save_tone_classifier,
)

NOISE = np.random.default_rng(2).normal(size=800).astype(np.float32)
NOISE_LOGITS = OUTPUT_WEIGHTS @ HIDDEN_WEIGHTS @ normalize_peak(NOISE)


def save_graph(path, final_nodes, output_names):
    """Save the two-layer classifier, with smaller logits "dense" and `final_nodes` after them."""
    nodes = [
        helper.make_node("MatMul", ["audio", "hidden_weights"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "output_weights"], ["dense"]),
        *(helper.make_node(op, [source], [target]) for op, source, target in final_nodes),
    ]
    weights = {"hidden_weights": HIDDEN_WEIGHTS.T, "output_weights": OUTPUT_WEIGHTS.T / 10}
    return save_onnx(path, nodes, weights, (1, 800), output_names)


def embed_samples(encoder, samples, rate_hz):
    """Return the windows' centers in seconds, and their embeddings."""
    windows = list(encoder.iter_windows(create_stream(samples, rate_hz)))
    embeddings = [encoder.run_window(window, ()).embedding for window in windows]
    return [window.center_s for window in windows], np.array(embeddings)


@pytest.mark.parametrize(
    ("save_classifier", "filename"),
    [(save_classifier_onnx, "e.onnx"), (save_classifier_tflite, "e.tflite")],
)
def test_classifier_embedding_is_input_of_last_layer(tmp_path, save_classifier, filename):
    encoder = load_encoder(save_classifier(tmp_path / filename), rate_hz=800)
    samples = np.random.default_rng(2).normal(size=1500).astype(np.float32)
    opposite_polarities = np.column_stack([samples, -0.99 * samples])
    centers_s, embeddings = embed_samples(encoder, opposite_polarities, 800)
    windows = [samples[start : start + 800] for start in (0, 400, 700)]
    hidden = np.array([HIDDEN_WEIGHTS @ (w - w.mean()) for w in windows])
    assert centers_s == [0.5, 1, 1.375]
    np.testing.assert_allclose(embeddings, normalize_rows(hidden), atol=1e-4)


def test_audio_is_resampled_to_encoder_rate(tmp_path):
    encoder = load_encoder(save_classifier_onnx(tmp_path / "e.onnx"), rate_hz=800)

    def embed_tone(rate_hz):
        tone = np.sin(np.arange(rate_hz) / rate_hz * 300) * np.hanning(rate_hz)
        return embed_samples(encoder, tone, rate_hz)[1]

    np.testing.assert_allclose(embed_tone(44_100), embed_tone(800), atol=0.01)


def test_invalid_encoders_are_rejected(tmp_path):
    (tmp_path / "a.onnx").write_text("not a network")
    (tmp_path / "a.tflite").write_text("not a network")
    (tmp_path / "a.pt").touch()
    for source, expected_message in [
        (tmp_path / "a.onnx", "cannot load the encoder"),
        (tmp_path / "a.tflite", "cannot load the encoder"),
        (tmp_path, "cannot load the encoder"),
        (tmp_path / "a.pt", "not an .onnx or .tflite file"),
        ("weights/missing.onnx", "no encoder"),
        (save_classifier_onnx(tmp_path / "b.onnx"), "declare its sample rate.*encoder.rate"),
        (save_classifier_onnx(tmp_path / "c.onnx", (1, 64, 800)), "must have one input"),
    ]:
        with pytest.raises(EarmarkError, match=expected_message):
            load_encoder(source)


@pytest.mark.parametrize(
    ("save_classifier", "filename"),
    [(save_classifier_onnx, "e.onnx"), (save_classifier_tflite, "e.tflite")],
)
@pytest.mark.parametrize("gain", [1, 0.001])
def test_logits_do_not_depend_on_level_or_offset(tmp_path, save_classifier, filename, gain):
    encoder = load_encoder(save_classifier(tmp_path / filename), rate_hz=800)
    window = AudioWindow(gain * (NOISE + 0.5), 800)
    np.testing.assert_allclose(encoder.run_window(window).logits, NOISE_LOGITS, atol=1e-3)
    selected = encoder.run_window(window, [1, 0, 1]).logits
    np.testing.assert_allclose(selected, NOISE_LOGITS[[1, 0, 1]], atol=1e-3)
    assert encoder.run_window(window, ()).logits.shape == (0,)


@pytest.mark.parametrize("activation", ["Identity", "Sigmoid", "Softmax", "LogSoftmax"])
def test_final_activation_is_converted_to_log_odds(tmp_path, activation):
    path = save_graph(tmp_path / "e.onnx", [(activation, "dense", "out")], ["out"])
    first, second = NOISE_LOGITS / 10
    expected = [first - second, second - first] if "Softmax" in activation else [first, second]
    encoder = load_encoder(path, 800)
    logits = encoder.run_window(AudioWindow(NOISE, 800)).logits
    np.testing.assert_allclose(logits, expected, atol=1e-3)
    assert encoder.processing.is_softmax == ("Softmax" in activation)


def test_scores_are_found_by_name_among_other_outputs(tmp_path):
    nodes = [("Abs", "audio", "spectrogram"), ("Neg", "dense", "logits")]
    path = save_graph(tmp_path / "e.onnx", nodes, ["spectrogram", "logits"])
    logits = load_encoder(path, 800).run_window(AudioWindow(NOISE, 800)).logits
    np.testing.assert_allclose(logits, -NOISE_LOGITS / 10, atol=1e-3)


def test_ambiguous_outputs_are_rejected(tmp_path):
    nodes = [("Abs", "audio", "first"), ("Neg", "dense", "second")]
    with pytest.raises(EarmarkError, match=r'outputs are: first, second.*named "embedding"'):
        load_encoder(save_graph(tmp_path / "a.onnx", nodes, ["first", "second"]), 800)
    nodes.append(("Identity", "hidden", "embedding"))
    path = save_graph(tmp_path / "b.onnx", nodes, ["first", "second", "embedding"])
    with pytest.raises(EarmarkError, match="no output of class scores"):
        load_encoder(path, 800).require_classes()


def test_constant_embedding_is_rejected(tmp_path):
    nodes = [
        helper.make_node("Transpose", ["audio"], ["column"]),
        helper.make_node("MatMul", ["weights", "column"], ["out"]),
    ]
    path = save_onnx(tmp_path / "e.onnx", nodes, {"weights": HIDDEN_WEIGHTS}, (1, 800), ["out"])
    with pytest.raises(EarmarkError, match="cannot identify the embedding"):
        load_encoder(path, 800)


def test_class_list_is_required_and_must_match_outputs(tmp_path):
    path = save_classifier_onnx(tmp_path / "e.onnx")
    with pytest.raises(EarmarkError, match=r"no list of the 2 classes.*class.list"):
        load_encoder(path, 800).require_classes()
    (tmp_path / "names.txt").write_text("dog\ncat\ncow\n")
    with pytest.raises(EarmarkError, match="lists 3 classes, but the classifier has 2 outputs"):
        load_encoder(path, 800, tmp_path / "names.txt")
    (tmp_path / "names.txt").write_text("dog\ncat\n")
    classes = load_encoder(path, 800, tmp_path / "names.txt").require_classes()
    assert classes.match_labels(["Cat"]) == {"Cat": 1}


def test_declared_rate_is_used_and_cannot_be_overridden(tmp_path):
    path = save_tone_classifier(tmp_path)
    encoder = pickle.loads(pickle.dumps(load_encoder(path)))
    tone = np.sin(2 * np.pi * 3000 * np.arange(44_100) / 44_100)
    logits = encoder.run_window(AudioWindow(tone, 44_100)).logits
    assert [encoder.classes.get_name(i) for i in np.flatnonzero(logits > 0)] == ["High Warbler"]
    with pytest.raises(EarmarkError, match="requires audio at 16000 Hz, not 44100"):
        load_encoder(path, 44_100)


def test_stored_encoder_keeps_its_processing(tmp_path):
    path = save_graph(tmp_path / "e.onnx", [("Sigmoid", "dense", "out")], ["out"])
    encoder = load_encoder(path, 800)
    stored = encode_encoder(encoder)
    logits = decode_encoder(stored, None).run_window(AudioWindow(NOISE, 800)).logits
    np.testing.assert_allclose(logits, NOISE_LOGITS / 10, atol=1e-3)

    del stored["processing"]  # as in a model file of version 1
    old_encoder = decode_encoder(stored, None)
    embedding = old_encoder.run_window(AudioWindow(NOISE + 1, 800)).embedding
    np.testing.assert_allclose(embedding, normalize_rows(HIDDEN_WEIGHTS @ (NOISE + 1)), atol=1e-4)
    assert old_encoder.processing == Processing()
    assert old_encoder.cache_key != encoder.cache_key
    assert load_encoder(path.rename(tmp_path / "moved.onnx"), 800).cache_key == encoder.cache_key
