"""Label maps drawn over their images."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

Picture = NDArray[np.float32]
Mask = NDArray[np.bool_]
COLUMNS = 2


def picture_of(image: NDArray[np.float32], shape: Sequence[int]) -> Picture:
    """RGB (H, W, 3) from 0 to 1 of `image` (C, *s), at `shape`. A volume shows its maximum."""
    flat = image.max(1) if image.ndim == 4 else image
    flat = flat if len(flat) == 3 else flat.mean(0, keepdims=True).repeat(3, 0)
    low, high = np.percentile(flat, [0.5, 99.5])
    rows, columns = (np.arange(n) * m // n for n, m in zip(shape[-2:], flat.shape[1:], strict=True))
    scaled = ((flat - low) / max(high - low, 1e-6)).clip(0, 1)
    return np.asarray(scaled[:, rows[:, None], columns].transpose(1, 2, 0), np.float32)


def overlay(picture: Picture, masks: Sequence[Mask], colours: Sequence[str]) -> Picture:
    """A grey `picture` with each mask (*S) in its colour. Later masks cover earlier ones."""
    drawn = 0.7 * picture.mean(-1, keepdims=True).repeat(3, -1)
    for mask, colour in zip(masks, colours, strict=True):
        drawn[mask.any(0) if mask.ndim == 3 else mask] = to_rgb(colour)
    return np.asarray(drawn)


def gallery(rows: Sequence[tuple[str, Picture, Picture]], legend: Mapping[str, str]) -> Figure:
    """A row for each image: its name and picture, beside its overlay."""
    height = sum(4.2 * min(p.shape[0] / p.shape[1], 1.2) + 0.3 for _, p, _ in rows) + 0.4
    figure = Figure(figsize=(8.6, height), layout="constrained")
    for axes, (name, *pictures) in zip(
        figure.subplots(len(rows), COLUMNS, squeeze=False), rows, strict=True
    ):
        axes[0].set_title(name, loc="left", fontsize=10, parse_math=False)
        for axis, picture in zip(axes, pictures, strict=True):
            axis.imshow(picture)
            axis.set_axis_off()
    keys = [Patch(color=colour, label=label) for label, colour in legend.items()]
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)
    return figure
