"""The step that every adapter shares: put doubted boxes before the evidence."""

from collections.abc import Sequence

import torch
from torch import Tensor

from plpi_ext.core.letter_labels import LetterPseudoLabeller
from plpi_ext.core.pseudo_labels import BoxPseudoLabeller, PseudoLabels
from plpi_ext.evidence.base import Evidence, Query, answers_of


def consult(
    sources: Sequence[Evidence],
    labeller: BoxPseudoLabeller,
    proposed: Sequence[PseudoLabels],
    images: Sequence[tuple[str, Tensor]],
) -> list[PseudoLabels]:
    """Settle a batch's boxes by the sources' product. `images` are keys with RGB bytes."""
    queries = {}
    for index, (pseudo, (key, image)) in enumerate(zip(proposed, images, strict=True)):
        doubted = labeller.doubted(pseudo)
        boxes = pseudo.boxes[doubted]
        if len(boxes):
            allowed, scores = labeller.allowed_classes(pseudo), pseudo.teacher_scores[doubted]
            queries[index] = Query(key, image, boxes, allowed, pseudo.context, scores)
    settled = list(proposed)
    answers = [answers_of(source, list(queries.values())) for source in sources if queries]
    for index, *rows in zip(queries, *answers, strict=True):
        settled[index] = labeller.settle(proposed[index], torch.stack(rows).sum(dim=0))
    return settled


def consult_on_letters(
    evidence: Evidence,
    labeller: LetterPseudoLabeller,
    letters: Tensor,
    boxes: Tensor,
    planes: Tensor,
) -> Tensor:
    """Settle the letters (N, C, 4) of spots with boxes (N, 4) in `planes`."""
    if not len(letters):
        return labeller.propose(letters)
    query = Query(
        key="",
        image=planes,
        boxes=torch.repeat_interleave(boxes, letters.shape[1], dim=0),
        allowed=labeller.allowed_letters(letters).flatten(0, 1),
        context=(),
        scores=letters.flatten(0, 1),
    )
    (answer,) = evidence.log_likelihoods([query])
    return labeller.settle(letters, answer.view(*letters.shape[:2], -1))
