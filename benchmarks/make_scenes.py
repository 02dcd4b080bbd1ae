#!/usr/bin/env python3
"""Mix event clips into background audio to generate long recordings with strong labels.

    make_scenes.py data/clips/train OUT --count 200 --seconds 60 --seed 1

POOL contains events/<class>/* and backgrounds/*. Writes audio/, weak.tsv and strong.tsv to OUT.
Backgrounds are sampled independently of events, so a background does not predict the tags.
Needs numpy and soundfile.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile as sf

RATE_HZ = 32_000
SAMPLES_PER_FRAME = RATE_HZ // 50
ACTIVITY_RANGE_DB = 20  # a frame is active if its power is within this range of the clip's maximum
MAX_GAP_S = 0.3  # shorter gaps between active frames are part of the event


class _Event(NamedTuple):
    onset_s: float
    offset_s: float
    label: str


class _Scene(NamedTuple):
    samples: np.ndarray
    tags: list[str]
    events: list[_Event]


def _read_clips(directory: Path) -> list[np.ndarray]:
    return [sf.read(path, dtype="float32")[0] for path in sorted(directory.iterdir())]


def _compute_rms(samples: np.ndarray) -> float:
    return float(np.sqrt(np.mean(samples**2)))


def _detect_activity(clip: np.ndarray) -> tuple[list[list[float]], float]:
    """Return the clip's active [onset_s, offset_s] intervals, and the RMS of its active frames."""
    frames = clip[: len(clip) // SAMPLES_PER_FRAME * SAMPLES_PER_FRAME].reshape(
        -1, SAMPLES_PER_FRAME
    )
    power = (frames**2).mean(axis=1)
    active_indices = np.flatnonzero(power > power.max() * 10 ** (-ACTIVITY_RANGE_DB / 10))
    intervals_s: list[list[float]] = []
    for start_s in active_indices * SAMPLES_PER_FRAME / RATE_HZ:
        end_s = start_s + SAMPLES_PER_FRAME / RATE_HZ
        if intervals_s and start_s - intervals_s[-1][1] < MAX_GAP_S:
            intervals_s[-1][1] = end_s
        else:
            intervals_s.append([start_s, end_s])
    return intervals_s, float(np.sqrt(power[active_indices].mean()))


def _mix_scene(
    clips_by_label: dict[str, list[np.ndarray]],
    backgrounds: list[np.ndarray],
    duration_s: int,
    snr_range_db: tuple[float, float],
    rng: np.random.Generator,
) -> _Scene:
    """Mix one to three clips of each of up to four classes into a looped background."""
    background = backgrounds[rng.integers(len(backgrounds))]
    mixture = np.resize(np.roll(background, rng.integers(len(background))), duration_s * RATE_HZ)
    mixture = mixture / _compute_rms(mixture)
    tag_count = rng.integers(min(len(clips_by_label), 4) + 1)
    tags = sorted(rng.choice(list(clips_by_label), tag_count, replace=False))
    events = []
    for tag in tags:
        clips, clip_count = clips_by_label[tag], rng.integers(1, 4)
        samples_per_slot = len(mixture) // clip_count  # so that clips of one class never overlap
        for slot_index in range(clip_count):
            clip = clips[rng.integers(len(clips))][: samples_per_slot - 1]
            intervals_s, active_rms = _detect_activity(clip)
            start_sample = int(
                slot_index * samples_per_slot + rng.integers(samples_per_slot - len(clip))
            )
            gain = 10 ** (rng.uniform(*snr_range_db) / 20)
            mixture[start_sample : start_sample + len(clip)] += clip / active_rms * gain
            start_s = start_sample / RATE_HZ
            events += [
                _Event(start_s + onset_s, start_s + offset_s, tag)
                for onset_s, offset_s in intervals_s
            ]
    peak_amplitude = 10 ** (rng.uniform(-20, -1) / 20)
    return _Scene(mixture / np.abs(mixture).max() * peak_amplitude, tags, events)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("clip_pool", type=Path, metavar="pool")
    parser.add_argument("output_directory", type=Path, metavar="out")
    parser.add_argument("--count", dest="scene_count", type=int, default=200)
    parser.add_argument("--seconds", dest="duration_s", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--snr",
        dest="snr_range_db",
        type=float,
        nargs=2,
        default=(0, 15),
        metavar="DB",
        help="the range of the events' level relative to the background",
    )
    for option, description in (
        ("--without", "exclude these classes"),
        ("--untagged", "include these classes in the audio, but not in weak.tsv or strong.tsv"),
        ("--unseen", "list these classes in unseen.txt, for score.py"),
    ):
        parser.add_argument(option, nargs="*", default=[], metavar="CLASS", help=description)
    return parser.parse_args()


def main() -> None:
    args = _parse_arguments()
    output_directory = args.output_directory
    clips_by_label = {
        directory.name: _read_clips(directory)
        for directory in sorted((args.clip_pool / "events").iterdir())
        if directory.name not in args.without
    }
    backgrounds = _read_clips(args.clip_pool / "backgrounds")
    rng = np.random.default_rng(args.seed)
    (output_directory / "audio").mkdir(parents=True, exist_ok=True)
    weak_lines = ["filename\tevent_labels"]
    strong_lines = ["filename\tonset\toffset\tevent_label"]
    for index in range(args.scene_count):
        filename = f"scene{index:04}.wav"
        scene = _mix_scene(clips_by_label, backgrounds, args.duration_s, args.snr_range_db, rng)
        sf.write(output_directory / "audio" / filename, scene.samples, RATE_HZ, "PCM_16")
        tags = [tag for tag in scene.tags if tag not in args.untagged]
        weak_lines.append(f"{filename}\t{','.join(tags)}")
        strong_lines += [
            f"{filename}\t{event.onset_s:.3f}\t{event.offset_s:.3f}\t{event.label}"
            for event in scene.events
            if event.label in tags
        ]
    (output_directory / "weak.tsv").write_text("\n".join(weak_lines) + "\n")
    (output_directory / "strong.tsv").write_text("\n".join(strong_lines) + "\n")
    if args.unseen:
        (output_directory / "unseen.txt").write_text("\n".join(args.unseen) + "\n")


if __name__ == "__main__":
    main()
