import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from earmark import EarmarkError
from earmark.parallel import processes
from earmark.parallel.processes import open_process_pool


def test_results_and_exceptions_return_to_calling_thread():
    with open_process_pool(int) as parse_int, ThreadPoolExecutor(3) as threads:
        assert list(threads.map(parse_int, map(str, range(300)))) == list(range(300))
        with pytest.raises(ValueError, match="nine"):
            parse_int("nine")
        assert parse_int("9") == 9


def test_worker_death_raises_earmark_error():
    with pytest.raises(EarmarkError, match="died"), open_process_pool(os._exit) as exit_worker:
        exit_worker(1)


def test_workers_do_not_rerun_script_or_outlive_parent(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os\n"
        "from earmark.parallel.processes import open_process_pool\n"
        "with open_process_pool(abs) as compute_abs:\n"
        "    print(compute_abs(-3), flush=True)\n"
        "    os._exit(0)\n"
    )
    # An orphaned worker would keep standard error open, and cause a timeout.
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60)
    assert (result.stdout, result.stderr) == ("3\n", "")


def test_worker_ignores_interrupt(capfd):
    with open_process_pool(signal.raise_signal) as raise_in_worker:
        assert raise_in_worker(signal.SIGINT) is None
    assert capfd.readouterr().err == ""


def test_worker_gets_own_process_group_on_windows(monkeypatch):
    recorded_flags = []

    def start_process(command, creationflags, **options):
        recorded_flags.append(creationflags)
        return subprocess.Popen(command, **options)

    monkeypatch.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0x200, raising=False)
    monkeypatch.setattr(processes, "Popen", start_process)
    with open_process_pool(abs) as compute_abs:
        assert compute_abs(-3) == 3
    assert recorded_flags == [0x200]
