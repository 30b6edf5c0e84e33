"""A frozen open_clip model that embeds regions and sentences."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torchvision.ops import roi_align

from plpi_ext.core.precision import FrozenNetwork
from plpi_ext.errors import InputError, first_line

BATCH = 64


def _is_openai_release(path: str) -> bool:
    """OpenAI stored linear layers in float16 and norms in float32, which shows in any copy."""
    from open_clip.factory import load_state_dict

    weights = load_state_dict(path)

    def fits_float16(name: str) -> bool:
        return name in weights and torch.equal(weights[name].half().float(), weights[name].float())

    linear = fits_float16("transformer.resblocks.0.mlp.c_fc.weight")
    return linear and not fits_float16("ln_final.weight")


def _needs_quick_gelu(model: str, pretrained: str | None) -> bool:
    """open_clip only warns about a wrong activation, and for a local file not even that."""
    import open_clip

    if not pretrained or f"{model}-quickgelu" not in open_clip.list_models():
        return False  # the name settles it
    if not Path(pretrained).is_file():
        return bool(open_clip.get_pretrained_cfg(model, pretrained).get("quick_gelu"))
    if _is_openai_release(pretrained):
        return True
    raise InputError(
        "the file does not say which activation it was trained with; "
        "set quick_gelu=True (OpenAI, MetaCLIP, DFN) or quick_gelu=False (LAION, DataComp)"
    )


class CLIPEncoder:
    """Embeddings are (N, D), of unit length, on the CPU. Arguments are those of `CLIPEvidence`."""

    def __init__(
        self, model: str, pretrained: str | None, quick_gelu: bool | None, device: torch.device
    ) -> None:
        import open_clip  # takes seconds, and testing a detector does not need it

        if model.startswith(("hf-hub:", "local-dir:")):
            pretrained = None
        try:
            if quick_gelu is None:
                quick_gelu = _needs_quick_gelu(model, pretrained)
            network = open_clip.create_model(
                model, pretrained, force_quick_gelu=quick_gelu, require_pretrained=True
            )
            self.tokenizer = open_clip.get_tokenizer(model)
        except Exception as error:  # the hub, torch and safetensors each raise their own kinds
            cause = first_line(error)
            raise InputError(f"cannot load CLIP {model!r} from {pretrained!r}: {cause}") from error
        self.frozen, self.device = FrozenNetwork(network, device), device
        self.logit_scale = float(network.logit_scale.exp())
        preprocessing = open_clip.get_model_preprocess_cfg(network)
        self.size = preprocessing["size"]
        self.mean, self.std = (
            255 * torch.tensor(preprocessing[name], device=device).view(3, 1, 1)
            for name in ("mean", "std")
        )

    def cut_out(self, image: Tensor, regions: Tensor) -> Tensor:
        """Network inputs (N, 3, S, S) for `regions` (N, 4) of RGB bytes (3, H, W).

        What lies outside the image has the mean colour.
        """
        pixels = (image.to(self.device) - self.mean) / self.std
        return roi_align(pixels[None], [regions.to(self.device)], self.size, aligned=True)

    def embed_images(self, inputs: Tensor) -> Tensor:
        """Embed what `cut_out` made."""
        return self._embed("encode_image", inputs)

    def embed_sentences(self, sentences: Sequence[str]) -> Tensor:
        """Embed `sentences`, cut at the model's context length."""
        return self._embed("encode_text", self.tokenizer(list(sentences)).to(self.device))

    def _embed(self, tower: str, inputs: Tensor) -> Tensor:
        parts = [self.frozen.call(tower, part) for part in inputs.split(BATCH)]
        return normalize(torch.cat(parts), dim=1).cpu()
