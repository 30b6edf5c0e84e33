"""A Faster R-CNN for spots of 4 to 10 pixels, whose batch is the cycles of one tile.

Spots have no size worth learning, so there is one anchor for each pixel and a box is its centre.
That lets peaks replace NMS and distances replace IoU matching, which would take most of the time.

Shapes: C cycles, N spots. `planes` (4C + 1, H, W) holds each cycle's A, C, G and T, then the
anchor channel or zeros. H and W are even.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from mmdet.registry import MODELS, TASK_UTILS
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from plpi_ext.core.barcodes import BASES
from plpi_ext.core.consensus import MedianConsensusPseudoLabeller
from plpi_ext.core.letter_classifier import LetterClassifier
from plpi_ext.core.spot_targets import SpotTargets
from plpi_ext.core.spots import dense_targets, is_peak, sample_patches

TASK_UTILS.register_module(module=MedianConsensusPseudoLabeller)
APART = 2  # pixels from every spot at which a point is background


@MODELS.register_module()
class SpotBackbone(nn.Module):
    """Features (C, width, H / 2, W / 2) of each cycle on its own, with the anchor channel."""

    def __init__(self, width: int = 16, depth: int = 3) -> None:
        super().__init__()
        self.width, self.reach = width, 2 * depth + 2
        # One wide, strided layer: a quarter of the work from then on, and no detail is lost.
        self.bases = nn.Conv2d(len(BASES), width, 6, stride=2, padding=2)
        self.anchor = nn.Conv2d(1, width, 6, stride=2, padding=2, bias=False)
        self.layers = nn.Sequential(nn.ReLU(inplace=True))
        for _ in range(depth - 1):
            self.layers.extend([nn.Conv2d(width, width, 3, padding=1), nn.ReLU(inplace=True)])

    def forward(self, planes: Tensor) -> Tensor:
        planes = planes * planes.abs().add_(1).rsqrt_()  # spots differ a hundredfold in brightness
        bases = self.bases(planes[:-1].unflatten(0, (-1, len(BASES))))
        features: Tensor = self.layers(bases.add_(self.anchor(planes[None, -1:])))
        return features


@MODELS.register_module()
class SpotRPNHead(nn.Conv2d):
    """Objectness logits (C, H, W) and offsets (C, H, W, 2), from four anchors for each feature."""

    def __init__(self, in_channels: int) -> None:
        super().__init__(in_channels, 4 * 3, 1)
        assert self.bias is not None
        nn.init.constant_(self.bias.view(4, 3)[:, 0], -4)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        blocks = super().forward(features).permute(0, 2, 3, 1).unflatten(3, (2, 2, 3))
        pixels = blocks.transpose(2, 3).flatten(3, 4).flatten(1, 2)
        return pixels[..., 0], pixels[..., 1:]

    def loss(self, logits: Tensor, deltas: Tensor, targets: SpotTargets) -> dict[str, Tensor]:
        size = (logits.shape[1], logits.shape[2])
        objectness, offsets = dense_targets(targets.points, targets.objectness, size)
        errors = binary_cross_entropy_with_logits(logits, objectness, reduction="sum")
        misses = ((deltas - offsets).abs().sum(dim=-1) * objectness).sum()
        count = targets.objectness.sum().clamp_min(len(logits))
        return dict(loss_rpn_cls=errors / count / 4, loss_rpn_bbox=misses / count / 8)


@MODELS.register_module()
class SpotRoIHead(LetterClassifier):
    """Names the base in every cycle from the RoI's pixels, turned at random in training.

    Args:
        gains: (C, 4) first guesses at the factors that make channels and cycles equally bright.
        radius: A RoI reaches this many pixels from its centre.
        rois: The most labelled points in a step. Background and debris are added to them.
        rotate: Turn the student's RoIs.
        kwargs: `width` and `context` of `LetterClassifier`.
    """

    gains: Tensor

    def __init__(
        self,
        gains: Sequence[Sequence[float]],
        radius: int = 3,
        rois: int = 64,
        rotate: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(len(gains), (2 * radius + 1) ** 2, **kwargs)
        self.radius, self.rois, self.rotate = radius, rois, rotate
        self.register_buffer("gains", torch.tensor(gains))

    def _pool_rois(self, planes: Tensor, points: Tensor) -> tuple[Tensor, Tensor | None]:
        """The bases' pixels (N, C, 4, P) around `points` (N, 2), and the anchor's (N, P)."""
        angles = torch.rand_like(points[:, 0]) if self.training else points.new_zeros(len(points))
        patches = sample_patches(planes, points, self.radius, 2 * torch.pi * self.rotate * angles)
        signal = patches[:, :-1].unflatten(1, self.gains.shape) * self.gains[..., None]
        return signal, patches[:, -1] if self.context else None

    def predict(self, planes: Tensor, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The `log_probs`, `is_spot` and `intensities` of `Spots` at `points` (N, 2)."""
        signal, anchor = self._pool_rois(planes, points)
        letters, is_spot = self(signal, anchor)
        middle = slice(self.radius - 1, self.radius + 2)
        centre = signal.unflatten(3, (2 * self.radius + 1, -1))[..., middle, middle]
        return letters.log_softmax(dim=-1), is_spot.sigmoid(), centre.mean((3, 4)) / self.gains

    def loss(self, planes: Tensor, targets: SpotTargets) -> dict[str, Tensor]:
        preference = torch.rand_like(targets.is_spot) * (1 + 2 * targets.is_spot)
        chosen = targets[preference.argsort(descending=True)[: self.rois]]
        background = self._background(chosen.points, targets.points, planes.shape[1:])
        points = torch.cat([chosen.points + 0.25 * torch.randn_like(chosen.points), background])
        signal, anchor = self._pool_rois(planes, points)
        debris = min(len(chosen.points), self.rois // 4)
        signal = torch.cat([signal, self._as_debris(signal[:debris])])
        anchor = None if anchor is None else torch.cat([anchor, anchor[:debris]])
        # Sites differ in how bright each channel is.
        logits, is_spot = self(signal * (0.1 * torch.randn_like(signal[..., :1])).exp(), anchor)
        truth, count = pad(chosen.is_spot, (0, len(background) + debris)), len(chosen.points)
        # Where there is no spot, no letter may be likelier than another: debris would otherwise
        # favour the real barcodes over the decoys, and go uncounted.
        bias = -logits.log_softmax(dim=-1).mean(dim=(1, 2)) @ (1 - truth)
        misses = binary_cross_entropy_with_logits(is_spot, truth, reduction="sum")
        return dict(
            self.letter_losses(signal[:count], logits[:count], chosen.letters),
            loss_no_letter=0.3 * bias / self.rois,
            loss_spot=misses / self.rois,
        )

    def _as_debris(self, signal: Tensor) -> Tensor:
        """Spots (N, C, 4, P) remade as what glows in the same colour through all cycles."""
        gains = self.gains[..., None]
        shape = (signal / gains).sum(dim=2, keepdim=True).mean(dim=1, keepdim=True) / 2
        colour = torch.rand_like(signal[:, :1, :, :1])
        exposure = (0.15 * torch.randn_like(signal[:, :, :1, :1])).exp()
        return (shape * colour * exposure + torch.randn_like(signal)) * gains

    def _background(self, chosen: Tensor, labelled: Tensor, size: Sequence[int]) -> Tensor:
        """Points (B, 2) away from the `labelled` ones: anywhere, and just beside a `chosen` one."""
        anywhere = torch.rand(self.rois // 6, 2, device=chosen.device) * chosen.new_tensor(size)
        near = chosen[: self.rois // 3]
        points = torch.cat([anywhere, near + 2.5 * torch.randn_like(near)])
        return points[(torch.cdist(points, labelled) > APART).all(dim=1)]


@dataclass(frozen=True)
class Spots:
    """What the detector sees in a tile.

    Attributes:
        pixels: (N, 2) the anchors at which the cycles' median objectness peaks.
        points: (N, 2) those, moved by the median offsets.
        foreground: (N,) true where that median is high.
        scores: (N,) that median.
        log_probs: (N, C, 4) of the letters.
        is_spot: (N,) the RoI head's probability that there is a spot.
        intensities: (N, C, 4) of the middle nine pixels, in units of the noise.
    """

    pixels: Tensor
    points: Tensor
    foreground: Tensor
    scores: Tensor
    log_probs: Tensor
    is_spot: Tensor
    intensities: Tensor


@MODELS.register_module()
class SpotFasterRCNN(BaseModule):
    """Proposes spots in each cycle, and reads those that the cycles agree on."""

    def __init__(
        self, backbone: Mapping[str, Any], rpn_head: Mapping[str, Any], roi_head: Mapping[str, Any]
    ) -> None:
        super().__init__()
        self.backbone = MODELS.build(backbone).to(memory_format=torch.channels_last)
        self.rpn_head = MODELS.build(dict(rpn_head, in_channels=self.backbone.width))
        self.roi_head = MODELS.build(roi_head)

    def _propose(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        if not self.roi_head.context:
            planes = torch.cat([planes[:-1], torch.zeros_like(planes[:1])])
        logits, deltas = self.rpn_head(self.backbone(planes))
        return logits, deltas

    def loss(self, planes: Tensor, targets: SpotTargets) -> dict[str, Tensor]:
        losses: dict[str, Tensor] = self.rpn_head.loss(*self._propose(planes), targets)
        return losses | self.roi_head.loss(planes, targets)

    @torch.no_grad()
    def detect(self, planes: Tensor, consensus: MedianConsensusPseudoLabeller) -> Spots:
        logits, deltas = self._propose(planes)
        size = (planes.shape[1], planes.shape[2])
        agreed = consensus(logits.float().sigmoid().flatten(1), deltas.flatten(1, 2))
        pixels = torch.stack([agreed.anchors // size[1], agreed.anchors % size[1]], dim=1)
        peak = is_peak(pixels, agreed.scores, size)
        points = pixels[peak] + agreed.deltas[peak].clamp(-1, 1)
        reads = self.roi_head.predict(planes, points)
        return Spots(pixels[peak], points, agreed.foreground[peak], agreed.scores[peak], *reads)
