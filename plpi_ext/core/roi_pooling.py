"""RoIAlign as one sparse product, for a CPU, where the frameworks' kernels go value by value."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


def _taps(
    start: Tensor, extent: Tensor, cells: Tensor, bins: int, sampling: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Along one axis of R boxes, the two cells beside each sample of each bin.

    Returns those cells and their weights (bins, R, T), and which of the T taps a box has (R, T).
    """
    samples = torch.full_like(extent, sampling) if sampling > 0 else (extent / bins).ceil()
    numbers = torch.arange(max(int(samples.max()), 1))
    shares = torch.arange(bins)[:, None, None] + (numbers + 0.5) / samples.clamp_min(1)[:, None]
    places, last = start[:, None] + shares * (extent / bins)[:, None], cells[:, None] - 1
    inside = ((places >= -1) & (places <= last + 1)) / samples.clamp_min(1)[:, None]
    places = places.clamp_min(0).minimum(last)
    below, beyond = places.long(), places.frac()
    taps = torch.cat([below, (below + 1).minimum(last)], dim=2)
    weights = torch.cat([inside * (1 - beyond), inside * beyond], dim=2)
    return taps, weights, (numbers < samples[:, None]).repeat(1, 2)


def pool_pyramid(
    pyramid: Sequence[Tensor],
    scales: Sequence[float],
    rois: Tensor,
    levels: Tensor,
    size: Sequence[int],
    sampling: int,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """Aligned, averaging RoIAlign (R, C, h, w) of `rois` (R, 5), each on one of `levels` (R,).

    Args:
        pyramid: Features (B, C, H, W) for each of `scales`, which are cells per pixel.
        sampling: Samples along each side of a bin, or 0 for one in every cell.
        dtype: That of the result. The sums are in the features' own.
    """
    table = torch.cat([level.permute(0, 2, 3, 1).flatten(0, 2) for level in pyramid])
    if not len(rois):
        return table[:0, :, None, None].expand(-1, -1, *size)
    batch, heights, widths = torch.tensor([[len(part), *part.shape[2:]] for part in pyramid]).T
    rows = batch * heights * widths
    levels = levels.clamp(0, len(pyramid) - 1)  # a diverged step has boxes that are not numbers
    boxes = rois[:, 1:].detach().nan_to_num(0, 0, 0) * torch.tensor(scales)[levels, None] - 0.5
    height, width = heights[levels], widths[levels]
    origin = (rows.cumsum(0) - rows)[levels] + rois[:, 0].long() * height * width
    left, top, right, bottom = boxes.T
    y, y_weights, has_y = _taps(top, bottom - top, height, size[0], sampling)
    x, x_weights, has_x = _taps(left, right - left, width, size[1], sampling)

    roi, down, across = (has_y[:, :, None] & has_x[:, None]).nonzero().T
    cells = (origin[roi] + y[:, roi, down] * width[roi])[:, None] + x[:, roi, across]
    weights = y_weights[:, None, roi, down] * x_weights[:, roi, across]
    # From bin by bin to box by box, so that a box's cells stay in the processor's cache.
    counts, bins = torch.bincount(roi, minlength=len(rois)), size[0] * size[1]
    firsts = counts.cumsum(0) - counts
    bags = bins * firsts + torch.arange(bins)[:, None] * counts
    order = ((bags - firsts)[:, roi] + torch.arange(len(roi))).flatten()
    cells, weights = (
        part.new_empty(len(order)).scatter_(0, order, part.flatten()) for part in (cells, weights)
    )
    pooled = embedding_bag(cells, table, bags.T.flatten(), mode="sum", per_sample_weights=weights)
    by_box = pooled.view(len(rois), *size, -1).permute(0, 3, 1, 2)
    return by_box.to(dtype, copy=True, memory_format=torch.contiguous_format)
