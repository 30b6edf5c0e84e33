"""PseCo's multi-view scale-invariant learning."""

from typing import Any

from mmcv.cnn import ConvModule
from mmdet.models.necks import FPN
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn.functional import interpolate

from plpi_ext.errors import InputError


class FinerLevel(BaseModule):
    """The pyramid level below an FPN's first: P2, for a detector that uses P3-P7.

    Only the half-scale view needs it, so it lives outside the detector, whose FPN stays stock.
    """

    def __init__(self, neck: nn.Module | None) -> None:
        super().__init__({"type": "Xavier", "layer": "Conv2d", "distribution": "uniform"})
        if not isinstance(neck, FPN) or neck.start_level < 1:
            raise InputError(
                "PseCo's half-scale view needs an FPN with start_level >= 1; "
                "use one, or set plepi.method.half_scale_view=False"
            )
        self.stage = neck.start_level - 1
        width = neck.out_channels
        self.lateral = ConvModule(neck.in_channels[self.stage], width, 1, act_cfg=None)
        self.output = ConvModule(width, width, 3, padding=1, act_cfg=None)

    def forward(self, stages: tuple[Tensor, ...], coarser: Tensor) -> Tensor:
        """Merge the backbone's `stages` with the top-down map (B, C, h, w) one level up."""
        lateral = self.lateral(stages[self.stage])
        level: Tensor = self.output(lateral + interpolate(coarser, lateral.shape[2:]))
        return level


def half_scale_features(detector: Any, finer: FinerLevel, images: Tensor) -> tuple[Tensor, ...]:
    """P2-P6 of `images` (B, 3, H, W) at half size. They match the full view's P3-P7 in shape."""
    stages = detector.backbone(interpolate(images, scale_factor=0.5))
    # The FPN does not return its top-down maps, but feeds them to its output convolutions.
    top_down: list[Tensor] = []
    first_output = detector.neck.fpn_convs[0]
    with first_output.register_forward_pre_hook(lambda _, inputs: top_down.extend(inputs)):
        levels = detector.neck(stages)
    return (finer(stages, top_down[0]), *levels[:-1])
