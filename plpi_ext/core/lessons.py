"""Pseudo-labels in the student's view of their image."""

import torch
from torch import Tensor

from plpi_ext.core.boxes import has_area, project, sides
from plpi_ext.core.pseudo_labels import PseudoLabels

MARGIN = 0.15  # kept around an accepted box, so that a blank's edge does not give it away


def in_view(pseudo: PseudoLabels, to_view: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """The accepted boxes (N, 4) and their classes (N,), by the affine map `to_view` (3, 3)."""
    boxes = project(pseudo.boxes, to_view, size)
    used = pseudo.accepted & has_area(boxes)
    return boxes[used], pseudo.labels[used]


def _covered(boxes: Tensor, size: torch.Size) -> Tensor:
    """Mask (H, W) of the pixels in any of the boxes (N, 4)."""
    y, x = (torch.arange(length, device=boxes.device) + 0.5 for length in size)
    rows = (boxes[:, 1, None] < y) & (y < boxes[:, 3, None])
    columns = (boxes[:, 0, None] < x) & (x < boxes[:, 2, None])
    return rows.T.float() @ columns.float() > 0


def blank_ignored(
    image: Tensor, pseudo: PseudoLabels, to_view: Tensor, size: tuple[int, int], fill: int = 0
) -> None:
    """Paint over the ignored boxes in `image` (3, H, W), so that they teach nothing.

    This works for any detector, where few losses can leave a region out.
    """
    if pseudo.ignored is not None and pseudo.ignored.any():
        boxes = project(pseudo.boxes, to_view, size).to(image.device)
        spared = boxes[pseudo.accepted.to(image.device)]
        spared = spared + MARGIN * sides(spared) * spared.new_tensor([-1, -1, 1, 1])
        hidden = _covered(boxes[pseudo.ignored.to(image.device)], image.shape[1:])
        image.masked_fill_(hidden & ~_covered(spared, image.shape[1:]), fill)
