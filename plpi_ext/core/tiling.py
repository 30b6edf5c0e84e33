"""Running a network window by window, so that memory does not grow with the image."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

# From a batch of windows (1, C, *S) to maps of any resolution: the logits, then perhaps features.
Network = Callable[[Tensor], Sequence[Tensor]]


@dataclass(frozen=True)
class Tile:
    """A network's `maps`, for the pixels `box` of the output. `grid` (*T, D) places them."""

    box: tuple[slice, ...]
    grid: Tensor
    maps: Sequence[Tensor]

    def _sampled(self, index: int, grid: Tensor) -> Tensor:
        return functional.grid_sample(self.maps[index], grid[None], "bilinear", "border", False)[0]

    def logits(self) -> Tensor:
        """(K, *T)"""
        return self._sampled(0, self.grid)

    def features(self, chosen: Tensor) -> Tensor:
        """(N, F) at the N pixels that the mask `chosen` (*T) marks."""
        dims = self.grid.shape[-1]
        return self._sampled(1, self.grid[chosen].view(*[1] * (dims - 1), -1, dims)).flatten(1).T


@dataclass(frozen=True)
class Windows:
    """How an image is cut up.

    Attributes:
        size: The longest side of a window. A side that fits is not cut.
        margin: Pixels at a cut that give context but no output.
        multiple: Windows are padded to a multiple of this, since a network that halves an odd
            side shifts its output.
        mirrors: Average over this many mirror images: 1, 2 (left to right) or 4 (and upside down).
    """

    size: int = 512
    margin: int = 48
    multiple: int = 32
    mirrors: int = 4

    def _spans(self, length: int, output: int) -> Iterator[tuple[slice, slice, Tensor]]:
        """Along one axis: a window, the output pixels that it gives, and where in it they lie."""
        step = length if length <= self.size else self.size - 2 * self.margin
        for start in range(0, length, step):
            window = slice(max(start - self.margin, 0), min(start + step + self.margin, length))
            first, last = (min(edge * output // length, output) for edge in (start, start + step))
            centres = (torch.arange(first, last).double() + 0.5) * length / output - window.start
            padded = math.ceil((window.stop - window.start) / self.multiple) * self.multiple
            if last > first:
                yield window, slice(first, last), (2 * centres / padded - 1).float()

    def tiles(
        self, network: Network, image: Tensor, shape: Sequence[int], device: torch.device
    ) -> Iterator[Tile]:
        """Cover an output of `shape`, which is `image` (C, *S) at any resolution."""
        flips = [(), (-1,), (-2,), (-2, -1)][: self.mirrors]
        for spans in product(*map(self._spans, image.shape[1:], shape)):
            window, box, places = zip(*spans, strict=True)
            part = image[(slice(None), *window)].to(device)
            ends = [gap for side in part.shape[:0:-1] for gap in (0, -side % self.multiple)]
            part = functional.pad(part, ends)[None]
            maps = [output.float() / len(flips) for output in network(part)]
            for flip in flips[1:]:
                for total, output in zip(maps, network(part.flip(flip)), strict=True):
                    total.add_(output.flip(flip), alpha=1 / len(flips))
            axes = torch.meshgrid([place.to(device) for place in places], indexing="ij")
            yield Tile(box, torch.stack(axes[::-1], -1), maps)
