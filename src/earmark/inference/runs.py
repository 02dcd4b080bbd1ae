"""The steps that all resumable runs into a results directory share."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from earmark.audio.fingerprint import StreamFingerprinter
from earmark.core.events import Event
from earmark.core.recording import AudioStream, Recording
from earmark.exporters.answer_recovery import check_answers_not_lost
from earmark.exporters.publishing import check_no_orphaned_exports
from earmark.parallel.tasks import TaskOutcome
from earmark.storage.records import RecordingResult
from earmark.storage.results import ResultsDatabase, open_results
from earmark.storage.run import RunSettings
from earmark.utils.errors import EarmarkError, format_option


@dataclass(frozen=True)
class Analysis[Output]:
    """A task's result for one recording. `output` is stored outside the results database."""

    recording: RecordingResult
    candidates: Sequence[Event]
    output: Output


@contextmanager
def open_run(directory: Path, requested_run: RunSettings) -> Iterator[ResultsDatabase]:
    """Lock and open `directory`. Raise unless it is unused or has an earlier part of this run."""
    check_no_orphaned_exports(directory)
    with open_results(directory, writable=True, new_run=requested_run) as results:
        _check_same_run(directory, results.run, requested_run)
        check_answers_not_lost(results)
        yield results


def describe_recording(
    recording: Recording, stream: AudioStream, fingerprinter: StreamFingerprinter
) -> RecordingResult:
    """Return the fields of a result that no model affects. `stream` must be exhausted."""
    return RecordingResult(
        str(recording.source),
        recording.name,
        duration_s=stream.position_s,
        rate_hz=stream.rate_hz,
        time_expansion=stream.time_expansion,
        start=stream.start,
        recorder=stream.recorder,
        damaged=stream.damaged,
        gaps_s=tuple(stream.gaps_s),
    ).with_fingerprint(fingerprinter.finish_fingerprint())


def report_unset_clock(stream: AudioStream) -> None:
    """Add a problem to the stream of a file whose recorder's clock was never set."""
    if stream.unset_clock_time and not stream.live:
        stream.problems.append(
            "no clock time: the recorder's clock was never set, and read "
            f"{stream.unset_clock_time:%Y-%m-%d %H:%M:%S}; rename the file with its real start"
        )


def store_analyses[Output](
    results: ResultsDatabase,
    batches: Generator[list[TaskOutcome[Analysis[Output]]]],
    store_outputs: Callable[[Sequence[TaskOutcome[Analysis[Output]]]], None],
) -> int:
    """Commit each of `batches`, and return the number of recordings that were not skipped."""
    analyzed_count = 0
    with closing(batches):
        for outcomes in batches:
            store_outputs(outcomes)  # first, so that no stored result has another one's output
            for outcome in outcomes:
                result = RecordingResult(str(outcome.recording.source), outcome.recording.name)
                candidates: Sequence[Event] = ()
                if analysis := outcome.result:
                    result, candidates = analysis.recording, analysis.candidates
                    analyzed_count += 1
                problem = "; ".join(outcome.problems)
                results.insert_recording(replace(result, problem=problem), candidates)
            results.commit()
    return analyzed_count


def _check_same_run(directory: Path, stored_run: RunSettings, requested_run: RunSettings) -> None:
    if stored_run.command != requested_run.command:
        raise EarmarkError(
            f'"{directory}" is the output of `earmark {stored_run.command}`. '
            "Choose another output directory."
        )
    if stored_run.model_fingerprint != requested_run.model_fingerprint:
        raise EarmarkError(
            f'"{directory}" has results of another model. Choose another output directory.'
        )
    if stored_run.channel != requested_run.channel:
        raise EarmarkError(
            f'"{directory}" has results for {stored_run.channel_description}, not for '
            f"{requested_run.channel_description}. Choose another output directory."
        )
    if stored_run.time_expansion != requested_run.time_expansion:
        stored, requested = (run.time_expansion or "unset" for run in (stored_run, requested_run))
        raise EarmarkError(
            f'"{directory}" has results with {format_option("time_expansion")} {stored}, not '
            f"{requested}. Choose another output directory."
        )
