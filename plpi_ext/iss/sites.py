"""A site as its cycles' images, and as the aligned, normalised stack that the network reads."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, tensor

from plpi_ext.core.barcodes import BASES
from plpi_ext.errors import InputError
from plpi_ext.iss.alignment import align
from plpi_ext.iss.normalisation import normalise
from plpi_ext.iss.stack import Stack

Image = NDArray[Any]
MIN_SIDE, MAX_SIDE = 32, 32000  # OpenCV warps nothing larger


def check_size(size: tuple[int, ...], source: object) -> None:
    if not MIN_SIDE <= min(size) <= max(size) <= MAX_SIDE:
        raise InputError(
            f"{source} is {size[1]} x {size[0]} pixels; a side may be {MIN_SIDE} to {MAX_SIDE:,}"
        )


class Site(ABC):
    """One field of view. `anchors` says for each cycle whether it has an anchor image."""

    name: str
    size: tuple[int, int]
    anchors: tuple[bool, ...]

    @abstractmethod
    def read_cycle(self, cycle: int) -> list[Image]:
        """The images (H, W) of A, C, G and T, and then the anchor's if the cycle has one."""

    @abstractmethod
    def read_cells(self) -> NDArray[np.int64] | None:
        """Cell labels (H, W), with 0 for no cell."""

    @abstractmethod
    def fingerprint(self) -> Any:
        """JSON data that changes when the site's input does."""


@dataclass(frozen=True)
class PreparedSite:
    """A site's stack, each cycle's planes in it, their noise (C, 4) in counts, and their shifts."""

    stack: Stack
    cycles: list[slice]
    noise: Tensor
    shifts: list[dict[str, float]]

    def window(self, top: int, left: int, height: int, width: int) -> Tensor:
        """Planes (4C + 1, height, width): each cycle's bases, then the mean anchor, or zeros."""
        planes = self.stack.window(top, left, height, width)
        bases = [cycle.start + base for cycle in self.cycles for base in range(len(BASES))]
        anchors = sorted(set(range(len(planes))) - set(bases))
        window = planes[[*bases, 0]]
        window[-1] = planes[anchors].sum(dim=0) / max(1, len(anchors))
        return window


@contextmanager
def prepare(site: Site, scratch: Path | None = None) -> Iterator[PreparedSite]:
    """Read, normalise and align `site`, into a file in the folder `scratch`."""
    bounds = np.cumsum([0, *(len(BASES) + anchor for anchor in site.anchors)]).tolist()
    cycles = [slice(*pair) for pair in pairwise(bounds)]
    with Stack(bounds[-1], site.size, scratch) as stack:
        noise = [0.0] * stack.planes
        for cycle, planes in enumerate(cycles):
            for index, image in enumerate(site.read_cycle(cycle), planes.start):
                stack[index], noise[index] = normalise(image)
        of_bases = tensor([noise[planes][: len(BASES)] for planes in cycles])
        yield PreparedSite(stack, cycles, of_bases, align(stack, cycles))
