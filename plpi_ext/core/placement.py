"""A small network that judges and corrects a box from how an image's maps fall off at its edges.

It sees only profiles across each edge, the same for all four, so a few dozen objects train it.
Boxes are in shares of the image's width and height.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, grid_sample

from plpi_ext.core.boxes import iou, sides
from plpi_ext.core.statistics import MATCH_IOU

INSIDE, OUTSIDE = 12, 4  # samples across a box, and beyond each edge
DEPTH = OUTSIDE + INSIDE // 2 + 1
STEPS, BATCH, WIDTH = 500, 128, 32
MOVABLE_IOU = 0.35


def _from_each_edge(samples: Tensor) -> Tensor:
    """Turn (N, C, G, G) into (N, 4, C, DEPTH, INSIDE), each running inwards across an edge."""
    turned = samples.transpose(2, 3)
    views = torch.stack([turned, samples, turned.flip(2), samples.flip(2)], dim=1)
    return views[..., :DEPTH, OUTSIDE:-OUTSIDE]


def edge_profiles(maps: Tensor, boxes: Tensor) -> Tensor:
    """Features (N, 4, F) of each box's (N, 4) left, top, right and bottom in its maps."""
    steps = (torch.arange(-OUTSIDE, INSIDE + OUTSIDE) + 0.5) / INSIDE
    x, y = (boxes[:, axis, None] + steps * sides(boxes)[:, axis, None] for axis in (0, 1))
    grid = 2 * torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), dim=-1) - 1
    in_image = (grid.abs() < 1).all(dim=-1)[:, None].float()
    values = grid_sample(maps, grid, padding_mode="border", align_corners=False)
    strips = _from_each_edge(values * in_image)
    beyond = _from_each_edge(in_image)[:, :, 0, : OUTSIDE + 1, INSIDE // 2]
    patches = sides(boxes) * torch.tensor([maps.shape[3], maps.shape[2]] * 2)
    size = patches.clamp_min(0.1).log()[..., None] / 3
    features = [strips.amax(dim=-1).flatten(2), strips.mean(dim=-1).flatten(2), beyond, size]
    return 3 * (torch.cat(features, dim=2) - 0.4)


def practice_boxes(truth: Tensor, count: int) -> Tensor:
    """Boxes (M, 4) with a teacher's faults: loose, a part, a group, or elsewhere. M < 2 count."""

    def drawn(share: int) -> Tensor:
        return truth[torch.randint(len(truth), (max(1, count // share),))]

    near, whole, stray, one, other = drawn(1), drawn(3), drawn(3), drawn(6), drawn(6)
    near = near + sides(near) * torch.randn_like(near) * torch.rand(len(near), 1) * 0.35
    cut = torch.rand_like(whole) ** 2 * 0.5 * torch.tensor([1, 1, -1, -1])
    centre = torch.rand(len(stray), 2)
    reach = sides(stray)[:, :2] * (torch.randn_like(centre) * 0.4 - 0.3).exp() / 2
    group = torch.cat([one.minimum(other)[:, :2], one.maximum(other)[:, 2:]], dim=1)
    kinds = [
        near,
        whole + sides(whole) * cut,
        torch.cat([centre - reach, centre + reach], dim=1),
        group + sides(group) * torch.randn_like(group) * 0.05,
    ]
    boxes = torch.cat(kinds).clamp(0, 1)
    return boxes[(sides(boxes) > 1e-3).all(dim=1)]


def placement_targets(boxes: Tensor, truth: Tensor) -> Tensor:
    """For each box (N, 4), the IoU with its true box and the four moves that reach it (N, 5)."""
    overlap, nearest = iou(boxes, truth).max(dim=1)
    return torch.cat([overlap[:, None], (truth[nearest] - boxes) / sides(boxes)], dim=1)


class PlacementJudge(nn.Module):
    """Trained as it is made, on `edge_profiles` (N, 4, F) and `placement_targets` (N, 5)."""

    def __init__(self, profiles: Tensor, targets: Tensor) -> None:
        super().__init__()
        self.edge = nn.Sequential(
            nn.Linear(profiles.shape[2], WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH), nn.GELU()
        )
        self.inwards = nn.Linear(WIDTH, 1)
        self.quality = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, 2))
        if len(profiles):
            self._learn(profiles, targets)
        self.requires_grad_(False)

    def forward(self, profiles: Tensor) -> Tensor:
        """The log odds of a hit, the logit of the IoU, and the four moves (N, 6)."""
        edges = self.edge(profiles)
        moves = self.inwards(edges)[..., 0] * torch.tensor([0.3, 0.3, -0.3, -0.3])
        return torch.cat([self.quality(edges.mean(dim=1)), moves], dim=1)

    @torch.enable_grad()
    def _learn(self, profiles: Tensor, targets: Tensor) -> None:
        optimiser = torch.optim.AdamW(self.parameters(), weight_decay=0.05, foreach=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=STEPS)
        for batch in torch.randint(len(profiles), (STEPS, BATCH)):
            overlap, moves = targets[batch].split([1, 4], dim=1)
            answer = self(profiles[batch] + 0.15 * torch.randn(BATCH, *profiles.shape[1:]))
            quality = torch.cat([(overlap >= MATCH_IOU).float(), overlap], dim=1)
            misplacement = ((answer[:, 2:] - moves).abs() * (overlap > MOVABLE_IOU)).mean()
            optimiser.zero_grad()
            (binary_cross_entropy_with_logits(answer[:, :2], quality) + 4 * misplacement).backward()
            optimiser.step()
            schedule.step()
