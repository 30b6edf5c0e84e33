"""What a folder's labelled images say about the job, and reading files accordingly."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from plpi_ext.core.centre_lines import heatmap
from plpi_ext.core.preparation import Preparation, areas_and_outlines, zoom_for
from plpi_ext.errors import InputError
from plpi_ext.io import centre_lines
from plpi_ext.io.masks import MaskClasses, read_mask
from plpi_ext.io.rasters import read_raster, require_same_place, suffix_of
from plpi_ext.mmseg.cases import Case

FEWEST_PIXELS = 96  # that the zoom leaves of an image's shorter side


@dataclass(frozen=True)
class View:
    """An `image` (C, *s) as the network sees it, and the `shape` and `spacing` of its file."""

    image: Tensor
    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None = None


def _mask_of(case: Case) -> Path:
    assert case.mask
    return case.mask


def _is_lines(case: Case) -> bool:
    return suffix_of(_mask_of(case)) in centre_lines.SUFFIXES


def classes_in(masks: Sequence[Path]) -> MaskClasses:
    counted = ((path, np.unique(read_mask(path), return_counts=True)) for path in masks)
    return MaskClasses.found_in(
        {path: dict(zip(a.tolist(), b.tolist(), strict=True)) for path, (a, b) in counted}
    )


@dataclass(frozen=True)
class Task:
    """Stored with the model, so that new images are read as its training images were.

    Attributes:
        classes: None where the labels are centre lines, which are learnt as a heatmap.
        sigma: That heatmap's width.
    """

    preparation: Preparation
    classes: MaskClasses | None
    sigma: float

    @classmethod
    def surveyed(
        cls, labelled: Sequence[Case], thickness: float | None = 3.5, sigma: float = 1.5
    ) -> "Task":
        """Read and check every labelled file. The other arguments are the `task` block.

        Images are shrunk until their thinnest class is `thickness` pixels thick, so that a small
        network sees enough around it. None keeps their size.
        """
        masks = list(map(_mask_of, labelled))
        classes = None if _is_lines(labelled[0]) else classes_in(masks)
        first = read_raster(labelled[0].image)
        dims = len(first.shape)
        task = cls(Preparation(len(first.pixels), [1.0] * dims), classes, sigma)
        channels, sides, spacings = [], [], []
        measures = np.zeros((2, len(task.class_names)))
        for case in labelled:
            raster = read_raster(case.image)
            task.preparation.check(raster.pixels, case.image)
            labels = task.truth(case, raster.shape, raster.spacing)
            if classes:
                measures += areas_and_outlines(labels, len(task.class_names))
            channels.append(len(raster.pixels))
            sides.append(min(raster.shape[-2:]))
            spacings += [raster.spacing] if raster.spacing else []
        spacing = np.median(spacings, 0).tolist() if spacings else None
        zoom = task.preparation.zoom
        if classes and thickness:
            at_least = FEWEST_PIXELS / float(np.median(sides))
            zoom = zoom_for(measures, thickness, spacing or zoom, at_least)
        return cls(Preparation(max(channels), zoom, spacing), classes, sigma)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Task":
        classes = stored["classes"] and MaskClasses(**stored["classes"])
        return cls(Preparation(**stored["preparation"]), classes, stored["sigma"])

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def dims(self) -> int:
        return len(self.preparation.zoom)

    @property
    def class_names(self) -> list[str]:
        return self.classes.names if self.classes else ["background", "centre line"]

    def view(self, image: Path) -> View:
        raster = read_raster(image)
        prepared = self.preparation(raster.pixels, raster.spacing, image)
        return View(prepared, raster.shape, raster.spacing)

    def truth(
        self, case: Case, shape: tuple[int, ...], spacing: Sequence[float] | None
    ) -> NDArray[np.uint8]:
        """The labels (*shape) of an image of that shape and spacing."""
        mask = _mask_of(case)
        if _is_lines(case) == bool(self.classes):
            raise InputError(f"masks and centre lines cannot be mixed, as they are with {mask}")
        if not self.classes:
            return heatmap(centre_lines.read_centre_lines(mask, shape), shape, self.sigma, spacing)
        codes = read_mask(mask)
        if codes.shape != shape:
            sizes = ["x".join(map(str, size[::-1])) for size in (codes.shape, shape)]
            raise InputError(f"mask {mask} is {sizes[0]}, but its image {case.image} is {sizes[1]}")
        require_same_place(case.image, mask)
        return self.classes.labels(codes, mask)

    def labelled_view(self, case: Case) -> tuple[View, Tensor]:
        view = self.view(case.image)
        return view, torch.from_numpy(self.truth(case, view.shape, view.spacing))
