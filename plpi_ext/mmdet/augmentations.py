"""PseCo's colour and geometric augmentations."""

from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from numpy.typing import NDArray

FILL = 125
COLOUR_OPERATIONS = (
    "ColorTransform",  # the identity
    "AutoContrast",
    "Equalize",
    "Solarize",
    "Color",
    "Contrast",
    "Brightness",
    "Sharpness",
    "Posterize",
)


@TRANSFORMS.register_module()
class RandomColourOperation(BaseTransform):
    """One of `COLOUR_OPERATIONS`, at a level from 1 to 9 out of 10."""

    def __init__(self) -> None:
        self.choices = [
            TRANSFORMS.build({"type": name, "level": level})
            for name in COLOUR_OPERATIONS
            for level in range(1, 10)
        ]

    def transform(self, results: dict[str, Any]) -> Any:
        return self.choices[np.random.randint(len(self.choices))](results)


@TRANSFORMS.register_module()
class RandomGeometricOperation(BaseTransform):
    """A shift along x or y, a rotation, or both shears, for an image without annotations.

    mmdet's own shifts round their size to one decimal, which leaves only 0 and 10%.
    """

    def __init__(self, max_shift: float = 0.1, max_degrees: float = 30.0) -> None:
        self.max_shift, self.max_degrees = max_shift, max_degrees

    def draw(self, height: int, width: int) -> NDArray[np.float64]:
        """A random affine map (3, 3)."""
        affine = np.eye(3)
        kind = np.random.randint(4)
        first, second = np.random.uniform(-1, 1, 2)
        if kind < 2:
            affine[kind, 2] = first * self.max_shift * (width, height)[kind]
        elif kind == 2:
            centre = (width / 2, height / 2)
            affine[:2] = cv2.getRotationMatrix2D(centre, first * self.max_degrees, 1)
        else:
            x, y = np.tan(np.radians(self.max_degrees * np.array([first, second])))
            affine[:2, :2] = np.array([[1, 0], [y, 1]]) @ np.array([[1, x], [0, 1]])
        return affine

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        height, width = results["img"].shape[:2]
        affine = self.draw(height, width)
        results["img"] = cv2.warpAffine(
            results["img"], affine[:2], (width, height), borderValue=(FILL,) * 3
        )
        results["homography_matrix"] = affine @ results.get("homography_matrix", np.eye(3))
        return results
