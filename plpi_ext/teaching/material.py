"""What an adapter hands over: its images, and its teacher's detections on one of them."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from torch import Tensor

from plpi_ext.evidence import Example

Item = TypeVar("Item")
FEWEST_FITTED = 16


@dataclass(frozen=True)
class Detections:
    """A teacher's N boxes after its own NMS, in the pixels of the image as it is on disk.

    Attributes:
        key: The image's path.
        image: (3, H, W) RGB bytes.
        boxes: (N, 4).
        scores: (N, K) every class's score for each.
        labels: (N,) the detected classes.
    """

    key: str
    image: Tensor
    boxes: Tensor
    scores: Tensor
    labels: Tensor

    def above(self, score: float) -> tuple[Tensor, Tensor]:
        """The boxes (M, 4) and classes (M,) that score more."""
        kept = self.scores.gather(1, self.labels[:, None])[:, 0] > score
        return self.boxes[kept], self.labels[kept]


@dataclass(frozen=True)
class Material:
    """A run's data. `detect` runs the teacher on a path's weak view; `None` if it is damaged."""

    class_names: Sequence[str]
    labelled: Sequence[Example]
    unlabelled: Sequence[str]
    detect: Callable[[str], Detections | None]
    cache_folder: Path | None = None
    steps: int = 10**9

    def affordable(self, count: int) -> int:
        """How many images to fit on, so that a trial of a few steps starts soon."""
        return min(count, max(self.steps, FEWEST_FITTED))


def sample_of(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count`, the same each time."""
    return random.Random(0).sample(list(items), min(count, len(items)))


def covering_classes(examples: Sequence[Example], count: int) -> list[Example]:
    """At most `count`, with the first few images of every class before the many of a common one."""
    seen, ranked = Counter[int](), []
    for example in sample_of(examples, len(examples)):
        classes = set(example.labels.tolist()) or {-1}
        ranked.append((min(seen[label] for label in classes), example))
        seen.update(classes)
    return [example for _, example in sorted(ranked, key=lambda pair: pair[0])[:count]]
