"""Channels-last weights under an optimiser that wants them row-major."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from torch import Tensor
from torch.optim import Optimizer


def _permute(optimiser: Optimizer, weights: Sequence[Tensor], order: Sequence[int]) -> None:
    for weight in weights:
        for tensor in (weight, weight.grad, *optimiser.state[weight].values()):
            if isinstance(tensor, Tensor) and tensor.ndim == 4:
                tensor.data = tensor.data.permute(*order)


@contextmanager
def in_memory_order(optimiser: Optimizer) -> Iterator[None]:
    """View channels-last weights (O, I, H, W), their gradients and their state as (O, H, W, I).

    On a CPU, a fused step would copy them all to row-major and back, at many times its own cost.
    Fused steps treat every element alike, so the result is the same.
    """
    fused = [p for group in optimiser.param_groups if group.get("fused") for p in group["params"]]
    turned = [p for p in fused if p.is_cpu and p.ndim == 4 and not p.is_contiguous()]
    turned = [p for p in turned if p.grad is not None]
    _permute(optimiser, turned, (0, 2, 3, 1))
    try:
        yield
    finally:
        _permute(optimiser, turned, (0, 3, 1, 2))
