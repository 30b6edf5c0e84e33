"""A linear classifier learnt from positive and unlabelled examples (Kiryo et al. 2017)."""

from dataclasses import dataclass

import torch
from torch import Tensor


def nnpu_objective(positive: Tensor, unlabelled: Tensor, prior: float) -> Tensor:
    """What to descend on, for the scores (P,) and (U,), with the sigmoid loss.

    A negative risk below zero is overfitting. Then the step raises that risk and does nothing
    else, which a plain clamp would not do.
    """
    found = positive.sigmoid().mean()
    negative_risk = unlabelled.sigmoid().mean() - prior * found
    return torch.where(negative_risk >= 0, prior * (1 - found) + negative_risk, -negative_risk)


def at_most(rows: Tensor, count: int | None) -> Tensor:
    """Evenly spaced rows, so that the result needs no seed."""
    if count is None or len(rows) <= count:
        return rows
    return rows[torch.arange(count, device=rows.device) * len(rows) // max(count, 1)]


@dataclass(frozen=True)
class NNPU:
    """Full-batch Adam on the nnPU risk.

    Attributes:
        epochs: Steps, each on all the examples.
        rate: Adam's learning rate.
        examples: Use at most this many of each kind; None for all.
        anchor: Start from the network's own classifier, on standardised features, and pay this
            much for each squared step away from it. None starts from zero, on the raw features.
    """

    epochs: int = 40
    rate: float = 0.02
    examples: int | None = 2048
    anchor: float | None = 0.1

    def fit(self, positive: Tensor, unlabelled: Tensor, prior: float, start: Tensor) -> Tensor:
        """Weights (F,) that rank features (P, F) and (U, F). `start` (F,) is the network's."""
        positive, unlabelled = (at_most(x, self.examples).float() for x in (positive, unlabelled))
        if self.anchor is None:
            spread, start = torch.ones_like(start), torch.zeros_like(start)
        else:
            spread, centre = torch.std_mean(unlabelled, 0, correction=0)
            spread = spread + 1e-3
            positive, unlabelled = (positive - centre) / spread, (unlabelled - centre) / spread
            start = start * spread
        weights, bias = start.clone().requires_grad_(), start.new_zeros((), requires_grad=True)
        optimiser = torch.optim.Adam([weights, bias], self.rate)
        with torch.enable_grad():
            for _ in range(self.epochs):
                risk = nnpu_objective(positive @ weights + bias, unlabelled @ weights + bias, prior)
                optimiser.zero_grad()
                (risk + (self.anchor or 0) * (weights - start).square().sum()).backward()
                optimiser.step()
        return weights.detach() / spread
