import os
import signal
from concurrent.futures import wait

import pytest

from earmark.audio.discovery import find_recordings
from earmark.parallel.executor import map_recordings


def get_process_id(recording, stream, mapper):
    return os.getpid()


def test_worker_processes_are_used_only_for_many_small_files(demo_directory, monkeypatch):
    recordings = find_recordings(demo_directory / "test")

    def collect_process_ids(*, allow_processes):
        batches = map_recordings(
            get_process_id, recordings, "", jobs=2, allow_processes=allow_processes
        )
        return {outcome.result for batch in batches for outcome in batch}

    assert collect_process_ids(allow_processes=True) == {os.getpid()}
    monkeypatch.setattr("earmark.parallel.executor.MIN_RECORDINGS_PER_PROCESS", 10)
    assert collect_process_ids(allow_processes=False) == {os.getpid()}
    worker_ids = collect_process_ids(allow_processes=True)
    assert len(worker_ids) == 2
    assert os.getpid() not in worker_ids
    for worker_id in worker_ids:
        with pytest.raises(ProcessLookupError):
            os.kill(worker_id, 0)  # signal 0 only checks that the process exists
    monkeypatch.setattr("earmark.parallel.executor.SMALL_FILE_BYTES", 1000)
    assert collect_process_ids(allow_processes=True) == {os.getpid()}


def test_interrupt_does_not_unwind_through_held_future_locks(demo_directory, monkeypatch):
    """An exception inside `wait` would leave a lock held, and its worker blocked forever."""
    completed_waits = []

    def wait_with_interrupt(futures, timeout):
        signal.raise_signal(signal.SIGINT)
        completed_waits.append(wait(futures, timeout))
        return completed_waits[-1]

    monkeypatch.setattr("earmark.parallel.executor.wait", wait_with_interrupt)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            list(map_recordings(get_process_id, find_recordings(demo_directory / "test"), ""))
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert len(completed_waits) == 1
