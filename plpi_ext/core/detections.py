"""From a detector's raw outputs to detections that keep every class's score."""

import torch
from torch import Tensor
from torchvision.ops import batched_nms

MOST_CANDIDATES = 1000


def after_nms(
    boxes: Tensor, scores: Tensor, min_score: float, max_overlap: float, most: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Class-wise NMS on `boxes` (R, 1 or K, 4) with `scores` (R, K).

    Returns the kept boxes (N, 4), all their scores (N, K) and the classes (N,) they were kept for.
    """
    rows, labels = torch.where(scores >= min_score)
    own, best = scores[rows, labels].float().topk(min(len(rows), MOST_CANDIDATES))
    rows, labels = rows[best], labels[best]
    found = boxes.expand(-1, scores.shape[1], -1)[rows, labels].float()
    kept = batched_nms(found, own, labels, max_overlap)[:most]
    return found[kept], scores[rows[kept]], labels[kept]
