"""What a student learns from one tile, and the harder tile that it learns it on."""

from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor


@dataclass(frozen=True)
class SpotTargets:
    """N labelled points in a tile of C cycles.

    Attributes:
        points: (N, 2).
        objectness: (N, C) the RPN's target at each, in each cycle.
        is_spot: (N,) the probability that it is a spot.
        letters: (N, C, 4) the belief in its letters. Zeros teach nothing.
    """

    points: Tensor
    objectness: Tensor
    is_spot: Tensor
    letters: Tensor

    def __getitem__(self, index: Tensor) -> "SpotTargets":
        return SpotTargets(*(getattr(self, field.name)[index] for field in fields(self)))

    def moved(self, points: Tensor) -> "SpotTargets":
        return replace(self, points=points)


def overlay(planes: Tensor, targets: SpotTargets) -> tuple[Tensor, SpotTargets]:
    """Add a shifted copy of `planes` (K, H, W) to them, each dimmed, and top the noise up to 1.

    Light adds up, so the labels of spots that were bright and apart hold for the dim and
    overlapping ones that result. Those are the spots that the teacher cannot label by itself.
    """
    size = torch.tensor(planes.shape[1:])
    shift = 8 + (torch.rand(2) * (size - 16)).long()
    own, copy = (torch.rand(2) * torch.tensor([-1.2, -2.0]) + 0.2).exp().tolist()
    mixed = own * planes + copy * planes.roll(shift.tolist(), dims=(1, 2))
    imaged = planes.flatten(1).any(dim=1)[:, None, None]
    mixed += max(0, 1 - own**2 - copy**2) ** 0.5 * torch.randn_like(planes) * imaged
    device = targets.points.device
    shifted = (targets.points + shift.to(device) + 0.5) % size.to(device) - 0.5
    twice = targets[torch.arange(len(shifted), device=device).repeat(2)]
    return mixed, twice.moved(torch.cat([targets.points, shifted]))
