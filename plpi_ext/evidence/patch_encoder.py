"""A frozen vision transformer that embeds every patch of an image."""

import re
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import interpolate

from plpi_ext.core.precision import FrozenNetwork
from plpi_ext.errors import InputError, first_line

SIZES = {384: "small", 768: "base", 1024: "large"}
# From the names in Meta's files on Hugging Face to timm's.
RENAMED = {
    r"embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"embeddings\.position_embeddings": "pos_embed",
    r"embeddings\.": "",
    r"encoder\.layer": "blocks",
    r"attention\.output\.dense": "attn.proj",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"^layernorm": "norm",
}


def _timm_weights(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    converted = {}
    for name, value in weights.items():
        if ".query." in name:
            value = torch.cat(
                [weights[name.replace("query", p)] for p in ("query", "key", "value")]
            )
            name = name.replace("attention.attention.query", "attn.qkv")
        for pattern, replacement in RENAMED.items():
            name = re.sub(pattern, replacement, name)
        if not re.search(r"attention|mask_token", name):
            converted[name] = value
    return converted


class PatchEncoder:
    """DINOv2, from a Hugging Face repository or from a copy of its `model.safetensors`."""

    def __init__(self, model: str, device: torch.device) -> None:
        import timm  # takes seconds, and testing a detector does not need it

        try:
            local = model.endswith(".safetensors") or Path(model).exists()
            path = Path(model if local else hf_hub_download(model, "model.safetensors"))
            weights = _timm_weights(
                load_file(path / "model.safetensors" if path.is_dir() else path)
            )
            size = SIZES[weights["cls_token"].shape[-1]]
            network = timm.create_model(f"vit_{size}_patch14_dinov2", dynamic_img_size=True)
            network.load_state_dict(weights)
        except Exception as error:  # the hub, torch and safetensors each raise their own kinds
            raise InputError(f"cannot load DINOv2 from {model!r}: {first_line(error)}") from error
        self.frozen = FrozenNetwork(network, device)
        self._side, self._prefix = network.patch_embed.patch_size[0], network.num_prefix_tokens
        self._mean, self._std = (
            255 * torch.tensor(network.pretrained_cfg[name], device=device).view(3, 1, 1)
            for name in ("mean", "std")
        )

    def embed(self, image: Tensor, patches: int) -> Tensor:
        """Features (h, w, D) in half precision of RGB bytes (3, H, W), with h w near `patches`."""
        zoom = (patches / image[0].numel()) ** 0.5
        grid = [max(1, round(length * zoom)) for length in image.shape[1:]]
        pixels = image.to(self.frozen.device).float()[None]
        size = [count * self._side for count in grid]
        pixels = interpolate(pixels, size, mode="bilinear", antialias=True)
        tokens = self.frozen.call("forward_features", (pixels - self._mean) / self._std)
        return tokens[0, self._prefix :].view(*grid, -1).half().cpu()
