#!/usr/bin/env python3
"""Concatenate, segment, convert and split benchmark audio. Needs soundfile and soxr.

make_audio.py concatenate DIRECTORY OUT HOURS       loop the files into one 48 kHz file
make_audio.py segment FILE OUT SECONDS              split the file into segments
make_audio.py convert DIRECTORY OUT FORMAT RATE     change format and rate, but not the filenames
make_audio.py split-backgrounds POOL OUT HELD_OUT   copy the pool with the first half of each
                                                    background; write the second half to HELD_OUT
"""

import sys
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

import soundfile as sf
import soxr

RATE_HZ = 48_000


def concatenate_files(directory: str, output_path: str, hours: str) -> None:
    remaining_sample_count = round(float(hours) * 3600 * RATE_HZ)
    with sf.SoundFile(output_path, "w", RATE_HZ, 1) as file:
        for path in cycle(sorted(Path(directory).iterdir())):
            samples, source_rate_hz = sf.read(path, dtype="float32")
            samples = soxr.resample(samples, source_rate_hz, RATE_HZ)
            samples = samples[:remaining_sample_count].clip(-1, 1)
            file.write(samples)
            remaining_sample_count -= len(samples)
            if not remaining_sample_count:
                return


def segment_file(path: str, output_directory: str, segment_s: str) -> None:
    Path(output_directory).mkdir(parents=True)
    for index, samples in enumerate(sf.blocks(path, int(segment_s) * RATE_HZ, dtype="int16")):
        sf.write(Path(output_directory, f"{index:03}.wav"), samples, RATE_HZ)


def convert_files(directory: str, output_directory: str, audio_format: str, rate_hz: str) -> None:
    Path(output_directory).mkdir(parents=True)
    for path in Path(directory).iterdir():
        samples, source_rate_hz = sf.read(path, dtype="float32")
        samples = soxr.resample(samples, source_rate_hz, int(rate_hz)).clip(-1, 1)
        sf.write(Path(output_directory, path.name), samples, int(rate_hz), format=audio_format)


def split_backgrounds(clip_pool: str, output_clip_pool: str, held_out_directory: str) -> None:
    Path(output_clip_pool, "backgrounds").mkdir(parents=True)
    Path(held_out_directory).mkdir(parents=True)
    Path(output_clip_pool, "events").symlink_to(Path(clip_pool).resolve() / "events")
    for path in sorted(Path(clip_pool, "backgrounds").iterdir()):
        samples, rate_hz = sf.read(path, dtype="float32")
        filename, midpoint = f"{path.stem}.wav", len(samples) // 2
        sf.write(
            Path(output_clip_pool, "backgrounds", filename), samples[:midpoint], rate_hz, "FLOAT"
        )
        sf.write(Path(held_out_directory, filename), samples[midpoint:], rate_hz, "FLOAT")


COMMANDS: dict[str, Callable[..., None]] = {
    "concatenate": concatenate_files,
    "segment": segment_file,
    "convert": convert_files,
    "split-backgrounds": split_backgrounds,
}

if __name__ == "__main__":
    COMMANDS[sys.argv[1]](*sys.argv[2:])
