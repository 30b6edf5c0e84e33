"""Counts and quality of pseudo-labels. These feed the log, never a loss."""

from collections import Counter

import torch
from torch import Tensor

from plpi_ext.core.boxes import iou
from plpi_ext.core.pseudo_labels import PseudoLabels

MATCH_IOU = 0.5
Truth = tuple[Tensor, Tensor]  # boxes (M, 4) and classes (M,)


def objects_hit(boxes: Tensor, labels: Tensor, truth: Truth) -> Tensor:
    """The classes of the true objects that a box (N, 4) of their class (N,) hits, one each."""
    true_boxes, true_labels = (part.to(boxes.device) for part in truth)
    if not len(boxes) or not len(true_boxes):
        return true_labels[:0]
    overlap, nearest = (iou(boxes, true_boxes) * (labels[:, None] == true_labels)).max(dim=1)
    return true_labels[nearest[overlap >= MATCH_IOU].unique()]


def count_correct(boxes: Tensor, labels: Tensor, truth: Truth) -> int:
    return len(objects_hit(boxes, labels, truth))


def covered_class(boxes: Tensor, truth: Truth) -> Tensor:
    """The true class (N,) of the object that each box (N, 4) covers, or -1 where it covers none."""
    true_boxes, true_labels = (part.to(boxes.device) for part in truth)
    if not len(true_boxes):
        return true_labels.new_full((len(boxes),), -1)
    overlap, nearest = iou(boxes, true_boxes).max(dim=1)
    return torch.where(overlap >= MATCH_IOU, true_labels[nearest], -1)


def tally(pseudo: PseudoLabels, truth: Truth | None, unaided: Truth | None = None) -> Counter[str]:
    """Count one image's boxes. Tallies add up, and `summarise` turns the sum into rates.

    `unaided` is what the teacher alone would teach; by default, the confident boxes of `pseudo`.
    """
    counts = Counter(
        images=1,
        confident=int(pseudo.confident.sum()),
        mediocre=int((~pseudo.confident).sum()),
        relabelled=int(pseudo.relabelled.sum()),
        rejected=int((~pseudo.accepted).sum()),
        accepted=int(pseudo.accepted.sum()),
    )
    if truth is not None:
        counts.update(images_with_truth=1, objects=len(truth[0]))
        sure, taught = pseudo[pseudo.confident], pseudo[pseudo.accepted]
        for stage, (boxes, labels) in (
            ("before", unaided or (sure.boxes, sure.teacher_labels)),
            ("after", (taught.boxes, taught.labels)),
        ):
            counts[f"boxes_{stage}"] = len(boxes)
            counts[f"correct_{stage}"] = count_correct(boxes, labels, truth)
    return counts


def summarise(counts: Counter[str]) -> dict[str, float]:
    """Boxes per image and, where there is truth, precision and recall before and after fusion."""
    summary = {
        name: counts[name] / counts["images"]
        for name in ("confident", "mediocre", "relabelled", "rejected")
    }
    for stage in ("before", "after") if counts["images_with_truth"] else ():
        correct = counts[f"correct_{stage}"]
        summary[f"precision_{stage}"] = correct / max(1, counts[f"boxes_{stage}"])
        summary[f"recall_{stage}"] = correct / max(1, counts["objects"])
    return summary
