"""Random patches of images or volumes: turned, mirrored, zoomed and changed in look."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn import functional

from plpi_ext.core.nnpu import at_most
from plpi_ext.core.pixel_classes import IGNORE

LANDMARKS = 512


def landmarks(labels: Tensor) -> Tensor:
    """Some foreground places (N, D) in `labels` (*S), as shares of each side."""
    flat = at_most(((labels != 0) & (labels != IGNORE)).flatten().nonzero()[:, 0], LANDMARKS)
    places = torch.from_numpy(np.transpose(np.unravel_index(flat.numpy(), labels.shape)))
    return (places + 0.5) / torch.tensor(labels.shape)


@dataclass(frozen=True)
class Source:
    """An `image` (C, *s), its `labels` (*S) at any resolution, and their `landmarks`."""

    image: Tensor
    labels: Tensor
    landmarks: Tensor


def _spread(random: Generator, *shape: int) -> Tensor:
    return 2 * torch.rand(shape, generator=random) - 1


@dataclass(frozen=True)
class Patches:
    """How training patches are cut and changed.

    Attributes:
        size: A patch's sides. Volumes turn about their first axis.
        on_foreground: The share of patches that are placed on a foreground pixel.
        zoom: The largest change of scale, as a logarithm.
        look: The strength of changes in contrast, colour, lighting and noise.
    """

    size: Sequence[int] = (64, 64)
    on_foreground: float = 0.3
    zoom: float = 0.3
    look: float = 1.0

    def _smooth(self, coarse: Tensor) -> Tensor:
        mode = "bilinear" if len(self.size) == 2 else "trilinear"
        return functional.interpolate(coarse, tuple(self.size), mode=mode, align_corners=True)

    def _offsets(self, count: int, random: Generator) -> Tensor:
        """Each pixel's place (N, P, D) from its patch's centre."""
        dims = len(self.size)
        angle = math.pi * _spread(random, count)
        turn = torch.eye(dims).repeat(count, 1, 1)
        rows = [angle.cos(), -angle.sin(), angle.sin(), angle.cos()]
        turn[:, -2:, -2:] = torch.stack(rows, 1).view(count, 2, 2)
        zoom = self.zoom * (_spread(random, count, 1, 1) + _spread(random, count, dims, 1) / 3)
        mirror = torch.where(_spread(random, count, dims, 1) < 0, -1, 1)
        grid = torch.cartesian_prod(*(torch.arange(side) - (side - 1) / 2 for side in self.size))
        offsets: Tensor = grid @ (turn * zoom.exp() * mirror)
        return offsets

    def cut(self, sources: Sequence[Source], random: Generator) -> tuple[Tensor, Tensor]:
        """One patch of each source: images (N, C, *size), and labels (N, *size)."""
        size = torch.tensor(self.size)
        draws = torch.rand(len(sources), 2 + len(size), generator=random)
        images, labels = [], []
        for source, offsets, draw in zip(
            sources, self._offsets(len(sources), random), draws, strict=True
        ):
            sides, full = torch.tensor(source.image.shape[1:]), torch.tensor(source.labels.shape)
            if len(source.landmarks) and draw[0] < self.on_foreground:
                landmark = source.landmarks[int(draw[1] * len(source.landmarks))]
                centre = landmark * sides + 0.6 * (draw[2:] - 0.5) * size
            else:
                centre = sides / 2 + (draw[2:] - 0.5) * (sides - size / 2).clamp(min=1)
            shares = (offsets + centre) / sides
            grid = (2 * shares - 1).flip(-1).view(1, *self.size, -1)
            images.append(functional.grid_sample(source.image[None], grid, align_corners=False)[0])
            places = (shares * full).floor().long()
            inside = places.clamp(min=0).minimum(full - 1)
            labels.append(source.labels[inside.unbind(1)].where((inside == places).all(1), IGNORE))
        return torch.stack(images), torch.stack(labels).view(-1, *self.size)

    def restyled(self, images: Tensor, random: Generator) -> Tensor:
        """Standardised `images` (N, C, *size) with another look."""
        count, channels, *size = images.shape

        def change(largest: float, *shape: int) -> Tensor:
            shape += (1,) * (len(size) + 1 - len(shape))
            return largest * self.look * _spread(random, count, *shape)

        images = images + change(0.2) * (images.abs() - 0.8)  # bends the grey scale
        mixing = change(0.3 / channels**0.5, channels, channels).flatten(2)
        images = images + (mixing @ images.flatten(2)).view_as(images)
        lighting = self._smooth(change(0.4, 1, *[4] * len(size)))
        gain = (lighting + change(0.4) + change(0.15, channels)).exp()
        noise = change(0.05).clamp(min=0) * torch.randn(images.shape, generator=random)
        return images * gain + change(0.2, channels) + noise
