"""Multiple-instance pooling: from logits (bags, labels, frames) to logits (bags, labels)."""

import math
import pkgutil
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.training.config import Pooling
from earmark.utils.errors import EarmarkError, format_option

type PoolingFactory = Callable[[int], Pooling]  # takes the number of labels


def pool_max(logits: Tensor) -> Tensor:
    return logits.amax(-1)


def pool_linear_softmax(logits: Tensor) -> Tensor:
    """Return the logit of sum(p ** 2) / sum(p), where p is each frame's probability."""
    log_positive, log_negative = functional.logsigmoid(logits), functional.logsigmoid(-logits)
    return (2 * log_positive).logsumexp(-1) - (log_positive + log_negative).logsumexp(-1)


def pool_log_sum_exp(logits: Tensor, sharpness: float = 0.5) -> Tensor:
    """Interpolate between the mean (`sharpness` near 0) and the maximum (large `sharpness`)."""
    return ((sharpness * logits).logsumexp(-1) - math.log(logits.shape[-1])) / sharpness


class AttentionPooling(nn.Module):
    """A weighted mean whose weights are a learned function of the logits of all labels."""

    def __init__(self, label_count: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.eye(label_count) / 2)

    def forward(self, logits: Tensor) -> Tensor:
        return ((self.weight @ logits).softmax(-1) * logits).sum(-1)


POOLING_FACTORIES: dict[str, PoolingFactory] = {
    "max": lambda label_count: pool_max,
    "linear-softmax": lambda label_count: pool_linear_softmax,
    "log-sum-exp": lambda label_count: pool_log_sum_exp,
    "attention": AttentionPooling,
}


def resolve_pooling(pooling: str | Pooling) -> PoolingFactory:
    """Return the factory for a built-in name, a "module:attribute" reference, or a callable.

    A referenced class is instantiated without arguments.
    """
    if not isinstance(pooling, str):
        return lambda label_count: pooling
    if pooling in POOLING_FACTORIES:
        return POOLING_FACTORIES[pooling]
    option = format_option("pooling")
    if ":" not in pooling:
        names = ", ".join(POOLING_FACTORIES)
        raise EarmarkError(f'no pooling "{pooling}". Set {option} to {names}, or module:name')
    try:
        imported = pkgutil.resolve_name(pooling)
    except (ImportError, AttributeError, ValueError) as error:
        raise EarmarkError(f'cannot import {option} "{pooling}": {error}') from error
    if not callable(imported):
        raise EarmarkError(f'{option} "{pooling}" must be a function or a torch.nn.Module class')
    return lambda label_count: imported() if isinstance(imported, type) else imported
