"""The detection network: convolutions over time and frequency, then over time alone.

The first layer halves the frame rate. One "step" of the embedding is therefore two frames.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

DILATIONS = (1, 2, 4, 8)
# Sliding windows, as the steps up to and including the current one, and the steps after it.
LONG_CONTEXT_STEPS = (48, 8)
PEAK_WINDOW_STEPS, PRESENCE_WINDOW_STEPS = (16, 16), (48, 16)
MIN_PEAK_LOGIT, MAX_PEAK_LOGIT = -30.0, 3.0  # a higher peak would extend its event
MIN_PRESENCE = 1e-5
GATED_LOGIT_SCALE = 0.5  # averages a frame's logit with its peak's
POOLING_CHANNEL_MULTIPLE = 16  # ONNX Runtime pools such channel counts 10 times as fast as others


@dataclass(frozen=True)
class NetworkSize:
    channel_counts: tuple[int, ...]  # of the convolutions over time and frequency
    embedding_dim: int
    bottleneck_dim: int
    stem_stride_bands: int


FULL_SIZE = NetworkSize((16, 32, 32, 48), 192, 64, stem_stride_bands=2)
SMALL_SIZE = NetworkSize((16, 16, 16, 16), 48, 16, stem_stride_bands=4)


@dataclass(frozen=True)
class ContextConfig:
    """Selects the optional layers of a forward pass.

    Attributes:
        use_long_context: Add a branch that max-pools the embedding over the long context. Under a
            pooled loss alone, a network with that branch would stay active after the sound.
        use_context_gating: Combine each frame's logit with its label's peak and mean nearby. For
            inference only, since training would learn to cancel the gate.
    """

    use_long_context: bool = False
    use_context_gating: bool = False

    @property
    def logit_scale(self) -> float:
        """The weight of a frame's own evidence in its output."""
        return GATED_LOGIT_SCALE if self.use_context_gating else 1.0


SHORT_CONTEXT = ContextConfig()


class Network(nn.Module):
    """Maps log-mel power and its noise floor to frame-level logits."""

    def __init__(self, band_count: int, label_count: int, size: NetworkSize = FULL_SIZE) -> None:
        super().__init__()
        channel_counts, stride = size.channel_counts, size.stem_stride_bands
        embedding_dim = size.embedding_dim
        self.stem: nn.Module = _create_conv_block(
            2, channel_counts[0], (4, stride + 1), (2, stride)
        )
        self.spectral_blocks = nn.Sequential(
            *(_create_conv_block(*counts, (3, 3), (1, 2)) for counts in pairwise(channel_counts))
        )
        flattened_dim = channel_counts[-1] * (band_count // (8 * stride) + 1)
        self.projection = _create_conv_block(flattened_dim, embedding_dim, (1, 1))
        self.temporal_blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(embedding_dim, size.bottleneck_dim, 1, bias=False),
                _create_conv_block(size.bottleneck_dim, embedding_dim, (1, 3), dilation=dilation),
            )
            for dilation in DILATIONS
        )
        self.long_context_block = _create_conv_block(embedding_dim, embedding_dim, (1, 1))
        nn.init.constant_(self.long_context_block.get_parameter("1.weight"), 0.05)  # BatchNorm gain
        self.dropout = nn.Dropout2d(0.1)
        self.class_head = nn.Conv2d(embedding_dim, label_count, 1)
        nn.init.constant_(self.class_head.get_parameter("bias"), -4)
        # One logit offset for each frame of a step, shared by all labels.
        self.subframe_head = nn.Conv2d(embedding_dim, 2, 1)

    def forward(self, level: Tensor, floor: Tensor, context: ContextConfig) -> Tensor:
        """Return logits (batch, frames, labels) for inputs (batch, frames, bands).

        The number of frames must be even.
        """
        return self.compute_logits(self.compute_embeddings(level, floor, context), context)

    def compute_embeddings(self, level: Tensor, floor: Tensor, context: ContextConfig) -> Tensor:
        """Return embeddings of shape (batch, embedding_dim, 1, steps)."""
        above_band_floor = (level - floor) / 2
        # A stationary sound raises its band's floor, so only this second channel shows it.
        above_mean_floor = (level - floor.mean(-1, keepdim=True)).clamp(min=-12) / 4
        inputs = torch.stack([above_band_floor, above_mean_floor], -1).permute(0, 3, 1, 2)
        feature_maps = self.spectral_blocks(self.stem(inputs)).permute(0, 2, 3, 1)
        # Each channel at each frequency, and its maximum over frequency.
        flattened = torch.cat([feature_maps.flatten(2), feature_maps.amax(2)], -1)
        flattened = flattened[:, None].permute(0, 3, 1, 2)  # time is fastest as the last axis
        embeddings: Tensor = self.projection(self.dropout(flattened))
        for block in self.temporal_blocks:
            embeddings = embeddings + block(embeddings)
        if context.use_long_context:
            maxima = _max_pool_steps(embeddings, LONG_CONTEXT_STEPS)
            embeddings = embeddings + self.long_context_block(maxima)
        return embeddings

    def compute_logits(self, embeddings: Tensor, context: ContextConfig) -> Tensor:
        """Return logits of shape (batch, frames, labels)."""
        embeddings = self.dropout(embeddings)
        class_logits = self.class_head(embeddings).float()
        subframe_offsets = self.subframe_head(embeddings).float()
        if context.use_context_gating:
            step_logits = class_logits + subframe_offsets.mean(1, keepdim=True)
            class_logits = context.logit_scale * (class_logits + _compute_context_gate(step_logits))
            subframe_offsets = context.logit_scale * subframe_offsets
        class_logits = class_logits.flatten(2).transpose(1, 2)
        subframe_offsets = subframe_offsets.flatten(2).transpose(1, 2)
        return _upsample_steps(class_logits).add(subframe_offsets.flatten(1)[..., None])


class ConfiguredNetwork(nn.Module):
    """A `Network` with a fixed `ContextConfig`, so that it is a function of the audio alone."""

    def __init__(self, network: Network, context: ContextConfig) -> None:
        super().__init__()
        self.network = network
        self.context = context

    def forward(self, level: Tensor, floor: Tensor) -> Tensor:
        return self.compute_logits(self.compute_embeddings(level, floor))

    def compute_embeddings(self, level: Tensor, floor: Tensor) -> Tensor:
        return self.network.compute_embeddings(level, floor, self.context)

    def compute_logits(self, embeddings: Tensor) -> Tensor:
        return self.network.compute_logits(embeddings, self.context)

    def with_context_gating(self, enabled: bool) -> ConfiguredNetwork:
        """Return a view of the same weights with `use_context_gating` set to `enabled`."""
        return ConfiguredNetwork(self.network, replace(self.context, use_context_gating=enabled))


def _create_conv_block(
    input_channel_count: int,
    output_channel_count: int,
    kernel_size: tuple[int, int],
    stride: tuple[int, int] = (1, 1),
    dilation: int = 1,
) -> nn.Sequential:
    """Return a convolution, dilated along the last axis, with batch normalization and ReLU."""
    convolution = nn.Conv2d(
        input_channel_count,
        output_channel_count,
        kernel_size,
        stride,
        padding=((kernel_size[0] - 1) // 2, dilation * (kernel_size[1] // 2)),
        dilation=(1, dilation),
        bias=False,
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(output_channel_count), nn.ReLU(inplace=True))


def _compute_context_gate(logits: Tensor) -> Tensor:
    """Return each label's highest smoothed logit nearby, plus the log of its mean probability.

    A true event nearly always scores high somewhere and tends to recur, whereas a false positive
    is weak throughout and isolated.
    """
    label_count = logits.shape[1]
    logits = functional.pad(logits, (0, 0, 0, 0, 0, -label_count % POOLING_CHANNEL_MULTIPLE))
    smoothed = functional.avg_pool2d(logits, (1, 5), 1, (0, 2), count_include_pad=False)
    peaks = _max_pool_steps(smoothed - MIN_PEAK_LOGIT, PEAK_WINDOW_STEPS) + MIN_PEAK_LOGIT
    step_counts = _sum_steps(torch.ones_like(logits[:, :1]), PRESENCE_WINDOW_STEPS)
    presence = _sum_steps(logits[:, :label_count].sigmoid(), PRESENCE_WINDOW_STEPS) / step_counts
    return peaks[:, :label_count].clamp(max=MAX_PEAK_LOGIT) + presence.clamp(min=MIN_PRESENCE).log()


def _max_pool_steps(values: Tensor, window_steps: tuple[int, int]) -> Tensor:
    """Return each channel's sliding maximum, in two passes for speed. The padding is 0."""
    padded = _pad_steps(values, window_steps).contiguous(memory_format=torch.channels_last)
    maxima = functional.max_pool2d(padded, (1, 8), 1)
    return functional.max_pool2d(maxima, (1, sum(window_steps) // 8), 1, dilation=(1, 8))


def _sum_steps(values: Tensor, window_steps: tuple[int, int]) -> Tensor:
    """Return each channel's sliding sum, by doubling. The window's length is a power of two."""
    sums = _pad_steps(values, window_steps)
    for exponent in range(sum(window_steps).bit_length() - 1):
        sums = sums[..., : -(2**exponent)] + sums[..., 2**exponent :]
    return sums


def _pad_steps(values: Tensor, window_steps: tuple[int, int]) -> Tensor:
    left_count, right_count = window_steps
    # Not `pad`: some versions of ONNX Runtime fold it into the pooling, and then reject the result.
    zeros = torch.zeros_like(values[..., :1]).expand(-1, -1, -1, max(window_steps))
    return torch.cat([zeros[..., : left_count - 1], values, zeros[..., :right_count]], 3)


def _upsample_steps(values: Tensor) -> Tensor:
    """Interpolate (batch, steps, labels) linearly to (batch, frames, labels)."""
    quarters = torch.cat([values[:, :1], values, values[:, -1:]], 1) / 4
    neighbors = torch.stack([quarters[:, :-2], quarters[:, 2:]], 2)
    return (neighbors + 0.75 * values[:, :, None]).flatten(1, 2)
