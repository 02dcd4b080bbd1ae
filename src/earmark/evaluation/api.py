"""`earmark.evaluate`: joins results directories to their ground truth, and reports the metrics."""

import logging
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from earmark.audio.fingerprint import match_digests
from earmark.core.annotations import Bag
from earmark.core.recording import Recording
from earmark.datasets.loading import load_weak_labels, warn_about_untagged_recordings
from earmark.datasets.sites import SitesInput
from earmark.datasets.splits import assign_groups
from earmark.datasets.strong_labels import (
    EventsByRecording,
    TimesInput,
    attach_strong_labels,
    load_strong_labels,
)
from earmark.datasets.tags import collect_tags, resolve_label_names
from earmark.evaluation.bootstrap import (
    MetricSamples,
    estimate_metrics,
    resample_metrics,
    subtract_samples,
)
from earmark.evaluation.evaluator import Evaluator
from earmark.evaluation.ground_truth import GroundTruthResolver
from earmark.evaluation.report import Evaluation, MetricTable
from earmark.evaluation.run import EvaluatedRun
from earmark.exporters.frame_scores import has_scores
from earmark.io.label_lists import LabelsInput, read_label_list
from earmark.metrics.ranking import WeightedRanking
from earmark.storage.records import RecordingResult
from earmark.storage.results import ResultsDatabase, open_results
from earmark.storage.run import RunSettings
from earmark.utils.errors import EarmarkError, check_choices, check_range, format_option
from earmark.utils.text import casefold_label, format_truncated_list
from earmark.utils.types import FloatArray, IntArray, PathLike

logger = logging.getLogger("earmark")

MAX_DURATION_DIFFERENCE_S = 0.25  # between two encodings of the same recording
MIN_BOOTSTRAP_GROUP_COUNT = 4

_RecordingsByName = dict[str, RecordingResult]


def evaluate(
    out: PathLike,
    tags: PathLike | Mapping[str, Iterable[str]] | None = None,
    times: TimesInput | None = None,
    *,
    against: PathLike | None = None,
    group: SitesInput | None = None,
    incomplete: bool = False,
    unlisted: Literal["empty", "skip"] | None = None,
    novel: LabelsInput | None = None,
    segment_s: float = 1.0,
    resamples: int = 1000,
    seed: int = 0,
    file_column: str | None = None,
    tag_column: str | Sequence[str] | None = None,
    ignore_column: str | Sequence[str] | None = None,
    tag_separator: str | None = None,
    label_column: str | None = None,
) -> Evaluation:
    """Compute per-label and overall metrics, with 95% bootstrap confidence intervals.

    Args:
        out: The results directory.
        tags: The ground-truth weak labels: a table's path, or a mapping from file name to tags.
            By default, the labels in `times`.
        times: The ground-truth strong labels: a table, a directory of tables, or a mapping from
            file name to events.
        against: Another results directory, compared on the same recordings and resamples.
        group: The unit of resampling: a column of `tags`, "site", "day", or a table of sites.
        incomplete: A missing tag or event means "not known", not "absent".
        unlisted: What holds for a recording that no table lists: it is "empty", or to "skip". By
            default it is empty only if `tags` is None and `times` has a format that cannot list
            it, such as a multi-file Raven table.
        novel: The ground-truth labels outside the model's hierarchy that it should report as
            unknown, in any form of `earmark.train`'s `labels`. By default all of them, unless
            the hierarchy already marks a ground-truth label as novel.
        segment_s: The segment length of `segment_auc`, in seconds.
        resamples: The number of bootstrap resamples; 0 for no intervals.
        seed: The random seed of the bootstrap.
        file_column, tag_column, ignore_column, tag_separator, label_column: How the tables are
            read, as in `earmark.train`.

    Returns:
        The metrics. `Evaluation.save` writes them as JSON and HTML.
    """
    if tags is None and times is None:
        raise EarmarkError(
            f"no ground truth: specify {format_option('tags')}, {format_option('times')} or both"
        )
    check_choices([unlisted] if unlisted else [], ("empty", "skip"), "value of unlisted")
    check_range("resamples", resamples, 0, 100_000)
    check_range("segment_s", segment_s, 0.01, 3600)
    check_range("seed", seed, 0, 2**63 - 1)
    with ExitStack() as stack:
        directories = [out] if against is None else [out, against]
        databases = [stack.enter_context(open_results(Path(path))) for path in directories]
        recordings_by_run = _find_common_recordings(databases)
        channel = databases[0].run.channel
        recordings = {
            Recording(r.name, r.path, channel=channel): r for r in recordings_by_run[0].values()
        }
        bags = (
            load_weak_labels(
                [*recordings],
                tags,
                file_column,
                tag_column,
                ignore_column,
                tag_separator,
                incomplete,
            )
            if tags is not None
            else []
        )
        if times is not None:
            covered = recordings if tags is None else [bag.recording for bag in bags]
            events = load_strong_labels(
                list(recordings),
                times,
                label_column,
                file_column=file_column,
                ignore_column=ignore_column,
                tag_separator=tag_separator,
                covered_recordings=() if unlisted == "skip" else covered,
                get_time_expansion=lambda recording: recordings[recording].time_expansion,
                get_duration_s=lambda recording: recordings[recording].duration_s,
            )
            bags = _add_strong_labels(bags, events)
        if unlisted == "empty":
            listed = {bag.recording for bag in bags}
            no_events = None if times is None else ()
            bags += [Bag(r, frozenset(), no_events) for r in recordings if r not in listed]
        warn_about_untagged_recordings(list(recordings), {bag.recording for bag in bags})
        if group:
            evaluated_results = [recordings[bag.recording] for bag in bags]
            groups = assign_groups(evaluated_results, group, tags, file_column, ignore_column)
        else:
            groups = np.arange(len(bags))
        labels = collect_tags(bags) | {event.label for bag in bags for event in bag.events or ()}
        resolver = _create_resolver([results.run for results in databases], labels, novel)
        evaluators = _build_evaluators(
            databases, recordings_by_run, bags, resolver, incomplete, segment_s
        )
        return _build_evaluation(evaluators, groups, resamples, np.random.default_rng(seed))


def _find_common_recordings(databases: Sequence[ResultsDatabase]) -> list[_RecordingsByName]:
    """Return each run's results for the recordings that all runs analysed."""
    for results in databases:
        results.warn_if_unfinished()
    runs = [{r.name: r for r in results.iter_analyzed_recordings()} for results in databases]
    for results, recordings in zip(databases, runs, strict=True):
        if not recordings:
            raise EarmarkError(f'"{results.directory}" has no recording that could be analysed')
    first_run, last_run = runs[0], runs[-1]
    if not (names := [name for name in first_run if name in last_run]):
        raise EarmarkError(
            f'"{databases[-1].directory}" has no recording in common with the other run'
        )
    for name in names:
        first_duration_s, last_duration_s = first_run[name].duration_s, last_run[name].duration_s
        if abs(first_duration_s - last_duration_s) > MAX_DURATION_DIFFERENCE_S:
            raise EarmarkError(
                f'the runs analysed different audio: "{name}" lasts {first_duration_s:g} s '
                f"in one, and {last_duration_s:g} s in the other"
            )
    changed_names = [
        name for name in names if not match_digests(first_run[name].digest, last_run[name].digest)
    ]
    _warn_about_names("files whose content differs between the runs", changed_names)
    _warn_about_names(
        "files skipped because only one run has them", sorted({*first_run} ^ {*last_run})
    )
    return [{name: recordings[name] for name in names} for recordings in runs]


def _warn_about_names(description: str, names: Sequence[str]) -> None:
    if names:
        logger.warning("%s (%d): %s", description, len(names), format_truncated_list(names))


def _add_strong_labels(bags: Sequence[Bag], events: EventsByRecording) -> list[Bag]:
    """Attach `events` to `bags`, and keep their tags as the recording-level ground truth."""
    given_tags = {bag.recording: bag.tags for bag in bags}
    return [
        replace(bag, tags=given_tags.get(bag.recording, bag.tags))
        for bag in attach_strong_labels(bags, events)
    ]


def _create_resolver(
    runs: Sequence[RunSettings], labels: Collection[str], novel: LabelsInput | None
) -> GroundTruthResolver:
    """Return a resolver for the ground truth's `labels`.

    If neither `novel` nor the hierarchy marks any of them as novel, all outside the hierarchy are.
    """
    if novel is not None:
        return GroundTruthResolver(runs, resolve_label_names(read_label_list(novel), labels))
    resolver = GroundTruthResolver(runs)
    if any(map(resolver.is_novel, labels)):
        return resolver
    return GroundTruthResolver(runs, filter(resolver.is_unclassified, labels))


def _build_evaluators(
    databases: Sequence[ResultsDatabase],
    recordings_by_run: Sequence[_RecordingsByName],
    bags: Sequence[Bag],
    resolver: GroundTruthResolver,
    incomplete: bool,
    segment_s: float,
) -> list[Evaluator]:
    has_hierarchy = all(results.run.parents for results in databases)
    labels = _find_common_labels(databases)
    _warn_about_unlearned_labels(bags, labels, resolver, has_hierarchy)
    bags = _include_empty_recordings([resolver.add_implied_tags(bag) for bag in bags])
    names = [bag.recording.name for bag in bags]
    timed_names = [bag.recording.name for bag in bags if bag.events is not None]
    runs = list(zip(databases, recordings_by_run, strict=True))
    has_frame_scores = all(
        has_scores(results.directory, name, recordings[name].scores_bytes)
        for results, recordings in runs
        for name in timed_names
    )
    return [
        Evaluator(
            EvaluatedRun(
                results,
                [recordings[name] for name in names],
                score_source="frames" if has_frame_scores else "candidates",
            ),
            bags,
            labels,
            resolver,
            incomplete=incomplete,
            segment_s=segment_s,
            open_set=has_hierarchy and not incomplete,
        )
        for results, recordings in runs
    ]


def _find_common_labels(databases: Sequence[ResultsDatabase]) -> list[str]:
    other_labels = set(map(casefold_label, databases[-1].run.known_labels))
    labels = [
        name for name in databases[0].run.known_labels if casefold_label(name) in other_labels
    ]
    if not labels:
        raise EarmarkError("the two runs have no label in common")
    return labels


def _warn_about_unlearned_labels(
    bags: Sequence[Bag], labels: Sequence[str], resolver: GroundTruthResolver, has_hierarchy: bool
) -> None:
    spellings = {casefold_label(tag): tag for bag in bags for tag in bag.tags}
    spellings |= {casefold_label(e.label): e.label for bag in bags for e in bag.events or ()}
    learned_keys = set(map(casefold_label, labels)) | resolver.parents
    unlearned_labels = sorted(spellings[key] for key in spellings.keys() - learned_keys)
    novel_labels = [
        label for label in unlearned_labels if has_hierarchy and resolver.is_novel(label)
    ]
    if novel_labels:
        logger.warning("labels not in the model, evaluated as unknown: %s", ", ".join(novel_labels))
    if skipped_labels := sorted({*unlearned_labels} - {*novel_labels}):
        hint = ""
        if has_hierarchy and any(map(resolver.is_unclassified, skipped_labels)):
            hint = f". Give those that should be reported as unknown in {format_option('novel')}."
        logger.warning(
            "labels not in the model, not evaluated: %s%s", ", ".join(skipped_labels), hint
        )


def _include_empty_recordings(bags: Sequence[Bag]) -> list[Bag]:
    """If most tagged recordings have strong labels, mark those without tags as having no events.

    Strong-label tables usually omit recordings without events. But if only a few recordings have
    strong labels, the false positives in all untagged recordings would dominate the metrics.
    """
    is_timed = [bag.events is not None for bag in bags if bag.tags]
    if 2 * sum(is_timed) <= len(is_timed):
        return list(bags)
    return [bag if bag.tags or bag.events else replace(bag, events=()) for bag in bags]


def _build_evaluation(
    evaluators: Sequence[Evaluator], groups: IntArray, resample_count: int, rng: np.random.Generator
) -> Evaluation:
    group_count = int(groups.max()) + 1
    if resample_count and group_count < MIN_BOOTSTRAP_GROUP_COUNT:
        logger.warning(
            "no confidence intervals: the bootstrap requires %d recordings or groups, not %d",
            MIN_BOOTSTRAP_GROUP_COUNT,
            group_count,
        )
        resample_count = 0
    samples = resample_metrics(evaluators, groups, resample_count, rng)
    evaluator = evaluators[0]
    table, against, difference = _build_table(evaluator, samples[0]), None, None
    if len(evaluators) > 1:
        against = _build_table(evaluators[1], samples[1])
        difference = estimate_metrics(subtract_samples(*samples), evaluator.labels)
    return Evaluation(
        labels=table.labels,
        overall=table.overall,
        roc=table.roc,
        segment_roc=table.segment_roc,
        unknown_roc=table.unknown_roc,
        run_names=[Path(os.path.abspath(e.run.results.directory)).name for e in evaluators],
        recording_count=len(evaluator.run.recordings),
        timed_recording_count=int(evaluator.is_timed_recording.sum()),
        hours=float(evaluator.run.analyzed_hours.sum()),
        group_count=group_count,
        resample_count=resample_count,
        score_source=evaluator.run.score_source if evaluator.segment_rankings else None,
        against=against,
        difference=difference,
    )


def _build_table(evaluator: Evaluator, samples: MetricSamples) -> MetricTable:
    def compute_curves(rankings: Sequence[WeightedRanking]) -> dict[str, FloatArray]:
        curves = zip(evaluator.labels, (r.compute_roc() for r in rankings), strict=False)
        return {label: curve for label, curve in curves if curve is not None}

    return replace(
        estimate_metrics(samples, evaluator.labels),
        roc=compute_curves(evaluator.recording_rankings),
        segment_roc=compute_curves(evaluator.segment_rankings),
        unknown_roc=evaluator.open_set.compute_roc_curves() if evaluator.open_set else {},
    )
