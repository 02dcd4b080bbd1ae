"""Runs an audio model in the Hugging Face format: an encoder, a classifier, or CLAP."""

import math
import threading
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from earmark.core.class_list import ClassList
from earmark.features.backends import (
    HubModel,
    import_transformers,
    open_hub_model,
    wrap_load_errors,
)
from earmark.features.encoder_identity import compute_weights_digest
from earmark.features.processing import ScoreType
from earmark.features.registry import AUDIOSET
from earmark.features.runtimes.base import DEFAULT_WINDOW_S, NO_SCORES, EncoderRuntime
from earmark.utils.errors import EarmarkError
from earmark.utils.types import FloatArray

CLASSIFIER_SUFFIXES = ("ForAudioClassification", "ForSequenceClassification")
AST_HOP_SAMPLES, AST_SPECIAL_TOKEN_COUNT = 160, 2
AST_MIN_SAMPLES = 400  # one frame

_inference_lock = threading.Lock()  # PyTorch already uses all cores for each call


def load_hub_runtime(location: str, version: int) -> EncoderRuntime:
    """Load a directory or a name on the hub. `version` is that of `Processing`."""
    with wrap_load_errors(location, "encoder"):
        config = import_transformers().AutoConfig.from_pretrained(location, trust_remote_code=False)
    architecture = "".join(config.architectures or ())
    is_classifier = version > 1 and architecture.endswith(CLASSIFIER_SUFFIXES)
    with open_hub_model(
        location,
        "encoder",
        str(AUDIOSET.hub_name),
        auto_class="AutoModelForAudioClassification" if is_classifier else "AutoModel",
        with_feature_extractor=True,
    ) as model:
        if config.model_type == "clap":
            return _create_clap_runtime(model)
        is_ast = version > 1 and config.model_type == "audio-spectrogram-transformer"
        runtime = _create_runtime(model, is_classifier=is_classifier, is_ast=is_ast)
        if not is_classifier:
            return runtime
        head_keys = [k for k in model.missing_keys if k.startswith(("classifier", "projector"))]
        if head_keys:
            raise EarmarkError(
                f'"{location}" lacks the weights "{min(head_keys)}" of its classifier. '
                "Save the complete model again."
            )
        names = tuple((config.id2label[index],) for index in range(config.num_labels))
        return replace(runtime, classes=ClassList(names), score_type=_get_score_type(config))


def _create_runtime(model: HubModel, *, is_classifier: bool, is_ast: bool) -> EncoderRuntime:
    """Embed as the mean and standard deviation over time of the middle and last hidden layers."""
    network, extractor, config = model.network, model.feature_extractor, model.network.config
    digest, rate_hz = compute_weights_digest(model), extractor.sampling_rate
    extractor_options = {"sampling_rate": rate_hz, "return_tensors": "pt"}
    if config.is_encoder_decoder and not is_classifier:
        network = network.get_encoder()
        if config.model_type == "whisper":  # it would pad every window to 30 s
            extractor_options["max_length"] = DEFAULT_WINDOW_S * rate_hz
            _shorten_whisper(network, DEFAULT_WINDOW_S / extractor.chunk_length)

    def run_window(samples: FloatArray) -> tuple[FloatArray, FloatArray]:
        samples = np.pad(samples, (0, max(AST_MIN_SAMPLES - len(samples), 0)))
        with _inference_lock, torch.inference_mode():
            outputs = network(**extractor(samples, **extractor_options), output_hidden_states=True)
            layers = outputs.hidden_states
            frames = torch.cat([layers[len(layers) // 2][0], layers[-1][0]], dim=1)
            if is_ast:
                frames = _drop_ast_padding(frames, config, len(samples))
            embedding = np.asarray(torch.cat([frames.mean(0), frames.std(0)]))
            return embedding, np.asarray(outputs.logits[0]) if is_classifier else NO_SCORES

    window_samples = None
    if is_ast:  # it pads every input to `max_length` frames
        window_samples = min(config.max_length * AST_HOP_SAMPLES, AUDIOSET.window_samples)
    return EncoderRuntime(run_window, digest, window_samples, rate_hz, pads_input=is_ast)


def _shorten_whisper(encoder: Any, window_fraction: float) -> None:
    position_count = math.ceil(window_fraction * encoder.config.max_source_positions)
    encoder.config.max_source_positions = position_count
    positions = encoder.embed_positions.weight[:position_count]
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(positions)


def _drop_ast_padding(tokens: torch.Tensor, config: Any, sample_count: int) -> torch.Tensor:
    """Return the tokens of the patches within the first `sample_count` samples, or of the first."""

    def count_patches(frame_count: int) -> int:
        return int(max(frame_count - config.patch_size, 0) // config.time_stride + 1)

    grid = tokens[AST_SPECIAL_TOKEN_COUNT:].unflatten(0, (-1, count_patches(config.max_length)))
    return torch.flatten(grid[:, : count_patches(sample_count // AST_HOP_SAMPLES)], end_dim=1)


def _get_score_type(config: Any) -> ScoreType:
    """Default to a softmax, like Transformers, except for AudioSet's multi-label classes."""
    is_multi_label = config.problem_type == "multi_label_classification" or (
        config.problem_type is None and config.num_labels == AUDIOSET.class_count
    )
    return "logits" if is_multi_label or config.num_labels == 1 else "softmax_logits"


def _create_clap_runtime(model: HubModel) -> EncoderRuntime:
    """Embed audio and text into CLAP's joint space."""
    network, extractor, tokenizer = model.network, model.feature_extractor, model.load_tokenizer()
    rate_hz = extractor.sampling_rate

    def run_window(samples: FloatArray) -> tuple[FloatArray, FloatArray]:
        with _inference_lock, torch.inference_mode():
            inputs = extractor(samples, sampling_rate=rate_hz, return_tensors="pt")
            features = network.get_audio_features(inputs.input_features.float(), inputs.is_longer)
            return np.asarray(features.pooler_output[0]), NO_SCORES

    @lru_cache(maxsize=4)
    def embed_texts(texts: tuple[str, ...]) -> FloatArray:
        with _inference_lock, torch.inference_mode():
            inputs = tokenizer(list(texts), padding=True, truncation=True, return_tensors="pt")
            features = network.get_text_features(inputs.input_ids, inputs.attention_mask)
            return np.asarray(features.pooler_output * network.logit_scale_a.exp())

    return EncoderRuntime(
        run_window,
        compute_weights_digest(model),
        extractor.nb_max_samples,
        rate_hz,
        pads_input=True,
        score_type="softmax_logits",
        embed_texts=embed_texts,
    )
