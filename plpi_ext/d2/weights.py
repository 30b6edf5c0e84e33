"""Starting weights: Detectron2's own, ours, or a ResNet from Hugging Face."""

import re
from collections.abc import Callable
from typing import Any

import torch
from detectron2.checkpoint.c2_model_loading import align_and_update_state_dicts
from detectron2.utils.file_io import PathManager
from torch import Tensor

from plpi_ext.errors import InputError, first_line
from plpi_ext.io.checkpoints import Checkpoint, load_weights, read_backbone, read_checkpoint

# From timm's and torchvision's names to Detectron2's.
RENAMED: dict[str, Any] = {
    r"bn(\d)": r"conv\1.norm",
    r"^conv1": "stem.conv1",
    r"^layer(\d)": lambda match: f"res{int(match[1]) + 1}",
    r"downsample\.0": "shortcut",
    r"downsample\.1": "shortcut.norm",
}


def _resnet_weights(source: str, detector: Any) -> dict[str, Tensor]:
    blocks = [m for m in detector.modules() if hasattr(m, "conv3") and m.conv1.stride != (1, 1)]
    if blocks or float(detector.pixel_std.min()) < 10 or detector.input_format != "RGB":
        raise InputError(
            f"{source} needs INPUT.FORMAT RGB, MODEL.RESNETS.STRIDE_IN_1X1 False, MODEL.PIXEL_MEAN "
            "[123.675, 116.28, 103.53] and MODEL.PIXEL_STD [58.395, 57.12, 57.375]"
        )
    renamed = {}
    for name, value in read_backbone(source).items():
        for pattern, replacement in RENAMED.items():
            name = re.sub(pattern, replacement, name)
        renamed[name] = value
    return renamed


def load_start(model: Any, source: str, excuse: Callable[[str], None]) -> tuple[Checkpoint, bool]:
    """Load a pair from `source`, and say whether that held a whole detector."""
    if source.startswith("hf://") or source.endswith(".safetensors"):
        checkpoint: Checkpoint = dict(state_dict=_resnet_weights(source, model.student), meta={})
    else:
        try:
            checkpoint = read_checkpoint(PathManager.get_local_path(source))
        except OSError as error:
            raise InputError(f"cannot fetch the weights {source}: {first_line(error)}") from error
    weights = checkpoint["state_dict"].get("blobs", checkpoint["state_dict"])
    weights = {k: torch.as_tensor(v) for k, v in weights.items() if not k.endswith("_momentum")}
    if not any("backbone." in name for name in weights):  # a classifier's, or Caffe2's
        caffe2 = source.endswith(".pkl") and checkpoint.get("__author__", "Caffe2") == "Caffe2"
        weights = align_and_update_state_dicts(model.student.state_dict(), weights, caffe2)
        return checkpoint, load_weights(model, weights, source, lambda _: None)  # gaps are usual
    return checkpoint, load_weights(model, weights, source, excuse)
