"""Resumable detection on many recordings, into a results directory."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from earmark.audio.fingerprint import StreamFingerprinter
from earmark.core.events import Detection, Threshold, resolve_thresholds
from earmark.core.recording import AudioStream, Recording
from earmark.core.scores import Scores
from earmark.exporters.api import add_export_options, check_inconsistent_option, update_outputs
from earmark.exporters.formats import resolve_formats
from earmark.exporters.frame_scores import get_scores_name, has_scores, tee_scores
from earmark.exporters.staging import StagedFile, publish_files, remove_files, stage_file
from earmark.inference.protocol import Detector
from earmark.inference.resume import find_pending_recordings
from earmark.inference.runs import Analysis, describe_recording, open_run, store_analyses
from earmark.io.filenames import RESULTS_DATABASE_FILENAME
from earmark.parallel.executor import map_recordings
from earmark.parallel.tasks import TaskOutcome
from earmark.storage.aggregates import Tally
from earmark.storage.answer_matching import check_answers_importable, import_answers, relink_answers
from earmark.storage.export_log import ExportLog
from earmark.storage.records import RecordingResult
from earmark.storage.results import ResultsDatabase
from earmark.storage.run import RunSettings
from earmark.utils.errors import EarmarkError
from earmark.utils.text import format_truncated_list
from earmark.utils.threads import Mapper, resolve_job_count

logger = logging.getLogger("earmark")


@dataclass(frozen=True)
class _DetectionTask:
    """Analyses one recording, possibly in another process or on a cluster worker."""

    detector: Detector  # with threshold 0, so that any threshold can be applied later
    directory: Path  # absolute
    write_scores: bool
    store_embeddings: bool

    def __call__(
        self, recording: Recording, stream: AudioStream, mapper: Mapper
    ) -> Analysis[StagedFile | None]:
        fingerprinter = StreamFingerprinter(recording, stream)
        detection, scores_file = self._detect_events(
            self.detector.iter_scores(stream, mapper), recording
        )
        result = replace(
            describe_recording(recording, stream, fingerprinter),
            duration_s=detection.duration_s,
            scores_bytes=scores_file.temp_path.stat().st_size if scores_file else 0,
            probabilities=np.array(list(detection.probabilities.values())),
        )
        candidates = detection.events
        if not self.store_embeddings:
            candidates = [replace(event, embedding=None) for event in candidates]
        return Analysis(result, candidates, scores_file)

    def _detect_events(
        self, blocks: Iterable[Scores], recording: Recording
    ) -> tuple[Detection, StagedFile | None]:
        """Return the detection, and the table of frame scores if one is requested."""
        if not self.write_scores:
            return self.detector.detect_from_scores(blocks), None
        if not (self.directory / RESULTS_DATABASE_FILENAME).exists():
            raise EarmarkError(
                f'the workers cannot access "{self.directory}" to write frame scores. '
                "Choose an output directory on a shared file system."
            )
        scores_file, detection = stage_file(
            self.directory,
            get_scores_name(recording.name),
            lambda file: self.detector.detect_from_scores(tee_scores(blocks, file)),
        )
        return detection, scores_file


def detect_recordings(
    detector: Detector,
    recordings: Sequence[Recording],
    directory: Path,
    *,
    scores: bool = False,
    formats: str | Iterable[str] = (),
    threshold: Threshold | None = None,
    inconsistent: bool = False,
    reviewed: Sequence[Path] = (),
    jobs: int | None = None,
    cluster: str | None = None,
    allow_processes: bool = False,
    fingerprint: str | None = None,
    store_embeddings: bool = True,
    mark_finished: bool = True,
    label_warnings: Mapping[str, str] | None = None,
    check_audio: Callable[[Sequence[Recording]], str] | None = None,
) -> Tally:
    """Analyse the `recordings` without an up-to-date result in `directory`, and export all results.

    The options from `scores` to `cluster` are those of `Model.detect_all`.

    Args:
        allow_processes: Whether each core can have a copy of `detector` in a separate process.
        fingerprint: Replaces `detector.fingerprint`, so that several models, such as those of
            cross-validation folds, can share `directory`.
        store_embeddings: If false, unknown events are not clustered. The embeddings of different
            models are not comparable.
        mark_finished: False if further calls will add recordings to the same run.
        label_warnings: Stored with the results, by label.
        check_audio: Returns a warning about `recordings`, or an empty string. The
            results keep an earlier call's warning until another replaces it.
    """
    formats, jobs = resolve_formats(formats), resolve_job_count(jobs)
    overrides = {} if threshold is None else resolve_thresholds(threshold, detector.labels)
    requested_run = RunSettings(
        model_fingerprint=fingerprint or detector.fingerprint,
        channel=recordings[0].channel,
        labels=detector.labels,
        bands_hz=detector.bands_hz,
        model_thresholds=detector.postprocessing.thresholds,
        threshold_overrides=overrides,
        time_expansion=recordings[0].time_expansion,
        parents=detector.parents,
        links=detector.links,
    )
    check_inconsistent_option(detector.parents, inconsistent)
    check_answers_importable(reviewed, requested_run.channel)
    with open_run(directory, requested_run) as results:
        run = add_export_options(results.run, formats, inconsistent)
        run = replace(
            run,
            write_scores=run.write_scores or bool(scores),
            timestamp_format=recordings[0].timestamp_format or run.timestamp_format,
            finished=False,
            label_warnings=label_warnings or {},
        )

        def has_requested_scores(stored: RecordingResult) -> bool:
            return not run.write_scores or has_scores(directory, stored.name, stored.scores_bytes)

        pending = find_pending_recordings(results, run, recordings, has_requested_scores)
        run = _update_thresholds(run, requested_run.model_thresholds, overrides)
        if pending and check_audio:
            run = replace(run, audio_warning=check_audio(recordings) or run.audio_warning)
        if run.audio_warning:
            logger.warning("%s", run.audio_warning)
        results.save_run(run)
        relink_answers(results, warn=False)

        task = _DetectionTask(
            detector.with_threshold(0), directory.absolute(), run.write_scores, store_embeddings
        )
        batches = map_recordings(
            task, pending, "Detecting", jobs, cluster, allow_processes=allow_processes
        )
        analyzed_count = store_analyses(results, batches, partial(_publish_scores, results))

        relink_answers(results)
        import_answers(results, reviewed)
        tally = update_outputs(results, analyzed_count)
        # Set last, because a review relies on the aggregates of a finished run.
        results.save_run(replace(results.run, finished=mark_finished))
        return tally


def _update_thresholds(
    run: RunSettings, model_thresholds: tuple[float, ...], overrides: Mapping[str, float]
) -> RunSettings:
    """Return `run` with `model_thresholds`, and with `overrides` added to its earlier ones."""
    updated_run = replace(
        run,
        model_thresholds=model_thresholds,
        threshold_overrides={**run.threshold_overrides, **overrides},
    )
    retained = [
        f"{label}={value:g}"
        for label, value, model_value in zip(
            run.labels, updated_run.thresholds, model_thresholds, strict=True
        )
        if value != model_value and label not in overrides
    ]
    if retained:
        logger.warning("the stored thresholds still apply: %s", format_truncated_list(retained))
    if updated_run.thresholds != run.thresholds:
        logger.warning("the thresholds have changed; the new ones also apply to earlier results")
    return updated_run


def _publish_scores(
    results: ResultsDatabase, outcomes: Sequence[TaskOutcome[Analysis[StagedFile | None]]]
) -> None:
    """Rename the tables of frame scores, and delete those of skipped recordings."""
    if results.run.write_scores:
        log = ExportLog(results)
        scores_files = (outcome.result.output for outcome in outcomes if outcome.result)
        publish_files(log, list(filter(None, scores_files)))
        skipped = (outcome.recording for outcome in outcomes if not outcome.result)
        remove_files(log, [get_scores_name(recording.name) for recording in skipped])
