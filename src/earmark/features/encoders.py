"""Pretrained encoders and classifiers: loading one by name or path, and running it on windows."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from earmark.audio.windows import AudioWindow, iter_audio_windows
from earmark.core.class_list import ClassList
from earmark.core.recording import AudioStream
from earmark.features import registry
from earmark.features.backends import HUB_NAME_PATTERN, read_hub_licence, wrap_load_errors
from earmark.features.downloads import fetch_files
from earmark.features.encoder_identity import find_encoder_path, get_encoder_name, save_encoder_path
from earmark.features.processing import (
    DEFAULT_TARGET_PEAK,
    PROCESSING_VERSION,
    Processing,
    infer_score_type,
)
from earmark.features.registry import PretrainedModel
from earmark.features.runtimes.base import DEFAULT_WINDOW_S, NO_SCORES, EncoderRuntime
from earmark.features.runtimes.loading import get_encoder_runtime
from earmark.io.class_lists import find_class_list, read_class_list
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.imports import require_extra
from earmark.utils.types import FloatArray, PathLike

logger = logging.getLogger(__name__)

MIN_ENCODER_RATE_HZ, MAX_ENCODER_RATE_HZ = 100, 1_000_000
MIN_WINDOW_S, MAX_WINDOW_S = 0.1, 60
PROMPT_TEMPLATE = "This is a sound of {}."  # that of the zero-shot pipeline of Transformers
BACKGROUND_LABELS = ("silence", "background noise")  # they compete with a zero-shot model's labels


class WindowOutput(NamedTuple):
    embedding: FloatArray  # with unit norm
    logits: FloatArray  # each class's log-odds; empty unless the model is a classifier


@dataclass(frozen=True)
class Encoder:
    """A picklable reference to a pretrained model. Each process loads the weights on first use.

    Attributes:
        digest: The SHA-256 of the weights, in hexadecimal.
        rate_hz: The input sample rate.
        window_samples: The input length.
        name: The name in the registry or on the hub, or else the file name. The directory is
            omitted for privacy.
        location: An absolute path on this machine or a name on the hub; empty until resolved.
        processing: The level normalization, and the conversion of class scores to logits.
        prompts: For a zero-shot model, the texts that compete. The first ones are its classes.
        classes: A classifier's classes. They are not stored in model files.
        licence: The licence of the weights, if it is known.
    """

    digest: str
    rate_hz: int
    window_samples: int
    name: str = field(repr=False)
    location: str = field(default="", repr=False)
    processing: Processing = field(default=Processing())
    prompts: tuple[str, ...] = ()
    classes: ClassList = field(default=ClassList(), repr=False, compare=False)
    licence: str | None = field(default=None, repr=False, compare=False)

    @property
    def window_s(self) -> float:
        return self.window_samples / self.rate_hz

    @property
    def cache_key(self) -> str:
        """Identifies everything that determines the outputs, but not the weights' location."""
        return repr(self)

    def resolve_location(self, source: PathLike | None) -> Self:
        """Return a copy located at `source`, after checking the digest and making a trial run.

        Without `source`, use the last location on this machine, or else download the model.
        """
        with require_extra("encoders", "An encoder"):
            source = source or find_encoder_path(self.digest) or self._get_public_name()
        encoder = replace(self, location=_locate_model(source, with_class_list=False))
        if encoder._get_runtime().digest != self.digest:
            raise EarmarkError(
                f'"{source}" is not the encoder that this model was trained with, "{self.name}" '
                f"(SHA-256 {self.digest[:12]}). Pass that encoder as {format_option('encoder')}, "
                "or retrain the model."
            )
        encoder.count_classes()
        with require_extra("encoders", "An encoder"):
            save_encoder_path(self.digest, encoder.location)
        return encoder

    def count_classes(self) -> int:
        """Return the number of logits, by a trial run."""
        with wrap_load_errors(self.location, "encoder"):
            return len(self.run_window(AudioWindow(np.zeros(1, np.float32), self.rate_hz)).logits)

    def with_labels(self, labels: Iterable[str]) -> Self:
        """Return a zero-shot model with `labels` as its classes, or any other model unchanged."""
        if not self._get_runtime().embed_texts:
            return self
        labels = list(labels)
        texts = [label.replace("_", " ") for label in labels]
        texts += [text for text in BACKGROUND_LABELS if text not in map(str.lower, texts)]
        classes = ClassList(tuple((label,) for label in labels))
        return replace(self, prompts=tuple(map(PROMPT_TEMPLATE.format, texts)), classes=classes)

    def require_classes(self) -> ClassList:
        """Return `classes`. Raise if the model is not a classifier, or has no class list."""
        if self.classes:
            return self.classes
        if self._get_runtime().embed_texts:
            raise EarmarkError(
                f'"{self.name}" has no classes of its own. Pass {format_option("labels")}.'
            )
        raise EarmarkError(
            f'found no list of the {self._require_class_count():,} classes of "{self.name}" '
            f"beside it. Pass the list as {format_option('class_list')}."
        )

    def iter_windows(
        self, stream: AudioStream, hop_s: float | None = None
    ) -> Iterator[AudioWindow]:
        """Yield the windows of `stream`, but run no model. The default overlap is 50%."""
        return iter_audio_windows(stream, self.window_s, hop_s or self.window_s / 2)

    def run_window(
        self, window: AudioWindow, class_indices: Sequence[int] | None = None
    ) -> WindowOutput:
        """Run the model on the loudest channel, padded or trimmed to `window_s`. Thread-safe.

        `class_indices` selects and orders the logits. By default, all classes have one.
        """
        runtime = self._get_runtime()
        samples = window.resample_loudest_channel(self.rate_hz)[: self.window_samples]
        min_samples = 1 if runtime.pads_input else self.window_samples
        samples = np.pad(samples, (0, max(min_samples - len(samples), 0)))
        embedding, features = runtime.run(self.processing.normalize_level(samples))
        # Some encoders divide by zero on digital silence.
        embedding = np.nan_to_num(embedding, posinf=0, neginf=0)
        embedding = (embedding / (np.linalg.norm(embedding) + 1e-12)).astype(np.float32)
        if runtime.embed_texts and self.prompts:
            features = runtime.embed_texts(self.prompts) @ embedding
        indices = slice(len(self.classes) or None) if class_indices is None else list(class_indices)
        if indices == [] or not len(features):
            logits = NO_SCORES
        elif self.processing.score_type == "softmax_logits":
            logits = self.processing.convert_scores(features)[indices]
        else:
            logits = self.processing.convert_scores(runtime.compute_scores(features, indices))
        return WindowOutput(embedding, logits)

    def _get_runtime(self) -> EncoderRuntime:
        return get_encoder_runtime(self.location, self.processing.version)

    def _require_class_count(self) -> int:
        if class_count := self.count_classes():
            return class_count
        raise EarmarkError(
            f'"{self.name}" has no output of class scores. Pass a classifier, such as '
            f'{_format_model_names()}. In a file with several outputs, name one "logits".'
        )

    def _get_public_name(self) -> str:
        """Return the name by which the model can be downloaded."""
        if model := registry.find_model_by_digest(self.digest):
            return model.name
        names = [model.name for model in registry.list_pretrained_models()]
        if self.name in names or HUB_NAME_PATTERN.fullmatch(self.name):
            return self.name
        raise EarmarkError(
            f'this model requires the encoder "{self.name}". '
            f"Pass its path as {format_option('encoder')}."
        )


class _Trial(NamedTuple):
    """A model's outputs for test signals."""

    embeddings: FloatArray  # (signals, embedding size)
    scores: FloatArray  # (signals, classes)


def load_encoder(
    source: PathLike, rate_hz: int | None = None, class_list: PathLike | None = None
) -> Encoder:
    """Load a pretrained model, and download it if necessary.

    Args:
        source: A name in the registry, an .onnx or .tflite file, or a Hugging Face model's
            directory or name.
        rate_hz: The model's sample rate. Required unless the model is known or declares it.
        class_list: The file that names a classifier's outputs. By default, the model's own list,
            or one beside its file.
    """
    given_classes = None if class_list is None else read_class_list(Path(class_list))
    named_model = _find_named_model(source)
    location = _locate_model(source, with_class_list=class_list is None)
    runtime = get_encoder_runtime(location, PROCESSING_VERSION)
    trial = _run_trial(runtime, location, runtime.rate_hz or rate_hz)
    class_count = trial.scores.shape[1]
    backbone = named_model or registry.find_model_by_layout(
        runtime.window_samples, trial.embeddings.shape[1], runtime.output_names
    )
    # With other classes, it is a custom classifier on that backbone.
    model = named_model or (backbone if backbone and backbone.class_count == class_count else None)
    required_rate_hz = runtime.rate_hz or (model.rate_hz if model else None)
    if required_rate_hz and rate_hz not in (None, required_rate_hz):
        raise EarmarkError(
            f'"{source}" requires audio at {required_rate_hz} Hz, not {rate_hz}. '
            f"Omit {format_option('encoder_rate_hz')}: recordings are resampled."
        )
    rate_hz = rate_hz or required_rate_hz
    if backbone and not rate_hz:
        rate_hz = backbone.rate_hz
        logger.info(
            '"%s" has the layout of %s, so it runs at %d Hz', source, backbone.name, rate_hz
        )
    if not rate_hz:
        raise EarmarkError(
            f'"{source}" does not declare its sample rate. Set {format_option("encoder_rate_hz")} '
            "to the rate at which it was trained."
        )
    window_samples = runtime.window_samples or round(DEFAULT_WINDOW_S * rate_hz)
    _check_window(source, rate_hz, window_samples)

    if model and model.weights:
        processing = model.processing
    else:
        keeps_level = backbone and backbone.name == registry.BIRDNET_3.name
        target_peak = None if keeps_level else DEFAULT_TARGET_PEAK
        score_type = runtime.score_type or infer_score_type(trial.scores)
        processing = Processing(PROCESSING_VERSION, target_peak, score_type)
    encoder = Encoder(
        runtime.digest,
        rate_hz,
        window_samples,
        named_model.name if named_model else get_encoder_name(location),
        location,
        processing,
        licence=read_hub_licence(location) or (model.licence if model else None),
    )
    with require_extra("encoders", "An encoder"):
        save_encoder_path(encoder.digest, location)
    if given_classes is None:
        classes = runtime.classes or _find_classes(named_model, Path(location), class_count)
        return replace(encoder, classes=classes)
    given_classes.check_length(class_count or encoder._require_class_count(), str(class_list))
    return replace(encoder, classes=given_classes)


def _find_named_model(source: PathLike) -> PretrainedModel | None:
    """Return the registry's model called `source`, unless a model's directory has that name."""
    is_model_directory = os.path.isfile(os.path.join(source, "config.json"))
    return None if is_model_directory else registry.find_model_by_name(os.fspath(source))


def _locate_model(source: PathLike, *, with_class_list: bool) -> str:
    """Return an absolute path or a name on the hub. Downloads a named model's missing files."""
    model = _find_named_model(source)
    if model and model.weights:
        class_lists = (model.class_list, model.common_names) if with_class_list else ()
        with require_extra("encoders", "A pretrained model"):
            fetch_files(
                [model.weights, *filter(None, class_lists)],
                f'Try again, or pass the path of a copy of "{model.name}" instead of its name '
                f"(for a trained model, as {format_option('encoder')}).",
            )
        return str(model.weights.cache_path)
    if model and model.hub_name:
        return model.hub_name
    if os.path.exists(source):
        return os.path.abspath(source)
    if HUB_NAME_PATTERN.fullmatch(name := os.fspath(source)):
        return name
    raise EarmarkError(
        f'no encoder or classifier "{name}". Pass a path, a Hugging Face name, or one of '
        f"{_format_model_names()}."
    )


def _run_trial(runtime: EncoderRuntime, location: str, rate_hz: int | None) -> _Trial:
    """Run noise and a sweep through the model. Raise unless its embedding can be identified."""
    if not (rate_hz and MIN_ENCODER_RATE_HZ <= rate_hz <= MAX_ENCODER_RATE_HZ):
        rate_hz = registry.BIRDNET_3.rate_hz  # the only known layout with a variable input
    sample_count = runtime.window_samples or round(DEFAULT_WINDOW_S * rate_hz)
    noise = np.random.default_rng(0).uniform(-1, 1, sample_count)
    sweep = np.sin(np.arange(sample_count) ** 2 / sample_count) + noise / 100
    with wrap_load_errors(location, "encoder"):
        outputs = [runtime.run(signal.astype(np.float32) / 4) for signal in (noise, sweep)]
    embeddings = np.array([embedding for embedding, _ in outputs])
    if runtime.is_embedding_ambiguous or np.array_equal(*embeddings):
        raise EarmarkError(
            f'cannot identify the embedding of "{location}", whose outputs are: '
            f'{", ".join(runtime.output_names)}. Export it with an output named "embedding" '
            "that depends on the audio."
        )
    scores = [runtime.compute_scores(features, slice(None)) for _, features in outputs]
    return _Trial(embeddings, np.array(scores))


def _check_window(source: PathLike, rate_hz: int, window_samples: int) -> None:
    window_s = window_samples / rate_hz
    if not (
        MIN_ENCODER_RATE_HZ <= rate_hz <= MAX_ENCODER_RATE_HZ
        and MIN_WINDOW_S <= window_s <= MAX_WINDOW_S
    ):
        raise EarmarkError(
            f'at {rate_hz} Hz, "{source}" has a window of {window_s:g} s. The limits are '
            f"{MIN_WINDOW_S} to {MAX_WINDOW_S} s, and {MIN_ENCODER_RATE_HZ} Hz to 1 MHz."
        )


def _find_classes(model: PretrainedModel | None, path: Path, class_count: int) -> ClassList:
    """Return the downloaded class list of `model`, or else one beside `path`."""
    if not (model and model.class_list):
        return find_class_list(path, class_count) if class_count else ClassList()
    classes = read_class_list(model.class_list.cache_path)
    classes.check_length(class_count, model.class_list.filename)
    if model.common_names:
        return classes.with_names_from(read_class_list(model.common_names.cache_path))
    return classes


def _format_model_names() -> str:
    return ", ".join(model.name for model in registry.list_pretrained_models())
