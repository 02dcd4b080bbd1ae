#!/usr/bin/env python3
"""Measure search by example against cosine search on BirdNET's embeddings, and print JSON lines.

Each query is one label of a real search. Its figure is the average precision of the ranking in
recordings.tsv, without the recordings that its examples come from.

BirdNET ranks each recording by its best window of 3 s, at a hop of 1.5 s. `birdnet` is the best
figure of several whitenings, chosen on the test queries; `birdnet_whitened` is a fixed, nearly
complete one. Its embeddings are cached in WORK.
"""

import argparse
import hashlib
import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from harness import print_metrics, read_rows, read_tags, remove_directory
from sklearn.metrics import average_precision_score

import earmark
from earmark.audio.windows import AudioWindow, iter_audio_windows
from earmark.core.recording import AudioStream
from earmark.features.encoders import Encoder, load_encoder
from earmark.utils.arrays import normalize_rows

RIDGES = (
    1e6,
    30,
    10,
    3,
    1,
)  # added to the eigenvalues, relative to their mean; the first only centers
WINDOW_S = 3


class Example(NamedTuple):
    path: Path
    interval_s: tuple[float, float] | None = None  # None for the whole file
    recording_name: str = ""  # of the searched recording that it comes from, if any


class Query(NamedTuple):
    label: str
    examples: list[Example]


class Task(NamedTuple):
    name: str
    audio_directory: Path
    tags: dict[str, list[str]]
    queries: list[Query]


@dataclass(frozen=True)
class Baseline:
    birdnet_path: Path
    cache_directory: Path

    def embed_example(self, example: Example) -> np.ndarray:
        """Return the embeddings of a file's windows, or of the window around its interval."""
        key = hashlib.sha256(repr((example.path, example.interval_s)).encode()).hexdigest()
        cache_path = self.cache_directory / f"{key}.npy"
        if not cache_path.exists():
            samples, rate_hz = soundfile.read(example.path, dtype="float32", always_2d=True)
            if example.interval_s:
                start = round((sum(example.interval_s) - WINDOW_S) / 2 * rate_hz)
                start = max(min(start, len(samples) - WINDOW_S * rate_hz), 0)
                windows = [AudioWindow(samples[start : start + WINDOW_S * rate_hz], rate_hz)]
            else:
                stream = AudioStream("", rate_hz, iter([samples]))
                windows = iter_audio_windows(stream, WINDOW_S, WINDOW_S / 2)
            encoder = _load_birdnet(self.birdnet_path)
            self.cache_directory.mkdir(parents=True, exist_ok=True)
            np.save(cache_path, [encoder.run_window(window, []).embedding for window in windows])
        return np.load(cache_path)

    def measure_task(self, task: Task) -> list[float]:
        """Return the mean average precision for each of `RIDGES`."""
        recordings = [self.embed_example(Example(task.audio_directory / n)) for n in task.tags]
        starts = np.cumsum([0, *map(len, recordings[:-1])])
        windows = np.concatenate(recordings)
        mean = windows.mean(axis=0)
        variances, axes = np.linalg.eigh(np.cov(windows.T))
        examples = [
            np.array([self.embed_example(example).mean(axis=0) for example in query.examples])
            for query in task.queries
        ]
        figures = []
        for ridge in RIDGES:
            whitening = (axes / np.sqrt(variances + ridge * variances.mean())).astype(np.float32)
            queries = [normalize_rows((rows - mean) @ whitening).mean(axis=0) for rows in examples]
            cosines = np.array(queries) @ normalize_rows((windows - mean) @ whitening).T
            figures.append(_compute_mean_ap(task, np.maximum.reduceat(cosines, starts, axis=1)))
        return figures


@cache
def _load_birdnet(path: Path) -> Encoder:
    return load_encoder(path)


def _compute_mean_ap(task: Task, scores: np.ndarray) -> float:
    """Return the mean average precision of `scores`, which has the shape (queries, recordings)."""
    precisions = []
    for query, row in zip(task.queries, scores, strict=True):
        is_ranked = ~np.isin(list(task.tags), [e.recording_name for e in query.examples])
        has_label = np.array([query.label in tags for tags in task.tags.values()])
        precisions.append(average_precision_score(has_label[is_ranked], row[is_ranked]))
    return float(np.mean(precisions))


def _measure_earmark(task: Task, index_directory: Path, directory: Path) -> float:
    labels = [f"query {number}" for number in range(len(task.queries))]
    times, clip_directory = defaultdict(list), remove_directory(directory) / "examples"
    for label, query in zip(labels, task.queries, strict=True):
        for path, interval_s, _ in query.examples:
            if interval_s:
                times[path].append((*interval_s, label))
            else:
                (clip_directory / label).mkdir(parents=True, exist_ok=True)
                shutil.copy(path, clip_directory / label)
    earmark.search_index(
        index_directory,
        list(times) or clip_directory,
        directory / "results",
        times={path.name: events for path, events in times.items()} or None,
        max_events=200,
    )
    rows = {row["filename"]: row for row in read_rows(directory / "results/recordings.tsv")}
    scores = [[float(rows[name][label] or 0) for name in task.tags] for label in labels]
    return _compute_mean_ap(task, np.array(scores))


def _sample_queries(
    dataset: Path, example_count: int, queries_per_label: int, seed: int, *, is_searched: bool
) -> list[Query]:
    """Return queries of random events from different recordings that have the event's tag."""
    tags, rng = read_tags(dataset), np.random.default_rng(seed)
    events = defaultdict(list)
    for row in read_rows(dataset / "strong.tsv"):
        name, label = row["filename"], row["event_label"]
        onset_s, offset_s = float(row["onset"]), float(row["offset"])
        path = dataset / "audio" / name
        if label in tags.get(name, ()) and onset_s < min(offset_s, soundfile.info(path).duration):
            events[label].append(Example(path, (onset_s, offset_s), name if is_searched else ""))
    queries = []
    for label in sorted(events):
        tagged_count = sum(label in labels for labels in tags.values())
        for _ in range(queries_per_label):
            shuffled = (events[label][index] for index in rng.permutation(len(events[label])))
            examples = {}
            for example in shuffled:
                examples.setdefault(example.path, example)
            if len(examples) >= example_count and tagged_count > example_count:
                queries.append(Query(label, list(examples.values())[:example_count]))
    return queries


def _cut_example(example: Example, directory: Path) -> Example:
    """Return a clip with only the example's interval."""
    samples, rate_hz = soundfile.read(example.path)
    start, stop = (round(time_s * rate_hz) for time_s in example.interval_s)
    path = directory / f"{example.path.stem}-{start}-{stop}.wav"
    directory.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples[start:stop], rate_hz)
    return Example(path, None, example.recording_name)


def _iter_tasks(args: argparse.Namespace) -> Iterator[Task]:
    field, far = args.data_directory / "field", args.data_directory / "far"
    audio_directory, tags = field / "audio", read_tags(field)
    queries = _sample_queries(field, 1, 2, args.seed, is_searched=True)
    yield Task("field, one marked example", audio_directory, tags, queries)
    cut_directory = args.work_directory / "cut"
    queries = [Query(q.label, [_cut_example(q.examples[0], cut_directory)]) for q in queries]
    yield Task("field, one cut example", audio_directory, tags, queries)
    queries = _sample_queries(field, 5, 2, args.seed, is_searched=True)
    yield Task("field, five marked examples", audio_directory, tags, queries)

    clips, tags = defaultdict(list), read_tags(far / "test")
    for name, labels in read_tags(far / "train").items():
        for label in labels:
            clips[label].append(Example(far / "train/audio" / name))
    queries = [Query(label, [clip]) for label in clips for clip in clips[label]]
    yield Task("far, one clip", audio_directory, tags, queries)
    yield Task("far, all clips", audio_directory, tags, [Query(*item) for item in clips.items()])

    if args.scenes:
        train_set, test_set = args.scenes
        for name, count in ("one marked example", 1), ("five marked examples", 5):
            queries = _sample_queries(train_set, count, 10 // count, args.seed, is_searched=False)
            yield Task(f"scenes, {name}", test_set / "audio", read_tags(test_set), queries)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, metavar="DATA", help="has field/ and far/")
    parser.add_argument("birdnet_path", type=Path, metavar="BIRDNET", help="its .tflite file")
    parser.add_argument("work_directory", type=Path, metavar="WORK")
    parser.add_argument("--scenes", type=Path, nargs=2, metavar=("TRAIN", "TEST"))
    parser.add_argument("--encoder", action="store_true", help="also index with BirdNET")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    baseline = Baseline(args.birdnet_path, args.work_directory / "birdnet")
    encoders = {"earmark": None} | ({"with_encoder": args.birdnet_path} if args.encoder else {})

    @cache
    def build_index(audio_directory: Path, row_name: str) -> Path:
        directory = args.work_directory / "indexes" / f"{audio_directory.parent.name}-{row_name}"
        earmark.build_index(
            audio_directory, remove_directory(directory), encoder=encoders[row_name]
        )
        return directory

    for task in _iter_tasks(args):
        figures = baseline.measure_task(task)
        metrics = {"birdnet": max(figures), "birdnet_whitened": figures[-1]}
        for row_name in encoders:
            index_directory = build_index(task.audio_directory, row_name)
            directory = args.work_directory / "searches" / f"{task.name}, {row_name}"
            metrics[row_name] = _measure_earmark(task, index_directory, directory)
            metrics[f"{row_name}_ratio"] = metrics[row_name] / metrics["birdnet"]
        print_metrics(task.name, query_count=len(task.queries), **metrics)


if __name__ == "__main__":
    main()
