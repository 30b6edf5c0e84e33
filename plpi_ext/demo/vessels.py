"""Made-up images of branching vessels, with their masks."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

FINER = 3  # vessels are drawn this much larger, for soft edges


def _vessels(random: np.random.Generator, size: int) -> NDArray[np.float64]:
    """How much of each pixel (size, size) is vessel."""
    canvas = Image.new("L", (FINER * size, FINER * size))
    pen = ImageDraw.Draw(canvas)
    tips = [(random.uniform(0, size, 2), random.uniform(0, 2 * np.pi), 5.0) for _ in range(4)]
    while tips:
        place, heading, width = tips.pop()
        turns = heading + random.normal(0, 0.15, random.integers(6, 16)).cumsum()
        path = np.vstack([place, place + 3 * np.c_[np.cos(turns), np.sin(turns)].cumsum(0)])
        pen.line((FINER * path).ravel().tolist(), 255, round(FINER * width), "curve")
        if width > 2.2:
            tips += [(path[-1], turns[-1] + side, 0.75 * width) for side in (-0.5, 0.5)]
    return np.asarray(canvas.reduce(FINER)) / 255


def write_vessels(
    root: Path, part: str, count: int, seed: int, murk: float = 0.0, size: int = 192
) -> None:
    """Write `root/part/images` and `masks`. Each image gets up to `murk` of haze and grain."""
    random = np.random.default_rng(seed)
    for number in range(count):
        vessels, haze = _vessels(random, size), murk * (number + 1) / count
        clouds = gaussian_filter(random.normal(size=(size, size)), 14) * 3
        grain = gaussian_filter(random.normal(size=(size, size)), 1.2) * (0.03 + 0.3 * haze)
        light = 0.7 + clouds + grain - (0.3 - 0.12 * haze) * gaussian_filter(vessels, 0.6)
        image = light[..., None] * [240, 150, 90] + random.normal(0, 3, (size, size, 3))
        for kind, pixels in (("images", image.clip(0, 255)), ("masks", 255 * (vessels > 0.5))):
            (root / part / kind).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.astype(np.uint8)).save(
                root / part / kind / f"{part}_{number}.png"
            )
