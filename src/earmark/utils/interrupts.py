"""Delays Ctrl-C at the points where a `KeyboardInterrupt` would be lost or cause a deadlock."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from traceback import walk_stack
from types import FrameType

_RETRY_INTERVAL_S = 0.05

type _Handler = Callable[[int, FrameType | None], object]


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Deliver the first Ctrl-C only after the block. A second one is delivered at once.

    `concurrent.futures` acquires locks in Python code, and an exception there leaves them held.
    """
    is_interrupted = False

    def record_interrupt(signal_number: int, frame: FrameType | None) -> None:
        nonlocal is_interrupted
        if is_interrupted:
            raise KeyboardInterrupt
        is_interrupted = True

    with _replace_handler(record_interrupt):
        yield
    if is_interrupted:
        signal.raise_signal(signal.SIGINT)


@contextmanager
def prevent_lost_interrupts() -> Iterator[None]:
    """Within the block, repeat a Ctrl-C that arrives during an import or in a finalizer.

    Python ignores an exception in a finalizer. Extension modules discard one during their
    initialization, or turn it into another.
    """
    previous_hook = sys.unraisablehook

    def interrupt_outside_import(signal_number: int, frame: FrameType | None) -> None:
        names = (caller.f_globals.get("__name__") for caller, _ in walk_stack(frame))
        if "importlib._bootstrap" not in names:
            raise KeyboardInterrupt
        _schedule_interrupt()

    def handle_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            _schedule_interrupt()
        else:
            previous_hook(unraisable)

    sys.unraisablehook = handle_unraisable
    try:
        with _replace_handler(interrupt_outside_import):
            yield
    finally:
        sys.unraisablehook = previous_hook


def _schedule_interrupt() -> None:
    threading.Timer(_RETRY_INTERVAL_S, _send_interrupt).start()


def _send_interrupt() -> None:
    """Send SIGINT to the main thread, which on POSIX also ends a blocking system call."""
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


@contextmanager
def _replace_handler(handler: _Handler) -> Iterator[None]:
    """Handle SIGINT with `handler`, unless it is ignored or this is not the main thread."""
    previous_handler = signal.getsignal(signal.SIGINT)
    if not callable(previous_handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
