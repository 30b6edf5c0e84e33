"""A bounded sample of a site, with what thresholds find in it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from plpi_ext.iss.first_labels import BrightPoints, channel_gains, find_bright_points
from plpi_ext.iss.sites import PreparedSite

WINDOW = 512


@dataclass(frozen=True)
class Window:
    """`planes` (4C + 1, H, W) in float16, from `corner` (2,) of a site with `noise` (C, 4)."""

    corner: Tensor
    planes: Tensor
    noise: Tensor
    bright: BrightPoints


def inside(points: Tensor, size: Sequence[int]) -> Tensor:
    """Mask (N,) of the `points` (N, 2) in an image of `size`."""
    return ((points > -0.5) & (points < torch.tensor(size) - 0.5)).all(dim=1)


def cut_windows(
    site: PreparedSite, limit: int, seed: int = 0, needed: Tensor | None = None
) -> list[Window]:
    """Up to `limit` windows in random places, each with a spot and one of `needed` (N, 2)."""
    size = site.stack.size
    rows, columns = (-(-length // WINDOW) for length in size)
    height, width = size[0] // rows, size[1] // columns
    windows: list[Window] = []
    for index in np.random.default_rng(seed).permutation(rows * columns).tolist():
        top, left = index // columns * height, index % columns * width
        corner = torch.tensor([top, left])
        if needed is not None and not inside(needed - corner, (height, width)).any():
            continue
        planes = site.window(top, left, height, width)
        bright = find_bright_points(planes)
        if len(bright.lasting) and len(bright.points):
            windows.append(Window(corner, planes.half(), site.noise, bright))
        if len(windows) == limit:
            break
    return windows


def equalised(windows: Sequence[Window]) -> tuple[Tensor, Tensor]:
    """The spots' intensities (N, C, 4) with the channels' gains applied, and those gains (C, 4)."""
    intensities = torch.cat([window.bright.intensities for window in windows])
    gains = channel_gains(intensities, torch.stack([w.noise for w in windows]).mean(dim=0))
    return intensities * gains, gains
