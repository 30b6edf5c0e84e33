"""From camera counts to signal above the background, in units of the noise."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from plpi_ext.iss.stack import Plane

OPENING = np.ones((7, 7), np.uint8)  # at half size: wider than a spot of ten pixels
SAMPLE = 2**17


def normalise(image: NDArray[Any]) -> tuple[Plane, float]:
    """Return `image` (H, W) without what is wider than a spot, over its noise; and that noise."""
    plane = image.astype(np.float32)
    if image.dtype.kind == "f":
        np.nan_to_num(plane, copy=False, posinf=0, neginf=0)
    height, width = plane.shape
    # At half size the noise is lower, so that the opening follows its troughs less.
    half = cv2.resize(plane, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
    half = cv2.blur(cv2.morphologyEx(half, cv2.MORPH_OPEN, OPENING), (3, 3))
    step = max(1, int((plane.size / SAMPLE) ** 0.5))
    imaged = plane[::step, ::step] != 0  # registration and stitching leave margins of zeros
    cv2.subtract(plane, cv2.resize(half, (width, height)), plane)
    sample = plane[::step, ::step]
    sample = sample[imaged] if imaged.mean() > 0.2 else sample
    low, middle = np.quantile(sample, [0.16, 0.5])  # spots are all in the upper half
    rounding = 0.3 if image.dtype.kind in "iub" else 0
    plane -= middle
    noise = float(max(middle - low, rounding, 1e-4 * sample.max())) or 1.0
    plane /= noise
    return plane, noise
