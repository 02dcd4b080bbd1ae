import importlib
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from earmark.utils.interrupts import defer_interrupts, prevent_lost_interrupts

TIMEOUT_S = 30
SWALLOWING_MODULE = """
import signal
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    pass
"""


@pytest.fixture(autouse=True)
def use_default_handler():
    """A background test run inherits SIG_IGN."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, previous_handler) is signal.default_int_handler


@pytest.mark.parametrize("interrupt_count", [1, 3])
def test_first_interrupt_is_deferred_and_second_is_not(interrupt_count):
    completed_steps = []
    with pytest.raises(KeyboardInterrupt), defer_interrupts():
        for step in range(interrupt_count):
            signal.raise_signal(signal.SIGINT)
            completed_steps.append(step)
    assert completed_steps == [0]


def test_interrupts_can_be_deferred_in_any_thread():
    assert ThreadPoolExecutor().submit(defer_interrupts()(lambda: 1)).result() == 1


def test_interrupt_survives_import_that_discards_it(tmp_path, monkeypatch):
    (tmp_path / "swallowing_module.py").write_text(SWALLOWING_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(KeyboardInterrupt), prevent_lost_interrupts():
        importlib.import_module("swallowing_module")
        threading.Event().wait(TIMEOUT_S)
    del sys.modules["swallowing_module"]


def test_interrupt_survives_finalizer():
    class InterruptedFinalizer:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt), prevent_lost_interrupts():
        InterruptedFinalizer()
        threading.Event().wait(TIMEOUT_S)
