"""What one byte of a label map says: a class number, a level of heat, or nothing."""

import torch
from torch import Tensor

IGNORE = 255
FULL_HEAT = 254
HOT, COLD = 100 / 256, 2 / 256  # the paper's thresholds, as shares of full heat


def soft_targets(labels: Tensor, classes: int, heatmap: bool = False) -> Tensor:
    """Probabilities (B, K, *S) of `labels` (B, *S). All are zero where a pixel is ignored."""
    if heatmap:
        heat = labels / FULL_HEAT
        return torch.stack([1 - heat, heat], 1) * (labels != IGNORE).unsqueeze(1)
    return torch.stack([labels == number for number in range(classes)], 1).float()
