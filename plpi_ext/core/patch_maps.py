"""Few-shot classes from a frozen encoder's patches. P patches, D features, F held-out folds.

Boxes are in shares of the image's width and height. Patches may be on a GPU, while boxes and all
that is said of them stay on the CPU.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

RIDGE = 10.0
AFFINITY = 10.0  # the sharpness with which patches of one image share their scores


def coverage(grid: torch.Size, boxes: Tensor, scale: float = 1.0) -> Tensor:
    """The share (N, P) of each patch of a `grid` (h, w) in each box (N, 4), scaled about itself."""
    centre, reach = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) * scale / 2

    def along(axis: int, patches: int) -> Tensor:
        starts = torch.arange(patches, dtype=torch.float32)
        low, high = ((centre + side * reach)[:, axis, None] * patches for side in (-1, 1))
        return (high.minimum(starts + 1) - low.maximum(starts)).clamp_min(0)

    return (along(1, grid[0])[:, :, None] * along(0, grid[1])[:, None]).flatten(1)


def _with_constant(features: Tensor) -> Tensor:
    return pad(features.flatten(0, 1), (0, 1), value=0.3)


def fit_patch_classifiers(
    images: Iterable[tuple[Tensor, Tensor, Tensor]], classes: int, folds: int
) -> Tensor:
    """Ridge weights (F + 1, D + 1, K): without each fold of the images, and last with all.

    Each image is its unit features (h, w, D), its boxes (N, 4) and their classes (N,).
    """
    sums: dict[int, Tensor] = {}
    for index, (features, boxes, labels) in enumerate(images):
        inside, rows = coverage(features.shape[:2], boxes), _with_constant(features)
        targets = (inside.T @ one_hot(labels, classes).float()).clamp_max(1).to(rows.device)
        weights = targets.sum(dim=1) + (1 - inside.sum(dim=0)).clamp_min(0).to(rows.device)
        moments = rows.T @ torch.cat([rows * weights[:, None], targets], dim=1)
        sums[index % folds] = sums.get(index % folds, 0) + moments
    parts = torch.stack([*sums.values(), torch.zeros_like(sums[0])])
    gram, cross = (parts.sum(dim=0) - parts).split([parts.shape[1], classes], dim=2)
    penalty = RIDGE * torch.eye(gram.shape[1], device=gram.device)
    solved: Tensor = torch.linalg.solve(gram + penalty, cross)
    return solved


@dataclass(frozen=True)
class Scene:
    """One image's unit `features` (h, w, D), and each patch's share (P, K) in each class."""

    features: Tensor
    shares: Tensor

    @classmethod
    def seen_by(cls, classifier: Tensor, features: Tensor) -> "Scene":
        rows = features.flatten(0, 1)
        scores = (AFFINITY * rows @ rows.T).softmax(dim=1) @ (_with_constant(features) @ classifier)
        scores = scores.clamp_min(1e-6)
        total = scores.sum(dim=1, keepdim=True)
        return cls(features, scores / total * (8 * (total - 0.45)).sigmoid())

    def pooling(self, boxes: Tensor) -> Tensor:
        """Weights (N, P) that favour the foreground in the middle of each box (N, 4)."""
        inside = coverage(self.features.shape[:2], boxes, 0.7).to(self.features.device)
        return normalize(inside * (self.shares.sum(dim=1) + 0.05), p=1, dim=1)

    def embed(self, boxes: Tensor) -> Tensor:
        """Unit embeddings (N, D) of boxes (N, 4)."""
        return self._pooled(self.pooling(boxes)).cpu()

    def _pooled(self, weights: Tensor) -> Tensor:
        return normalize(weights @ self.features.flatten(0, 1), dim=1)

    def maps(self, boxes: Tensor) -> Tensor:
        """For each box (N, 4), where (N, 3, h, w) there is any class, its class, and its like."""
        weights = self.pooling(boxes)
        own = normalize((weights @ self.shares).square(), p=1, dim=1)
        anything = self.shares.sum(dim=1).expand(len(boxes), -1)
        alike = self._pooled(weights) @ self.features.flatten(0, 1).T
        maps = torch.stack([anything, own @ self.shares.T, alike], dim=1)
        return maps.view(len(boxes), 3, *self.features.shape[:2]).cpu()


class Prototypes:
    """The mean of each class's `embeddings` (N, D), after shrunk whitening."""

    def __init__(self, embeddings: Tensor, labels: Tensor, classes: int) -> None:
        spread, axes = torch.linalg.eigh(embeddings.T @ embeddings / max(1, len(embeddings)))
        self._whitening = axes / (spread.clamp_min(0) + 1 / len(spread)).sqrt()
        self._means = normalize(one_hot(labels, classes).float().T @ self._white(embeddings), dim=1)

    def _white(self, embeddings: Tensor) -> Tensor:
        return normalize(embeddings @ self._whitening, dim=1)

    def similarities(self, embeddings: Tensor) -> Tensor:
        """Cosines (N, K); 0 for a class without examples."""
        return self._white(embeddings) @ self._means.T
