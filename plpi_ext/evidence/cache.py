"""Remembered evidence. A teacher finds nearly the same boxes each time that it sees an image."""

from collections import OrderedDict

import torch
from torch import Tensor

from plpi_ext.core.boxes import iou


class OverlapCache:
    """Rows of `width` numbers, looked up by image and box overlap, held in this process's memory.

    Past `max_boxes`, the images that were used longest ago are forgotten.
    """

    def __init__(self, width: int, min_iou: float, max_boxes: int = 250_000) -> None:
        self.width, self.min_iou, self.max_boxes = width, min_iou, max_boxes
        self._images: OrderedDict[str, Tensor] = OrderedDict()  # (M, 4 + width)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def look_up(self, key: str, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Return rows (N, width) for `boxes` (N, 4), and the mask (N,) of those not known."""
        if key not in self._images:
            return torch.zeros(len(boxes), self.width), torch.ones(len(boxes), dtype=torch.bool)
        self._images.move_to_end(key)
        known = self._images[key]
        overlap, nearest = iou(boxes, known[:, :4]).max(dim=1)
        return known[nearest, 4:], overlap < self.min_iou

    def store(self, key: str, boxes: Tensor, rows: Tensor) -> None:
        """Remember `rows` (N, width) for `boxes` (N, 4)."""
        if not len(boxes):
            return
        earlier = self._images.pop(key, torch.empty(0, 4 + self.width))
        self._images[key] = torch.cat([earlier, torch.cat([boxes, rows], dim=1)])
        self._size += len(boxes)
        while self._size > self.max_boxes:
            self._size -= len(self._images.popitem(last=False)[1])
