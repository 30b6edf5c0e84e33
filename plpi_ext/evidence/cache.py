"""Remembered embeddings: a file for each image and model, which runs and processes can share."""

import hashlib
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from plpi_ext.core.boxes import iou
from plpi_ext.core.ranks import world_size
from plpi_ext.io.atomic import atomic_path

FORMAT_VERSION = 1
MAX_BYTES = 4 * 10**9
MAX_BOXES = 256  # of one image


def digest(*tensors: Tensor) -> str:
    summary = hashlib.sha256()
    for tensor in tensors:
        summary.update(str(tuple(tensor.shape)).encode())
        summary.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return summary.hexdigest()[:32]


def fingerprint(network: nn.Module, *settings: object) -> str:
    """Names a model by its weights and layers, and by whatever else shapes its output."""
    described = torch.tensor(list(repr((network, settings)).encode()))
    return digest(described, *network.parameters())


class ImageCache:
    """Tensors for each image, found by its pixels. Without a `folder` nothing is kept.

    A full cache keeps what it has: images come round in turn, so evicting would gain nothing.
    A file that is damaged, or cannot be written, only means that its image is embedded again.
    """

    def __init__(self, folder: Path | None, model: str, max_bytes: int = MAX_BYTES) -> None:
        self._folder = folder and Path(folder, f"format_{FORMAT_VERSION}", model)
        taken = sum(f.stat().st_size for f in self._folder.glob("[!.]*")) if self._folder else 0
        self._room = (max_bytes - taken) // world_size()

    def load(self, image: Tensor) -> dict[str, Tensor]:
        with suppress(OSError, SafetensorError):
            if self._folder:
                return load((self._folder / digest(image)).read_bytes())
        return {}

    def save(self, image: Tensor, tensors: dict[str, Tensor]) -> None:
        if not self._folder or self._room <= 0:
            return
        path, content = self._folder / digest(image), save(tensors)
        with suppress(OSError):
            growth = len(content) - (path.stat().st_size if path.exists() else 0)
            if growth <= self._room:
                with atomic_path(path) as partial:
                    partial.write_bytes(content)
                self._room -= growth


class OverlapCache:
    """Rows of `width` numbers for boxes. A teacher finds nearly the same ones each time round."""

    def __init__(self, images: ImageCache, width: int, min_iou: float) -> None:
        self.images, self.width, self.min_iou = images, width, min_iou

    def look_up(self, image: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Return rows (N, width) for `boxes` (N, 4), and the mask (N,) of those not known."""
        known = self.images.load(image)
        if not known:
            return torch.zeros(len(boxes), self.width), torch.ones(len(boxes), dtype=torch.bool)
        overlap, nearest = iou(boxes, known["boxes"]).max(dim=1)
        return known["rows"][nearest].float(), overlap < self.min_iou

    def store(self, image: Tensor, boxes: Tensor, rows: Tensor) -> None:
        """Remember `rows` (N, width) for `boxes` (N, 4), in half precision."""
        added = dict(boxes=boxes, rows=rows.half())
        known = self.images.load(image) or {name: part[:0] for name, part in added.items()}
        joined = {name: torch.cat([known[name], part])[-MAX_BOXES:] for name, part in added.items()}
        self.images.save(image, joined)
