import asyncio
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from typing import NamedTuple

import distributed
import numpy as np
import pytest

import earmark
from earmark import EarmarkError
from earmark.audio.discovery import find_recordings
from earmark.datasets.synthetic import RATE_HZ, make_scene
from earmark.parallel import dask
from earmark.parallel.executor import map_recordings
from tests.helpers import build_command, read_exported_files
from tests.storage.helpers import count_stored_recordings

SITE_COUNT = 3
FILE_COUNT = 80 * SITE_COUNT  # each site has the demo's training recordings
INTERRUPT_AFTER_COUNT = 30


class Cluster(NamedTuple):
    address: str
    client: distributed.Client
    scheduler: subprocess.Popen
    workers: list[subprocess.Popen]


@pytest.fixture
def start_cluster(tmp_path_factory, monkeypatch):
    """A function that starts a scheduler and workers as processes on the loopback interface.

    Its `retry_count` is how often a task is retried after its worker dies.
    """
    directory = tmp_path_factory.mktemp("dask")
    scheduler_file = str(directory / "scheduler.json")
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED", "False")  # saves CPU time

    def start_process(role, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--host", "127.0.0.1"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command += ["--scheduler-file", scheduler_file, *options]
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=directory)
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    def start_processes(worker_count, retry_count=3):
        monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", str(retry_count))
        scheduler = start_process("scheduler", "--port", "0")
        worker_options = "--nthreads", "1", "--no-nanny"
        workers = [start_process("worker", *worker_options) for _ in range(worker_count)]
        client = stack.enter_context(distributed.Client(scheduler_file=scheduler_file, timeout=60))
        if worker_count:
            client.wait_for_workers(worker_count, timeout=60)
        return Cluster(client.scheduler.address, client, scheduler, workers)

    with ExitStack() as stack:
        yield start_processes


@pytest.fixture(scope="module")
def archive(model, demo_directory, tmp_path_factory):
    """A directory of `FILE_COUNT` recordings and one empty file, and a local run's exports."""
    directory = tmp_path_factory.mktemp("cluster-archive")
    for site in range(SITE_COUNT):
        shutil.copytree(demo_directory / "train", directory / f"in/{site}", copy_function=os.link)
    (directory / "in/1/empty.wav").touch()
    model.detect_all(directory / "in", directory / "expected", scores=True, formats="raven")
    return directory / "in", read_exported_files(directory / "expected")


def start_detection(model_path, audio_directory, output_directory, cluster):
    """Start `earmark detect` on `cluster`, and return its process once it has stored results."""
    command = build_command("detect", model_path, audio_directory, "-o", output_directory)
    command += ["--scores", "--format", "raven", "--cluster", cluster.address]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    while process.poll() is None:
        if count_stored_recordings(output_directory) >= INTERRUPT_AFTER_COUNT:
            break
        time.sleep(0.02)
    return process


def count_executed_tasks(cluster):
    """Return the task count of each live worker."""
    return list(cluster.client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_worker_death_does_not_change_results(model_path, archive, start_cluster, tmp_path):
    audio_directory, expected_files = archive
    cluster = start_cluster(worker_count=2)
    with start_detection(model_path, audio_directory, tmp_path, cluster) as process:
        cluster.workers[0].kill()
        assert count_stored_recordings(tmp_path) < FILE_COUNT
        assert process.wait(200) == 3, process.stderr.read()
    assert read_exported_files(tmp_path) == expected_files
    (live_worker_task_count,) = count_executed_tasks(cluster)
    # The other two tasks are the empty file and the one that distributes the model.
    assert INTERRUPT_AFTER_COUNT < live_worker_task_count < FILE_COUNT + 2


def test_detection_resumes_after_scheduler_death(
    model, model_path, archive, start_cluster, tmp_path
):
    audio_directory, expected_files = archive
    cluster = start_cluster(worker_count=1)
    with start_detection(model_path, audio_directory, tmp_path, cluster) as process:
        cluster.client.close()
        cluster.scheduler.kill()
        assert process.wait(200) == 1
        assert "connection to the Dask scheduler was lost" in process.stderr.read()
    tally = model.detect_all(audio_directory, tmp_path, formats="raven")
    assert tally.new <= FILE_COUNT - INTERRUPT_AFTER_COUNT
    assert read_exported_files(tmp_path) == expected_files


def test_file_that_kills_its_worker_is_reported(demo_directory, start_cluster):
    def get_rate_or_exit(recording, stream, mapper):
        return os._exit(1) if recording.name == "07.wav" else stream.rate_hz

    cluster = start_cluster(worker_count=2, retry_count=0)  # a retry would kill the last worker
    recordings = find_recordings(demo_directory / "test")
    batches = map_recordings(get_rate_or_exit, recordings, "", cluster=cluster.address)
    outcomes = {outcome.recording.name: outcome for batch in batches for outcome in batch}
    assert outcomes.pop("07.wav").problems == ("every worker that read the file died",)
    assert len(outcomes) == 19
    # Without retries, the other tasks that were assigned to that worker fail too.
    assert sum(outcome.result == RATE_HZ for outcome in outcomes.values()) >= 10


def test_training_on_cluster_gives_same_model(start_cluster, tmp_path_factory, monkeypatch):
    audio_directory, rng = tmp_path_factory.mktemp("audio"), np.random.default_rng(0)
    tags = {}
    for index in range(16):
        scene = make_scene(rng, duration_s=5, class_count=index % 3)
        scene.write_wav(audio_directory / f"{index}.wav")
        tags[f"{index}.wav"] = scene.tags
    working_directory = tmp_path_factory.mktemp("working")
    monkeypatch.chdir(working_directory)
    cluster = start_cluster(worker_count=1)
    options = {"steps": 2, "device": "cpu"}
    local_model = earmark.train(audio_directory, tags, **options)
    assert earmark.train(audio_directory, tags, cluster=cluster.address, **options) == local_model
    assert sum(count_executed_tasks(cluster)) > len(tags)
    assert not list(working_directory.iterdir())


def test_each_loss_of_all_workers_is_reported(start_cluster, monkeypatch, caplog):
    warning_semaphore, poll_semaphore = threading.Semaphore(0), threading.Semaphore(0)
    count_threads = distributed.Client.nthreads

    async def count_threads_and_signal(client, **options):
        thread_counts = await count_threads(client, **options)
        if thread_counts:
            poll_semaphore.release()
        return thread_counts

    async def start_and_stop_worker(address):
        async with distributed.Worker(address, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
            assert await asyncio.to_thread(poll_semaphore.acquire, timeout=60)

    cluster = start_cluster(worker_count=0)
    monkeypatch.setattr(dask, "WORKER_POLL_INTERVAL_S", 0.02)
    monkeypatch.setattr(distributed.Client, "nthreads", count_threads_and_signal)
    monkeypatch.setattr(dask.logger, "filters", [lambda _: warning_semaphore.release() or True])
    with dask.open_dask_executor(print, cluster.address, print):
        assert warning_semaphore.acquire(timeout=60)
        asyncio.run(start_and_stop_worker(cluster.address))
        assert warning_semaphore.acquire(timeout=60)
    assert caplog.text.count("has no workers") == 2


def test_invalid_scheduler_address_is_rejected(model, demo_directory, tmp_path):
    with pytest.raises(EarmarkError, match="no Dask scheduler"):
        model.detect_all(demo_directory / "test", tmp_path, cluster="invalid://127.0.0.1")
