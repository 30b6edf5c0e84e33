"""Any supported detector, taught by its own average with the help of evidence."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.models.detectors import SemiBaseDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample, SampleList
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor

from plpi_ext.core.boxes import project
from plpi_ext.core.lessons import blank_ignored, in_view
from plpi_ext.core.precision import casting_weights_once
from plpi_ext.core.pseudo_labels import PseudoLabels
from plpi_ext.errors import InputError
from plpi_ext.evidence import EvidenceConfig
from plpi_ext.mmdet.families import activation_of, family_of, without_masks
from plpi_ext.mmdet.teacher_output import TeacherOutput, run_teacher
from plpi_ext.teaching.box_teacher import BoxTeacher, Losses, without_regression
from plpi_ext.teaching.material import Detections
from plpi_ext.teaching.rules import USUAL_RULES, build_labelling


def view_transform(sample: DetDataSample) -> Tensor:
    """The affine map (3, 3) from the original image to the sample's view."""
    return torch.as_tensor(sample.get("homography_matrix", torch.eye(3)), dtype=torch.float64)


def summed(losses: Mapping[str, Any]) -> Losses:
    """The losses among a detector's outputs, each summed over its pyramid levels."""
    levels = {k: v if isinstance(v, (list, tuple)) else [v] for k, v in losses.items()}
    return {
        k: torch.stack([v.mean() for v in parts]).sum()
        for k, parts in levels.items()
        if "loss" in k
    }


def _detections(output: TeacherOutput, weak: DetDataSample) -> Detections:
    boxes = project(output.boxes, view_transform(weak).inverse(), weak.ori_shape)
    return Detections(weak.img_path, weak.original_rgb, boxes, output.scores, output.labels)


@MODELS.register_module()
class TeacherStudent(BoxTeacher, SemiBaseDetector):
    """The student takes its ordinary loss on pseudo-boxes. `PLePITeacherHook` drives it.

    Args:
        detector: The config of both teacher and student.
        labeller: Settings of the rule that makes pseudo-boxes.
        evidence: The config of the evidence, if any.
        unlabelled_weight: The weight of each view of the unlabelled images.
        regress_pseudo_boxes: Learn box regression from the teacher's own boxes too, and not only
            from those that evidence has placed.
    """

    views: Sequence[str] = ("unsup",)
    loss_names: Sequence[str] = ()
    proposing: Any = None

    def __init__(
        self,
        detector: ConfigDict,
        labeller: Mapping[str, Any] | None = None,
        evidence: EvidenceConfig = None,
        unlabelled_weight: float = 1.0,
        regress_pseudo_boxes: bool = False,
    ) -> None:
        if detector["data_preprocessor"].get("batch_augments"):
            raise InputError("PLePI cannot follow boxes through data_preprocessor.batch_augments")
        views = ConfigDict(
            type="MultiBranchDataPreprocessor", data_preprocessor=detector["data_preprocessor"]
        )
        # DETRs change the config that they are built from.
        fresh = dict(type=lambda: MODELS.build(copy.deepcopy(detector)))
        super().__init__(fresh, ConfigDict(), ConfigDict(predict_on="teacher"), views)
        self.family = family_of(self.student)
        self.labelling = build_labelling(labeller, evidence, self.usual_rule())
        self.unlabelled_weight, self.regress_pseudo_boxes = unlabelled_weight, regress_pseudo_boxes

    def usual_rule(self) -> Mapping[str, Any]:
        centred = hasattr(getattr(self.student, "bbox_head", None), "loss_centerness")
        return USUAL_RULES["centerness" if centred else activation_of(self.student)]

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        with casting_weights_once():
            return super().forward(*args, **kwargs)

    def loss(self, inputs: dict[str, Tensor], samples: dict[str, SampleList]) -> Losses:
        supervised = summed(self.student.loss(inputs["sup"], samples["sup"]))
        self.loss_names = self.loss_names or list(supervised)
        self.last_labelled = ()
        unlabelled: dict[str, Losses] = {view: {} for view in self.views}
        if self.unlabelled_weight * self.unlabelled_ramp:
            weak, strong = samples["unsup_teacher"], samples["unsup_student"]
            features, outputs = self.look(inputs["unsup_teacher"], weak)
            found = list(map(_detections, outputs, weak))
            pseudo = self.label(found, [sample.get("hidden_truth") for sample in weak])
            for image, labels, sample in zip(inputs["unsup_student"], pseudo, strong, strict=True):
                boxes, classes = in_view(labels, view_transform(sample), sample.img_shape)
                blank_ignored(image, labels, view_transform(sample), sample.img_shape)
                sample.gt_instances = InstanceData(bboxes=boxes, labels=classes)
                del sample.ignored_instances
            with without_masks(self.student):
                taught = inputs["unsup_student"], strong, pseudo
                unlabelled |= self.unlabelled_losses(*taught, weak, features, outputs)
        return self.all_losses(self.loss_names, supervised, unlabelled)

    def unlabelled_losses(
        self,
        images: Tensor,
        strong: SampleList,
        pseudo: Sequence[PseudoLabels],
        weak: SampleList,
        features: Any,
        outputs: Sequence[TeacherOutput],
    ) -> dict[str, Losses]:
        """The losses of some of `views`. `strong` holds the pseudo-boxes as `gt_instances`."""
        losses = summed(self.student.loss(images, strong))
        regress = self.regress_pseudo_boxes or pseudo[0].placed
        return dict(unsup=losses if regress else without_regression(losses))

    @torch.no_grad()
    def look(self, images: Tensor, weak: SampleList) -> tuple[Any, list[TeacherOutput]]:
        """The teacher's features of `images` (B, 3, H, W), and what it finds in them."""
        features, lowest = self.teacher.extract_feat(images), self.labelling.labeller.mediocre
        return features, run_teacher(self.teacher, features, weak, lowest, self.proposing)

    def detect(self, packed: Mapping[str, Any]) -> Detections:
        """The teacher's detections on one image, as the unlabelled pipeline has packed it."""
        weak = {key: [views["unsup_teacher"]] for key, views in packed.items()}
        batch = self.teacher.data_preprocessor(weak)
        _, (output,) = self.look(batch["inputs"], batch["data_samples"])
        return _detections(output, batch["data_samples"][0])
