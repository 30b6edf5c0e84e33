"""What thresholds alone can read: the labels that training starts from.

Shapes: C cycles, N spots. `planes` are those of `PreparedSite.window`.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from plpi_ext.core.barcodes import BASES
from plpi_ext.core.spots import is_peak

# In standard deviations of the noise, which seldom stays in place for several cycles.
IN_ONE_CYCLE, IN_MOST_CYCLES = 5, 4
MIN_BRIGHTNESS = 15  # so that a dye that no barcode uses is not taken for a faint one


def _peaks(response: Tensor, threshold: float) -> Tensor:
    """The points (N, 2) where `response` (H, W) peaks above the threshold, between pixels."""
    height, width = response.shape
    pixels = (response > threshold).nonzero()
    pixels = pixels[is_peak(pixels, response[tuple(pixels.T)], (height, width))]
    y, x = pixels[((pixels > 0) & (pixels < torch.tensor([height, width]) - 1)).all(dim=1)].T
    before = torch.stack([response[y - 1, x], response[y, x - 1]], dim=1)
    after = torch.stack([response[y + 1, x], response[y, x + 1]], dim=1)
    curvature = 2 * response[y, x, None] - before - after
    return torch.stack([y, x], dim=1) + (after - before) / (2 * curvature)


@dataclass(frozen=True)
class BrightPoints:
    """Peaks in a window, with their intensities.

    Attributes:
        points: (N, 2) peaks of single cycles.
        cycles: (N,) the cycle of each.
        channels: (N, 4) its intensities in that cycle.
        lasting: (S, 2) the peaks that most cycles share.
        intensities: (S, C, 4) at those.
    """

    points: Tensor
    cycles: Tensor
    channels: Tensor
    lasting: Tensor
    intensities: Tensor


def find_bright_points(planes: Tensor) -> BrightPoints:
    shape = (-1, len(BASES), *planes.shape[1:])
    smooth, wide = (
        torch.from_numpy(np.stack([cv2.GaussianBlur(p, (0, 0), s) for p in planes[:-1].numpy()]))
        for s in (0.9, 1.6)
    )
    sharp = smooth - wide
    noise = 1.48 * sharp[:, ::3, ::3].abs().flatten(1).median(dim=1).values.clamp_min(0.1)
    response = (sharp / noise[:, None, None]).view(shape).amax(dim=1)
    smooth = smooth.view(shape).permute(2, 3, 0, 1)
    found = [_peaks(cycle, IN_ONE_CYCLE) for cycle in response]
    cycles = torch.repeat_interleave(torch.tensor(list(map(len, found))))
    points = torch.cat(found)
    channels = smooth[(*points.round().long().T, cycles)]
    lasting = _peaks(response.median(dim=0).values, IN_MOST_CYCLES)
    return BrightPoints(points, cycles, channels, lasting, smooth[tuple(lasting.round().long().T)])


def channel_gains(intensities: Tensor, noise: Tensor) -> Tensor:
    """Factors (C, 4) that make spots equally bright in every channel and cycle.

    A dye is taken to be as bright as in its best cycle. Scaling each plane on its own would
    blow up crosstalk and carry-over wherever a base is rare.

    Args:
        intensities: (N, C, 4) in units of the noise.
        noise: (C, 4) in camera counts.
    """
    bright = intensities.quantile(0.98, dim=0) * noise
    dyes = bright.amax(dim=0).maximum(MIN_BRIGHTNESS * noise.median(dim=0).values)
    cycles = (intensities * noise / dyes).amax(dim=2).quantile(0.75, dim=0).clamp_min(1e-6)
    gains = noise / dyes / cycles[:, None]
    return gains / gains.log().mean().exp()
