"""The model from which training continues: its checks, and its merge with the trained labels."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from earmark.features.front_end_selection import FREQUENCY_GRID_HZ
from earmark.incongruence.context import Context
from earmark.inference.audio_profile import merge_audio_profiles
from earmark.inference.model import Model, load
from earmark.inference.postprocessing import Calibration, PostprocessingConfig
from earmark.inference.provenance import Teacher
from earmark.inference.report import ValidationReport
from earmark.inference.scorers.encoder_fusion import EncoderFusionScorer
from earmark.inference.scorers.onnx import OnnxScorer
from earmark.training.dataset import TrainingDataset
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.text import casefold_label, format_truncated_list
from earmark.utils.types import BoolArray, IntArray, PathLike

logger = logging.getLogger("earmark")

MIN_COVERED_FRACTION = 0.5  # of a label's frequencies, on the mel scale; otherwise a warning


def load_initial_model(source: PathLike | Model) -> Model:
    """Return the model of `source`, or raise if training cannot continue from it."""
    model, option = source if isinstance(source, Model) else load(source), format_option("init")
    if model.open_set or isinstance(model.scorer, EncoderFusionScorer):
        component = "a hierarchy" if model.open_set else "an encoder"
        raise EarmarkError(
            f"{option} does not support a model with {component}, which needs the audio of all "
            f"labels. Train without {option}, on that model's recordings and the new ones."
        )
    if not isinstance(model.scorer, OnnxScorer):
        raise EarmarkError(
            f"{option} requires a model that was trained with the method net. Train without "
            f"{option}; a pretrained classifier can be given as {format_option('teacher')}."
        )
    return model


@dataclass(frozen=True, eq=False)
class InitialModel:
    """A result of `load_initial_model`, and the labels that are added to it or fine-tuned.

    Attributes:
        model: The initial model.
        trained_labels: The dataset's labels, in its order, but spelled as in `model`.
    """

    model: Model
    trained_labels: Sequence[str]

    @classmethod
    def from_dataset(cls, model: Model, dataset: TrainingDataset) -> Self:
        """Match the labels of `dataset` with those of `model`, and log the result."""
        if annotations := dataset.teacher_annotations:
            _check_same_teacher(model.teacher, annotations.describe_teacher(dataset.labels))
        spellings = {casefold_label(label): label for label in model.labels}
        trained_labels = [spellings.get(casefold_label(label), label) for label in dataset.labels]
        initial = cls(model, trained_labels)
        for action, labels in (
            ("add", set(trained_labels).difference(model.labels)),
            ("fine-tune", set(trained_labels).intersection(model.labels)),
            ("keep unchanged", initial.kept_labels),
        ):
            if labels:
                names = format_truncated_list(sorted(labels))
                logger.info("Labels to %s (%d): %s", action, len(labels), names)
        rejected_keys = {
            casefold_label(event.label)
            for bag in dataset.bags.values()
            for event in bag.negative_events
        }
        if labels := [n for n in initial.kept_labels if casefold_label(n) in rejected_keys]:
            logger.warning(
                "labels that stay unchanged despite rejected events, because they have no tag or "
                "confirmed event: %s",
                format_truncated_list(labels),
            )
        return initial

    @property
    def scorer(self) -> OnnxScorer:
        assert isinstance(self.model.scorer, OnnxScorer)
        return self.model.scorer

    @cached_property
    def kept_labels(self) -> list[str]:
        """The labels of `model` that are not trained."""
        return sorted(set(self.model.labels).difference(self.trained_labels))

    @cached_property
    def labels(self) -> list[str]:
        """The labels of the merged model."""
        return sorted([*self.kept_labels, *self.trained_labels])

    @property
    def trained_columns(self) -> IntArray:
        """The index in `labels` of each of `trained_labels`."""
        return np.searchsorted(self.labels, self.trained_labels)

    def merge_values[T](self, initial: Sequence[T], trained: Sequence[T]) -> tuple[T, ...]:
        """Return a value for each of `labels`, from the values of `model` and the trained ones."""
        values = dict(zip(self.model.labels, initial, strict=True))
        values.update(zip(self.trained_labels, trained, strict=True))
        return tuple(values[label] for label in self.labels)

    def check_frequencies(self, label_frequencies: BoolArray) -> None:
        """Raise if a trained label's sounds are outside the model's band, or warn if most are.

        `label_frequencies` has a mask on `FREQUENCY_GRID_HZ` for each of `trained_labels`.
        """
        front_end, grid_hz = self.scorer.front_end, FREQUENCY_GRID_HZ
        is_covered = (front_end.low_hz <= grid_hz) & (grid_hz <= front_end.high_hz)
        mel_widths = grid_hz / (grid_hz + front_end.knee_hz)
        for label, is_active in zip(self.trained_labels, label_frequencies, strict=True):
            covered_width = mel_widths[is_active & is_covered].sum()
            if covered_width >= MIN_COVERED_FRACTION * mel_widths[is_active].sum():
                continue
            problem = (
                f'"{label}" has sounds from {grid_hz[is_active].min():.0f} to '
                f"{grid_hz[is_active].max():.0f} Hz, but the model of {format_option('init')} "
                f"analyses only {front_end.low_hz:g} to {front_end.high_hz:g} Hz. Train a "
                f"separate model for it, without {format_option('init')}."
            )
            if not covered_width:
                raise EarmarkError(problem)
            logger.warning("%s", problem)

    def merge_model(self, trained: Model) -> Model:
        """Add the kept labels to `trained`, whose scorer already has an output for each."""
        model, spellings = self.model, dict(zip(trained.labels, self.trained_labels, strict=True))
        log_ratios = {label: dict(row) for label, row in model.context.log_ratios.items()}
        for label, row in trained.context.log_ratios.items():
            renamed_row = {spellings[other]: value for other, value in row.items()}
            log_ratios.setdefault(spellings[label], {}).update(renamed_row)
        teacher = model.teacher
        if trained.teacher:
            labels = {spellings[label] for label in trained.teacher.labels}
            labels.update(teacher.labels if teacher else ())
            teacher = replace(trained.teacher, labels=tuple(sorted(labels)))
        audio_profile = None  # that of only one training would make the other's audio unfamiliar
        if model.audio_profile and trained.audio_profile:
            audio_profile = merge_audio_profiles(model.audio_profile, trained.audio_profile)
        reports = [replace(row, label=spellings[row.label]) for row in trained.report]
        return replace(
            trained,
            labels=tuple(self.labels),
            bands_hz=self.merge_values(model.bands_hz, trained.bands_hz),
            postprocessing=self._merge_postprocessing(trained.postprocessing),
            report=self.merge_values(model.report, reports),
            context=Context(log_ratios),
            links=model.links,
            teacher=teacher,
            validation=trained.validation and self._merge_validation(trained.validation),
            audio_profile=audio_profile,
        )

    def _merge_postprocessing(self, trained: PostprocessingConfig) -> PostprocessingConfig:
        """Keep the initial slopes, which all labels share, and the events of `trained`."""

        def merge_calibrations(
            kept: Calibration, fitted: Calibration, anchors: Sequence[float]
        ) -> Calibration:
            """Give `fitted` the slope of `kept`, but keep the logits that it maps to `anchors`."""
            calibrated = np.log(anchors) - np.log1p(np.negative(anchors))
            offsets = calibrated - kept.slope * (calibrated - fitted.offsets) / fitted.slope
            return replace(kept, offsets=self.merge_values(kept.offsets, offsets.tolist()))

        initial = self.model.postprocessing
        return replace(
            initial,
            event_calibration=merge_calibrations(
                initial.event_calibration, trained.event_calibration, trained.thresholds
            ),
            recording_calibration=merge_calibrations(
                initial.recording_calibration, trained.recording_calibration, [0.5]
            ),
            thresholds=self.merge_values(initial.thresholds, trained.thresholds),
        )

    def _merge_validation(self, trained: ValidationReport) -> ValidationReport:
        sentences, warning = [trained.split], trained.warning
        if len(self.kept_labels) < len(self.model.labels):
            sentences.append(
                "A fine-tuned label's figures are too high if the initial model was trained on "
                "the held-out recordings."
            )
        if self.kept_labels:
            names = format_truncated_list(self.kept_labels)
            sentences.append(f"Rows from the initial model ({len(self.kept_labels)}): {names}")
            if self.model.validation:
                warning = warning or self.model.validation.warning
        return replace(trained, split=" ".join(filter(None, sentences)), warning=warning)


def _check_same_teacher(initial: Teacher | None, trained: Teacher) -> None:
    if initial and initial.digest != trained.digest:
        raise EarmarkError(
            f'the model of {format_option("init")} has the teacher "{initial.name}", and a model '
            f'records only one teacher and licence. Use that teacher instead of "{trained.name}", '
            f"or omit {format_option('teacher')}."
        )
