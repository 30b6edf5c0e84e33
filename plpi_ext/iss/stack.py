"""A site's planes in a scratch file, so that memory does not grow with the site."""

from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Plane = NDArray[np.float32]


class Stack:
    """K planes (H, W) in float16. Use it in a `with` block, at whose end the file is gone."""

    def __init__(self, planes: int, size: tuple[int, int], folder: Path | None = None) -> None:
        self.planes, self.size = planes, size
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115
        self._file.truncate(2 * planes * size[0] * size[1])

    def __enter__(self) -> "Stack":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def _mapped(self) -> Tensor:
        """Mapped anew for each use, so that the pages do not stay with this process."""
        shape = (self.planes, *self.size)
        return torch.from_numpy(np.memmap(self._file, np.float16, "r+", shape=shape))

    def __setitem__(self, index: int, plane: Plane) -> None:
        limit = torch.finfo(torch.float16).max
        values = torch.from_numpy(plane).half().clamp_(-limit, limit).contiguous().numpy()
        # Not through the map, where a full disk would crash the process without a message.
        self._file.seek(index * values.nbytes)
        self._file.write(values.data)
        self._file.flush()

    def __getitem__(self, index: int) -> Plane:
        return self._mapped()[index].float().numpy()

    def window(
        self, top: int, left: int, height: int, width: int, planes: slice = slice(None)
    ) -> Tensor:
        """Float32 (K, height, width), with zeros outside the site."""
        inside = self._mapped()[
            planes, max(0, top) : max(0, top + height), max(0, left) : max(0, left + width)
        ]
        window = torch.zeros(len(inside), height, width)
        window[:, max(0, -top) :, max(0, -left) :][:, : inside.shape[1], : inside.shape[2]] = inside
        return window
