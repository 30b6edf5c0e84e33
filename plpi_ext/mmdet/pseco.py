"""PseCo (Li et al., ECCV 2022) on mmdet's Faster R-CNN, with or without evidence."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.models.roi_heads import StandardRoIHead
from mmdet.models.task_modules import AssignResult, SamplingResult
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample, SampleList
from mmdet.structures.bbox import bbox2roi
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor

from plpi_ext.core.boxes import project
from plpi_ext.core.pseco import assign_by_prediction, consistency_weights
from plpi_ext.core.pseudo_labels import PseudoLabels
from plpi_ext.errors import InputError
from plpi_ext.evidence import EvidenceConfig
from plpi_ext.mmdet.half_scale import FinerLevel, half_scale_features
from plpi_ext.mmdet.teacher_output import TeacherOutput
from plpi_ext.mmdet.teacher_student import TeacherStudent, summed, view_transform
from plpi_ext.teaching.box_teacher import Losses
from plpi_ext.teaching.calibrated import CalibratedLabelling

LOSSES = ("loss_rpn_cls", "loss_rpn_bbox", "loss_cls", "loss_bbox")


@MODELS.register_module()
class PseCo(TeacherStudent):
    """The loss is `sup_*` + `unlabelled_weight` · ramp · (`unsup_*` + `half_*`).

    Args:
        detector: A Faster or Mask R-CNN. Arguments not listed are those of `TeacherStudent`.
        guided_assignment: Assign proposals by the teacher's predictions (PLA), not by their IoU.
        consistency_voting: Weigh each pseudo-box's regression by its positives' agreement (PCV).
        half_scale_view: Repeat the losses on a view of half the size (MSL).
        take_turns: Show the student one of those two views in a step, at twice the weight.
            By default only with calibrated evidence, so that the papers' methods stay as they are.
    """

    def __init__(
        self,
        detector: ConfigDict,
        labeller: Mapping[str, Any] | None = None,
        evidence: EvidenceConfig = None,
        unlabelled_weight: float = 2.0,
        guided_assignment: bool = True,
        consistency_voting: bool = True,
        half_scale_view: bool = True,
        regress_pseudo_boxes: bool = True,
        take_turns: bool | None = None,
    ) -> None:
        super().__init__(detector, labeller, evidence, unlabelled_weight, regress_pseudo_boxes)
        roi_head: Any = getattr(self.student, "roi_head", None)
        if type(roi_head) is not StandardRoIHead:
            raise InputError(f"PseCo needs a Faster R-CNN, not this {detector['type']}")
        self.guided_assignment = guided_assignment
        self.consistency_voting = consistency_voting
        self.proposing = self.teacher.train_cfg.rpn_proposal
        neck = getattr(self.student, "neck", None)
        self.finer_level = FinerLevel(neck) if half_scale_view else None
        calibrated = isinstance(self.labelling, CalibratedLabelling)
        self.take_turns = calibrated if take_turns is None else take_turns
        self.views = ("unsup", "half") if half_scale_view else ("unsup",)
        self.loss_names = (*LOSSES, "loss_mask") if roi_head.with_mask else LOSSES

    def usual_rule(self) -> Mapping[str, Any]:
        return dict(confident=0.5)

    def unlabelled_losses(
        self,
        images: Tensor,
        strong: SampleList,
        pseudo: Sequence[PseudoLabels],
        weak: SampleList,
        features: Any,
        outputs: Sequence[TeacherOutput],
    ) -> dict[str, Losses]:
        sampled = list(map(self.sample_proposals, outputs, weak, strong))
        targets = [sample.gt_instances for sample in strong]
        shown = [self.views[self.step % len(self.views)]] if self.take_turns else self.views
        views = [self._features(view, images) for view in shown]
        objects = [InstanceData(bboxes=t.bboxes, labels=t.labels * 0) for t in targets]
        metas = [sample.metainfo for sample in strong]
        rpn = self.student.rpn_head
        losses = self.roi_losses(views, sampled, self.regress_pseudo_boxes or pseudo[0].placed)
        for levels, terms in zip(views, losses, strict=True):
            terms.update(summed(rpn.loss_by_feat(*rpn(levels), objects, metas)))
        weight = len(self.views) / len(shown)
        return {
            view: {name: weight * loss for name, loss in terms.items()}
            for view, terms in zip(shown, losses, strict=True)
        }

    def _features(self, view: str, images: Tensor) -> Any:
        if self.finer_level and view == "half":
            return half_scale_features(self.student, self.finer_level, images)
        return self.student.extract_feat(images)

    def sample_proposals(
        self, output: TeacherOutput, weak: DetDataSample, strong: DetDataSample
    ) -> SamplingResult:
        """The teacher's proposals to train on, assigned to the pseudo-boxes of `strong`."""
        targets = strong.gt_instances
        weak_to_strong = view_transform(strong) @ view_transform(weak).inverse()
        proposals = project(output.proposals, weak_to_strong, strong.img_shape)
        predicted = project(output.predicted, weak_to_strong, strong.img_shape)
        candidates = InstanceData(priors=proposals)
        roi_head = self.student.roi_head
        if self.guided_assignment:
            owner = assign_by_prediction(
                proposals, predicted, output.proposal_scores, targets.bboxes, targets.labels
            )
            labels = torch.cat([targets.labels, owner.new_full((1,), -1)])[owner]
            overlaps = proposals.new_zeros(len(owner))
            assigned = AssignResult(len(targets), owner + 1, overlaps, labels)
        else:
            assigned = roi_head.bbox_assigner.assign(candidates, targets)
        return roi_head.bbox_sampler.sample(assigned, candidates, targets)

    def roi_losses(
        self, views: Sequence[tuple[Tensor, ...]], sampled: Sequence[SamplingResult], regress: bool
    ) -> list[Losses]:
        """Each view's RoI losses. All share RoIs, targets and the first view's voting weights."""
        roi_head = self.student.roi_head
        rois = bbox2roi([result.priors for result in sampled])
        if not len(rois):
            return [{} for _ in views]
        labels, label_weights, deltas, box_weights = roi_head.bbox_head.get_targets(
            sampled, roi_head.train_cfg
        )
        predictions = [roi_head._bbox_forward(features, rois) for features in views]
        if not regress:
            box_weights.zero_()
        elif self.consistency_voting:
            positive = labels < roi_head.bbox_head.num_classes
            votes = self._votes(predictions[0]["bbox_pred"][positive], labels[positive], sampled)
            box_weights[positive] = votes[:, None]
        return [
            roi_head.bbox_head.loss(
                p["cls_score"], p["bbox_pred"], rois, labels, label_weights, deltas, box_weights
            )
            for p in predictions
        ]

    @torch.no_grad()
    def _votes(self, deltas: Tensor, labels: Tensor, sampled: Sequence[SamplingResult]) -> Tensor:
        """Weights (P,) from the student's `deltas` (P, 4K) for the positives, of `labels` (P,)."""
        head = self.student.roi_head.bbox_head
        deltas = deltas.unflatten(1, (-1, 4)).expand(-1, head.num_classes, -1)
        own_class = deltas[torch.arange(len(labels), device=labels.device), labels]
        predicted = head.bbox_coder.decode(torch.cat([r.pos_priors for r in sampled]), own_class)
        owner = [r.pos_assigned_gt_inds * len(sampled) + image for image, r in enumerate(sampled)]
        targets = torch.cat([r.pos_gt_bboxes for r in sampled])
        return consistency_weights(predicted, targets, torch.cat(owner))
