"""Runs a task on many recordings, on the local cores or on a Dask cluster."""

import os
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice

from earmark.core.recording import Recording
from earmark.parallel.dask import open_dask_executor
from earmark.parallel.processes import open_process_pool
from earmark.parallel.tasks import (
    RecordingTask,
    SubmitFunction,
    TaskOutcome,
    run_task,
    run_task_in_worker,
)
from earmark.utils.interrupts import defer_interrupts
from earmark.utils.progress import ProgressCallback, show_progress
from earmark.utils.threads import create_thread_mapper, resolve_job_count

MAX_PENDING_RECORDING_COUNT = 2048  # must exceed a cluster's core count to keep it busy
BATCH_INTERVAL_S = 0.25
SMALL_FILE_BYTES = 2 << 20  # on smaller files, threads mostly wait for the GIL
MIN_RECORDINGS_PER_PROCESS = 100  # amortizes the start of a worker process


def map_recordings[Result](
    task: RecordingTask[Result],
    recordings: Sequence[Recording],
    description: str,
    jobs: int | None = None,
    cluster: str | None = None,
    *,
    allow_processes: bool = False,
) -> Generator[list[TaskOutcome[Result]]]:
    """Yield unordered batches of outcomes, several times a second. Close the generator to cancel.

    Args:
        task: Called once for each recording.
        recordings: The task's inputs.
        description: The label of the progress bar.
        jobs: The number of local cores to use; all by default.
        cluster: The address of a Dask scheduler to use instead of the local cores.
        allow_processes: Whether each core may run a copy of `task` in a separate process, which
            requires that it loads quickly and uses little memory.
    """
    if not recordings:
        return
    max_process_count = len(recordings) / MIN_RECORDINGS_PER_PROCESS
    use_processes = allow_processes and 1 < resolve_job_count(jobs) <= max_process_count
    with show_progress(description, len(recordings)) as advance_progress:
        if cluster:
            executor = open_dask_executor(task, cluster, advance_progress)
        else:
            executor = _open_local_executor(
                task, jobs, advance_progress, use_processes=use_processes
            )
        with executor as submit:
            yield from _iter_outcome_batches(submit, iter(recordings))


def _iter_outcome_batches[Result](
    submit: SubmitFunction[Result], recordings: Iterator[Recording]
) -> Iterator[list[TaskOutcome[Result]]]:
    pending: set[Future[TaskOutcome[Result]]] = set()
    while True:
        with defer_interrupts():
            free_count = MAX_PENDING_RECORDING_COUNT - len(pending)
            pending.update(map(submit, islice(recordings, free_count)))
            if not pending:
                return
            completed, pending = wait(pending, BATCH_INTERVAL_S)
        # Successful outcomes are yielded before any exception is raised, so that none is lost.
        if outcomes := [future.result() for future in completed if not future.exception()]:
            yield outcomes
        for future in completed:
            future.result()


@contextmanager
def _open_local_executor[Result](
    task: RecordingTask[Result],
    jobs: int | None,
    advance_progress: ProgressCallback,
    *,
    use_processes: bool,
) -> Iterator[SubmitFunction[Result]]:
    """Decode one file per thread in one pool, and process the files' blocks in a second pool.

    One long file therefore uses all cores, as many short files do. With `use_processes`, small
    files are sent to worker processes.
    """

    def process_recording(recording: Recording) -> TaskOutcome[Result]:
        if use_processes and _is_small_file(recording):
            outcome = call_in_process(recording)
            advance_progress(1)
            return outcome
        return run_task(task, recording, block_mapper, advance_progress)

    file_pool = ThreadPoolExecutor(resolve_job_count(jobs))
    with open_process_pool(partial(run_task_in_worker, task)) as call_in_process:
        try:
            # The block pool shuts down first, which aborts the files in progress.
            with create_thread_mapper(jobs) as block_mapper:
                yield lambda recording: file_pool.submit(process_recording, recording)
        finally:
            file_pool.shutdown(cancel_futures=True)


def _is_small_file(recording: Recording) -> bool:
    source = recording.source
    with suppress(OSError):  # reported when the file is opened
        return isinstance(source, str) and os.path.getsize(source) < SMALL_FILE_BYTES
    return False
