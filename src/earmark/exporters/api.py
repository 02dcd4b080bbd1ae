"""`earmark.export`: regenerates the exports of a results directory from its databases."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from earmark.core.events import Threshold, resolve_thresholds
from earmark.exporters import answer_recovery
from earmark.exporters.clusters import update_clusters
from earmark.exporters.formats import resolve_formats
from earmark.exporters.publishing import publish_exports
from earmark.storage.aggregates import Tally, compute_aggregates
from earmark.storage.answer_matching import relink_answers
from earmark.storage.results import ResultsDatabase, open_results
from earmark.storage.run import RunSettings
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.types import PathLike


def export(
    out: PathLike,
    *,
    threshold: Threshold | None = None,
    formats: str | Iterable[str] = (),
    inconsistent: bool = False,
    restore_answers: bool = False,
) -> Tally:
    """Rewrite the tables of a results directory, at other thresholds or in more formats.

    This reads no audio. The options are stored and also apply to later exports. If the export
    fails, the stored options and all tables stay as they were.

    Args:
        out: The results directory.
        threshold: The minimum confidence of an event: one value for all labels, or a mapping by
            label in which the key None is the default.
        formats: Formats to add to TSV: "csv", "parquet", "raven" or "audacity".
        inconsistent: Also list the events that the detector of their parent class rejects.
        restore_answers: First restore lost answers from checked/answers.tsv.

    Returns:
        The directory's totals.
    """
    with open_results(Path(out), writable=True) as results:
        check_inconsistent_option(results.run.parents, inconsistent)
        run = add_export_options(results.run, formats, inconsistent)
        if threshold is not None:
            overrides = {**run.threshold_overrides, **resolve_thresholds(threshold, run.labels)}
            run = replace(run, threshold_overrides=overrides)
        results.warn_if_unfinished()
        if restore_answers:
            answer_recovery.restore_answers(results)
        relink_answers(results)
        results.stage_run(run)
        return update_outputs(results)


def add_export_options(
    run: RunSettings, formats: str | Iterable[str], inconsistent: bool
) -> RunSettings:
    """Return `run` with `formats` and `inconsistent` added to its export options."""
    return replace(
        run,
        formats=resolve_formats(run.formats, formats),
        write_inconsistent=run.write_inconsistent or bool(inconsistent),
    )


def update_outputs(results: ResultsDatabase, new_recording_count: int = 0) -> Tally:
    """Regenerate the clusters, exports and aggregates from the candidates."""
    update_clusters(results)
    return rewrite_tables(results, new_recording_count)


def rewrite_tables(results: ResultsDatabase, new_recording_count: int = 0) -> Tally:
    """Regenerate the exports and aggregates with the current answers, and keep the clusters."""
    # Computed first, so that an answer during the export marks the tables stale.
    aggregates = compute_aggregates(results, new_recording_count)
    publish_exports(results, aggregates)
    return aggregates.tally


def check_inconsistent_option(parents: Mapping[str, Sequence[str]], inconsistent: bool) -> None:
    """Raise if `inconsistent` is requested although none of `parents` has subclasses."""
    if inconsistent and not any(parents.values()):
        raise EarmarkError(
            f"{format_option('inconsistent')} requires a model with subclasses. "
            f"Train it with {format_option('hierarchy')} or {format_option('parent')}."
        )
