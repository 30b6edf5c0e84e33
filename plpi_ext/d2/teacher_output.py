"""Every class's score for a teacher's boxes, which its inference throws away."""

from collections.abc import Sequence
from typing import Any

import torch
from detectron2.modeling import GeneralizedRCNN, RetinaNet, StandardROIHeads
from detectron2.modeling.proposal_generator import RPN
from detectron2.modeling.roi_heads import Res5ROIHeads
from detectron2.structures import Boxes, Instances
from torch import Tensor
from torch.nn.functional import normalize
from torchvision.ops import nms

from plpi_ext.core.consensus import MedianConsensusPseudoLabeller
from plpi_ext.core.detections import after_nms
from plpi_ext.errors import InputError

Found = tuple[Tensor, Tensor, Tensor]  # boxes (N, 4), scores (N, K) and classes (N,)


def activation_of(detector: Any) -> str:
    """`softmax` or `sigmoid`. Other detectors are refused."""
    odd = detector
    if isinstance(detector, RetinaNet):
        return "sigmoid"
    if isinstance(detector, GeneralizedRCNN) and not hasattr(detector, "sem_seg_head"):
        odd = detector.proposal_generator
        if type(odd) is RPN:
            odd = detector.roi_heads
            if type(odd) in (StandardROIHeads, Res5ROIHeads):
                return "softmax"
    raise InputError(
        f"PLePI cannot read every class's score from {type(odd).__name__}. "
        "In Detectron2 it supports Faster and Mask R-CNN, and RetinaNet"
    )


def _recording(module: Any, seen: list[Any]) -> Any:
    return module.register_forward_hook(lambda _, __, made: seen.extend(made))


def _by_anchor(levels: Sequence[Tensor], width: int) -> Tensor:
    """From each level's (B, A * width, H, W) to (B, anchors, width)."""
    return torch.cat([x.permute(0, 2, 3, 1).reshape(len(x), -1, width) for x in levels], dim=1)


def _retinanet(teacher: Any, images: Any, features: Any, min_score: float) -> list[Found]:
    levels = [features[name] for name in teacher.head_in_features]
    logits, deltas = teacher.head(levels)
    anchors = Boxes.cat(teacher.anchor_generator(levels)).tensor
    scores = _by_anchor(logits, teacher.num_classes).sigmoid()
    boxes = [teacher.box2box_transform.apply_deltas(d, anchors) for d in _by_anchor(deltas, 4)]
    rule = min_score, teacher.test_nms_thresh, teacher.max_detections_per_image
    return [after_nms(b[:, None], s, *rule) for b, s in zip(boxes, scores, strict=True)]


def _judged(
    teacher: Any, images: Any, features: Any, proposals: Any
) -> list[tuple[Tensor, Tensor]]:
    """Each image's boxes (R, 1 or K, 4) and scores (R, K)."""
    predictor, seen = teacher.roi_heads.box_predictor, list[Any]()
    with _recording(predictor, seen):
        teacher.roi_heads(images, features, proposals)
    boxes, scores = (
        predictor.predict_boxes(seen, proposals),
        predictor.predict_probs(seen, proposals),
    )
    return [(b.unflatten(1, (-1, 4)), s[:, :-1]) for b, s in zip(boxes, scores, strict=True)]


def _agreed(
    teacher: Any, images: Any, features: Any, consensus: MedianConsensusPseudoLabeller
) -> list[Found]:
    """The same boxes in every image. In an agreed one, only the class is left in doubt."""
    rpn, predictor = teacher.proposal_generator, teacher.roi_heads.box_predictor
    levels = [features[name] for name in rpn.in_features]
    logits, deltas = rpn.rpn_head(levels)
    agreed = consensus(_by_anchor(logits, 1)[..., 0].sigmoid(), _by_anchor(deltas, 4))
    anchors = Boxes.cat(rpn.anchor_generator(levels)).tensor[agreed.anchors]
    boxes = rpn.box2box_transform.apply_deltas(agreed.deltas, anchors)
    kept = nms(boxes, agreed.scores, predictor.test_nms_thresh)[: predictor.test_topk_per_image]
    proposals = [Instances(size, proposal_boxes=Boxes(boxes[kept])) for size in images.image_sizes]
    objectness = torch.where(agreed.foreground, 1, agreed.scores)[kept, None]
    return [
        (boxes[kept], objectness * normalize(scores, p=1, dim=1), scores.argmax(dim=1))
        for _, scores in _judged(teacher, images, features, proposals)
    ]


@torch.no_grad()
def run_teacher(
    teacher: Any,
    views: Sequence[dict[str, Any]],
    min_score: float,
    consensus: MedianConsensusPseudoLabeller | None = None,
) -> list[Found]:
    """Detections in the pixels of `views`, which with a `consensus` are one aligned group."""
    images = teacher.preprocess_image(views)
    features = teacher.backbone(images.tensor)
    if isinstance(teacher, RetinaNet):
        return _retinanet(teacher, images, features, min_score)
    if consensus:
        return _agreed(teacher, images, features, consensus)
    proposals, _ = teacher.proposal_generator(images, features)
    predictor = teacher.roi_heads.box_predictor
    rule = min_score, predictor.test_nms_thresh, predictor.test_topk_per_image
    return [after_nms(*raw, *rule) for raw in _judged(teacher, images, features, proposals)]
