"""From a teacher's detections and the evidence on them to pseudo-boxes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import batched_nms, nms

from plpi_ext.core.bands import ConfidenceBands
from plpi_ext.core.boxes import has_area, iou, nesting
from plpi_ext.core.fusion import fuse, top_classes
from plpi_ext.errors import InputError


@dataclass(frozen=True)
class PseudoLabels:
    """One image's confident and mediocre boxes, and what became of each.

    Attributes:
        boxes: (N, 4).
        teacher_scores: (N, K) the teacher's score for every class.
        teacher_labels: (N,) the class that the teacher detected.
        confident: (N,) true for confident boxes, false for mediocre ones.
        labels: (N,) the class after fusion.
        scores: (N,) the belief in that class.
        accepted: (N,) true for the boxes that the student learns from.
        ignored: (N,) true for boxes that are neither objects nor background to the student.
        placed: Whether the evidence has moved the boxes, so that they can teach regression.
    """

    boxes: Tensor
    teacher_scores: Tensor
    teacher_labels: Tensor
    confident: Tensor
    labels: Tensor
    scores: Tensor
    accepted: Tensor
    ignored: Tensor | None = None
    placed: bool = False

    def _mapped(self, change: Callable[[Tensor], Tensor]) -> "PseudoLabels":
        parts: dict[str, Any] = {k: change(v) for k, v in vars(self).items() if torch.is_tensor(v)}
        return replace(self, **parts)

    def __getitem__(self, rows: Tensor) -> "PseudoLabels":
        return self._mapped(lambda part: part[rows])

    def to(self, device: torch.device) -> "PseudoLabels":
        return self._mapped(lambda part: part.to(device))

    @property
    def context(self) -> list[int]:
        """The classes of the confident boxes, each once."""
        classes: list[int] = self.teacher_labels[self.confident].unique().tolist()
        return classes

    @property
    def relabelled(self) -> Tensor:
        """Mask (N,) of the accepted boxes whose class the evidence changed."""
        return self.accepted & (self.labels != self.teacher_labels)


def nested_in_better(boxes: Tensor, labels: Tensor, share: float) -> Tensor:
    """Mask (N,) of boxes that lie within, or hold, an earlier box of their class by over `share`.

    These are mostly a part of an object or a group of them, which evidence names just as well.
    """
    return ((nesting(boxes, boxes) > share) & (labels[:, None] == labels)).tril(-1).any(dim=1)


@dataclass(frozen=True)
class BoxPseudoLabeller:
    """The rule with fixed thresholds: `propose` from the teacher, then `settle` by evidence.

    Attributes:
        confident: The paper's τ_c.
        mediocre: The paper's τ_m.
        top_n: Fusion picks among the teacher's best `top_n` classes; among all for `None`.
        accept: The fused probability against background that a mediocre box needs.
        review_confident: Let the evidence change the class of confident boxes too.
        max_overlap: A mediocre box that overlaps a better box by a larger IoU is dropped.
        max_nesting: So is one nested, by a larger share, with a better box of its class.
        max_mediocre: The most mediocre boxes of an image, which bounds the evidence's cost.
        ignore_mediocre: Ignore those that are not accepted, where they would be background.
    """

    confident: float = 0.5
    mediocre: float = 0.15
    top_n: int | None = None
    accept: float = 0.6
    review_confident: bool = True
    max_overlap: float = 0.5
    max_nesting: float = 0.7
    max_mediocre: int = 8
    ignore_mediocre: bool = False

    def __post_init__(self) -> None:
        ConfidenceBands(self.confident, self.mediocre)
        for name in ("accept", "max_overlap", "max_nesting"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} must be between 0 and 1, not {getattr(self, name)}")
        if self.top_n is not None and self.top_n < 1:
            raise InputError(f"top_n must be at least 1, or None, not {self.top_n}")
        if self.max_mediocre < 0:
            raise InputError(f"max_mediocre must not be negative, but is {self.max_mediocre}")

    def propose(self, boxes: Tensor, scores: Tensor, labels: Tensor) -> PseudoLabels:
        """Band one image's detections. Without evidence, only the confident are accepted.

        Args:
            boxes: (N, 4) detections after the detector's own NMS.
            scores: (N, K) every class's score for each.
            labels: (N,) the detected classes.
        """
        boxes, scores = boxes.float(), scores.float()
        score = scores.gather(1, labels[:, None])[:, 0]
        bands = ConfidenceBands(self.confident, self.mediocre)
        sure, unsure = (torch.where(band & has_area(boxes))[0] for band in bands.split(score))
        unsure = unsure[nms(boxes[unsure], score[unsure], self.max_overlap)]
        unsure = unsure[~(iou(boxes[unsure], boxes[sure]) > self.max_overlap).any(dim=1)]
        kept = torch.cat([sure, unsure])
        parts = nested_in_better(boxes[kept], labels[kept], self.max_nesting)[len(sure) :]
        kept = torch.cat([sure, unsure[~parts][: self.max_mediocre]])
        confident = torch.arange(len(kept), device=kept.device) < len(sure)
        labels, ignored = labels[kept], ~confident if self.ignore_mediocre else None
        return PseudoLabels(
            boxes[kept], scores[kept], labels, confident, labels, score[kept], confident, ignored
        )

    def doubted(self, proposed: PseudoLabels) -> Tensor:
        """Mask (N,) of the boxes that need evidence."""
        return ~proposed.confident | self.review_confident

    def allowed_classes(self, proposed: PseudoLabels) -> Tensor:
        """Mask (M, K) of the classes that each doubted box may take."""
        return top_classes(proposed.teacher_scores[self.doubted(proposed)], self.top_n)

    def settle(self, proposed: PseudoLabels, log_evidence: Tensor) -> PseudoLabels:
        """Fuse `log_evidence` (M, K + 1), a row for each doubted box, with the teacher's scores."""
        doubted = self.doubted(proposed)
        teacher = proposed.teacher_scores[doubted]
        best = fuse(teacher, log_evidence[:, :-1], self.allowed_classes(proposed)).argmax(1, True)
        # The winner then stands against background, so flat evidence leaves its score as it is.
        own = teacher.gather(1, best)
        contest = torch.cat([log_evidence.gather(1, best), log_evidence[:, -1:]], dim=1)
        belief = fuse(torch.cat([own, 1 - own], dim=1), contest)[:, 0].exp()
        labels = proposed.labels.masked_scatter(doubted, best)
        scores = proposed.scores.masked_scatter(doubted, belief)
        nested = nested_in_better(proposed.boxes, labels, self.max_nesting)
        confirmed = (scores >= self.accept) & ~nested
        accepted = proposed.confident | confirmed
        if self.review_confident:
            accepted = self._without_duplicates(proposed, labels, accepted)
        ignored = ~accepted if self.ignore_mediocre else None
        return replace(proposed, labels=labels, scores=scores, accepted=accepted, ignored=ignored)

    def _without_duplicates(self, proposed: PseudoLabels, labels: Tensor, kept: Tensor) -> Tensor:
        """An object detected as two classes is one pseudo-box once both have the same class."""
        index = torch.where(kept)[0]
        boxes, scores = proposed.boxes[index], proposed.scores[index]
        unique = index[batched_nms(boxes, scores, labels[index], self.max_overlap)]
        return torch.zeros_like(kept).index_fill_(0, unique, True)
