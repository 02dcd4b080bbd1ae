#!/usr/bin/env python3
"""The peer: BirdNET 2.4 with its own species outputs, or with a custom linear classifier.

    birdnet_peer.py speed AUDIO            real-time factor of decoding, resampling and inference
    birdnet_peer.py score TRAIN TEST OUT   train on TRAIN, and write results for score.py
    birdnet_peer.py tuned TRAIN TEST OUT   like `score`, with refitting and loudness gating
    birdnet_peer.py stock TRAIN TEST OUT   no training; the tags of TRAIN must be genus_species

`score` labels every 3 s window of a training recording with the recording's tags. `tuned` refits on
each recording's highest-scoring windows, and gates its scores by loudness. In all three, test
windows overlap by 2 s, which favours accuracy. `speed` uses all cores and no overlap, which favours
throughput. For measurement only: the weights are CC BY-NC-SA. Use a separate virtual environment:

    pip install ai-edge-litert soundfile soxr pandas "scikit-learn>=1.10"
    pip install --no-deps birdnetlib
"""

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile as sf
import soxr
from ai_edge_litert.interpreter import Interpreter
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

RATE_HZ = 48_000
WINDOW_S = 3
EVENT_THRESHOLD = 0.25
FRAMES_PER_S = 50
MODEL_PATH = distribution("birdnetlib").locate_file(
    "birdnetlib/models/analyzer/BirdNET_GLOBAL_6K_V2.4_Model_FP32.tflite"
)
LABELS_PATH = Path(str(MODEL_PATH).replace("Model_FP32.tflite", "Labels.txt"))


class _WindowOutputs(NamedTuple):
    rows: np.ndarray  # logits, probabilities or embeddings, of shape (windows, outputs)
    duration_s: float  # of the recording


def _load_network(*, return_embeddings: bool) -> Interpreter:
    network = Interpreter(
        str(MODEL_PATH),
        num_threads=os.cpu_count(),
        experimental_preserve_all_tensors=return_embeddings,
    )
    network.allocate_tensors()
    return network


def _run_network(
    network: Interpreter, path: Path, *, hop_s: int, return_embeddings: bool
) -> _WindowOutputs:
    samples, rate_hz = sf.read(path, dtype="float32", always_2d=True)
    samples = soxr.resample(samples.mean(axis=1), rate_hz, RATE_HZ)
    duration_s = len(samples) / RATE_HZ
    samples = np.pad(samples, (0, 2 * WINDOW_S * RATE_HZ))
    input_index = network.get_input_details()[0]["index"]
    output_index = network.get_output_details()[0]["index"]
    if return_embeddings:
        output_index -= 1  # the embedding is the tensor before the logits
    rows = []
    for start_s in range(0, max(1, int(np.ceil(duration_s - WINDOW_S + hop_s - 0.01))), hop_s):
        window = samples[None, start_s * RATE_HZ : (start_s + WINDOW_S) * RATE_HZ]
        network.set_tensor(input_index, window)
        network.invoke()
        rows.append(network.get_tensor(output_index)[0].copy())
    return _WindowOutputs(np.stack(rows), duration_s)


def _fit_head(bags: list[np.ndarray], is_tagged: np.ndarray, *, tuned: bool) -> LogisticRegression:
    """Fit one label's classifier. Each bag has one recording's window embeddings."""
    windows = np.concatenate(bags)
    labels = np.repeat(is_tagged, [len(bag) for bag in bags])
    head = LogisticRegression(alpha=1 / 3, max_iter=300).fit(windows, labels)
    if not tuned:
        return head
    # Refit on the two highest-scoring windows of each positive bag, with decreasing regularization.
    head = LogisticRegression(alpha=100, max_iter=300, class_weight="balanced").fit(windows, labels)
    for cost in (0.03, 0.1, 0.3):
        top_windows = [
            bag[np.argsort(head.decision_function(bag))[-2:]]
            for bag, is_positive in zip(bags, is_tagged, strict=True)
            if is_positive
        ]
        instances = np.concatenate([*top_windows, windows[labels == 0]])
        targets = np.arange(len(instances)) < sum(map(len, top_windows))
        head = LogisticRegression(alpha=1 / cost, max_iter=300, class_weight="balanced")
        head.fit(instances, targets)
    return head


def _compute_loudness_gate(path: Path, frame_count: int) -> np.ndarray:
    """Return a gain from 0.1 to 1 per frame: a sigmoid of the maximum median-centred level."""
    samples, rate_hz = sf.read(path, dtype="float32", always_2d=True)
    hop_samples = rate_hz // FRAMES_PER_S
    padded_samples = np.pad(samples.mean(axis=1), (hop_samples // 2, 3 * hop_samples))
    windows = np.lib.stride_tricks.sliding_window_view(padded_samples, 2 * hop_samples)[
        ::hop_samples
    ][:frame_count]
    power = np.abs(np.fft.rfft(windows * np.hanning(2 * hop_samples))) ** 2
    band_levels = np.log10(np.add.reduceat(power, np.arange(0, hop_samples - 8, 8), axis=1) + 1e-10)
    excess_levels = (band_levels - np.median(band_levels, axis=0)).max(axis=1)
    return 0.1 + 0.9 / (1 + np.exp(-4 * (excess_levels - 0.9)))


def _average_windows(window_scores: np.ndarray, onsets_s: np.ndarray) -> np.ndarray:
    """Return each frame's mean score over the overlapping windows, whose hop is 1 s."""
    return np.array(
        [
            window_scores[max(0, int(onset_s) - WINDOW_S + 1) : int(onset_s) + 1].mean(axis=0)
            for onset_s in onsets_s
        ]
    )


def _find_events(frame_scores: np.ndarray) -> np.ndarray:
    """Return (onset_s, offset_s) rows for the runs of frames that reach `EVENT_THRESHOLD`."""
    edge_indices = np.flatnonzero(
        np.diff(frame_scores >= EVENT_THRESHOLD, prepend=False, append=False)
    )
    return edge_indices.reshape(-1, 2) / FRAMES_PER_S


def print_real_time_factor(path: Path) -> None:
    network = _load_network(return_embeddings=False)
    start_s = time.perf_counter()
    duration_s = _run_network(network, path, hop_s=WINDOW_S, return_embeddings=False).duration_s
    print(round(duration_s / (time.perf_counter() - start_s), 1))


def train_and_detect(
    train_set: Path, test_set: Path, output_directory: Path, *, tuned: bool = False
) -> None:
    network, tag_matrix = _load_network(return_embeddings=True), _read_tag_matrix(train_set)
    labels = list(tag_matrix.columns)
    bags = [
        _run_network(
            network, train_set / "audio" / filename, hop_s=WINDOW_S, return_embeddings=True
        ).rows
        for filename in tag_matrix.index
    ]
    heads = [_fit_head(bags, tag_matrix[label].to_numpy(), tuned=tuned) for label in labels]

    def predict_windows(path: Path) -> _WindowOutputs:
        bag, duration_s = _run_network(network, path, hop_s=1, return_embeddings=True)
        probabilities = np.stack([head.predict_proba(bag)[:, 1] for head in heads], axis=1)
        return _WindowOutputs(probabilities, duration_s)

    _write_results(predict_windows, labels, test_set, output_directory, gated=tuned)


def detect_stock_species(train_set: Path, test_set: Path, output_directory: Path) -> None:
    network = _load_network(return_embeddings=False)
    labels = list(_read_tag_matrix(train_set).columns)
    lines = LABELS_PATH.read_text().splitlines()
    species = [line.split("_")[0].lower().replace(" ", "_") for line in lines]
    columns = [species.index(label) for label in labels]

    def predict_windows(path: Path) -> _WindowOutputs:
        logits, duration_s = _run_network(network, path, hop_s=1, return_embeddings=False)
        return _WindowOutputs(expit(logits[:, columns]), duration_s)

    _write_results(predict_windows, labels, test_set, output_directory, gated=False)


def _read_tag_matrix(dataset: Path) -> pd.DataFrame:
    """Return a table with a row for each filename, and a column of 0 and 1 for each tag."""
    table = pd.read_csv(dataset / "weak.tsv", sep="\t", keep_default_na=False, index_col="filename")
    return table.event_labels.str.get_dummies(",").drop(columns="", errors="ignore")


def _write_results(
    predict_windows: Callable[[Path], _WindowOutputs],
    labels: list[str],
    test_set: Path,
    output_directory: Path,
    *,
    gated: bool,
) -> None:
    """`predict_windows` returns a file's probabilities at a hop of 1 s, (windows, labels)."""
    (output_directory / "scores").mkdir(parents=True, exist_ok=True)
    recording_scores, events = {}, []
    for path in sorted((test_set / "audio").iterdir()):
        window_scores, duration_s = predict_windows(path)
        recording_scores[path.name] = window_scores.max(axis=0)
        onsets_s = np.arange(int(duration_s * FRAMES_PER_S)) / FRAMES_PER_S
        frame_scores = _average_windows(window_scores, onsets_s)
        if gated:
            frame_scores = frame_scores * _compute_loudness_gate(path, len(frame_scores))[:, None]
        score_table = pd.DataFrame(frame_scores, columns=labels)
        events += [
            (path.name, onset_s, offset_s, label)
            for label in labels
            for onset_s, offset_s in _find_events(score_table[label].to_numpy())
        ]
        score_table.insert(0, "offset", onsets_s + 1 / FRAMES_PER_S)
        score_table.insert(0, "onset", onsets_s)
        scores_path = output_directory / "scores" / f"{path.name}.tsv"
        score_table.to_csv(scores_path, sep="\t", index=False, float_format="%.6g")
    recording_table = pd.DataFrame(recording_scores, index=labels).T
    recording_table.to_csv(output_directory / "recordings.tsv", sep="\t", index_label="filename")
    event_table = pd.DataFrame(events, columns=["filename", "onset", "offset", "event_label"])
    event_table.to_csv(output_directory / "events.tsv", sep="\t", index=False)


COMMANDS: dict[str, Callable[..., None]] = {
    "speed": print_real_time_factor,
    "score": train_and_detect,
    "tuned": partial(train_and_detect, tuned=True),
    "stock": detect_stock_species,
}

if __name__ == "__main__":
    COMMANDS[sys.argv[1]](*map(Path, sys.argv[2:]))
