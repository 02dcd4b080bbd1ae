import hashlib

import numpy as np
import pytest
import torch
import transformers
from scipy.special import expit

from earmark import EarmarkError
from earmark.audio.windows import AudioWindow
from earmark.features.encoders import load_encoder
from earmark.inference.serialization.encoder import decode_encoder, encode_encoder
from earmark.utils.arrays import normalize_rows
from tests.features.helpers import normalize_peak

NOISE = np.random.default_rng(0).normal(size=48_000).astype(np.float32)
LAYER_SIZES = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}

pytestmark = pytest.mark.filterwarnings("ignore:At least one mel filter")


def save_ast(directory, class_count=3, **options):
    """Save a small AST classifier with the real input size, and return it and its extractor."""
    torch.manual_seed(0)
    id2label = {index: f"Sound {index}, noise {index}" for index in range(class_count)}
    config = transformers.ASTConfig(
        **LAYER_SIZES, frequency_stride=56, intermediate_size=8, id2label=id2label, **options
    )
    network = transformers.ASTForAudioClassification(config).eval()
    network.classifier.dense.weight.data.normal_(std=0.5)
    extractor = transformers.ASTFeatureExtractor()
    network.save_pretrained(directory)
    extractor.save_pretrained(directory)
    return network, extractor


@torch.no_grad()
def run_ast(network, extractor, samples):
    """Return the logits, and the tokens of the two last layers side by side."""
    inputs = extractor(samples, sampling_rate=16_000, return_tensors="pt")
    outputs = network(**inputs, output_hidden_states=True)
    return outputs.logits[0], torch.cat(outputs.hidden_states[1:], dim=2)[0]


def pool_tokens(tokens):
    return normalize_rows(torch.cat([tokens.mean(0), tokens.std(0)]).numpy())


@pytest.mark.parametrize(
    ("class_count", "problem_type", "is_multi_label"),
    [(3, None, False), (3, "multi_label_classification", True), (527, None, True)],
)
def test_classifier_logits_are_log_odds(tmp_path, class_count, problem_type, is_multi_label):
    ast = save_ast(tmp_path, class_count, problem_type=problem_type)
    logits, _ = run_ast(*ast, normalize_peak(NOISE))
    encoder = load_encoder(tmp_path)
    probabilities = expit(encoder.run_window(AudioWindow(NOISE / 1000, 16_000)).logits)
    expected = logits.sigmoid() if is_multi_label else logits.softmax(0)
    np.testing.assert_allclose(probabilities, expected, atol=1e-4)
    assert encoder.require_classes().match_labels(["noise_2"]) == {"noise_2": 2}


def test_ast_has_its_own_window_and_pools_no_padding(tmp_path):
    _, tokens = run_ast(*save_ast(tmp_path), normalize_peak(NOISE))
    (tmp_path / "README.md").write_text("---\nlicense: bsd-3-clause\n---\n")
    encoder = load_encoder(tmp_path)
    assert (encoder.window_s, encoder.licence) == (10, "bsd-3-clause")
    # There are 3 bands of 101 patches. The first 29 of each lie within 3 s.
    expected = pool_tokens(tokens[2:].reshape(3, 101, 16)[:, :29].reshape(-1, 16))
    embedding = encoder.run_window(AudioWindow(NOISE, 16_000)).embedding
    np.testing.assert_allclose(embedding, expected, atol=1e-4)


def test_ast_in_version_1_file_keeps_its_digest_and_embedding(tmp_path):
    network, extractor = save_ast(tmp_path)
    weights = sorted(network.base_model.state_dict().items())
    digest = hashlib.sha256(b"".join(tensor.numpy().tobytes() for _, tensor in weights))
    stored = {"digest": digest.hexdigest(), "rate_hz": 16_000, "samples": 48_000, "name": "old"}
    embedding = decode_encoder(stored, tmp_path).run_window(AudioWindow(NOISE, 16_000)).embedding
    expected = pool_tokens(run_ast(network, extractor, NOISE)[1])
    np.testing.assert_allclose(embedding, expected, atol=1e-4)


def test_classifier_without_weights_for_its_head_is_rejected(tmp_path):
    network, _ = save_ast(tmp_path)
    weights = {k: v for k, v in network.state_dict().items() if "classifier.dense" not in k}
    network.save_pretrained(tmp_path, state_dict=weights)
    with pytest.raises(EarmarkError, match=r"lacks the weights .classifier"):
        load_encoder(tmp_path)


def test_clap_classifies_by_label_text(tmp_path):
    torch.manual_seed(0)
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "\u0120", *"T.abcdefghijklmnopqrstuvwxyz"]
    tokenizer = transformers.RobertaTokenizer({t: i for i, t in enumerate(tokens)}, merges=[])
    config = transformers.ClapConfig(
        text_config=LAYER_SIZES | {"vocab_size": len(tokens)},
        audio_config={
            "hidden_size": 8,
            "patch_embeds_hidden_size": 4,
            "depths": [1, 1],
            "num_attention_heads": [1, 1],
        },
        projection_dim=8,
    )
    network = transformers.ClapModel(config).eval()
    for weights in network.text_model.parameters():
        weights.data.normal_()
    extractor = transformers.ClapFeatureExtractor(truncation="rand_trunc")
    for part in network, extractor, tokenizer:
        part.save_pretrained(tmp_path)
    texts = ["dog bark", "rain", "silence", "background noise"]
    prompts = [f"This is a sound of {text}." for text in texts]
    with torch.no_grad():
        expected = network(
            **tokenizer(prompts, padding=True, return_tensors="pt"),
            **extractor(normalize_peak(NOISE), sampling_rate=48_000, return_tensors="pt"),
        )
    probabilities = expected.logits_per_audio[0].softmax(0).numpy()
    assert abs(np.log(probabilities[0] / probabilities[1])) > 0.01

    encoder = load_encoder(tmp_path)
    with pytest.raises(EarmarkError, match="no classes of its own"):
        encoder.require_classes()
    encoder = encoder.with_labels(["dog_bark", "rain"])
    assert encoder.require_classes().match_labels(["rain"]) == {"rain": 1}
    window = AudioWindow(NOISE, 48_000)
    embedding, logits = encoder.run_window(window)
    np.testing.assert_allclose(embedding, expected.audio_embeds[0], atol=1e-4)
    np.testing.assert_allclose(expit(logits), probabilities[:2], rtol=1e-3)
    stored_encoder = decode_encoder(encode_encoder(encoder), tmp_path)
    np.testing.assert_allclose(stored_encoder.run_window(window, [1]).logits, logits[1:])


def test_shortened_whisper_matches_model_built_for_short_window(tmp_path):
    sizes = {
        "d_model": 12,
        "encoder_layers": 2,
        "decoder_layers": 1,
        "encoder_ffn_dim": 8,
        "encoder_attention_heads": 2,
        "decoder_attention_heads": 2,
    }
    full_model = transformers.WhisperModel(transformers.WhisperConfig(**sizes))
    full_model.save_pretrained(tmp_path)
    transformers.WhisperFeatureExtractor().save_pretrained(tmp_path)
    short_config = transformers.WhisperConfig(max_source_positions=150, **sizes)  # 3 s
    short_encoder = transformers.WhisperModel(short_config).eval().encoder
    weights = full_model.encoder.state_dict()
    weights["embed_positions.weight"] = weights["embed_positions.weight"][:150]
    short_encoder.load_state_dict(weights)
    samples = np.random.default_rng(0).normal(size=48_000).astype(np.float32)
    extractor = transformers.WhisperFeatureExtractor(chunk_length=3)
    inputs = extractor(normalize_peak(samples), sampling_rate=16_000, return_tensors="pt")
    with torch.no_grad():
        expected = short_encoder(**inputs).last_hidden_state[0].mean(0).numpy()
    last_layer_mean = (
        load_encoder(tmp_path).run_window(AudioWindow(samples, 16_000)).embedding[12:24]
    )
    np.testing.assert_allclose(normalize_rows(last_layer_mean), normalize_rows(expected), atol=1e-4)


def test_hub_whisper_distinguishes_noise_from_events(scene, require_hub_model):
    require_hub_model("openai/whisper-tiny")
    encoder = load_encoder("openai/whisper-tiny")
    assert (encoder.name, encoder.rate_hz) == ("openai/whisper-tiny", 16_000)
    noise, other_noise = np.random.default_rng(0).normal(size=(2, 48_000)).astype(np.float32) / 10
    reference = encoder.run_window(AudioWindow(noise, 16_000)).embedding
    noise_similarity = reference @ encoder.run_window(AudioWindow(other_noise, 16_000)).embedding
    scene_similarity = reference @ encoder.run_window(AudioWindow(scene.samples, 16_000)).embedding
    assert scene_similarity < noise_similarity < 1
