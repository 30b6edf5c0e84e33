"""Backbone weights from Hugging Face (`hf://timm/NAME`) or a local `.safetensors` file."""

from typing import Any

from huggingface_hub import hf_hub_download
from mmengine.runner import CheckpointLoader
from safetensors.torch import load_file
from torch import Tensor

from plpi_ext.errors import InputError


@CheckpointLoader.register_scheme(prefixes=["hf://", r"(?!.*://).*\.safetensors$"])
def load_backbone(name: str, map_location: Any = None) -> dict[str, Tensor]:
    """Return the weights, less the ImageNet classifier."""
    try:
        repository = name.removeprefix("hf://")
        path = name if repository == name else hf_hub_download(repository, "model.safetensors")
        weights = load_file(path)
    except Exception as error:  # the hub and safetensors each raise their own kinds
        cause = str(error).splitlines()[0]
        raise InputError(f"cannot load backbone weights {name}: {cause}") from error
    return {key: value for key, value in weights.items() if not key.startswith("fc.")}
