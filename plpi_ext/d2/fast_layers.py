"""A detector's layers in mixed precision and channels-last."""

from functools import partial
from typing import Any

import torch
from detectron2.layers import ROIAlign
from detectron2.modeling import poolers
from detectron2.structures import Boxes
from torch import Tensor

from plpi_ext.core.precision import autocast_forward, compute_dtype
from plpi_ext.core.roi_pooling import pool_pyramid

LAYERED = ("backbone", "head", "proposal_generator.rpn_head", "roi_heads.box_head")


def _pool(pooler: Any, features: list[Tensor], boxes: list[Boxes]) -> Any:
    """`ROIPooler.forward`, in one sparse product where there is no GPU."""
    if not features[0].is_cpu or not boxes:
        return poolers.ROIPooler.forward(pooler, features, boxes)
    levels = poolers.assign_boxes_to_levels(
        boxes, pooler.min_level, pooler.max_level, pooler.canonical_box_size, pooler.canonical_level
    )
    rois, layers = poolers.convert_boxes_to_pooler_format(boxes), pooler.level_poolers
    scales = [layer.spatial_scale for layer in layers]
    return pool_pyramid(
        features, scales, rois, levels, pooler.output_size, layers[0].sampling_ratio
    )


def use_fast_pooling(detector: Any) -> None:
    for module in detector.modules():
        if type(module) is poolers.ROIPooler and all(
            type(layer) is ROIAlign and layer.aligned for layer in module.level_poolers
        ):
            module.forward = partial(_pool, module)


def use_precision(detector: Any, mixed: bool) -> torch.dtype:
    """Return the layers' type. Anchors, boxes, RoI pooling and losses stay in float32."""
    dtype = compute_dtype("auto" if mixed else "fp32", detector.device)
    if not any("Deform" in type(module).__name__ for module in detector.modules()):
        detector.backbone.to(memory_format=torch.channels_last)
    use_fast_pooling(detector)
    for name, module in detector.named_modules():
        if name in LAYERED:
            autocast_forward(module, dtype)
    return dtype
