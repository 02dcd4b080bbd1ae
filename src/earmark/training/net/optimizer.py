"""Muon for the hidden convolutions and AdamW for all other parameters.

In the few thousand steps that are feasible on a CPU, Muon converges much further than AdamW
alone. `torch.optim.Muon` accepts only 2-D parameters and always computes in bfloat16, which many
CPUs have to emulate.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

MUON_LEARNING_RATE = 0.02  # from random weights
MUON_MOMENTUM = 0.9
ADAMW_LEARNING_RATE = 0.004
WEIGHT_DECAY = 0.1
NEWTON_SCHULZ_ITERATION_COUNT = 5


class MuonAdamW:
    """Updates two disjoint groups of parameters. Muon orthogonalizes its updates in `dtype`."""

    def __init__(
        self,
        muon_parameters: Sequence[Tensor],
        adamw_parameters: Sequence[Tensor],
        dtype: torch.dtype,
        muon_learning_rate: float = MUON_LEARNING_RATE,
    ) -> None:
        self._muon_learning_rate = muon_learning_rate
        self._muon_parameters = muon_parameters
        self._dtype = dtype
        self._momenta = [torch.zeros_like(weight) for weight in muon_parameters]
        self._adamw = torch.optim.AdamW(
            adamw_parameters, betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True
        )

    @torch.no_grad()
    def step(self, lr_scale: float) -> None:
        """Apply and clear the gradients, at `lr_scale` times the base learning rates."""
        self._adamw.param_groups[0]["lr"] = ADAMW_LEARNING_RATE * lr_scale
        self._adamw.step()
        self._adamw.zero_grad()
        learning_rate = self._muon_learning_rate * lr_scale
        for weight, momentum in zip(self._muon_parameters, self._momenta, strict=True):
            if weight.grad is not None:
                momentum.lerp_(weight.grad, 1 - MUON_MOMENTUM)
                update = weight.grad.lerp_(momentum, MUON_MOMENTUM).flatten(1).to(self._dtype)
                weight.mul_(1 - learning_rate * WEIGHT_DECAY)
                weight.sub_(orthogonalize_matrix(update).view(weight.shape), alpha=learning_rate)
                weight.grad = None

    def state_dict(self) -> dict[str, Any]:
        return {"momenta": self._momenta, "adamw": self._adamw.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._momenta = state["momenta"]
        self._adamw.load_state_dict(state["adamw"])


def create_optimizer(
    model: nn.Module,
    outer_layers: Iterable[nn.Module],
    dtype: torch.dtype,
    extra_parameters: Sequence[Tensor] = (),
    muon_learning_rate: float = MUON_LEARNING_RATE,
) -> MuonAdamW:
    """Assign the convolution kernels of `model` to Muon, except those of its `outer_layers`."""
    outer_parameters = {weight for layer in outer_layers for weight in layer.parameters()}
    muon_parameters: list[Tensor] = []
    adamw_parameters: list[Tensor] = []
    for weight in model.parameters():
        is_hidden_kernel = weight.ndim == 4 and weight not in outer_parameters
        (muon_parameters if is_hidden_kernel else adamw_parameters).append(weight)
    return MuonAdamW(
        muon_parameters, [*adamw_parameters, *extra_parameters], dtype, muon_learning_rate
    )


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular values moved close to 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(NEWTON_SCHULZ_ITERATION_COUNT):
        gram = matrix @ matrix.T
        polynomial = gram.addmm(gram, gram, beta=-4.775, alpha=2.0315)
        matrix = matrix.addmm(polynomial, matrix, beta=3.4445)
    return matrix
