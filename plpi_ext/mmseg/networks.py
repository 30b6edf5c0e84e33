"""Registers the backbones, their head and their optimiser."""

from collections.abc import Sequence
from typing import Any

from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS, OPTIMIZERS
from torch import Tensor

from plpi_ext.core.muon import MuonAdamW
from plpi_ext.core.networks import FRUNet, PlainUNet, layer

__all__ = ["FRUNet", "PixelClassifier"]

MODELS.register_module(module=PlainUNet)
MODELS.register_module(module=FRUNet)
OPTIMIZERS.register_module(module=MuonAdamW)


@MODELS.register_module()
class PixelClassifier(BaseDecodeHead):
    """A linear classifier on the backbone's `channels` features, for images or volumes."""

    def __init__(self, channels: int, num_classes: int, dims: int = 2, **options: Any) -> None:
        super().__init__(
            channels,
            channels,
            num_classes=num_classes,
            **dict(out_channels=num_classes, dropout_ratio=0) | options,
        )
        self.conv_seg = layer("Conv", dims)(channels, self.out_channels, 1)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        logits: Tensor = self.cls_seg(self._transform_inputs(inputs))
        return logits
