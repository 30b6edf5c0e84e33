"""PLePI-ISS: a teacher whose spots and letters are settled by location and by the codebook."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.registry import MODELS, TASK_UTILS
from mmengine.model import BaseModel
from torch import Tensor

from plpi_ext.core.barcodes import is_one_letter
from plpi_ext.core.blinking import blinks_like
from plpi_ext.core.consensus import MedianConsensusPseudoLabeller
from plpi_ext.core.letter_labels import LetterPseudoLabeller
from plpi_ext.core.pseudo_labels import PseudoLabels
from plpi_ext.core.spot_targets import SpotTargets, overlay
from plpi_ext.errors import InputError
from plpi_ext.evidence import build_evidence, consult_on_letters
from plpi_ext.mmdet.spot_detector import Spots
from plpi_ext.settings import build_checked
from plpi_ext.teaching.hook_driven import HookDriven, LabelledImage

# Bounds on a tile's foreground spots, as shares of those that thresholds find in it. On faint
# images a teacher left to itself ends up seeing no spot at all, or spots everywhere.
FEWEST, MOST = 0.25, 1.25
CLEAR = 0.6  # the geometric mean of a read's letter probabilities


@MODELS.register_module()
class SpotTeacherStudent(HookDriven, BaseModel):
    """Learns from the first labels, and then from its teacher. `PLePITeacherHook` drives it.

    Args:
        detector: The config of both teacher and student, a `SpotFasterRCNN`.
        location: The config of a `MedianConsensusPseudoLabeller`. Without one there is no
            self-training, and the first labels are all that the student sees.
        evidence: The config of a source for the letters, which gets the run's `barcodes`.
        labeller: Settings of `LetterPseudoLabeller`.
        overlay: The share of steps in which the student sees `overlay`'s harder tile.
    """

    def __init__(
        self,
        detector: Mapping[str, Any],
        location: Mapping[str, Any] | None = None,
        evidence: Mapping[str, Any] | None = None,
        labeller: Mapping[str, Any] | None = None,
        overlay: float = 0.75,
    ) -> None:
        super().__init__()
        if evidence and not location:
            raise InputError("model.evidence judges the spots of model.location, so set that too")
        self.student, self.teacher = MODELS.build(detector), MODELS.build(detector)
        self.teacher.requires_grad_(False)
        self.self_trains, self.overlay = location is not None, overlay
        self.consensus = TASK_UTILS.build(location) if location else MedianConsensusPseudoLabeller()
        self.labeller = build_checked(LetterPseudoLabeller, labeller or {})
        self._evidence_config = evidence

    def use_codebook(self, barcodes: Sequence[str]) -> None:
        if self._evidence_config:
            self.evidence = build_evidence(dict(self._evidence_config, barcodes=barcodes))

    def forward(
        self, planes: Tensor, expected: Tensor, mode: str = "loss", **first: Tensor
    ) -> dict[str, Tensor]:
        """The losses of a tile with about `expected` spots. `first` is its `SpotTargets`.

        The teacher's labels take over from the first labels in the course of the ramp.
        """
        ramp = self.unlabelled_ramp if self.self_trains else 0
        fixed = SpotTargets(**first)
        lessons = [(1 - ramp, fixed)] if ramp < 1 else []
        lessons += [(ramp, self.label(planes, expected) or fixed)] if ramp else []
        total: dict[str, Tensor] = {}
        for weight, targets in lessons:
            view = overlay(planes, targets) if torch.rand(()) < self.overlay else (planes, targets)
            for name, loss in self.student.loss(*view).items():
                total[name] = total.get(name, 0) + weight * loss
        return total

    def label(self, planes: Tensor, expected: Tensor) -> SpotTargets | None:
        """The teacher's labels, unless it sees too few spots to teach."""
        spots = self.teacher.detect(planes, self.consensus)
        if len(spots.points) < FEWEST * expected:
            self.last_labelled = ()
            return None
        rank = spots.scores.argsort(descending=True).argsort()
        foreground = (spots.foreground | (rank < FEWEST * expected)) & (rank < MOST * expected)
        teacher, radius = spots.log_probs.exp(), self.teacher.roi_head.radius
        boxes = torch.cat([spots.points.flip(1) - radius, spots.points.flip(1) + radius], dim=1)
        if self.evidence:
            letters = consult_on_letters(self.evidence, self.labeller, teacher, boxes, planes)
            spelt, gains = letters.long().argmax(dim=2), self.teacher.roi_head.gains
            readable = letters.any(dim=2).all(dim=1) & blinks_like(spots.intensities, spelt, gains)
        else:
            letters, readable = self.labeller.propose(teacher), foreground
        letters &= (foreground & readable)[:, None, None]
        is_spot = foreground & (readable | self._is_clear(spots))
        objectness = foreground[:, None].expand(letters.shape[:2])
        targets = SpotTargets(spots.points, objectness.float(), is_spot.float(), letters.float())
        self.last_labelled = [LabelledImage(planes, self._for_log(boxes, teacher, letters), None)]
        # A faint point that spells a barcode is left unjudged. Taught as a spot, it would breed.
        return targets[foreground | ~readable]

    def _is_clear(self, spots: Spots) -> Tensor:
        """Mask (N,) of clear reads. Taught as background, a barcode that the codebook lacks would
        become unreadable, and so would the decoys that resemble it."""
        log_probs, raw = spots.log_probs.max(dim=2)
        blinks = blinks_like(spots.intensities, raw, self.teacher.roi_head.gains)
        return (log_probs.mean(dim=1).exp() > CLEAR) & blinks & ~is_one_letter(raw)

    def _for_log(self, boxes: Tensor, teacher: Tensor, letters: Tensor) -> PseudoLabels:
        """Each letter as a box, which is what the hook counts."""
        boxes = boxes.repeat_interleave(teacher.shape[1], dim=0)
        teacher, letters = teacher.flatten(0, 1), letters.flatten(0, 1)
        accepted, labels = letters.max(dim=1)
        scores, own = teacher.max(dim=1)
        confident = scores > self.labeller.confident
        return PseudoLabels(boxes, teacher, own, confident, labels, scores, accepted)
