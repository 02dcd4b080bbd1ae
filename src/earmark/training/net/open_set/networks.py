"""Trains the networks that open-set detection adds to the label network, and combines them."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from earmark.training.net.config import TimeScales, TrainerConfig
from earmark.training.net.dataset import ExampleSet
from earmark.training.net.network import ConfiguredNetwork
from earmark.training.net.open_set.familiarity import (
    FamiliarityFit,
    FamiliarityHead,
    compute_batch_count,
    fit_familiarity_head,
    sample_event_embeddings,
)
from earmark.training.net.open_set.superclass_network import train_superclass_network
from earmark.training.net.sampler import BackgroundSampler
from earmark.training.net.trainer import FitResult
from earmark.utils.progress import show_progress
from earmark.utils.threads import Mapper
from earmark.utils.types import BoolArray

SUPERCLASS_STEP_FRACTION = 0.25  # of the label network's steps
MIN_SUPERCLASS_STEP_COUNT = 200  # unless the label network had fewer


class HierarchicalNetwork(nn.Module):
    """Runs all networks on one input, and returns the columns of `OpenSetOutputs`."""

    def __init__(
        self,
        label_network: ConfiguredNetwork,
        superclass_network: ConfiguredNetwork,
        familiarity_head: FamiliarityHead,
    ) -> None:
        super().__init__()
        self.label_network = label_network
        self.superclass_network = superclass_network
        self.familiarity_head = familiarity_head

    def forward(self, level: Tensor, floor: Tensor) -> Tensor:
        embeddings = self.label_network.compute_embeddings(level, floor)
        head_outputs = self.familiarity_head(embeddings.flatten(2).transpose(1, 2).float())
        step_outputs = torch.cat(head_outputs, 2).float()
        frame_outputs = torch.stack([step_outputs, step_outputs], 2).flatten(1, 2)
        label_logits = self.label_network.compute_logits(embeddings)
        return torch.cat([label_logits, self.superclass_network(level, floor), frame_outputs], 2)


@dataclass(frozen=True, eq=False)
class OpenSetNetworks:
    """The superclass network, and a familiarity head for each label network of a `FitResult`."""

    superclass_network: ConfiguredNetwork
    familiarity: FamiliarityFit
    validation_familiarity: FamiliarityFit

    def build_final_network(self, label_network: ConfiguredNetwork) -> HierarchicalNetwork:
        return HierarchicalNetwork(label_network, self.superclass_network, self.familiarity.head)

    def build_validation_network(self, label_network: ConfiguredNetwork) -> HierarchicalNetwork:
        head = self.validation_familiarity.head
        return HierarchicalNetwork(label_network, self.superclass_network, head)


def train_open_set_networks(
    fit: FitResult,
    has_label: BoolArray,
    config: TrainerConfig,
    time_scales: TimeScales,
    rng: np.random.Generator,
    mapper: Mapper,
) -> OpenSetNetworks:
    """Train the superclass network and both familiarity heads. The label networks do not change.

    `has_label` has the shape (superclasses, labels).
    """
    example_set = fit.example_set
    step_count = max(
        round(SUPERCLASS_STEP_FRACTION * fit.step_count),
        min(MIN_SUPERCLASS_STEP_COUNT, fit.step_count),
    )
    batch_count = compute_batch_count(example_set.label_count, fit.step_count)
    noise_sampler = _create_noise_sampler(example_set, rng)
    cost_steps = step_count + 2 * batch_count

    with (
        config.seed_torch(),
        show_progress("Training the superclasses", cost_steps) as advance_progress,
    ):

        def fit_familiarity(network: ConfiguredNetwork, examples: ExampleSet) -> FamiliarityFit:
            known, transposed = sample_event_embeddings(
                network,
                examples,
                noise_sampler,
                batch_count=batch_count,
                compute=config.compute,
                rng=rng,
                advance_progress=advance_progress,
            )
            return fit_familiarity_head(known, transposed, example_set.label_count)

        superclass_network = train_superclass_network(
            example_set,
            has_label,
            noise_sampler,
            step_count=step_count,
            max_gap_frames=time_scales.max_gap_frames,
            compute=config.compute,
            rng=rng,
            mapper=mapper,
            advance_progress=advance_progress,
        )
        familiarity = fit_familiarity(fit.network, example_set)
        validation_familiarity = fit_familiarity(fit.validation_network, example_set.train_split)
    return OpenSetNetworks(superclass_network, familiarity, validation_familiarity)


def _create_noise_sampler(example_set: ExampleSet, rng: np.random.Generator) -> BackgroundSampler:
    """Return a sampler that uses only the quiet frames of audio that may contain unknown sounds."""
    examples = [
        replace(example, supervision=replace(example.supervision, is_complete=False))
        if len(example.supervision.unlabelled_superclasses)
        else example
        for example in example_set.examples
    ]
    return BackgroundSampler([*examples, *example_set.background], rng)
