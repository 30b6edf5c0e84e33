"""A detector's layers in mixed precision and channels-last."""

from typing import Any

import torch
from mmcv.ops import RoIAlign
from mmdet.models.detectors import DetectionTransformer
from mmdet.models.roi_heads import BaseRoIExtractor
from torch import nn

from plpi_ext.core.precision import autocast_forward


def _row_major(_: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """mmcv's compiled RoIAlign misreads channels-last features, in silence."""
    return ([level.contiguous() for level in inputs[0]], *inputs[1:])


def _layered_parts(detector: Any) -> list[nn.Module]:
    """What follows the backbone, bar transformers and masks, whose ops need float32."""
    rpn, roi_head = getattr(detector, "rpn_head", None), getattr(detector, "roi_head", None)
    head = getattr(roi_head or detector, "bbox_head", None)
    heads = [] if isinstance(detector, DetectionTransformer) else [rpn, head]
    parts = [getattr(detector, "neck", None), *heads]
    return [
        p for part in parts if part for p in (part if isinstance(part, nn.ModuleList) else [part])
    ]


def use_precision(model: Any, dtype: torch.dtype) -> None:
    """Run the layers in `dtype`. Anchors, boxes, RoI pooling and losses stay in float32."""
    paired = hasattr(model, "teacher")
    for detector in (model.teacher, model.student) if paired else (model,):
        compiled = {
            type(m) for m in detector.modules() if type(m).__module__.startswith("mmcv.ops")
        }
        if compiled <= {RoIAlign}:  # the others may misread channels-last too
            detector.backbone.to(memory_format=torch.channels_last)
        for module in detector.modules():
            if isinstance(module, BaseRoIExtractor):
                module.register_forward_pre_hook(_row_major)
        autocast_forward(detector.backbone, dtype, float32_output=not detector.with_neck)
        for part in _layered_parts(detector):
            autocast_forward(part, dtype)
    if getattr(model, "finer_level", None):
        autocast_forward(model.finer_level, dtype)
