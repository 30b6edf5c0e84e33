"""The `data` and `fold` blocks of a detection config."""

import os
from collections.abc import Sequence
from typing import Any

from plpi_ext.errors import InputError


class DataFiles:
    """Paths below `root`, and optionally the classes to train on, in order.

    `train` and `val` are each a COCO file and its image folder. There may be no `val`.
    """

    def __init__(
        self,
        root: str,
        train_annotations: str,
        train_images: str,
        val_annotations: str | None = None,
        val_images: str | None = None,
        classes: Sequence[str] | None = None,
    ) -> None:
        if not os.path.isdir(root):
            raise InputError(f"data folder {root} does not exist; set COCO_ROOT or data.root")
        self.train = os.path.join(root, train_annotations), os.path.join(root, train_images)
        images = os.path.join(root, train_images if val_images is None else val_images)
        self.val = (os.path.join(root, val_annotations), images) if val_annotations else None
        self.classes = classes


def fold_block(percent: float, seed: int) -> dict[str, Any]:
    """The share of training images that keep their labels, and which."""
    return dict(percent=percent, seed=seed)
