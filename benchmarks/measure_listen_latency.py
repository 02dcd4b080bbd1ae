#!/usr/bin/env python3
"""Measure the latency of `Model.listen`, and compare the events with `Model.detect`'s.

measure_listen_latency.py MODEL DIRECTORY    the directory contains 16-bit mono WAV files
"""

import json
import sys
import time
import wave
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

import earmark

CHUNK_DURATION_S = 0.02


def _iter_chunks(file: wave.Wave_read) -> Iterator[np.ndarray]:
    while pcm_bytes := file.readframes(round(CHUNK_DURATION_S * file.getframerate())):
        yield np.frombuffer(pcm_bytes, "<i2") / 32768


def main(model_path: Path, audio_directory: Path) -> None:
    model = earmark.load(model_path)
    live_events, batch_events, latencies_s = set(), set(), []
    audio_s = elapsed_s = 0.0
    for path in sorted(audio_directory.iterdir()):
        for event in model.detect(path).events:
            batch_events.add((path, event.onset_s, event.offset_s, event.label))
        with wave.open(str(path)) as file:
            rate_hz, start_s = file.getframerate(), time.perf_counter()
            for event in model.listen(_iter_chunks(file), rate_hz):
                live_events.add((path, event.onset_s, event.offset_s, event.label))
                latencies_s.append(file.tell() / rate_hz - event.offset_s)
            elapsed_s += time.perf_counter() - start_s
            audio_s += file.tell() / rate_hz
    metrics = {
        "event_count": len(batch_events),
        "identical_fraction": len(live_events & batch_events) / len(live_events | batch_events),
        "median_latency_s": median(latencies_s),
        "max_latency_s": max(latencies_s),
        "times_real_time": audio_s / elapsed_s,
    }
    print(json.dumps(metrics))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
