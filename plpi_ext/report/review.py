"""What a run remembers of its latest pseudo-labels, for the report."""

from collections import deque
from dataclasses import dataclass

import torch
from torch import Tensor

from plpi_ext.core.pseudo_labels import PseudoLabels
from plpi_ext.core.statistics import Truth, objects_hit

IMAGES, SHOWN = 1000, 12
COUNTS = ("accepted", "belief", "relabelled", "rejected", "correct", "objects")


@dataclass(frozen=True)
class ShownBox:
    """One row of pseudo-labels, with its image (3, H, W) and that image's path."""

    key: str
    image: Tensor
    pseudo: PseudoLabels


class Review:
    def __init__(self) -> None:
        self.counts: deque[Tensor] = deque(maxlen=IMAGES)  # (COUNTS, K) for each image
        self.shown: dict[str, dict[str, ShownBox]] = dict(relabelled={}, rejected={})

    def add(self, key: str, image: Tensor, pseudo: PseudoLabels, truth: Truth | None) -> None:
        pseudo = pseudo.to(torch.device("cpu"))
        taught, classes = pseudo[pseudo.accepted], pseudo.teacher_scores.shape[1]
        truth = truth or (taught.boxes[:0], taught.labels[:0])
        counted = (
            (taught.labels, None),
            (taught.labels, taught.scores),
            (pseudo.labels[pseudo.relabelled], None),
            (pseudo.teacher_labels[~pseudo.accepted], None),
            (objects_hit(taught.boxes, taught.labels, truth), None),
            (truth[1].cpu(), None),
        )
        self.counts.append(torch.stack([x.bincount(w, classes).float() for x, w in counted]))
        for verdict, mask in (("relabelled", pseudo.relabelled), ("rejected", ~pseudo.accepted)):
            if mask.any():  # the box that the teacher was surest of
                row = (pseudo.teacher_scores.amax(dim=1) * mask).argmax(keepdim=True)
                shown = self.shown[verdict]
                shown[key] = ShownBox(key, image, pseudo[row.view(1)])
                if len(shown) > SHOWN:
                    del shown[next(iter(shown))]

    def totals(self) -> dict[str, Tensor]:
        """Each of `COUNTS` by class (K,). `belief` is the sum over the accepted boxes."""
        return dict(zip(COUNTS, torch.stack(list(self.counts)).sum(dim=0), strict=True))
