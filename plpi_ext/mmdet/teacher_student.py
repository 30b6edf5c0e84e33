"""A pair of detectors whose teacher labels images with the help of evidence."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.models.detectors import SemiBaseDetector
from mmdet.structures import DetDataSample, SampleList
from mmengine.config import ConfigDict
from torch import Tensor

from plpi_ext.core.boxes import project
from plpi_ext.core.pseudo_labels import BoxPseudoLabeller
from plpi_ext.engine.hook_driven import HookDriven
from plpi_ext.engine.teacher_hook import LabelledImage
from plpi_ext.evidence import build_evidence, consult
from plpi_ext.mmdet.teacher_output import TeacherOutput
from plpi_ext.settings import build_checked


def view_transform(sample: DetDataSample) -> Tensor:
    """The affine map (3, 3) from the original image to the sample's view."""
    return torch.as_tensor(sample.get("homography_matrix", torch.eye(3)), dtype=torch.float64)


class EvidenceTeacherStudent(HookDriven, SemiBaseDetector):
    """What `PLePITeacherHook` drives. A subclass adds the loss.

    Args:
        detector: The config of both teacher and student.
        labeller: Settings of `BoxPseudoLabeller`.
        evidence: The config of an evidence source, if any.
    """

    def __init__(
        self,
        detector: ConfigDict,
        labeller: Mapping[str, Any] | None = None,
        evidence: Mapping[str, Any] | None = None,
    ) -> None:
        views = ConfigDict(
            type="MultiBranchDataPreprocessor", data_preprocessor=detector["data_preprocessor"]
        )
        super().__init__(detector, ConfigDict(), ConfigDict(predict_on="teacher"), views)
        self.labeller = build_checked(BoxPseudoLabeller, labeller or {})
        self.evidence = build_evidence(evidence) if evidence else None

    def label(self, outputs: Sequence[TeacherOutput], weak: SampleList) -> list[LabelledImage]:
        """Make pseudo-labels, in the pixels of the original images."""
        pseudo = []
        for output, sample in zip(outputs, weak, strict=True):
            boxes = project(output.boxes, view_transform(sample).inverse(), sample.ori_shape)
            pseudo.append(self.labeller.propose(boxes, output.scores, output.labels))
        if self.evidence:
            images = [(sample.img_path, sample.original_rgb) for sample in weak]
            pseudo = consult(self.evidence, self.labeller, pseudo, images)
        return [
            LabelledImage(sample.original_rgb, labels, sample.get("hidden_truth"))
            for sample, labels in zip(weak, pseudo, strict=True)
        ]
