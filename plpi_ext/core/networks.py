"""U-Net and FR-UNet, for images or volumes. Each returns full-size features for a classifier."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


def layer(kind: str, dims: int) -> Any:
    """The torch layer, such as `Conv`, for `dims` axes."""
    return getattr(nn, f"{kind}{dims}d")


def _convolution(dims: int, before: int, after: int, size: int = 3, dilation: int = 1) -> nn.Module:
    padding = dilation * (size // 2)
    built: nn.Module = layer("Conv", dims)(before, after, size, 1, padding, dilation, bias=False)
    return built


def _two_convolutions(dims: int, before: int, after: int) -> nn.Sequential:
    steps = (
        (_convolution(dims, width, after), layer("BatchNorm", dims)(after), nn.ReLU(inplace=True))
        for width in (before, after)
    )
    return nn.Sequential(*(part for step in steps for part in step))


class PlainUNet(nn.Module):
    """Ronneberger et al. 2015, with padding and BatchNorm. Each width is one resolution."""

    def __init__(
        self, in_channels: int = 3, widths: Sequence[int] = (16, 32, 64, 128), dims: int = 2
    ) -> None:
        super().__init__()
        self.out_channels = widths[0]
        self.pool = layer("MaxPool", dims)(2)
        self.encoder = nn.ModuleList(
            _two_convolutions(dims, before, after)
            for before, after in zip((in_channels, *widths), widths, strict=False)
        )
        rising = list(zip(widths[:0:-1], widths[-2::-1], strict=True))
        self.up = nn.ModuleList(  # a transposed convolution is several times slower on a CPU
            nn.Sequential(_convolution(dims, a, b, 1), nn.Upsample(scale_factor=2))
            for a, b in rising
        )
        self.decoder = nn.ModuleList(_two_convolutions(dims, 2 * b, b) for _, b in rising)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Features [(B, widths[0], *S)] of images (B, C, *S), whose sides halve evenly."""
        skips: list[Tensor] = []
        for block in self.encoder:
            skips.append(block(self.pool(skips[-1]) if skips else images))
        features = skips.pop()
        for up, block in zip(self.up, self.decoder, strict=True):
            features = block(torch.cat([skips.pop(), up(features)], 1))
        return [features]


class _Aggregation(nn.Module):
    """Changes the width by a sum of three convolutions with different reach."""

    def __init__(self, dims: int, before: int, after: int) -> None:
        super().__init__()
        shapes = ((1, 1), (3, 1), (3, 2))
        self.branches = nn.ModuleList(_convolution(dims, before, after, *s) for s in shapes)
        self.norm = layer("BatchNorm", dims)(after)

    def forward(self, features: Tensor) -> Tensor:
        summed: Tensor = self.norm(sum(branch(features) for branch in self.branches))
        return summed


def _full_resolution_block(dims: int, before: int, after: int, dropout: float) -> nn.Sequential:
    block = nn.Sequential(*([_Aggregation(dims, before, after)] if before != after else []))
    for _ in range(2):
        block.append(_convolution(dims, after, after)).append(layer("BatchNorm", dims)(after))
        block.append(layer("Dropout", dims)(dropout)).append(nn.LeakyReLU(0.1, inplace=True))
    return block


def _resampling(kind: str, dims: int, before: int, after: int) -> nn.Sequential:
    return nn.Sequential(
        layer(kind, dims)(before, after, 2, 2, bias=False),
        layer("BatchNorm", dims)(after),
        nn.LeakyReLU(0.1, inplace=True),
    )


class FRUNet(nn.Module):
    """The full-resolution network of Liu et al. 2022: a triangle of 7, 5, 3 and 1 blocks.

    The paper averages a 1x1 head on each of the last five top blocks. That equals one head on
    the five outputs side by side, which is what this returns.
    """

    ROWS, COLUMNS, HEADS = 4, 7, 5

    def __init__(
        self, in_channels: int = 3, width: int = 32, dropout: float = 0.2, dims: int = 2
    ) -> None:
        super().__init__()
        self.out_channels = self.HEADS * width
        self.blocks, self.links = nn.ModuleDict(), nn.ModuleDict()
        for column in range(self.COLUMNS):
            for row in self._rows(column):
                sources, after = self._sources(row, column), width * 2**row
                before = after * len(sources) or in_channels
                self.blocks[f"{row}_{column}"] = _full_resolution_block(
                    dims, before, after, dropout
                )
                for source in sources:
                    kind = "Conv" if source < row else "ConvTranspose"
                    self.links[f"{source}_{row}_{column}"] = (
                        nn.Identity()
                        if source == row
                        else _resampling(kind, dims, width * 2**source, after)
                    )

    def _rows(self, column: int) -> range:
        return range(min(column + 1, self.COLUMNS - column))

    def _sources(self, row: int, column: int) -> list[int]:
        return [source for source in self._rows(column - 1) if abs(source - row) <= 1]

    def forward(self, images: Tensor) -> list[Tensor]:
        """Features [(B, 5 * width, *S)] of images (B, C, *S), whose sides are multiples of 8."""
        outputs = [self.blocks["0_0"](images)]
        top = []
        for column in range(1, self.COLUMNS):
            inputs = [
                [self.links[f"{s}_{row}_{column}"](outputs[s]) for s in self._sources(row, column)]
                for row in self._rows(column)
            ]
            outputs = [
                self.blocks[f"{row}_{column}"](torch.cat(parts, 1))
                for row, parts in enumerate(inputs)
            ]
            top.append(outputs[0])
        return [torch.cat(top[-self.HEADS :], 1)]
