"""Every class's score for a teacher's boxes, which its `predict` throws away."""

from dataclasses import dataclass
from typing import Any

import torch
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, get_box_tensor
from torch import Tensor

from plpi_ext.core.detections import after_nms
from plpi_ext.mmdet.families import activation_of, family_of

Raw = tuple[Tensor, Tensor]  # one image's boxes (R, 1 or K, 4) and scores (R, K)


@dataclass(frozen=True)
class TeacherOutput:
    """One image's proposals and detections, in the pixels of the teacher's view.

    Attributes:
        proposals: (R, 4); none for a detector without an RPN.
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


def _class_scores(teacher: Any, logits: Tensor) -> Tensor:
    sigmoid = activation_of(teacher) == "sigmoid"
    return logits.float().sigmoid() if sigmoid else logits.float().softmax(dim=-1)[..., :-1]


def _one_stage(teacher: Any, features: Any, samples: SampleList) -> list[Raw]:
    head = teacher.bbox_head
    logits, deltas, *centerness = head(features)

    def by_prior(levels: list[Tensor], width: int) -> Tensor:
        flat = [level.permute(0, 2, 3, 1).reshape(len(samples), -1, width) for level in levels]
        return torch.cat(flat, dim=1)

    scores = _class_scores(teacher, by_prior(logits, head.cls_out_channels))
    for factor in centerness:
        scores = scores * by_prior(factor, 1).sigmoid()
    sizes = [level.shape[-2:] for level in logits]
    priors = head.prior_generator.grid_priors(sizes, device=scores.device)
    priors = torch.cat([get_box_tensor(level) for level in priors])
    boxes = [
        get_box_tensor(head.bbox_coder.decode(priors, part, max_shape=sample.img_shape))[:, None]
        for part, sample in zip(by_prior(deltas, 4), samples, strict=True)
    ]
    return list(zip(boxes, scores, strict=True))


def _detr(teacher: Any, features: Any, samples: SampleList) -> list[Raw]:
    seen: list[Any] = []
    inputs = teacher.forward_transformer(features, samples)
    with teacher.bbox_head.register_forward_hook(lambda _, __, made: seen.extend(made)):
        teacher.bbox_head.predict(**inputs, batch_data_samples=samples, rescale=False)
    scores, shares = _class_scores(teacher, seen[0][-1]), bbox_cxcywh_to_xyxy(seen[1][-1].float())
    sizes = shares.new_tensor([sample.img_shape[::-1] * 2 for sample in samples])
    return list(zip((shares.clamp(0, 1) * sizes[:, None])[:, :, None], scores, strict=True))


@torch.no_grad()
def run_teacher(
    teacher: Any, features: Any, samples: SampleList, min_score: float, proposing: Any = None
) -> list[TeacherOutput]:
    """Keep the detections that score at least `min_score`. `proposing` replaces `test_cfg.rpn`."""
    family, settings = family_of(teacher), teacher.test_cfg or {}
    if family == "two-stage":
        metas, settings = [sample.metainfo for sample in samples], settings["rcnn"]
        rpn = teacher.rpn_head
        proposed = rpn.predict_by_feat(*rpn(features), batch_img_metas=metas, cfg=proposing)
        results = teacher.roi_head.predict_bbox(features, metas, proposed, rcnn_test_cfg=None)
        raw = [(r.bboxes.unflatten(1, (-1, 4)), r.scores[:, :-1]) for r in results]
        proposals = [part.bboxes for part in proposed]
    else:
        raw = (_one_stage if family == "one-stage" else _detr)(teacher, features, samples)
        proposals = [boxes[:0, 0] for boxes, _ in raw]
    overlap = settings.get("nms", {}).get("iou_threshold", 0.7)
    outputs = []
    for rois, (boxes, scores) in zip(proposals, raw, strict=True):
        found = after_nms(boxes, scores, min_score, overlap, settings.get("max_per_img", 100))
        rows, scores = torch.arange(len(rois), device=rois.device), scores[: len(rois)]
        predicted = boxes.expand(-1, scores.shape[1], -1)[rows, scores.argmax(dim=1)]
        outputs.append(TeacherOutput(rois, scores, predicted, *found))
    return outputs
