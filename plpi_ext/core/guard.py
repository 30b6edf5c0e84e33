"""Surviving non-finite gradients."""

from typing import Any

import torch

from plpi_ext.errors import DivergedError

PATIENCE = 30  # leaves room for float16's loss scale to find its level


def loss_scaler(device: str) -> Any:
    """For float16. Before torch 2.3 there is only CUDA's."""
    return torch.GradScaler(device) if torch.__version__ >= "2.3" else torch.cuda.amp.GradScaler()


def gradients_are_finite(optimiser: torch.optim.Optimizer) -> bool:
    """Ask after the ranks have averaged their gradients, so that all decide alike."""
    groups = optimiser.param_groups
    gradients = [p.grad for group in groups for p in group["params"] if p.grad is not None]
    return bool(torch.stack(torch._foreach_norm(gradients)).isfinite().all())


def stop_if_diverged(skipped_in_a_row: int, patience: int, setting: str) -> None:
    if skipped_in_a_row >= patience:
        raise DivergedError(
            f"training has diverged: {patience} steps in a row had non-finite gradients. "
            f"The saved checkpoints are intact; lower {setting}"
        )
