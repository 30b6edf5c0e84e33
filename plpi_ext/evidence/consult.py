"""The step that every adapter shares: put doubted boxes before the evidence."""

from collections.abc import Sequence

from torch import Tensor

from plpi_ext.core.pseudo_labels import BoxPseudoLabeller, PseudoLabels
from plpi_ext.evidence.base import Evidence, Query


def consult(
    evidence: Evidence,
    labeller: BoxPseudoLabeller,
    proposed: Sequence[PseudoLabels],
    images: Sequence[tuple[str, Tensor]],
) -> list[PseudoLabels]:
    """Settle a batch's boxes in one call. `images` holds each one's key and RGB bytes (3, H, W)."""
    queries = {}
    for index, (pseudo, (key, image)) in enumerate(zip(proposed, images, strict=True)):
        boxes = pseudo.boxes[labeller.doubted(pseudo)]
        if len(boxes):
            context = pseudo.teacher_labels[pseudo.confident].unique().tolist()
            queries[index] = Query(key, image, boxes, labeller.allowed_classes(pseudo), context)
    settled = list(proposed)
    answers = evidence.log_likelihoods(list(queries.values())) if queries else []
    for index, answer in zip(queries, answers, strict=True):
        settled[index] = labeller.settle(proposed[index], answer.to(proposed[index].boxes.device))
    return settled
