"""Submits tasks to a Dask cluster, which reassigns the recordings of a worker that dies."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from earmark.core.recording import Recording
from earmark.parallel.tasks import (
    RecordingTask,
    SubmitFunction,
    TaskOutcome,
    create_failed_outcome,
    run_task_in_worker,
)
from earmark.utils.errors import EarmarkError
from earmark.utils.imports import require_extra
from earmark.utils.progress import ProgressCallback

logger = logging.getLogger("earmark")

CONNECT_TIMEOUT_S = 20
WORKER_POLL_INTERVAL_S = 2.0


@contextmanager
def open_dask_executor[Result](
    task: RecordingTask[Result], address: str, advance_progress: ProgressCallback
) -> Iterator[SubmitFunction[Result]]:
    """Connect to the scheduler at `address`, and yield a function that submits one recording."""
    with require_extra("cluster", "Running on a cluster"):
        import distributed

    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EarmarkError(f'no Dask scheduler is reachable at "{address}": {error}') from error

    def forward_outcome(
        recording: Recording,
        local_future: Future[TaskOutcome[Result]],
        remote_future: Future[TaskOutcome[Result]],
    ) -> None:
        advance_progress(1)
        try:
            local_future.set_result(remote_future.result())
        except distributed.KilledWorker:
            problem = "every worker that read the file died"
            local_future.set_result(create_failed_outcome(recording, problem))
        except CancelledError:
            message = "the connection to the Dask scheduler was lost. Run again to resume."
            local_future.set_exception(EarmarkError(message))
        except Exception as error:
            local_future.set_exception(error)

    def submit_recording(recording: Recording) -> Future[TaskOutcome[Result]]:
        local_future: Future[TaskOutcome[Result]] = Future()
        remote_future = executor.submit(run_task_in_worker, remote_task, recording)
        remote_future.add_done_callback(partial(forward_outcome, recording, local_future))
        return local_future

    with client:
        # The task contains the model. As a future, it is sent once and survives any worker's death.
        remote_task = client.submit(lambda: task, pure=False)
        executor = client.get_executor(pure=False)
        with _monitor_workers(client):
            yield submit_recording


@contextmanager
def _monitor_workers(client: Any) -> Iterator[None]:
    """While the block runs, log a warning each time that the cluster starts to have no worker."""
    import asyncio

    async def poll_workers() -> None:
        had_workers = True
        with suppress(OSError):  # a lost connection is reported through the tasks' futures
            while True:
                has_workers = bool(await client.nthreads(asynchronous=True))
                if had_workers and not has_workers:
                    logger.warning(
                        'the cluster at "%s" has no workers. The run waits until one connects.',
                        client.scheduler.address,
                    )
                had_workers = has_workers
                await asyncio.sleep(WORKER_POLL_INTERVAL_S)

    future = asyncio.run_coroutine_threadsafe(poll_workers(), client.loop.asyncio_loop)
    try:
        yield
    finally:
        future.cancel()
