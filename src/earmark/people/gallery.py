"""The enrolled features of one modality, with their open-set classifier and its threshold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.preprocessing import StandardScaler

from earmark.incongruence.discriminative import (
    CosineMargins,
    MarginClassifier,
    OneClassMargins,
    PairwiseMargins,
)
from earmark.utils.types import FloatArray, IntArray

CLASSIFIERS: dict[str, type[MarginClassifier]] = {
    "cosine": CosineMargins,
    "pairwise": PairwiseMargins,
    "one-class": OneClassMargins,
}
THRESHOLD_FOLD_COUNT = 5
IMPOSTOR_QUANTILE = 0.99  # the fraction of impostors that the threshold aims to reject


class _StandardizedClassifier:
    def __init__(self, classifier: str, features: FloatArray, person_indices: IntArray) -> None:
        features = features.astype(float)
        self._scaler = StandardScaler().fit(features)
        self._classifier = CLASSIFIERS[classifier]()
        self._classifier.fit(self._scaler.transform(features), person_indices)

    def assign_people(self, features: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return each row's nearest person and raw margin."""
        return self._classifier.assign(self._scaler.transform(features))


@dataclass(frozen=True, eq=False)
class Gallery:
    """The enrolled observations of one modality.

    Attributes:
        classifier: A key of `CLASSIFIERS`.
        features: Shape (observations, features).
        person_indices: The person of each row; each person's rows are contiguous.
        threshold: The raw margin below which an observation is of an unknown person.
        impostor_std: The standard deviation of the impostors' raw margins.
    """

    classifier: str
    features: FloatArray
    person_indices: IntArray
    threshold: float
    impostor_std: float

    @cached_property
    def _fitted_classifier(self) -> _StandardizedClassifier:
        return _StandardizedClassifier(self.classifier, self.features, self.person_indices)

    def classify_features(self, features: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return each row's nearest person index and its margin, negative for an unknown person.

        The margins are normalized, so that they can be averaged across modalities.
        """
        person_indices, margins = self._fitted_classifier.assign_people(features)
        return person_indices, (margins - self.threshold) / self.impostor_std


def fit_gallery(classifier: str, features: FloatArray, person_indices: IntArray) -> Gallery:
    """Set the threshold by cross-validation, in which held-out people serve as impostors.

    Genuine margins from a single session are optimistic, and impostor margins are not. So the
    threshold is `IMPOSTOR_QUANTILE` of the impostor margins, but at most halfway between the
    impostor and genuine medians.
    """
    _, first_rows, ranks, counts = np.unique(
        person_indices, return_index=True, return_inverse=True, return_counts=True
    )
    positions = np.arange(len(person_indices)) - first_rows[ranks]
    row_folds = positions * THRESHOLD_FOLD_COUNT // counts[ranks]
    genuine_margins, impostor_margins = [], []
    for fold in range(THRESHOLD_FOLD_COUNT):
        is_impostor = ranks % min(len(counts), THRESHOLD_FOLD_COUNT) == fold % len(counts)
        is_train = ~is_impostor & (row_folds != fold)
        model = _StandardizedClassifier(classifier, features[is_train], person_indices[is_train])
        _, margins = model.assign_people(features)
        genuine_margins += margins[~is_impostor & ~is_train].tolist()
        impostor_margins += margins[is_impostor].tolist()
    midpoint = (np.median(genuine_margins) + np.median(impostor_margins)) / 2
    threshold = float(min(np.quantile(impostor_margins, IMPOSTOR_QUANTILE), midpoint))
    impostor_std = float(np.std(impostor_margins)) + 1e-9
    return Gallery(classifier, features, person_indices, threshold, impostor_std)
