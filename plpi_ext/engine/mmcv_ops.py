"""A stand-in for `mmcv._ext`, which pip cannot build without a compiler, on torchvision's ops.

Functions have the compiled module's signatures, and like it write into their output argument.
"""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import torch
import torchvision
from torch import Tensor

NAME = "mmcv._ext"
AVERAGE = 1


def _unavailable(op: str) -> NoReturn:
    raise NotImplementedError(
        f"the mmcv op {op} needs mmcv's compiled extension, which is not installed. "
        "plpi_ext stands in for NMS, average RoIAlign and sigmoid focal loss only; "
        "install a compiled mmcv for this model"
    )


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    """Indices (M,) of the boxes (N, 4) to keep, best first."""
    boxes = boxes.float()
    if offset:
        boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
    kept: Tensor = torchvision.ops.nms(boxes, scores.float(), iou_threshold)
    return kept


def roi_align_forward(
    features: Tensor, rois: Tensor, output: Tensor, *_argmax: Tensor, **options: Any
) -> None:
    """Pool `rois` (R, 5) of `features` (B, C, H, W) into `output` (R, C, h, w)."""
    if options["pool_mode"] != AVERAGE:
        _unavailable("RoIAlign with pool_mode='max'")
    scale, sampling = options["spatial_scale"], options["sampling_ratio"]
    output.copy_(
        torch.ops.torchvision.roi_align(
            features, rois, scale, *output.shape[2:], sampling, options["aligned"]
        )
    )


def roi_align_backward(
    gradient: Tensor, rois: Tensor, _y: Tensor, _x: Tensor, output: Tensor, **options: Any
) -> None:
    """Spread `gradient` (R, C, h, w) over `output` (B, C, H, W)."""
    scale, sampling = options["spatial_scale"], options["sampling_ratio"]
    output.copy_(
        torch.ops.torchvision._roi_align_backward(
            gradient, rois, scale, *gradient.shape[2:], *output.shape, sampling, options["aligned"]
        )
    )


def focal_losses(logits: Tensor, labels: Tensor, gamma: float, alpha: float) -> Tensor:
    """Sigmoid focal loss (N, K) of `logits` (N, K) for `labels` (N,), where K is background."""
    targets = labels[:, None] == torch.arange(logits.shape[1], device=labels.device)
    losses: Tensor = torchvision.ops.sigmoid_focal_loss(
        logits.float(), targets.float(), alpha, gamma
    )
    return losses


def sigmoid_focal_loss_forward(
    logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    if weight.numel():
        _unavailable("sigmoid_focal_loss with class weights")
    output.copy_(focal_losses(logits, labels, gamma, alpha))


def sigmoid_focal_loss_backward(
    logits: Tensor, labels: Tensor, _weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    with torch.enable_grad():
        logits = logits.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(focal_losses(logits, labels, gamma, alpha).sum(), logits)
    output.copy_(gradient)


class _StandIn(ModuleType):
    def __getattr__(self, op: str) -> Callable[..., NoReturn]:
        if op.startswith("__"):
            raise AttributeError(op)
        return lambda *_args, **_kwargs: _unavailable(op)


def install_if_missing() -> None:
    """Provide `mmcv._ext` unless the compiled one exists."""
    if importlib.util.find_spec(NAME):
        return
    module = _StandIn(NAME)
    module.__spec__ = importlib.machinery.ModuleSpec(NAME, None)
    for op in (
        nms,
        roi_align_forward,
        roi_align_backward,
        sigmoid_focal_loss_forward,
        sigmoid_focal_loss_backward,
    ):
        setattr(module, op.__name__, op)
    sys.modules[NAME] = importlib.import_module("mmcv")._ext = module  # type: ignore[attr-defined]
