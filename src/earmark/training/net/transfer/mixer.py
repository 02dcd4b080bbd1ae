"""Combines the logits of the initial model and of the new branch."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from earmark.inference.postprocessing import smooth_logits
from earmark.inference.scorers.onnx import OnnxScorer
from earmark.metrics.ranking import compute_auc_and_ap
from earmark.training.initial_model import InitialModel
from earmark.training.net.dataset import ExampleSet
from earmark.training.net.features import RecordingFeatures
from earmark.training.net.network import ConfiguredNetwork
from earmark.training.net.onnx_export import export_module
from earmark.training.net.transfer.graph import append_branch
from earmark.utils.types import BoolArray, FloatArray

# A perfect initial model weighs as much as this many new examples of a fine-tuned label.
INITIAL_EXAMPLE_COUNT = 15
MIN_SUPPRESSING_LOGIT = 2.0
SUPPRESSING_QUANTILE = 0.9  # of a kept label's logits during a trained label's events
SAMPLED_EVENT_FRAME_COUNT = 16  # per label and chunk, for that quantile
MAX_LOGIT = 30.0  # prevents an overflow


class LogitMixer(nn.Module):
    """Takes a kept label's logits from the initial model, and a trained label's from both.

    For a trained label i, with the initial logits x and the branch's logits y, the result is

        (1 - w[i]) x[i] + w[i] (y[i] - log(1 + sum over j of exp(x[j] - t[i, j])))

    The branch has had no real negatives of the kept labels j, so those suppress it.

    Args:
        initial: Defines the order of the labels.
        branch_weights: w, of shape (trained labels,). It must be 1 for an added label.
        suppressing_logits: t, of shape (trained labels, initial labels); infinite unless j is kept.
    """

    def __init__(
        self, initial: InitialModel, branch_weights: FloatArray, suppressing_logits: FloatArray
    ) -> None:
        super().__init__()
        self.initial = initial
        self.branch_weights = torch.tensor(branch_weights).float()
        self.suppression_weights = torch.tensor(np.exp(-suppressing_logits.T)).float()
        initial_columns = {label: column for column, label in enumerate(initial.model.labels)}
        # An added label's column is arbitrary, because its weight is 0.
        columns = [initial_columns.get(label, 0) for label in initial.trained_labels]
        self.initial_columns = torch.tensor(columns)
        indices = range(len(initial_columns) + len(columns))
        order = initial.merge_values(indices[: -len(columns)], indices[-len(columns) :])
        self.output_order = torch.tensor(order)

    def forward(self, initial_logits: Tensor, branch_logits: Tensor) -> Tensor:
        """Return (batch, frames, labels) for all labels of the merged model."""
        trained_logits = self.mix_trained_logits(initial_logits, branch_logits)
        return torch.cat([initial_logits, trained_logits], 2).index_select(2, self.output_order)

    def mix_trained_logits(self, initial_logits: Tensor, branch_logits: Tensor) -> Tensor:
        """Return the logits of only the trained labels, in the order of `branch_logits`."""
        competing_odds = initial_logits.clamp(max=MAX_LOGIT).exp() @ self.suppression_weights
        suppressed_logits = branch_logits - (1 + competing_odds).log()
        previous_logits = initial_logits.index_select(2, self.initial_columns)
        return self.branch_weights * suppressed_logits + (1 - self.branch_weights) * previous_logits

    def export_graph(self, branch_bytes: bytes) -> bytes:
        """Return the graph of the merged model, given the branch's quantized graph."""
        labels, trained_labels = self.initial.model.labels, self.initial.trained_labels
        mixer = export_module(self, {"initial": len(labels), "branch": len(trained_labels)})
        initial_bytes = self.initial.scorer.onnx_bytes
        return append_branch(initial_bytes, labels, branch_bytes, trained_labels, mixer)


class MixedNetwork(ConfiguredNetwork):
    """Returns the trained labels' logits as the merged model would, for one recording."""

    def __init__(self, branch: ConfiguredNetwork, mixer: LogitMixer) -> None:
        super().__init__(branch.network, branch.context)
        self.branch, self.mixer = branch, mixer

    def forward(self, level: Tensor, floor: Tensor) -> Tensor:
        inputs = level[0].cpu().numpy(), floor[0].cpu().numpy()
        initial_logits = torch.from_numpy(self.mixer.initial.scorer.run_network(*inputs))
        return self.mixer.mix_trained_logits(initial_logits[None], self.branch(level, floor).cpu())


def fit_mixer(initial: InitialModel, example_set: ExampleSet) -> LogitMixer:
    """Set the mixer's parameters from the initial model's logits for the training split."""
    split, labels = example_set.train_split, initial.model.labels
    smoothing_frames = initial.model.postprocessing.smoothing_frames
    peak_logits = np.full((len(split.examples), len(labels)), -np.inf)
    event_logits: dict[int, list[FloatArray]] = defaultdict(list)
    for peaks, example in zip(peak_logits, split.examples, strict=True):
        event_masks = example.get_event_masks()
        for frames, logits in _iter_chunk_logits(initial.scorer, example.features):
            np.maximum(peaks, smooth_logits(logits, smoothing_frames).max(axis=0), out=peaks)
            for index, mask in event_masks.items():
                if len(rows := logits[mask[frames]]):
                    stride = len(rows) // SAMPLED_EVENT_FRAME_COUNT + 1
                    event_logits[index].append(rows[::stride].copy())

    # A kept label that responds to a trained label's own sounds must exceed that response.
    suppressing_logits = np.full((split.label_count, len(labels)), MIN_SUPPRESSING_LOGIT)
    for index, blocks in event_logits.items():
        quantiles = np.quantile(np.concatenate(blocks), SUPPRESSING_QUANTILE, axis=0)
        suppressing_logits[index] = quantiles.clip(min=MIN_SUPPRESSING_LOGIT)
    suppressing_logits[:, np.isin(labels, initial.trained_labels)] = np.inf
    branch_weights = [
        compute_branch_weight(peak_logits[:, labels.index(label)], is_tagged)
        if label in labels
        else 1.0
        for label, is_tagged in zip(initial.trained_labels, split.tag_matrix.T, strict=True)
    ]
    return LogitMixer(initial, np.array(branch_weights), suppressing_logits)


def compute_branch_weight(initial_peak_logits: FloatArray, is_tagged: BoolArray) -> float:
    """Return a weight that grows with a label's examples, and with the initial model's errors.

    A few examples then cannot erase what the initial model knows, unless it fails on them.
    """
    example_count, skill = int(is_tagged.sum()), 1.0
    if 0 < example_count < len(is_tagged):
        _, average_precision = compute_auc_and_ap(initial_peak_logits, is_tagged)
        chance_level = example_count / len(is_tagged)
        skill = max(average_precision - chance_level, 0) / (1 - chance_level)
    return example_count / (example_count + 1 + INITIAL_EXAMPLE_COUNT * skill**2)


def _iter_chunk_logits(
    scorer: OnnxScorer, features: RecordingFeatures
) -> Iterator[tuple[slice, FloatArray]]:
    for chunk in features.chunks:
        frames = features.read_frames(chunk.start, chunk.stop).astype(np.float32)
        yield slice(chunk.start, chunk.stop), scorer.run_network(frames[:, 0], frames[:, 1])
