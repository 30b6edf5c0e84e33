"""Few-shot evidence: the labelled boxes, as a frozen DINOv2 sees them."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from plpi_ext.core.boxes import sides
from plpi_ext.core.patch_maps import Prototypes, Scene, fit_patch_classifiers
from plpi_ext.core.placement import (
    PlacementJudge,
    edge_profiles,
    placement_targets,
    practice_boxes,
)
from plpi_ext.errors import InputError
from plpi_ext.evidence.base import Evidence, Example, Query, register_evidence
from plpi_ext.evidence.cache import ImageCache, fingerprint
from plpi_ext.evidence.patch_encoder import PatchEncoder

FOLDS, JUDGES = 9, 3
PRACTICE_BOXES = 6000
FEWEST_PATCHES, MOST_PATCHES = 400, 2304
PATCHES_IN_A_BOX = 4  # for a box of the median size
SUREST = 3.0  # log odds; in a crowd the judge is sure and wrong
SHARPNESS = 10.0  # turns cosines into log likelihoods, where nothing calibrates them


def _extent(image: Tensor) -> Tensor:
    return torch.tensor([image.shape[2], image.shape[1]] * 2)


@register_evidence
class PrototypeEvidence(Evidence):
    """Names, judges and moves boxes from one dense pass over the image. It needs no class names.

    A labelled image is answered by a fit that left it out, so that it can calibrate the source.

    Args:
        model: A DINOv2 repository on Hugging Face, or a local copy.
        patches: For each image. By default, enough for the size of the labelled boxes.
    """

    costly = False

    def __init__(self, model: str = "facebook/dinov2-small", patches: int | None = None) -> None:
        if patches is not None and not 1 <= patches <= 4 * MOST_PATCHES:
            raise InputError(f"patches must be from 1 to {4 * MOST_PATCHES}, not {patches}")
        self.model, self.patches = model, patches

    def prepare(self, class_names: Sequence[str], device: torch.device) -> None:
        self.classes, self.encoder = len(class_names), PatchEncoder(self.model, device)

    def fit(self, examples: Sequence[Example]) -> None:
        boxes = [example.boxes / _extent(example.image) for example in examples]
        usual = float(sides(torch.cat(boxes))[:, :2].prod(dim=1).median())
        wanted = min(max(PATCHES_IN_A_BOX / usual, FEWEST_PATCHES), MOST_PATCHES)
        self._patches = self.patches or round(wanted)
        model = fingerprint(self.encoder.frozen.network, self._patches)
        self.cache = ImageCache(self.cache_folder, model)
        raw = [self._embedded(example.image) for example in examples]
        means = torch.stack([part.float().mean(dim=(0, 1)) for part in raw])
        self._centre = means.mean(dim=0).to(self.encoder.frozen.device)
        labels = [example.labels for example in examples]
        images = zip(map(self._centred, raw), boxes, labels, strict=True)
        self._classifiers = fit_patch_classifiers(images, self.classes, FOLDS)
        self._folds = {example.key: index % FOLDS for index, example in enumerate(examples)}
        self._recent: list[tuple[Query, Tensor]] = []
        with torch.random.fork_rng(devices=[]):  # the same on every rank, and after resuming
            torch.default_generator.manual_seed(0)
            self._fit_on_boxes(raw, boxes, labels)

    def _fit_on_boxes(self, raw: list[Tensor], boxes: list[Tensor], labels: list[Tensor]) -> None:
        objects, practice = [], []
        for index, (features, truth, named) in enumerate(zip(raw, boxes, labels, strict=True)):
            if len(truth):
                fold = torch.tensor(index % FOLDS)
                scene = Scene.seen_by(self._classifiers[fold], self._centred(features))
                objects.append((scene.embed(truth), named, fold.expand(len(truth))))
                tried = practice_boxes(truth, min(PRACTICE_BOXES // len(raw) + 6, 600))
                profiles = edge_profiles(scene.maps(tried), tried)
                practice.append(
                    (profiles, placement_targets(tried, truth), fold.expand(len(tried)))
                )
        embeddings, classes, folds = map(torch.cat, zip(*objects, strict=True))
        self._prototypes = [
            Prototypes(embeddings[folds != fold], classes[folds != fold], self.classes)
            for fold in range(len(self._classifiers))
        ]
        profiles, targets, folds = map(torch.cat, zip(*practice, strict=True))
        shares = [folds % JUDGES != judge for judge in range(JUDGES + 1)]  # the last sees all
        self._judges = [PlacementJudge(profiles[share], targets[share]) for share in shares]

    def _embedded(self, image: Tensor) -> Tensor:
        known = self.cache.load(image)
        if not known:
            known = dict(features=self.encoder.embed(image, self._patches))
            self.cache.save(image, known)
        return known["features"]

    def _centred(self, features: Tensor) -> Tensor:
        return normalize(features.to(self._centre.device).float() - self._centre, dim=-1)

    def _answer(self, query: Query) -> Tensor:
        """The log likelihoods, and beside them the moved boxes (N, K + 1 + 4)."""
        fold, extent = self._folds.get(query.key, -1), _extent(query.image)
        scene = Scene.seen_by(self._classifiers[fold], self._centred(self._embedded(query.image)))
        boxes = query.boxes.cpu() / extent
        profiles = edge_profiles(scene.maps(boxes), boxes)
        verdict = self._judges[fold % JUDGES if fold >= 0 else -1](profiles)
        classes = SHARPNESS * self._prototypes[fold].similarities(scene.embed(boxes))
        background = classes.amax(dim=1, keepdim=True) - SUREST * (verdict[:, :1] / SUREST).tanh()
        moved = (boxes + sides(boxes) * verdict[:, 2:].clamp(-1, 1)).clamp(0, 1) * extent
        return torch.cat([classes, background, moved], dim=1)

    def _answers(self, queries: Sequence[Query]) -> list[Tensor]:
        if [id(query) for query, _ in self._recent] != list(map(id, queries)):
            self._recent = [(query, self._answer(query)) for query in queries]
        return [answer for _, answer in self._recent]

    def log_likelihoods(self, queries: Sequence[Query]) -> list[Tensor]:
        return [answer[:, :-4] for answer in self._answers(queries)]

    def better_boxes(self, queries: Sequence[Query]) -> list[Tensor]:
        return [answer[:, -4:] for answer in self._answers(queries)]
