"""PLePI's location evidence: aligned images of one scene share their objects."""

from dataclasses import dataclass

import torch
from torch import Tensor

from plpi_ext.errors import InputError


@dataclass(frozen=True)
class Consensus:
    """The P anchors that a group of images may agree on. All others are background.

    Attributes:
        anchors: (P,) their indices, rising.
        scores: (P,) their median objectness.
        deltas: (P, D) their median box deltas.
        foreground: (P,) true for an object in every image, false where the group is unsure.
    """

    anchors: Tensor
    scores: Tensor
    deltas: Tensor
    foreground: Tensor


def _median(values: Tensor) -> Tensor:
    """Over the first axis. Unlike torch's, it averages the middle two of an even number."""
    ordered = values.float().sort(dim=0).values
    return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


@dataclass(frozen=True)
class MedianConsensusPseudoLabeller:
    """RPN targets for a group of aligned images, from the median of the teacher's outputs.

    Attributes:
        foreground: An anchor whose median objectness is above this is an object.
        background: One whose median is not above this is background.
    """

    foreground: float = 0.25
    background: float = 0.05

    def __post_init__(self) -> None:
        if not 0 <= self.background <= self.foreground <= 1:
            raise InputError(
                "thresholds must satisfy 0 <= background <= foreground <= 1, but "
                f"background={self.background} and foreground={self.foreground}"
            )

    def __call__(self, objectness: Tensor, deltas: Tensor) -> Consensus:
        """Agree on A anchors of G images, from `objectness` (G, A) and `deltas` (G, A, D)."""
        # Sorting is slow, and a median can pass only where half of the images do.
        votes = (objectness > self.background).sum(dim=0, dtype=torch.int16)
        anchors = torch.where(2 * votes >= len(objectness))[0]
        scores = _median(objectness[:, anchors])
        anchors, scores = anchors[scores > self.background], scores[scores > self.background]
        return Consensus(anchors, scores, _median(deltas[:, anchors]), scores > self.foreground)
