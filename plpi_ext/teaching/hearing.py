"""What S evidence sources have said about the N boxes of one image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from plpi_ext.core.calibration import WIDEST
from plpi_ext.core.pseudo_labels import PseudoLabels
from plpi_ext.evidence import Evidence, Query, answers_of


@dataclass(frozen=True)
class Hearing:
    """A source that has not been asked says nothing, and leaves the boxes where they are.

    Attributes:
        answers: (S, N, K + 1) log likelihoods.
        better_boxes: (S, N, 4).
    """

    key: str
    image: Tensor
    pseudo: PseudoLabels
    answers: Tensor
    better_boxes: Tensor

    @classmethod
    def opened(cls, key: str, image: Tensor, pseudo: PseudoLabels, sources: int) -> "Hearing":
        count, classes = pseudo.teacher_scores.shape
        silence = torch.zeros(sources, count, classes + 1)
        return cls(key, image, pseudo, silence, pseudo.boxes.repeat(sources, 1, 1))

    @classmethod
    def of_boxes(
        cls, key: str, image: Tensor, boxes: Tensor, classes: int, sources: int
    ) -> "Hearing":
        """Boxes (N, 4), as from a teacher with no opinion on their classes."""
        scores = torch.full((len(boxes), classes), 1 / classes)
        best, labels = scores.max(dim=1)
        no = torch.zeros(len(boxes), dtype=torch.bool)
        return cls.opened(
            key, image, PseudoLabels(boxes, scores, labels, no, labels, best, no), sources
        )

    def __getitem__(self, rows: Tensor) -> "Hearing":
        parts = dict(answers=self.answers[:, rows], better_boxes=self.better_boxes[:, rows])
        return Hearing(self.key, self.image, self.pseudo[rows], **parts)

    @property
    def on_classes(self) -> Tensor:
        """(S, N, K)."""
        return self.answers[..., :-1]

    @property
    def on_objects(self) -> Tensor:
        """(S, N, 2): 0 for background, beside the best class's lead over it."""
        return pad(self.on_classes.amax(dim=2, keepdim=True) - self.answers[..., -1:], (1, 0))

    def query(self) -> Query:
        scores = self.pseudo.teacher_scores
        allowed = torch.ones_like(scores, dtype=torch.bool)
        return Query(self.key, self.image, self.pseudo.boxes, allowed, self.pseudo.context, scores)


def hear(
    sources: Sequence[Evidence],
    asked: Tensor,
    cases: Sequence[Hearing],
    rows: Sequence[Tensor] | None = None,
) -> list[Hearing]:
    """Add the answers of the `asked` (S,) sources, in one call to each.

    `rows` has a mask (N,) for each case, of the boxes to ask about.
    """
    heard = [
        replace(case, answers=case.answers.clone(), better_boxes=case.better_boxes.clone())
        for case in cases
    ]
    rows = rows or [torch.ones_like(case.pseudo.accepted) for case in cases]
    wanted = [(case, mask) for case, mask in zip(heard, rows, strict=True) if mask.any()]
    queries = [case[mask].query() for case, mask in wanted] if asked.any() else []
    for index in asked.nonzero()[:, 0].tolist() if queries else ():
        answers, moved = answers_of(sources[index], queries), sources[index].better_boxes(queries)
        for (case, mask), answer, boxes in zip(wanted, answers, moved, strict=True):
            case.answers[index, mask] = answer.clamp(-WIDEST, WIDEST)
            case.better_boxes[index, mask] = boxes
    return heard
