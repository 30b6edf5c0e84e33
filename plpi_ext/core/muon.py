"""Muon (Jordan et al. 2024) for convolutions. torch's own takes matrices only."""

from typing import Any

import torch
from torch import Tensor

from plpi_ext.core.precision import compute_dtype

NARROWEST = 8


def orthogonalised(matrix: Tensor, steps: int = 4) -> Tensor:
    """`matrix` (M, N) with its singular values brought near 1, by Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T, steps).T
    matrix = (matrix / (matrix.norm() + 1e-12)).to(compute_dtype("auto", matrix.device))
    for _ in range(steps):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


class MuonAdamW(torch.optim.AdamW):
    """Orthogonalised momentum for hidden layers' weights, and AdamW for all others.

    Updates are scaled to the size of AdamW's, so one rate and one decay serve both.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            rate, keep = group["lr"], group["betas"][0]
            for weight in group["params"]:
                if weight.grad is None or weight.ndim < 2 or min(weight.shape[:2]) < NARROWEST:
                    continue
                state = self.state[weight]
                if not state:  # AdamW expects a step in every state that it loads
                    state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
                momentum = state["momentum"].lerp_(weight.grad, 1 - keep)
                update = orthogonalised(weight.grad.lerp(momentum, keep).flatten(1))
                weight.mul_(1 - rate * group["weight_decay"])
                weight.sub_(
                    update.reshape(weight.shape), alpha=0.2 * rate * max(update.shape) ** 0.5
                )
                weight.grad = None  # so that AdamW passes over it
        return super().step(closure)
