"""Spots as points: peaks of a map, targets for a dense head, and patches around them.

A point is (y, x) in pixels, with a pixel's centre at whole numbers.
"""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

TARGET_SIGMA = 0.8  # narrow, so that spots two pixels apart keep a peak each


def _square(radius: int, device: torch.device) -> Tensor:
    """Offsets (K, 2) of the pixels in a square, row by row."""
    steps = torch.arange(-radius, radius + 1, device=device)
    return torch.cartesian_prod(steps, steps)


def is_peak(pixels: Tensor, scores: Tensor, size: tuple[int, int]) -> Tensor:
    """Mask (P,) of the `pixels` (P, 2) whose positive `scores` (P,) beat their eight neighbours'.

    A tie goes to the earlier pixel. Only neighbours matter, so tiles agree at their seams.
    """
    padded = scores.new_zeros(size[0] + 2, size[1] + 2)
    padded[pixels[:, 0] + 1, pixels[:, 1] + 1] = scores
    around = pixels[:, None] + 1 + _square(1, pixels.device)
    rivals = padded[around[..., 0], around[..., 1]]
    return (scores > rivals[:, :4].amax(dim=1)) & (scores >= rivals[:, 5:].amax(dim=1))


def dense_targets(points: Tensor, heights: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Maps (G, H, W) with a bump of `heights` (N, G) at each of `points` (N, 2), and the offsets
    (G, H, W, 2) from each pixel to the point whose bump is highest there."""
    pixels = points.round().long()[:, None] + _square(2, points.device)
    inside = ((pixels >= 0) & (pixels < pixels.new_tensor(size))).all(dim=-1)
    offsets = (points[:, None] - pixels)[inside]
    index = (pixels[inside][:, 0] * size[1] + pixels[inside][:, 1]).expand(heights.shape[1], -1)
    bumps = (offsets.square().sum(dim=-1) / (-2 * TARGET_SIGMA**2)).exp()
    values = heights[torch.where(inside)[0]].T * bumps
    maps = points.new_zeros(len(values), size[0] * size[1]).scatter_reduce(1, index, values, "amax")
    image, highest = torch.where((values == maps.gather(1, index)) & (values > 0))
    deltas = points.new_zeros(*maps.shape, 2)
    deltas[image, index[0, highest]] = offsets[highest]
    return maps.view(-1, *size), deltas.view(-1, *size, 2)


def sample_patches(planes: Tensor, points: Tensor, radius: int, angles: Tensor) -> Tensor:
    """Patches (N, K, P) of `planes` (K, H, W) at `points` (N, 2), turned by `angles` (N,)."""
    rows, columns = _square(radius, planes.device).T
    cos, sin = angles.cos()[:, None], angles.sin()[:, None]
    y = points[:, :1] + rows * cos + columns * sin
    x = points[:, 1:] - rows * sin + columns * cos
    height, width = planes.shape[1:]
    grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], dim=-1)
    return grid_sample(planes[None], grid[None], align_corners=False)[0].transpose(0, 1)
