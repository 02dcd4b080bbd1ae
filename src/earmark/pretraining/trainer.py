"""The pretraining loop's state: the backbone, its optimizer and the source of batches."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from earmark.pretraining.config import BATCH_SIZE_MULTIPLE, GROUP_COUNT
from earmark.pretraining.front_ends import FrontEndModel, measure_front_end, sample_front_end
from earmark.pretraining.objective import (
    Backbone,
    PairedScenes,
    compute_pretraining_loss,
    sample_paired_scenes,
)
from earmark.training.net.config import ComputeConfig
from earmark.training.net.network import SHORT_CONTEXT
from earmark.training.net.optimizer import create_optimizer
from earmark.utils.types import FloatArray

FRONT_END_COUNT = 96
CALIBRATION_BATCH_COUNT = 6


class Pretrainer:
    """Each batch depends only on the seed and the step, so a resumed run repeats no batch.

    It reseeds PyTorch's global generator.
    """

    def __init__(self, compute: ComputeConfig, window_count: int, seed: int) -> None:
        self._compute, self._window_count, self._seed = compute, window_count, seed
        self._front_ends: dict[int, FrontEndModel] = {}
        torch.manual_seed(seed)
        self.backbone = backbone = Backbone().to(compute.device)
        network = backbone.network
        network.dropout.p = 0  # no window is ever repeated
        nn.utils.convert_conv2d_weight_memory_format(backbone, torch.channels_last)
        heads = network.class_head, network.subframe_head, backbone.signal_ratio_head
        self._optimizer = create_optimizer(backbone, [network.stem, *heads], compute.dtype)

    def take_step(self, step: int, lr_scale: float) -> Tensor:
        """Train on batch number `step`, and return its loss."""
        batch = self._sample_batch(step, self._window_count)
        level, floor = batch.scenes.frames.unbind(2)
        with self._compute.create_autocast():
            features = self.backbone.network.compute_embeddings(level, floor, SHORT_CONTEXT)
            loss = compute_pretraining_loss(self.backbone, features, batch)
        loss.backward()
        self._optimizer.step(lr_scale)
        return loss.detach()

    def iter_calibration_frames(self) -> Iterator[FloatArray]:
        """Yield typical inputs for quantization, each of shape (frames, 2, bands)."""
        for step in range(CALIBRATION_BATCH_COUNT):
            scenes = self._sample_batch(step, BATCH_SIZE_MULTIPLE).scenes
            yield scenes.frames.flatten(0, 1).cpu().numpy()

    def state_dict(self) -> dict[str, Any]:
        return {"backbone": self.backbone.state_dict(), "optimizer": self._optimizer.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.backbone.load_state_dict(state["backbone"])
        self._optimizer.load_state_dict(state["optimizer"])

    def _sample_batch(self, step: int, window_count: int) -> PairedScenes:
        rng = np.random.default_rng([self._seed, step])
        torch.manual_seed(rng.integers(2**63))
        indices = rng.integers(FRONT_END_COUNT, size=GROUP_COUNT).tolist()
        return sample_paired_scenes(
            window_count // GROUP_COUNT, [*map(self._get_front_end, indices)]
        )

    def _get_front_end(self, index: int) -> FrontEndModel:
        if index not in self._front_ends:
            rng = np.random.default_rng([self._seed, index])
            front_end = sample_front_end(rng)
            self._front_ends[index] = measure_front_end(front_end, rng, self._compute.device)
        return self._front_ends[index]
