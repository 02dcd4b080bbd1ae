"""Runs a task on one recording, and converts per-recording failures to an outcome."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache

from threadpoolctl import threadpool_limits

from earmark.audio.decoding import open_stream, open_stream_with_progress
from earmark.core.recording import AudioStream, Recording
from earmark.utils.errors import AudioError
from earmark.utils.progress import ProgressCallback
from earmark.utils.threads import Mapper, raise_mmap_threshold

logger = logging.getLogger("earmark")

# A task must be picklable to run in a worker process or on a cluster.
type RecordingTask[Result] = Callable[[Recording, AudioStream, Mapper], Result]
type SubmitFunction[Result] = Callable[[Recording], Future[TaskOutcome[Result]]]


@dataclass(frozen=True)
class TaskOutcome[Result]:
    """The result of a task for one recording, or the reason why there is none.

    Attributes:
        recording: The task's input.
        result: The task's return value, or None if the recording was skipped.
        problems: Messages for the user.
    """

    recording: Recording
    result: Result | None
    problems: tuple[str, ...]


def create_failed_outcome[Result](recording: Recording, problem: str) -> TaskOutcome[Result]:
    return TaskOutcome(recording, result=None, problems=(problem,))


def run_task[Result](
    task: RecordingTask[Result],
    recording: Recording,
    mapper: Mapper = map,
    advance_progress: ProgressCallback | None = None,
) -> TaskOutcome[Result]:
    """Run `task` on `recording`. `advance_progress` receives fractions that sum to 1."""
    stream_context = (
        open_stream_with_progress(recording, advance_progress)
        if advance_progress
        else open_stream(recording)
    )
    try:
        with stream_context as stream:
            result = task(recording, stream, mapper)
    except AudioError as error:
        return create_failed_outcome(recording, error.problem)
    except (ArithmeticError, LookupError, MemoryError, ValueError) as error:
        # Probably a bug in earmark, but raising would abort every run at this recording.
        logger.debug("internal error while processing %s", recording.name, exc_info=True)
        return create_failed_outcome(recording, f"internal error: {error!r}")
    return TaskOutcome(recording, result, tuple(stream.problems))


def run_task_in_worker[Result](
    task: RecordingTask[Result], recording: Recording
) -> TaskOutcome[Result]:
    """Run `task` single-threaded, in a worker process or on a Dask worker."""
    _initialize_worker()
    return run_task(task, recording)


@cache
def _initialize_worker() -> None:
    # Other workers use the other cores. More BLAS threads would also change the rounding of sums.
    threadpool_limits(1, "blas")
    raise_mmap_threshold()
