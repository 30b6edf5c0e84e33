"""Box geometry, always in float32: half-precision areas overflow above 256 x 256."""

from collections.abc import Sequence

import torch
from torch import Tensor


def _area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp_min(0).prod(dim=-1)


def _intersection(a: Tensor, b: Tensor) -> Tensor:
    corners = torch.maximum(a[..., :2], b[..., :2]), torch.minimum(a[..., 2:], b[..., 2:])
    return _area(torch.cat(corners, dim=-1))


def paired_iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU (...) of boxes (..., 4) that broadcast against each other; 0 for empty boxes."""
    a, b = a.float(), b.float()
    shared = _intersection(a, b)
    return shared / (_area(a) + _area(b) - shared).clamp_min(1e-6)


def iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU (N, M) of every box of `a` (N, 4) with every box of `b` (M, 4)."""
    return paired_iou(a[:, None], b[None])


def nesting(a: Tensor, b: Tensor) -> Tensor:
    """Share (N, M) of the smaller box of each pair that lies inside the larger."""
    a, b = a.float()[:, None], b.float()[None]
    return _intersection(a, b) / torch.minimum(_area(a), _area(b)).clamp_min(1e-6)


def sides(boxes: Tensor) -> Tensor:
    """The length (N, 4) along which each coordinate of boxes (N, 4) moves."""
    return (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)


def has_area(boxes: Tensor) -> Tensor:
    """Mask (N,) of the boxes (N, 4) with a positive width and height."""
    return (boxes[:, 2:] > boxes[:, :2]).all(dim=1)


def project(boxes: Tensor, affine: Tensor, size: Sequence[int]) -> Tensor:
    """Map boxes (N, 4) by `affine` (3, 3), enclose their corners and clip to `size` (h, w)."""
    affine = affine.to(boxes.device, torch.float32)
    corners = boxes.float()[:, [0, 1, 2, 1, 2, 3, 0, 3]].view(-1, 4, 1, 2)
    # Not a matrix product, which autocast and TF32 would round.
    moved = (corners * affine[:2, :2]).sum(dim=-1) + affine[:2, 2]
    enclosing = torch.cat([moved.amin(dim=1), moved.amax(dim=1)], dim=1)
    height, width = size
    return enclosing.clamp_min(0).minimum(enclosing.new_tensor([width, height, width, height]))
