"""PseCo's prediction-guided label assignment and positive-proposal consistency voting."""

import torch
from torch import Tensor

from plpi_ext.core.boxes import has_area, iou, paired_iou

NEGATIVE = -1


def assign_by_prediction(
    proposals: Tensor,
    predicted: Tensor,
    scores: Tensor,
    boxes: Tensor,
    labels: Tensor,
    min_iou: float = 0.4,
    top_k: int = 12,
) -> Tensor:
    """Return each proposal's pseudo-box (R,), or `NEGATIVE`.

    Args:
        proposals: (R, 4) the teacher's proposals.
        predicted: (R, 4) the teacher's decoded box for each proposal's top class.
        scores: (R, K) the teacher's class scores for each proposal.
        boxes: (N, 4) pseudo-boxes.
        labels: (N,) their classes.
        min_iou: The overlap that a predicted box needs to join a pseudo-box's bag.
        top_k: The sum of a bag's `top_k` largest overlaps is its number of positives.
    """
    if not len(boxes) or not len(proposals):
        return labels.new_full((len(proposals),), NEGATIVE)
    overlap, bag = iou(predicted, boxes).max(dim=1)
    in_bag = overlap >= min_iou
    member = in_bag & (bag == torch.arange(len(boxes), device=bag.device)[:, None])  # (N, R)
    quota = (member * overlap).topk(min(top_k, len(proposals))).values.sum(dim=1)
    quality = (scores.gather(1, labels[bag, None])[:, 0] * overlap).sqrt()
    order = torch.where(member, quality, -1).argsort(dim=1, descending=True, stable=True)
    rank = order.argsort(dim=1).gather(0, bag[None])[0]
    positive = in_bag & (rank < quota.floor().clamp_min(1)[bag]) & has_area(proposals)
    return torch.where(positive, bag, NEGATIVE)


@torch.no_grad()
def consistency_weights(predicted: Tensor, targets: Tensor, owner: Tensor) -> Tensor:
    """Return each positive's regression weight (P,): σ² · Σσ / Σσ².

    σ is the mean IoU between a pseudo-box and the boxes predicted for it.

    Args:
        predicted: (P, 4) the student's decoded box for each positive RoI.
        targets: (P, 4) the pseudo-box that each is assigned to.
        owner: (P,) an integer that is equal for positives of the same pseudo-box.
    """
    overlap = paired_iou(predicted, targets)
    _, group, count = owner.unique(return_inverse=True, return_counts=True)
    sigma = (overlap.new_zeros(len(count)).index_add_(0, group, overlap) / count)[group]
    return sigma.square() * sigma.sum() / sigma.square().sum().clamp_min(1e-12)
