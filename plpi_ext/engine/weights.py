"""Lets `init_cfg.checkpoint` be `hf://timm/NAME` or a local `.safetensors` file."""

from typing import Any

from mmengine.runner import CheckpointLoader
from torch import Tensor

from plpi_ext.io.checkpoints import read_backbone


@CheckpointLoader.register_scheme(prefixes=["hf://", r"(?!.*://).*\.safetensors$"])
def load_backbone(name: str, map_location: Any = None) -> dict[str, Tensor]:
    return read_backbone(name)
