"""Every class's score for a two-stage teacher's boxes, which its `predict` throws away."""

from dataclasses import dataclass
from typing import Any

import torch
from mmdet.models.layers import multiclass_nms
from mmdet.structures import SampleList
from torch import Tensor


@dataclass(frozen=True)
class TeacherOutput:
    """One image's proposals and detections, in the pixels of the teacher's view.

    Attributes:
        proposals: (R, 4).
        proposal_scores: (R, K).
        predicted: (R, 4) each proposal's decoded box for its top class.
        boxes: (N, 4) detections after NMS.
        scores: (N, K) every class's score for each.
        labels: (N,) the detected classes.
    """

    proposals: Tensor
    proposal_scores: Tensor
    predicted: Tensor
    boxes: Tensor
    scores: Tensor
    labels: Tensor


@torch.no_grad()
def run_teacher(
    teacher: Any, images: Tensor, samples: SampleList, min_score: float
) -> list[TeacherOutput]:
    """Run on `images` (B, 3, H, W), keeping the detections that score at least `min_score`."""
    features = teacher.extract_feat(images)
    metas = [sample.metainfo for sample in samples]
    proposals = teacher.rpn_head.predict_by_feat(
        *teacher.rpn_head(features), batch_img_metas=metas, cfg=teacher.train_cfg.rpn_proposal
    )
    raw = teacher.roi_head.predict_bbox(features, metas, proposals, rcnn_test_cfg=None)
    classes, settings = teacher.roi_head.bbox_head.num_classes, teacher.test_cfg.rcnn
    below_min_score = float(torch.tensor(min_score).nextafter(torch.tensor(-1.0)))
    outputs = []
    for proposal, result in zip(proposals, raw, strict=True):
        scores = result.scores[:, :classes]
        class_boxes = result.bboxes.unflatten(1, (-1, 4)).expand(-1, classes, -1)
        rows = torch.arange(len(scores), device=scores.device)
        detections, labels, kept = multiclass_nms(
            class_boxes.flatten(1),
            result.scores,
            below_min_score,
            settings.nms,
            settings.max_per_img,
            return_inds=True,
        ) if len(scores) else (proposal.bboxes, rows, rows)  # fmt: skip
        predicted = class_boxes[rows, scores.argmax(dim=1)]
        outputs.append(
            TeacherOutput(
                proposal.bboxes,
                scores,
                predicted,
                detections[:, :4],
                scores[kept // classes],
                labels,
            )
        )
    return outputs
