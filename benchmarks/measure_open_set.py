#!/usr/bin/env python3
"""Compare a model's open-set detection with baselines that use the same network and embedding.

    measure_open_set.py measure MODEL TRAIN TEST RESULTS OUT
    measure_open_set.py plot IMAGE OUT...

`measure` prints one JSON object. Each method's event scores are written to OUT/novelties.json,
and the known labels' frame scores, before the hierarchy is applied, to OUT/scores/.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pandas as pd
from matplotlib.figure import Figure
from score import (
    FRAMES_PER_S,
    EventNovelty,
    compute_event_novelties,
    compute_novelty_auc,
    rasterize_events,
    read_frame_scores,
    read_table,
)
from sklearn.metrics import roc_curve

import earmark
from earmark.audio.decoding import open_stream
from earmark.audio.discovery import create_recording
from earmark.exporters.frame_scores import get_scores_path, tee_scores
from earmark.incongruence import OneClassMargins, PairwiseMargins
from earmark.incongruence.discriminative import MarginClassifier
from earmark.inference.scorers.onnx import OnnxScorer
from earmark.utils.arrays import sigmoid
from earmark.utils.files import atomic_write

MAX_EMBEDDINGS_PER_LABEL = 150  # in the baselines' training set
UNKNOWN_PREFIX = "unknown "
NOVELTIES_FILENAME = "novelties.json"
METHOD_TITLES = {
    "earmark": "earmark",
    "pairwise": "pairwise margins",
    "one_class": "one-class SVMs",
    "max_probability": "1 - best known score",
}


class _FrameOutputs(NamedTuple):
    logits: np.ndarray  # (frames, known labels)
    embeddings: np.ndarray  # (frames, embedding_dim)


class _EmbeddingNetwork:
    """A model's ONNX graph, modified to return the known labels' logits and their embeddings."""

    def __init__(self, model: earmark.Model) -> None:
        assert isinstance(model.scorer, OnnxScorer)
        self.known_labels = model.labels[: len(model.report)]
        self.frames_per_s = model.scorer.front_end.frames_per_s
        network = onnx.load_from_string(model.scorer.onnx_bytes)
        _replace_open_set_outputs(network.graph)
        self._scorer = OnnxScorer(model.scorer.front_end, network.SerializeToString())

    def compute_outputs(self, path: Path) -> _FrameOutputs:
        with open_stream(create_recording(path, None)) as stream:
            outputs = np.concatenate(list(self._scorer.iter_logits(stream, map)))
        label_count = len(self.known_labels)
        return _FrameOutputs(outputs[:, :label_count], outputs[:, label_count:])


def _replace_open_set_outputs(graph: onnx.GraphProto) -> None:
    """Replace the output columns after the label logits with the label network's embedding."""
    # The familiarity head centers the embedding, and is the only MatMul of a Sub's output.
    matmul_inputs = {node.input[0] for node in graph.node if node.op_type == "MatMul"}
    (centering_node,) = [
        node for node in graph.node if node.op_type == "Sub" and node.output[0] in matmul_inputs
    ]
    (output_node,) = [node for node in graph.node if node.output[0] == "logits"]
    step_embeddings, label_logits = centering_node.input[0], output_node.input[0]
    graph.node.remove(output_node)
    scales = np.array([1, 2, 1], np.float32)  # the network has one embedding per two frames
    graph.initializer.append(onnx.numpy_helper.from_array(scales, "upsampling_scales"))
    graph.node.extend(
        [
            onnx.helper.make_node(
                "Resize", [step_embeddings, "", "upsampling_scales"], ["embedding"]
            ),
            onnx.helper.make_node("Concat", [label_logits, "embedding"], ["logits"], axis=2),
        ]
    )
    graph.output[0].type.tensor_type.shape.dim[2].Clear()


def _fit_baselines(network: _EmbeddingNetwork, train_set: Path) -> dict[str, MarginClassifier]:
    """Fit on the frames of tagged recordings where the tag's logit is >= 0 or at its maximum."""
    embeddings_by_tag = defaultdict(list)
    for row in read_table(train_set / "weak.tsv").itertuples():
        if tags := list(filter(None, row.event_labels.split(","))):
            logits, embeddings = network.compute_outputs(train_set / "audio" / row.filename)
            for tag in tags:
                tag_logits = logits[:, network.known_labels.index(tag)]
                embeddings_by_tag[tag].append(embeddings[tag_logits >= min(tag_logits.max(), 0)])
    rng = np.random.default_rng(0)
    samples = [
        rng.permutation(np.concatenate(arrays))[:MAX_EMBEDDINGS_PER_LABEL]
        for arrays in embeddings_by_tag.values()
    ]
    features = np.concatenate(samples)
    labels = np.repeat(list(embeddings_by_tag), [len(sample) for sample in samples])
    return {
        "one_class": OneClassMargins().fit(features, labels),
        "pairwise": PairwiseMargins().fit(features, labels),
    }


def _write_known_scores(path: Path, network: _EmbeddingNetwork, logits: np.ndarray) -> None:
    padded_logits = np.pad(logits, ((0, 0), (0, 1)))  # score.py requires an unknown column
    labels, end_s = (*network.known_labels, UNKNOWN_PREFIX), len(logits) / network.frames_per_s
    scores = earmark.Scores(padded_logits, labels, network.frames_per_s, 0, end_s)
    with atomic_write(path) as file:
        list(tee_scores([scores], file))


def _compute_coverage(events: pd.DataFrame, frame_count: int) -> np.ndarray:
    """Return whether each 20 ms frame is within any of `events`."""
    return rasterize_events(events.assign(event_label=""), [""], frame_count)[:, 0]


def _make_unknown_table(frame_scores: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({UNKNOWN_PREFIX: frame_scores})


def _score_baselines(
    baselines: Mapping[str, MarginClassifier],
    outputs: _FrameOutputs,
    frames_per_s: float,
    is_reference: np.ndarray,
) -> dict[str, pd.DataFrame]:
    """Return each baseline's unknown score for the 20 ms frames of `is_reference`."""
    frame_count = len(is_reference)
    output_indices = ((np.arange(frame_count) + 0.5) / FRAMES_PER_S * frames_per_s).astype(int)
    max_probabilities = sigmoid(outputs.logits.max(axis=1))[output_indices]
    tables = {"max_probability": _make_unknown_table(1 - max_probabilities)}
    # The SVMs are slow, and the metric reads only the frames of reference events.
    embeddings = outputs.embeddings[output_indices[is_reference]]
    for method, classifier in baselines.items():
        scores = np.zeros(frame_count)
        if len(embeddings):
            scores[is_reference] = -classifier.score_samples(embeddings)
        tables[method] = _make_unknown_table(scores)
    return tables


def _find_true_label(onset_s: float, offset_s: float, references: pd.DataFrame) -> str:
    """Return the label of the reference event with the largest overlap, or "" if none overlaps."""
    overlaps_s = references.offset.clip(upper=offset_s) - references.onset.clip(lower=onset_s)
    return references.event_label[overlaps_s.idxmax()] if (overlaps_s > 0).any() else ""


def _compute_purity(events: pd.DataFrame) -> float:
    """Return the fraction of `events` with their cluster's majority true label, which may be ""."""
    majority_counts = events.groupby(["cluster", "true_label"]).size().groupby("cluster").max()
    return majority_counts.sum() / max(len(events), 1)


def _compute_overlap_rate(coverages: Sequence[EventNovelty], *, is_novel: bool) -> float:
    """Return the fraction of novel or known reference events that an unknown event overlaps."""
    is_overlapped = [coverage.score > 0 for coverage in coverages if coverage.is_novel == is_novel]
    return sum(map(bool, is_overlapped)) / len(is_overlapped)


def measure_open_set(
    model_path: Path,
    train_set: Path,
    test_set: Path,
    results_directory: Path,
    output_directory: Path,
) -> None:
    network = _EmbeddingNetwork(earmark.load(model_path))
    baselines = _fit_baselines(network, train_set)
    novel_labels = set((test_set / "unseen.txt").read_text().split())
    all_references = read_table(test_set / "strong.tsv")
    events = read_table(results_directory / "events.tsv")
    unknown_events = events[events.event_label.str.startswith(UNKNOWN_PREFIX)].assign(true_label="")
    novelties_by_method: defaultdict[str, list[EventNovelty]] = defaultdict(list)
    coverages: list[EventNovelty] = []  # each score is the fraction that unknown events cover
    for filename in read_table(test_set / "weak.tsv").filename:
        outputs = network.compute_outputs(test_set / "audio" / filename)
        _write_known_scores(get_scores_path(output_directory, filename), network, outputs.logits)
        references = all_references[all_references.filename == filename]
        frame_count = int(len(outputs.logits) / network.frames_per_s * FRAMES_PER_S)
        is_reference = _compute_coverage(references, frame_count)
        tables = _score_baselines(baselines, outputs, network.frames_per_s, is_reference)
        scores_path = get_scores_path(results_directory, filename)
        tables["earmark"] = read_frame_scores(scores_path, frame_count)
        for method, table in tables.items():
            novelties_by_method[method] += compute_event_novelties(references, novel_labels, table)

        predictions = unknown_events[unknown_events.filename == filename]
        coverage_table = _make_unknown_table(_compute_coverage(predictions, frame_count))
        coverages += compute_event_novelties(references, novel_labels, coverage_table)
        for event in predictions.itertuples():
            true_label = _find_true_label(event.onset, event.offset, references)
            unknown_events.loc[event.Index, "true_label"] = true_label

    serialized_novelties = {
        method: [(bool(novelty.is_novel), float(novelty.score)) for novelty in novelties]
        for method, novelties in novelties_by_method.items()
    }
    (output_directory / NOVELTIES_FILENAME).write_text(json.dumps(serialized_novelties))
    novel_events = unknown_events[unknown_events.true_label.isin(novel_labels)]
    metrics = {
        "known_false_positive_rate": _compute_overlap_rate(coverages, is_novel=False),
        "novel_recall": _compute_overlap_rate(coverages, is_novel=True),
        "unknown_event_count": len(unknown_events),
        "novel_precision": len(novel_events) / max(len(unknown_events), 1),
        "cluster_count": unknown_events.cluster.nunique(),
        "purity": _compute_purity(unknown_events),
        "novel_purity": _compute_purity(novel_events),
        "novel_cluster_count": novel_events.cluster.nunique(),
        "single_cluster_purity": _compute_purity(unknown_events.assign(cluster=1)),
    }
    for method, novelties in novelties_by_method.items():
        metrics[f"auc_{method}"] = compute_novelty_auc(novelties)
    print(json.dumps(metrics))


def plot_roc_curves(image_path: Path, *trial_directories: Path) -> None:
    """Plot each method's mean ROC curve. The directories are named `<dataset>-<trial>`."""
    false_positive_rates = np.linspace(0, 1, 201)
    curves_by_dataset: dict[str, dict[str, list[np.ndarray]]] = {}
    for directory in trial_directories:
        curves_by_method = curves_by_dataset.setdefault(directory.name.split("-")[0], {})
        for method, novelties in json.loads((directory / NOVELTIES_FILENAME).read_text()).items():
            is_novel, scores = zip(*novelties, strict=True)
            fpr, tpr, _ = roc_curve(is_novel, scores)
            curve = np.interp(false_positive_rates, fpr, tpr)
            curves_by_method.setdefault(method, []).append(curve)
    figure = Figure((4.2 * len(curves_by_dataset), 4.2), dpi=100, layout="constrained")
    all_axes = figure.subplots(1, len(curves_by_dataset), squeeze=False)[0]
    for axes, (dataset, curves_by_method) in zip(all_axes, curves_by_dataset.items(), strict=True):
        for method, curves in reversed(curves_by_method.items()):
            axes.plot(false_positive_rates, np.mean(curves, axis=0), label=METHOD_TITLES[method])
        axes.plot([0, 1], [0, 1], color="0.8", linewidth=1)
        axes.set(
            title=dataset,
            xlabel="false positive rate (known events)",
            ylabel="true positive rate (novel events)",
        )
        axes.legend(loc="lower right")
    figure.savefig(image_path)


COMMANDS: dict[str, Callable[..., None]] = {"measure": measure_open_set, "plot": plot_roc_curves}

if __name__ == "__main__":
    COMMANDS[sys.argv[1]](*map(Path, sys.argv[2:]))
