"""CLIP as evidence: on each box's crop, or on a sentence about the whole scene."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from plpi_ext.errors import InputError
from plpi_ext.evidence.base import Evidence, Query, register_evidence
from plpi_ext.evidence.cache import OverlapCache
from plpi_ext.evidence.clip_encoder import CLIPEncoder

TEMPLATES = ("a photo of a {}.", "a cropped photo of a {}.", "a low resolution photo of a {}.")
BACKGROUND = ("background", "wall", "floor", "sky", "landscape", "blurry texture")


def squares_around(boxes: Tensor, scale: float) -> Tensor:
    """Squares (N, 4) centred on `boxes` (N, 4), `scale` times as long as their longer side."""
    centre = (boxes[:, :2] + boxes[:, 2:]) / 2
    reach = (boxes[:, 2:] - boxes[:, :2]).amax(dim=1, keepdim=True) * scale / 2
    return torch.cat([centre - reach, centre + reach], dim=1)


def scene_sentence(names: Sequence[str]) -> str:
    """`["dog", "cat"]` gives "a photo of dog and cat."."""
    return f"a photo of {' and '.join(names)}." if names else "a photo."


@register_evidence
class CLIPEvidence(Evidence):
    """Score boxes against the class names with a frozen CLIP.

    Args:
        mode: `crop` looks at each box. `scene` is the paper's rule: the confident classes and the
            candidate class make a sentence, which is scored against the whole image.
        model: An open_clip architecture, `hf-hub:ORG/REPO` or `local-dir:FOLDER`.
        pretrained: The architecture's open_clip tag, or a local file of weights.
        quick_gelu: The activation, for a local file that is not OpenAI's release.
        weight: The power that the evidence is raised to.
        reuse_iou: A box that overlaps one seen before by this much reuses its crop's scores.
    """

    def __init__(
        self,
        mode: str = "crop",
        model: str = "ViT-B-32",
        pretrained: str | None = "openai",
        quick_gelu: bool | None = None,
        weight: float = 0.3,
        reuse_iou: float = 0.7,
    ) -> None:
        if mode not in ("crop", "scene"):
            raise InputError(f"CLIPEvidence: mode is {mode!r}; use 'crop' or 'scene'")
        if weight <= 0 or not 0 < reuse_iou <= 1:
            raise InputError(
                "CLIPEvidence needs weight > 0 and 0 < reuse_iou <= 1, "
                f"but weight={weight} and reuse_iou={reuse_iou}"
            )
        self.mode, self.weight, self.reuse_iou = mode, weight, reuse_iou
        self._source = (model, pretrained, quick_gelu)

    def prepare(self, class_names: Sequence[str], device: torch.device) -> None:
        self.encoder = CLIPEncoder(*self._source, device)
        self.names = [name.replace("_", " ") for name in class_names]
        if self.mode == "crop":
            prompts = [t.format(name) for name in (*self.names, *BACKGROUND) for t in TEMPLATES]
            embedded = self.encoder.embed_sentences(prompts).unflatten(0, (-1, len(TEMPLATES)))
            self.prompts = normalize(embedded.mean(dim=1), dim=1)
            self.cache = OverlapCache(len(self.names) + 1, self.reuse_iou)

    def log_likelihoods(self, queries: Sequence[Query]) -> list[Tensor]:
        if self.mode == "crop":
            similarities = self._crop_similarities(queries)
        else:
            similarities = [self._scene_similarities(query) for query in queries]
        return [self.weight * self.encoder.logit_scale * rows for rows in similarities]

    def _crop_similarities(self, queries: Sequence[Query]) -> list[Tensor]:
        looked_up = [self.cache.look_up(query.key, query.boxes.cpu()) for query in queries]
        wanted = [
            (query, query.boxes.cpu()[new], rows, new)
            for query, (rows, new) in zip(queries, looked_up, strict=True)
            if new.any()
        ]
        if wanted:
            crops = [
                self.encoder.cut_out(query.image, squares_around(boxes, 1.0))
                for query, boxes, _, _ in wanted
            ]
            similarity = (self.encoder.embed_images(torch.cat(crops)) @ self.prompts.T).cpu()
            classes, background = similarity.split([len(self.names), len(BACKGROUND)], dim=1)
            fresh = torch.cat([classes, background.amax(dim=1, keepdim=True)], dim=1)
            parts = fresh.split([len(part) for part in crops])
            for (query, boxes, rows, new), part in zip(wanted, parts, strict=True):
                rows[new] = part
                self.cache.store(query.key, boxes, part)
        return [rows for rows, _ in looked_up]

    def _scene_similarities(self, query: Query) -> Tensor:
        """Background is the sentence without any candidate."""
        candidates = torch.where(query.allowed.any(dim=0))[0].tolist()
        context = [self.names[label] for label in query.context]
        sentences = [
            scene_sentence(list(dict.fromkeys([*context, self.names[label]])))
            for label in candidates
        ]
        texts = self.encoder.embed_sentences([*sentences, scene_sentence(context)])
        height, width = query.image.shape[1:]
        whole = squares_around(torch.tensor([[0.0, 0.0, width, height]]), 1.0)
        scene = self.encoder.embed_images(self.encoder.cut_out(query.image, whole))
        row = torch.full((len(self.names) + 1,), -torch.inf)
        row[[*candidates, -1]] = (texts @ scene[0]).cpu()
        return row.expand(len(query.boxes), -1)
