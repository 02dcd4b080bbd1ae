"""The OOV detectors of the paper's figure 2, and the file format of a trained one."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NotRequired, Self, TypedDict

import numpy as np

from earmark.io.archive import decode_array, encode_arrays, read_archive, write_archive
from earmark.utils.arrays import sigmoid
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.types import BoolArray, FloatArray, IntArray
from earmark.words.acoustic_model import AcousticModel
from earmark.words.recognizer import RecognizedWord

UNTRAINED_MIDPOINT = 3.0  # the KL divergence plus log ratio, in nats, that scores 0.5
HIDDEN_UNIT_COUNT, L2_PENALTY, MAX_ITERATION_COUNT = 16, 30.0, 60
POSTERIOR_FEATURE_DIVISOR = 4  # so that, with few examples, the fusion relies on the measures
MIN_CLASS_EXAMPLE_COUNT = 10


class _AcousticModelSchema(TypedDict):
    name: str
    digest: str


class _DetectorSchema(TypedDict):
    """Version 2 of `detector.json`. The weights are in four `.npy` members."""

    tokens: list[str]
    acoustic_model: NotRequired[_AcousticModelSchema]  # absent in version 1


@dataclass(frozen=True, eq=False)
class OovNetwork:
    """An MLP with one hidden ReLU layer, from a word's features to its OOV probability."""

    hidden_weights: FloatArray
    hidden_bias: FloatArray
    output_weights: FloatArray
    output_bias: FloatArray

    @classmethod
    def fit(cls, features: FloatArray, is_oov: BoolArray) -> Self:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPClassifier

        classifier = MLPClassifier(
            [HIDDEN_UNIT_COUNT],
            solver="lbfgs",
            alpha=L2_PENALTY,
            max_iter=MAX_ITERATION_COUNT,
            random_state=0,
        )
        mean = features.mean(axis=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            classifier.fit(features - mean, is_oov)
        hidden_weights, output_weights = classifier.coefs_
        hidden_bias, output_bias = classifier.intercepts_
        hidden_bias = hidden_bias - mean @ hidden_weights  # folds the centering into the layer
        return cls(hidden_weights, hidden_bias, output_weights[:, 0], output_bias)

    def compute_probabilities(self, features: FloatArray) -> FloatArray:
        hidden = (features @ self.hidden_weights + self.hidden_bias).clip(min=0)
        return sigmoid(hidden @ self.output_weights + self.output_bias)


def compute_untrained_scores(words: Sequence[RecognizedWord]) -> FloatArray:
    """Return the KL divergence plus the log ratio, mapped to the range from 0 to 1."""
    totals: FloatArray = np.array([word.kl_divergence + word.log_ratio for word in words])
    totals = totals.clip(min=0)
    return totals / (totals + UNTRAINED_MIDPOINT)


def stack_posterior_features(words: Sequence[RecognizedWord]) -> FloatArray:
    """Return the inputs of the detector "network"."""
    return np.array([word.posterior_features for word in words])


def stack_fusion_features(words: Sequence[RecognizedWord]) -> FloatArray:
    """Return the inputs of the detector "fusion". Their layout is part of the file format."""
    measures = np.array(
        [(w.cmax, w.kl_divergence, w.log_ratio, w.kl_divergence + w.log_ratio) for w in words]
    )
    posterior_features = stack_posterior_features(words) / POSTERIOR_FEATURE_DIVISOR
    return np.hstack([posterior_features, np.log1p(measures.clip(min=0))])


def has_enough_examples(is_oov: BoolArray) -> bool:
    return bool(min(is_oov.sum(), (~is_oov).sum()) >= MIN_CLASS_EXAMPLE_COUNT)


def predict_out_of_fold(
    features: FloatArray, is_oov: BoolArray, folds: IntArray
) -> FloatArray | None:
    """Return each word's cross-validated score, or None if a training set has too few examples."""
    scores = np.empty(len(features))
    for fold in np.unique(folds):
        is_test = folds == fold
        if not has_enough_examples(is_oov[~is_test]):
            return None
        network = OovNetwork.fit(features[~is_test], is_oov[~is_test])
        scores[is_test] = network.compute_probabilities(features[is_test])
    return scores


def save_detector(path: Path, network: OovNetwork, model: AcousticModel) -> None:
    metadata: _DetectorSchema = {
        "tokens": list(model.alphabet.tokens),
        "acoustic_model": {"name": model.name, "digest": model.digest},
    }
    arrays = {
        "hidden_weights": network.hidden_weights,
        "hidden_bias": network.hidden_bias,
        "output_weights": network.output_weights,
        "output_bias": network.output_bias,
    }
    write_archive(path, "detector", metadata, encode_arrays("fusion", arrays))


def load_detector(path: Path, model: AcousticModel) -> OovNetwork:
    """Read a detector file. Raise if it was trained with another acoustic `model`."""
    with read_archive(path, "detector", _DetectorSchema) as (metadata, members):
        expected = metadata.get("acoustic_model")
        if expected and expected["digest"] != model.digest:
            raise EarmarkError(
                f'"{path}" was trained with the acoustic model "{expected["name"]}" (SHA-256 '
                f'{expected["digest"][:12]}), not with "{model.name}" ({model.digest[:12]}). '
                f"Pass that model as {format_option('model')}, or train a new detector."
            )
        if tuple(metadata["tokens"]) != model.alphabet.tokens:
            raise EarmarkError(f'"{path}" was trained on an acoustic model with other tokens')
        return OovNetwork(
            hidden_weights=decode_array(members, "fusion", "hidden_weights"),
            hidden_bias=decode_array(members, "fusion", "hidden_bias"),
            output_weights=decode_array(members, "fusion", "output_weights"),
            output_bias=decode_array(members, "fusion", "output_bias"),
        )
