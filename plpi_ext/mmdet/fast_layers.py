"""A detector's layers in mixed precision and channels-last."""

from functools import partial
from typing import Any

import torch
from mmcv.ops import RoIAlign
from mmdet.models.detectors import DetectionTransformer
from mmdet.models.roi_heads import BaseRoIExtractor, SingleRoIExtractor, StandardRoIHead
from torch import Tensor, nn

from plpi_ext.core.precision import autocast_forward
from plpi_ext.core.roi_pooling import pool_pyramid


def _row_major(_: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """mmcv's compiled RoIAlign misreads channels-last features, in silence."""
    return ([level.contiguous() for level in inputs[0]], *inputs[1:])


def _pool(
    extractor: Any, dtype: torch.dtype, features: Any, rois: Tensor, roi_scale_factor: Any = None
) -> Any:
    """`SingleRoIExtractor.forward`, in one sparse product where there is no GPU."""
    if not rois.is_cpu or roi_scale_factor is not None:
        inputs = _row_major(extractor, (features, rois, roi_scale_factor))
        return SingleRoIExtractor.forward(extractor, *inputs)
    scales = [layer.spatial_scale for layer in extractor.roi_layers][: len(features)]
    levels, layer = extractor.map_roi_levels(rois, len(scales)), extractor.roi_layers[0]
    size, sampling = layer.output_size, layer.sampling_ratio
    return pool_pyramid(features, scales, rois, levels, size, sampling, dtype)


def _pools_as_usual(extractor: Any) -> bool:
    return type(extractor) is SingleRoIExtractor and all(
        type(layer) is RoIAlign and layer.aligned and layer.pool_mode == "avg"
        for layer in extractor.roi_layers
    )


def _use_fast_pooling(detector: Any, dtype: torch.dtype) -> None:
    head: Any = getattr(detector, "roi_head", None)
    boxes_alone = type(head) is StandardRoIHead and not (head.with_mask or head.with_shared_head)
    for module in detector.modules():
        if _pools_as_usual(module):  # only a box head takes `dtype`
            module.forward = partial(_pool, module, dtype if boxes_alone else torch.float32)
        elif isinstance(module, BaseRoIExtractor):
            module.register_forward_pre_hook(_row_major)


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
        _use_fast_pooling(detector, dtype)
        autocast_forward(detector.backbone, dtype, float32_output=not detector.with_neck)
        for part in _layered_parts(detector):
            autocast_forward(part, dtype)
    if getattr(model, "finer_level", None):
        autocast_forward(model.finer_level, dtype)
