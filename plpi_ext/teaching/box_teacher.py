"""A pair of detectors, as far as no framework is involved."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from plpi_ext.core.pseudo_labels import PseudoLabels
from plpi_ext.core.ranks import world_size
from plpi_ext.core.statistics import Truth
from plpi_ext.report.review import Review
from plpi_ext.teaching.hook_driven import HookDriven, LabelledImage
from plpi_ext.teaching.labelling import Labelling
from plpi_ext.teaching.material import Detections

Losses = dict[str, Tensor]


def without_regression(losses: Mapping[str, Tensor]) -> Losses:
    """Drop the losses on where the final boxes lie. Proposals are still taught."""
    placing = re.compile(r"^(?!.*rpn).*(box|iou|dfl|centerness)")
    return {name: loss for name, loss in losses.items() if not placing.match(name)}


class BoxTeacher(HookDriven):
    labelling: Labelling
    unlabelled_weight: float

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.review = Review()

    def label(
        self, found: Sequence[Detections], truths: Sequence[Truth | None]
    ) -> list[PseudoLabels]:
        """One step's pseudo-labels. Hidden truth goes to the log alone."""
        self.labelling.follow_teacher()
        pseudo = self.labelling.label(found)
        least = self.labelling.labeller.confident
        self.last_labelled = [
            LabelledImage(part.image, labels, truth, part.above(least))
            for part, labels, truth in zip(found, pseudo, truths, strict=True)
        ]
        for part, labels, truth in zip(found, pseudo, truths, strict=True):
            self.review.add(part.key, part.image, labels, truth)
        return pseudo

    def all_losses(
        self, names: Sequence[str], supervised: Losses, unlabelled: Mapping[str, Losses]
    ) -> Losses:
        """Every call has the same keys and reaches every parameter, so that no rank waits."""
        zero = torch.zeros((), device=self.teacher_updates.device)
        weight = self.unlabelled_weight * self.unlabelled_ramp
        losses = {f"sup_{name}": supervised.get(name, zero) for name in names}
        for view, terms in unlabelled.items():
            losses |= {f"{view}_{name}": weight * terms.get(name, zero) for name in names}
        if world_size() > 1:
            reached = sum(p.flatten()[0] for p in self.parameters() if p.requires_grad)
            losses[f"sup_{names[0]}"] = losses[f"sup_{names[0]}"] + 0 * reached
        return losses
