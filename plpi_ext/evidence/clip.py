"""CLIP as evidence: on each box's crop, or on a sentence about the whole scene."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import normalize

from plpi_ext.errors import InputError
from plpi_ext.evidence.base import Evidence, Query, register_evidence
from plpi_ext.evidence.cache import ImageCache, OverlapCache, fingerprint
from plpi_ext.evidence.clip_encoder import CLIPEncoder

TEMPLATES = ("a photo of a {}.", "a cropped photo of a {}.", "a low resolution photo of a {}.")
BACKGROUND = ("background", "wall", "floor", "sky", "landscape", "blurry texture")
SENTENCES = 20_000  # remembered in scene mode
Prompts = Mapping[str, str | Sequence[str]] | Sequence[tuple[str, str | Sequence[str]]]


def squares_around(boxes: Tensor) -> Tensor:
    """Squares (N, 4) centred on `boxes` (N, 4), as long as their longer side."""
    centre = (boxes[:, :2] + boxes[:, 2:]) / 2
    reach = (boxes[:, 2:] - boxes[:, :2]).amax(dim=1, keepdim=True) / 2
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
        weight: The power that the evidence is raised to, where nothing calibrates it.
        reuse_iou: A box that overlaps one seen before by this much reuses its crop's embedding.
        prompts: For any class, a phrase or several to use in place of its name.
    """

    def __init__(
        self,
        mode: str = "crop",
        model: str = "ViT-B-32",
        pretrained: str | None = "openai",
        quick_gelu: bool | None = None,
        weight: float = 0.3,
        reuse_iou: float = 0.7,
        prompts: Prompts | None = None,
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
        given = dict(prompts or {}).items()
        self.prompts = {name: [text] if isinstance(text, str) else text for name, text in given}

    def prepare(self, class_names: Sequence[str], device: torch.device) -> None:
        if unknown := [name for name in self.prompts if name not in class_names]:
            known = ", ".join(class_names)
            raise InputError(f"there is a prompt for {unknown[0]!r}, but the classes are {known}")
        self.encoder = CLIPEncoder(*self._source, device)
        self.phrases = [self.prompts.get(name) or [name.replace("_", " ")] for name in class_names]
        self._sentence = lru_cache(SENTENCES)(lambda text: self.encoder.embed_sentences([text])[0])
        concepts = [*self.phrases, *([word] for word in BACKGROUND)]
        texts = [[t.format(phrase) for phrase in words for t in TEMPLATES] for words in concepts]
        embedded = self.encoder.embed_sentences([text for part in texts for text in part])
        means = [part.mean(dim=0) for part in embedded.split([len(part) for part in texts])]
        self._concepts = normalize(torch.stack(means), dim=1)
        images = ImageCache(self.cache_folder, fingerprint(self.encoder.frozen.network))
        self.cache = OverlapCache(images, embedded.shape[1], self.reuse_iou)

    def log_likelihoods(self, queries: Sequence[Query]) -> list[Tensor]:
        if self.mode == "crop":
            crops = self._embed([(query.image, query.boxes.cpu()) for query in queries])
            similarities = list(map(self._crop_similarities, crops))
        else:
            similarities = [self._scene_similarities(query) for query in queries]
        return [self.weight * self.encoder.logit_scale * rows for rows in similarities]

    def _embed(self, asked: Sequence[tuple[Tensor, Tensor]]) -> list[Tensor]:
        """Embeddings (N, D) of each image's boxes (N, 4). All new crops go through in one batch."""
        looked_up = [self.cache.look_up(image, boxes) for image, boxes in asked]
        wanted = [
            (image, boxes[new], rows, new)
            for (image, boxes), (rows, new) in zip(asked, looked_up, strict=True)
            if new.any()
        ]
        if wanted:
            crops = [self.encoder.cut_out(image, squares_around(new)) for image, new, *_ in wanted]
            fresh = self.encoder.embed_images(torch.cat(crops)).half().float()  # as when cached
            parts = fresh.split([len(part) for part in crops])
            for (image, boxes, rows, new), part in zip(wanted, parts, strict=True):
                rows[new] = part
                self.cache.store(image, boxes, part)
        return [rows for rows, _ in looked_up]

    def _crop_similarities(self, crops: Tensor) -> Tensor:
        classes, background = (crops @ self._concepts.T).tensor_split([len(self.phrases)], dim=1)
        return torch.cat([classes, background.amax(dim=1, keepdim=True)], dim=1)

    def _scene_similarities(self, query: Query) -> Tensor:
        """Background is the sentence without any candidate."""
        candidates = torch.where(query.allowed.any(dim=0))[0].tolist()
        context = [self.phrases[label][0] for label in query.context]
        scenes = [list(dict.fromkeys([*context, self.phrases[label][0]])) for label in candidates]
        texts = torch.stack([self._sentence(scene_sentence(names)) for names in (*scenes, context)])
        height, width = query.image.shape[1:]
        (scene,) = self._embed([(query.image, torch.tensor([[0.0, 0.0, width, height]]))])
        row = torch.full((len(self.phrases) + 1,), -torch.inf)
        row[[*candidates, -1]] = texts @ scene[0]
        return row.expand(len(query.boxes), -1)
