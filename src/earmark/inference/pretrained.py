"""The public `load_pretrained`."""

from collections import Counter

from earmark.core.bands import FrequencyBand
from earmark.core.class_list import ClassList
from earmark.features.encoders import load_encoder
from earmark.features.mel import FrontEnd
from earmark.incongruence.context import Context
from earmark.inference.model import Model
from earmark.inference.postprocessing import Calibration, PostprocessingConfig
from earmark.inference.provenance import Teacher
from earmark.inference.report import LabelReport
from earmark.inference.scorers.pretrained.scorer import PretrainedScorer
from earmark.inference.scorers.pretrained.windows import WindowClassifier
from earmark.io.label_lists import LabelsInput, read_label_list
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.text import casefold_label, normalize_label
from earmark.utils.types import PathLike

MAX_DEFAULT_LABEL_COUNT = 1000  # a classifier with more classes requires `labels`
# A multi-label classifier understates the probability of distant and overlapping sounds. A softmax
# does not, since it always chooses a class.
MULTI_LABEL_LOGIT_OFFSET = 2.0
SOFTMAX_WARNING = "the classifier always chooses a class, also for sounds that it does not know"
DEFAULT_THRESHOLD = 0.3
MIN_CANDIDATE_LOGIT = -2.0  # a confidence of 0.12
MAX_GAP_FRAMES = 8

FRAMES_PER_S, BAND_COUNT = 50, 64
MAX_AUDIBLE_RATE_HZ = 48_000  # a classifier with a higher rate is for ultrasound
MAX_AUDIBLE_HZ = 15_000


def load_pretrained(
    classifier: PathLike,
    labels: LabelsInput | None = None,
    *,
    class_list: PathLike | None = None,
    encoder_rate_hz: int | None = None,
) -> Model:
    """Create a model from a pretrained classifier, without training.

    Args:
        classifier: A name from `list_pretrained_models`, a Hugging Face name or directory, or the
            path of an .onnx or .tflite file.
        labels: The classes to detect, by scientific or common name: a list, comma-separated text,
            a table's path, or a mapping from label to synonyms. The model keeps their spelling.
            By default all classes, if there are at most 1,000.
        class_list: The file that names the classifier's outputs. By default, the one beside it.
        encoder_rate_hz: The classifier's sample rate, if earmark cannot determine it.

    Returns:
        The model. Its `teacher` has the classifier's identity and licence.
    """
    synonyms_by_label = None if labels is None else read_label_list(labels)
    encoder = load_encoder(classifier, encoder_rate_hz, class_list)
    if synonyms_by_label:
        encoder = encoder.with_labels(synonyms_by_label)
    class_indices = _select_classes(encoder.name, encoder.require_classes(), synonyms_by_label)
    model_labels = tuple(class_indices)
    label_count = len(model_labels)
    front_end = _create_front_end(encoder.rate_hz)
    # A classifier does not tell its classes' frequencies, so each label has the whole range.
    band = FrequencyBand(*map(round, front_end.edges_hz[[1, BAND_COUNT // 2, -1]].tolist()))
    is_softmax = encoder.processing.is_softmax
    logit_offset = 0.0 if is_softmax else MULTI_LABEL_LOGIT_OFFSET
    # A zero-shot model has extra classes for background sounds.
    warning = SOFTMAX_WARNING if is_softmax and not encoder.prompts else ""
    identity = Calibration(1.0, (0.0,) * label_count)
    return Model(
        labels=model_labels,
        bands_hz=(band,) * label_count,
        scorer=PretrainedScorer(
            front_end, WindowClassifier(encoder, tuple(class_indices.values()), logit_offset)
        ),
        postprocessing=PostprocessingConfig(
            smoothing_frames=1,
            max_gap_frames=MAX_GAP_FRAMES,
            event_calibration=identity,
            recording_calibration=identity,
            thresholds=(DEFAULT_THRESHOLD,) * label_count,
            use_max_pooling=True,
            activity_logit=MIN_CANDIDATE_LOGIT,
        ),
        report=tuple(LabelReport(label, 0, 0, None, warning) for label in model_labels),
        context=Context({}),
        teacher=Teacher(encoder.name, encoder.digest, encoder.licence or "", model_labels),
    )


def _select_classes(
    classifier_name: str, classes: ClassList, synonyms_by_label: dict[str, list[str]] | None
) -> dict[str, int]:
    """Return each label's class index. Without labels, each class is named as in `classes`."""
    if synonyms_by_label is None:
        if len(classes) > MAX_DEFAULT_LABEL_COUNT:
            raise EarmarkError(
                f'"{classifier_name}" has {len(classes):,} classes. Pass those that can occur in '
                f"your recordings as {format_option('labels')}, such as "
                f'"{classes.get_name(0)},{classes.get_name(1)}".'
            )
        return _name_classes(classes)
    class_indices = classes.match_labels(synonyms_by_label)
    if unmatched := [label for label in synonyms_by_label if label not in class_indices]:
        raise EarmarkError(
            f'"{classifier_name}" has no class for {classes.describe_unmatched(unmatched)}. '
            f"Correct {format_option('labels')}, or remove these labels."
        )
    return class_indices


def _name_classes(classes: ClassList) -> dict[str, int]:
    """Return each class's index by its display name, numbered if several classes share it."""
    names = [normalize_label(classes.get_name(index)) for index in range(len(classes))]
    counts = Counter(map(casefold_label, names))
    return {
        name if counts[casefold_label(name)] == 1 else f"{name} ({index + 1})": index
        for index, name in enumerate(names)
    }


def _create_front_end(rate_hz: int) -> FrontEnd:
    high_hz = rate_hz // 2
    if rate_hz <= MAX_AUDIBLE_RATE_HZ:
        high_hz = min(high_hz, MAX_AUDIBLE_HZ)
    return FrontEnd(0, high_hz, FRAMES_PER_S, 2 / FRAMES_PER_S, BAND_COUNT)
