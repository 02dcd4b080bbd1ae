#!/usr/bin/env python3
"""Measure the equal error rates of `earmark words`, and the run time outside the acoustic model.

    measure_oov_detection.py SPEECH AUDIO TRANSCRIPTS OUT [BACKGROUNDS]

With BACKGROUNDS, a random background is first mixed into each recording at an SNR of 10 dB.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import soundfile as sf
import soxr

import earmark
from earmark.words.acoustic_model import AcousticModel

SNR_DB = 10
PROBE_CALL_COUNT = 2  # `AcousticModel.__init__` runs the network twice to measure its hop


def _mix_backgrounds(
    audio_directory: Path, backgrounds_directory: Path, output_directory: Path
) -> None:
    rng = np.random.default_rng(0)
    backgrounds = [sf.read(path) for path in sorted(backgrounds_directory.iterdir())]
    for path in sorted(audio_directory.rglob("*.opus")):
        speech, rate_hz = sf.read(path)
        background, background_rate_hz = backgrounds[rng.integers(len(backgrounds))]
        noise = soxr.resample(background, background_rate_hz, rate_hz)
        noise = np.resize(np.roll(noise, rng.integers(len(noise))), len(speech))
        mixture = speech + noise * speech.std() / noise.std() * 10 ** (-SNR_DB / 20)
        # The transcripts refer to the .opus filename, and earmark detects the format by content.
        output_path = output_directory / path.relative_to(audio_directory)
        output_path.parent.mkdir(parents=True, exist_ok=True)
        sf.write(output_path, mixture / np.abs(mixture).max(), rate_hz, format="WAV")


def _record_call_durations(cls: type, method_name: str) -> list[float]:
    """Wrap the method, and return the list to which each call appends its duration in seconds."""
    method = getattr(cls, method_name)
    durations_s: list[float] = []

    def time_call(*args: object) -> object:
        start_s = time.perf_counter()
        result = method(*args)
        durations_s.append(time.perf_counter() - start_s)
        return result

    setattr(cls, method_name, time_call)
    return durations_s


def main(
    speech_directory: Path,
    audio_directory: Path,
    transcripts_path: Path,
    output_directory: Path,
    backgrounds_directory: Path | None = None,
) -> None:
    if backgrounds_directory:
        _mix_backgrounds(audio_directory, backgrounds_directory, output_directory / "audio")
        audio_directory = output_directory / "audio"
    load_durations_s = _record_call_durations(AcousticModel, "__init__")
    inference_durations_s = _record_call_durations(AcousticModel, "compute_log_posteriors")
    start_s = time.perf_counter()
    findings = earmark.find_words(
        audio_directory,
        speech_directory / "vocabulary.txt",
        output_directory,
        text=speech_directory / "language.txt",
        transcripts=transcripts_path,
    )
    acoustic_s = sum(inference_durations_s[PROBE_CALL_COUNT:])
    overhead_s = time.perf_counter() - start_s - sum(load_durations_s) - acoustic_s
    assert findings.eer is not None and findings.errors_eer is not None
    error_eers = {f"errors_{name}": eer for name, eer in findings.errors_eer.items()}
    durations_s = {"acoustic_s": acoustic_s, "overhead_s": overhead_s}
    print(json.dumps({**findings.eer, **error_eers, **durations_s}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
