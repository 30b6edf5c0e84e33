"""The three families of detector whose every class score can be read, and what is refused."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmdet.models.dense_heads import DeformableDETRHead, DETRHead, RPNHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.detectors import DetectionTransformer, SingleStageDetector, TwoStageDetector
from mmdet.models.roi_heads import CascadeRoIHead, StandardRoIHead

from plpi_ext.errors import InputError

DECODING = ("predict_by_feat", "_predict_by_feat_single")


def _behaves_like(part: Any, methods: tuple[str, ...], *kinds: type) -> bool:
    """Whether `part` inherits all of `methods` from one of `kinds`."""
    return any(
        all(getattr(type(part), name, None) is getattr(kind, name) for name in methods)
        for kind in kinds
    )


def family_of(detector: Any) -> str:
    """`two-stage`, `one-stage` or `detr`."""
    odd = detector
    if _behaves_like(detector, ("loss", "predict"), TwoStageDetector):
        odd = getattr(detector, "rpn_head", None) or detector
        if isinstance(odd, RPNHead):
            odd = detector.roi_head
            if _behaves_like(odd, ("loss", "predict_bbox"), StandardRoIHead, CascadeRoIHead):
                return "two-stage"
    elif _behaves_like(detector, ("loss", "predict"), SingleStageDetector):
        odd = detector.bbox_head
        if _behaves_like(odd, DECODING, BaseDenseHead):
            return "one-stage"
    elif _behaves_like(detector, ("loss", "predict"), DetectionTransformer):
        odd = detector.bbox_head
        if _behaves_like(odd, DECODING, DETRHead, DeformableDETRHead):
            return "detr"
    raise InputError(
        f"PLePI cannot read every class's score from {type(odd).__name__}. It supports Faster, "
        "Mask and Cascade R-CNN, one-stage detectors such as FCOS, RetinaNet, ATSS and RTMDet, "
        "and DETRs such as DINO"
    )


def activation_of(detector: Any) -> str:
    """`softmax` or `sigmoid`."""
    head = detector.roi_head.bbox_head if hasattr(detector, "roi_head") else detector.bbox_head
    head = head[-1] if hasattr(head, "__getitem__") else head
    loss = getattr(head, "loss_cls", None)
    return "sigmoid" if getattr(loss, "use_sigmoid", False) else "softmax"


@contextmanager
def without_masks(detector: Any) -> Iterator[None]:
    """Pseudo-labels have no masks, so the mask head learns from the labelled images alone."""
    roi_head: Any = getattr(detector, "roi_head", None)
    mask_head = getattr(roi_head, "mask_head", None)
    if mask_head is None:
        yield
        return
    roi_head.mask_head = None
    try:
        yield
    finally:
        roi_head.mask_head = mask_head
