"""Bringing images to the size and range that a segmentation network works at."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from plpi_ext.errors import InputError

SMALLEST_ZOOM = 1 / 4  # below it, texture that tells classes apart is lost
LARGEST_RESAMPLING = 200  # times the voxel volume


def areas_and_outlines(labels: NDArray[np.uint8], classes: int) -> NDArray[np.float64]:
    """Each class's pixels, and the length of its outline within the planes: (2, K)."""
    sides = [np.moveaxis(labels, axis, 0) for axis in (-1, -2)]
    edges = [part[side[1:] != side[:-1]] for side in sides for part in (side[1:], side[:-1])]
    area, outline = (
        torch.from_numpy(values).bincount(minlength=classes)[:classes].numpy()
        for values in (labels.ravel(), np.concatenate(edges))
    )
    return np.stack([area, outline * math.pi / 4])  # steps along a slanted edge overstate it


def zoom_for(
    measures: NDArray[np.float64], thickness: float, spacing: Sequence[float], at_least: float
) -> list[float]:
    """Each axis's zoom that leaves the thinnest foreground class `thickness` pixels thick.

    Nothing is enlarged, and a coarse axis shrinks only once the others are as coarse.
    """
    area, outline = measures[:, 1:]
    thinnest = float((2 * area / outline.clip(1)).min())
    zoom = max(thickness / thinnest, SMALLEST_ZOOM, at_least)
    return [round(min(1.0, zoom * size / min(spacing)), 2) for size in spacing]


@dataclass(frozen=True)
class Preparation:
    """Zooms and standardises an image.

    Attributes:
        channels: What the network takes. Grey and colour are converted into each other.
        zoom: For each axis.
        spacing: The voxel size that the zoom is for. Volumes with another are resampled.
    """

    channels: int
    zoom: Sequence[float]
    spacing: Sequence[float] | None = None

    def check(self, pixels: NDArray[Any], source: object) -> None:
        if pixels.ndim - 1 != len(self.zoom):
            raise InputError(
                f"{source} is {pixels.ndim - 1}D, but the labelled images are {len(self.zoom)}D"
            )
        if len(pixels) != self.channels and {len(pixels), self.channels} != {1, 3}:
            raise InputError(
                f"{source} has {len(pixels)} channels, but the labelled images have {self.channels}"
            )

    def __call__(
        self, pixels: NDArray[Any], spacing: Sequence[float] | None, source: object
    ) -> Tensor:
        """(channels, *s), each with mean 0 and deviation 1, from `pixels` (C, *S) of any type."""
        self.check(pixels, source)
        zoom = np.array(self.zoom)
        if spacing and self.spacing:
            coarser = np.divide(spacing, self.spacing)
            zoom = zoom * coarser
            if max(coarser.prod(), 1 / coarser.prod()) > LARGEST_RESAMPLING:
                raise InputError(
                    f"{source} has voxels of {list(spacing)}, but the labelled volumes have "
                    f"{list(self.spacing)}; are the units the same?"
                )
        image = torch.from_numpy(pixels.astype(np.float32, order="C")).nan_to_num_(0, 0, 0)
        if len(image) > self.channels:
            image = image.mean(0, keepdim=True)
        shape = (zoom * image.shape[1:]).round().clip(1).astype(int).tolist()
        if len(shape) == 2:
            image = functional.interpolate(image[None], shape, mode="bilinear", antialias=True)[0]
        elif shape != list(image.shape[1:]):
            mode = "area" if zoom.min() <= 0.5 else "trilinear"
            image = functional.interpolate(image[None], shape, mode=mode)[0]
        for channel in image:
            deviation, mean = torch.std_mean(channel, correction=0)
            channel.sub_(mean).div_(deviation if deviation > 1e-6 * mean.abs() else torch.inf)
        return image.expand(self.channels, *shape)
