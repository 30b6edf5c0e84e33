"""mmdet's SoftTeacher, with pseudo-boxes that evidence has settled."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from mmdet.models.detectors import SoftTeacher
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor

from plpi_ext.core.boxes import has_area, project
from plpi_ext.core.pseudo_labels import PseudoLabels
from plpi_ext.errors import InputError
from plpi_ext.evidence import EvidenceConfig
from plpi_ext.mmdet.families import activation_of, without_masks
from plpi_ext.mmdet.teacher_output import TeacherOutput
from plpi_ext.mmdet.teacher_student import TeacherStudent, summed, view_transform
from plpi_ext.teaching.box_teacher import Losses

STOCK_SETTINGS = dict(
    unsup_weight=4.0,
    pseudo_label_initial_score_thr=0.5,
    rpn_pseudo_thr=0.9,
    cls_pseudo_thr=0.9,
    reg_pseudo_thr=0.02,
    jitter_times=10,
    jitter_scale=0.06,
)


@MODELS.register_module()
class PLePISoftTeacher(TeacherStudent, SoftTeacher):
    """SoftTeacher's own losses, under its `semi_train_cfg`. The rest is as in `TeacherStudent`.

    With evidence, accepted boxes pass its score thresholds, and placed ones its jitter test.
    """

    compute_uncertainty_with_aug: Callable[..., Any]
    loss_by_pseudo_instances: Callable[..., Any]

    def __init__(
        self,
        detector: ConfigDict,
        labeller: Mapping[str, Any] | None = None,
        evidence: EvidenceConfig = None,
        semi_train_cfg: Mapping[str, Any] | None = None,
    ) -> None:
        settings = ConfigDict(STOCK_SETTINGS | dict(semi_train_cfg or {}))
        labeller = dict(confident=settings.cls_pseudo_thr) | dict(labeller or {})
        super().__init__(detector, labeller, evidence, settings.unsup_weight)
        head = getattr(getattr(self.student, "roi_head", None), "bbox_head", None)
        if not hasattr(head, "loss_cls") or activation_of(self.student) != "softmax":
            raise InputError(f"SoftTeacher needs one softmax RoI head, unlike this {detector.type}")
        if settings.get("sup_weight", 1) != 1:
            raise InputError("leave semi_train_cfg.sup_weight at 1, and scale unsup_weight")
        self.semi_train_cfg = ConfigDict(settings, unsup_weight=1.0)

    def unlabelled_losses(
        self,
        images: Tensor,
        strong: SampleList,
        pseudo: Sequence[PseudoLabels],
        weak: SampleList,
        features: Any,
        outputs: Sequence[TeacherOutput],
    ) -> dict[str, Losses]:
        for sample, labels, output in zip(weak, pseudo, outputs, strict=True):
            sample.gt_instances = self._candidates(labels, output, view_transform(sample))
        if pseudo[0].placed:
            doubts = [torch.zeros_like(sample.gt_instances.scores) for sample in weak]
        else:
            with torch.no_grad(), without_masks(self.teacher):
                doubts = self.compute_uncertainty_with_aug(features, weak)
        to_weak = []
        for source, target, doubt in zip(weak, strong, doubts, strict=True):
            found, matrix = source.gt_instances, view_transform(source)
            weak_to_strong = view_transform(target) @ matrix.inverse()
            found.bboxes = project(found.bboxes, weak_to_strong, target.img_shape)
            found.reg_uncs = doubt if len(found) else found.scores
            target.gt_instances = found[has_area(found.bboxes)]
            target.set_metainfo(dict(homography_matrix=view_transform(target).float().numpy()))
            to_weak.append(matrix.float().to(images.device))
        seen = dict(feat=features, homography_matrix=to_weak)
        seen |= dict(img_shape=[s.img_shape for s in weak], metainfo=[s.metainfo for s in weak])
        losses = summed(self.loss_by_pseudo_instances(images, strong, seen))
        return dict(unsup={name.removeprefix("unsup_"): loss for name, loss in losses.items()})

    def _candidates(
        self, pseudo: PseudoLabels, output: TeacherOutput, to_weak: Tensor
    ) -> InstanceData:
        """In the teacher's view. Without evidence they are those of the stock SoftTeacher."""
        if self.labelling.sources:
            kept = pseudo[pseudo.accepted]
            boxes, scores = (
                project(kept.boxes, to_weak, (2**20, 2**20)),
                torch.ones_like(kept.scores),
            )
            return InstanceData(bboxes=boxes, labels=kept.labels, scores=scores)
        scores = output.scores.gather(1, output.labels[:, None])[:, 0]
        found = InstanceData(bboxes=output.boxes, labels=output.labels, scores=scores)
        return found[scores > self.semi_train_cfg.pseudo_label_initial_score_thr]
