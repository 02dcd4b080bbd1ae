"""Builds a model from a training method's result, with its report and diagnostics."""

from earmark.incongruence.context import Context
from earmark.inference.audio_profile import (
    build_audio_profile,
)
from earmark.inference.model import Model
from earmark.inference.report import ValidationReport
from earmark.training import diagnostics
from earmark.training.background import estimate_prevalence_ratio, scale_odds, score_background
from earmark.training.config import ExecutorConfig
from earmark.training.dataset import TrainingDataset
from earmark.training.result import TrainingResult
from earmark.training.validation_report import (
    build_label_reports,
    describe_field_risk,
    describe_split,
    get_validation_audio,
)
from earmark.utils.threads import create_thread_mapper


def build_model(
    dataset: TrainingDataset, result: TrainingResult, executor: ExecutorConfig
) -> Model:
    """Return the model of `result`, which was trained on `dataset`."""
    diagnostics.warn_about_low_sample_rates(dataset, result)
    is_fully_tagged = [
        dataset.is_fully_tagged(dataset.bags[recording]) for recording in result.recordings
    ]
    context = Context({})
    if any(is_fully_tagged):
        context = Context.learn(result.tag_matrix[is_fully_tagged], dataset.labels)
    background = None
    if dataset.background and not result.teacher:
        with create_thread_mapper(executor.jobs) as mapper:
            background = score_background(dataset.background, result, mapper)
    tagged_excerpts, field_excerpts = result.excerpts.tagged, result.excerpts.background
    tagged_profile = build_audio_profile(tagged_excerpts)
    difference = tagged_profile.describe_difference(field_excerpts) if tagged_profile else ""
    prevalence_ratio = 1.0
    if background and difference:  # otherwise the validation set represents the background
        prevalence_ratio = estimate_prevalence_ratio(
            background, get_validation_audio(result), result.postprocessing.event_calibration
        )
    unknown_labels = result.open_set.unknown_labels if result.open_set else ()
    return Model(
        labels=(*dataset.labels, *unknown_labels),
        bands_hz=result.bands,
        scorer=result.scorer,
        postprocessing=scale_odds(result.postprocessing, prevalence_ratio, len(dataset.labels)),
        report=build_label_reports(dataset, result, background),
        validation=ValidationReport(
            split=describe_split(dataset, result),
            warning=describe_field_risk(result, bool(background), difference),
            prevalence_ratio=prevalence_ratio,
        ),
        audio_profile=build_audio_profile(tagged_excerpts, field_excerpts),
        context=context,
        links=dataset.taxonomy.hierarchy.links,
        open_set=result.open_set,
        doubts=diagnostics.find_doubtful_tags(dataset, result),
    )
