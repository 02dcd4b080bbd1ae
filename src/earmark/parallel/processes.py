"""A pool of worker processes that exchange pickles over pipes, to avoid contention for the GIL.

`multiprocessing` is not used, because its workers rerun the user's script and outlive a killed
parent. These workers run this module, and exit when their standard input closes.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from subprocess import PIPE, Popen
from typing import IO, Any

from earmark.utils.errors import EarmarkError

PEER_EXIT_ERRORS = (EOFError, BrokenPipeError, pickle.UnpicklingError)


@contextmanager
def open_process_pool[Item, Result](
    function: Callable[[Item], Result],
) -> Iterator[Callable[[Item], Result]]:
    """Yield a blocking proxy for `function` that starts one process for each calling thread.

    The proxy re-raises the function's exceptions. The processes are killed on exit.
    """
    thread_state = threading.local()

    def call_in_process(item: Item) -> Result:
        try:
            if not hasattr(thread_state, "worker"):
                thread_state.worker = stack.enter_context(_start_worker())
                _send_object(function, thread_state.worker.stdin)
            _send_object(item, thread_state.worker.stdin)
            result: Result | Exception = pickle.load(thread_state.worker.stdout)
        except PEER_EXIT_ERRORS as error:
            raise EarmarkError("a worker process died. Run again to resume.") from error
        if isinstance(result, Exception):
            raise result
        return result

    with ExitStack() as stack:
        yield call_in_process


@contextmanager
def _start_worker() -> Iterator[Popen[bytes]]:
    """Start a worker outside the terminal's process group, so that only the parent gets Ctrl-C."""
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
    worker = Popen(
        command,
        stdin=PIPE,
        stdout=PIPE,
        env=environment,
        start_new_session=True,  # POSIX
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # Windows
    )
    with suppress(BrokenPipeError), worker:
        try:
            yield worker
        finally:
            worker.kill()


def _send_object(value: object, pipe: IO[bytes]) -> None:
    pickle.dump(value, pipe)
    pipe.flush()


def _serve_requests(function: Callable[[Any], object]) -> None:
    """Reply to each item on standard input with the result or exception of `function`."""
    while True:
        item = pickle.load(sys.stdin.buffer)
        try:
            result = function(item)
        except Exception as error:
            result = error
        _send_object(result, sys.stdout.buffer)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent kills this process when it stops
    with suppress(*PEER_EXIT_ERRORS):
        _serve_requests(pickle.load(sys.stdin.buffer))
    os._exit(0)  # a normal exit would flush standard output and report the broken pipe
