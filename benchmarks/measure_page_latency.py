#!/usr/bin/env python3
"""Measure the review page's latency in Chromium, on results from make_results.py.

measure_page_latency.py MODEL AUDIO OUT RECORDING_COUNT EVENT_COUNT
"""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from urllib.parse import urlencode
from urllib.request import urlopen

from make_results import make_results
from playwright.sync_api import Page, sync_playwright

import earmark
from earmark.review.items import get_handle
from earmark.storage.records import RecordingResult
from earmark.storage.results import open_results

REPEAT_COUNT = 9
CLIP_DURATION_S = 2.5
OVERVIEW_READY_PREDICATE = "() => document.querySelector('canvas')"
GRID_READY_PREDICATE = "() => document.querySelectorAll('.card img').length >= 12"


def _measure_median_ms(job: Callable[[int], None]) -> float:
    """Return the median duration of `job(repeat_index)`."""
    durations_s = []
    for repeat_index in range(REPEAT_COUNT):
        start_s = time.perf_counter()
        job(repeat_index)
        durations_s.append(time.perf_counter() - start_s)
    return 1000 * median(durations_s)


def _load_view(page: Page, url: str, view: str, ready_predicate: str, repeat_index: int) -> None:
    page.goto(f"{url}?{repeat_index}#{view}")  # a new query string forces a full page load
    page.wait_for_function(ready_predicate)


def _fetch_clip(endpoint_url: str, recording: RecordingResult, repeat_index: int) -> None:
    """Request a clip from the last ninth of `recording`, at an offset set by `repeat_index`."""
    start_s = (recording.duration_s - CLIP_DURATION_S) * (1 - repeat_index / 90)
    query = {
        "handle": get_handle(recording),
        "start_s": start_s,
        "end_s": start_s + CLIP_DURATION_S,
    }
    with urlopen(f"{endpoint_url}?{urlencode(query)}") as response:
        response.read()


def main(
    model_path: str, audio_path: str, output_directory: str, recording_count: str, event_count: str
) -> None:
    model, directory = earmark.load(model_path), Path(output_directory)
    make_results(model, Path(audio_path), directory, int(recording_count), int(event_count))
    with open_results(directory) as results:
        recording = results.get_recording(1)
    arguments = "review", output_directory, "--port", "0", "--no-browser"
    command = [sys.executable, "-m", "earmark", *arguments]
    start_s = time.perf_counter()
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            assert server.stdout is not None
            url = server.stdout.readline().split()[-1]
            metrics = {"start_ms": 1000 * (time.perf_counter() - start_s)}
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            jobs = {
                "overview_ms": partial(_load_view, page, url, "overview", OVERVIEW_READY_PREDICATE),
                "grid_ms": partial(_load_view, page, url, "events", GRID_READY_PREDICATE),
                "spectrogram_ms": partial(_fetch_clip, f"{url}api/spectrogram", recording),
                "audio_ms": partial(_fetch_clip, f"{url}api/audio", recording),
            }
            metrics |= {name: _measure_median_ms(job) for name, job in jobs.items()}
        finally:
            server.terminate()
    print(json.dumps(metrics))


if __name__ == "__main__":
    main(*sys.argv[1:])
