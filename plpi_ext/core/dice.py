"""Foreground Dice, as a loss and as a score."""

import torch
from torch import Tensor

from plpi_ext.core.pixel_classes import IGNORE


def pixel_losses(logits: Tensor, targets: Tensor, dice_weight: float) -> dict[str, Tensor]:
    """Cross-entropy and Dice for `targets` (B, K, *S), which are all zero at ignored pixels."""
    log_probabilities, targets = logits.log_softmax(1).flatten(2), targets.flatten(2)
    counted = targets.sum(1, keepdim=True)
    entropy = -(log_probabilities * targets).sum() / counted.sum().clamp(min=1)
    found, wanted = log_probabilities[:, 1:].exp() * counted, targets[:, 1:]
    # With squares, the loss is least at the target itself, which a heatmap needs.
    sizes = (found.square() + wanted.square()).sum((0, 2))
    dice = (2 * (found * wanted).sum((0, 2)) + 1) / (sizes + 1)
    return dict(loss_entropy=entropy, loss_dice=dice_weight * (1 - dice.mean()))


def overlaps(found: Tensor, truth: Tensor, classes: int) -> Tensor:
    """For each class (2, K): twice the shared pixels, and the two areas' sum."""
    counted = truth != IGNORE
    shared, *areas = (
        labels.bincount(minlength=classes)[:classes]
        for labels in (truth[found == truth], found[counted], truth[counted])
    )
    return torch.stack([2 * shared, areas[0] + areas[1]])


def foreground_dice(counts: Tensor) -> float:
    """The mean over the foreground classes that occur in the `overlaps` (2, K); 1 if none does."""
    return float((counts[0, 1:] / counts[1, 1:]).nanmean().nan_to_num(1))
