"""A Detectron2 detector, taught by its own average with the help of evidence."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from detectron2.structures import Boxes, Instances
from torch import nn

from plpi_ext.core.boxes import project
from plpi_ext.core.consensus import MedianConsensusPseudoLabeller
from plpi_ext.core.lessons import blank_ignored, in_view
from plpi_ext.core.precision import casting_weights_once
from plpi_ext.core.pseudo_labels import PseudoLabels
from plpi_ext.d2.datasets import Record
from plpi_ext.d2.settings import PLePISettings
from plpi_ext.d2.teacher_output import activation_of, run_teacher
from plpi_ext.errors import InputError
from plpi_ext.settings import build_checked
from plpi_ext.teaching.box_teacher import BoxTeacher, Losses, without_regression
from plpi_ext.teaching.material import Detections
from plpi_ext.teaching.rules import USUAL_RULES, build_labelling


@contextmanager
def _boxes_only(detector: Any) -> Iterator[None]:
    """Masks and key points are learnt from the labelled images alone."""
    heads = vars(getattr(detector, "roi_heads", detector))
    switches = {name: heads[name] for name in ("mask_on", "keypoint_on") if name in heads}
    heads.update(dict.fromkeys(switches, False))
    try:
        yield
    finally:
        heads.update(switches)


class TeacherStudent(BoxTeacher):
    """In training, takes a batch of `Views`. Otherwise it is its teacher."""

    def __init__(self, detector: nn.Module, settings: PLePISettings) -> None:
        super().__init__()
        activation = activation_of(detector)
        self.student, self.teacher = detector, copy.deepcopy(detector).requires_grad_(False)
        usual = USUAL_RULES[activation]
        self.labelling = build_labelling(settings.labeller, settings.evidence, usual)
        self.settings, self.unlabelled_weight = settings, settings.unlabelled_weight
        if settings.grouped and activation != "softmax":
            raise InputError("GROUPED images need an RPN to agree on, and RetinaNet has none")
        consensus = build_checked(MedianConsensusPseudoLabeller, settings.consensus)
        self.consensus = consensus if settings.grouped else None
        self._fill = int(self.student.pixel_mean.mean())
        self.to(self.student.device)

    def detect(self, groups: Sequence[Sequence[Record]]) -> list[Detections]:
        """The teacher's detections on every image of `groups`, in their order."""
        everything = [image for group in groups for image in group]
        found, lowest = [], self.labelling.labeller.mediocre
        for images in filter(None, groups if self.consensus else [everything]):
            with _boxes_only(self.teacher):
                raw = run_teacher(self.teacher, [i["weak"] for i in images], lowest, self.consensus)
            for image, (boxes, *classes) in zip(images, raw, strict=True):
                boxes = project(boxes, image["weak"]["to_view"].inverse(), image["rgb"].shape[1:])
                found.append(Detections(image["file_name"], image["rgb"], boxes, *classes))
        return found

    def _lesson(self, strong: Record, pseudo: PseudoLabels) -> Record:
        size = tuple(strong["image"].shape[1:])
        boxes, labels = in_view(pseudo, strong["to_view"], size)
        blank_ignored(strong["image"], pseudo, strong["to_view"], size, self._fill)
        return dict(strong, instances=Instances(size, gt_boxes=Boxes(boxes), gt_classes=labels))

    def _unlabelled_losses(self, groups: Sequence[Sequence[Record]]) -> Losses:
        images = [image for group in groups for image in group]
        pseudo = self.label(self.detect(groups), [image["truth"] for image in images])
        if not images:
            return {}
        with _boxes_only(self.student):
            losses = self.student(list(map(self._lesson, (i["strong"] for i in images), pseudo)))
        regress = self.settings.regress_pseudo_boxes or pseudo[0].placed
        return dict(losses) if regress else without_regression(losses)

    def forward(self, batch: Sequence[Any]) -> Any:
        if not self.training:
            return self.teacher(batch)
        with casting_weights_once():
            supervised = self.student([part for part in batch if isinstance(part, dict)])
            self.last_labelled, unlabelled = (), {}
            if self.unlabelled_weight * self.unlabelled_ramp:
                unlabelled = self._unlabelled_losses([p for p in batch if isinstance(p, list)])
        return self.all_losses(list(supervised), supervised, dict(unsup=unlabelled))
