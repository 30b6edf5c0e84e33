"""Fitting how far each source of scores is to be believed. S sources, N boxes, C outcomes."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import brentq, minimize
from scipy.special import log_softmax
from scipy.stats import wilcoxon
from torch import Tensor
from torch.nn.functional import cross_entropy

from plpi_ext.core.boxes import paired_iou

FOLDS = 4
CHANCE = 0.05  # of taking a useless source for a helpful one
LEAST_GAIN = 0.02  # nats for each box; less does not pay for running a source
WIDEST = 1000.0  # stands for an infinite difference between two scores


def _relative(scores: Tensor) -> Tensor:
    """Rows matter only up to a constant."""
    scores = scores.float().nan_to_num(0, WIDEST, -WIDEST)
    return scores - scores.mean(dim=-1, keepdim=True)


@dataclass(frozen=True)
class Pooling:
    """A product of sources, each with a power.

    Attributes:
        weights: (S,) each source's weight over its temperature; 0 for one that does not help.
        bias: (C,) corrects the sources' leaning to some outcomes.
        log_prior: (C,) how often each outcome occurs.
    """

    weights: Tensor
    bias: Tensor
    log_prior: Tensor

    def log_ratios(self, scores: Tensor) -> Tensor:
        """What `scores` (S, N, C) add (N, C) to a log prior."""
        return torch.einsum("s,snc->nc", self.weights, _relative(scores)) + self.bias


def fit_pooling(scores: Tensor, outcomes: Tensor, used: Tensor) -> Pooling:
    """Fit the `used` (S,) sources of `scores` (S, N, C) to the true `outcomes` (N,).

    Targets are smoothed as in Platt scaling, so that a few separable boxes give no certainty.
    """
    _, count, size = scores.shape
    seen = outcomes.bincount(minlength=size) + 0.5
    log_prior = (seen / seen.sum()).log()
    weights, bias = torch.zeros(len(scores)), torch.zeros(size)
    if not count or not used.any():
        return Pooling(weights, bias, log_prior)
    relative = _relative(scores[used])
    spread = relative.square().mean(dim=(1, 2)).sqrt().clamp_min(1e-6)
    inputs, prior = (relative / spread[:, None, None]).double().numpy(), log_prior.double().numpy()
    doubt = 1 / (count + 2)
    targets = (1 - doubt) * (outcomes.numpy()[:, None] == np.arange(size)) + doubt / size
    stiffness = np.array([0.05] * len(inputs) + [1.0] * size)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        power, lean = np.split(values, [len(inputs)])
        log_belief = log_softmax(np.tensordot(power, inputs, 1) + lean + prior, axis=1)
        error = np.exp(log_belief) - targets
        slope = np.concatenate([np.tensordot(inputs, error, 2), error.sum(axis=0)])
        return stiffness @ values**2 / 2 - (targets * log_belief).sum(), slope + stiffness * values

    bounds = [(0, None)] * len(inputs) + [(None, None)] * size
    best = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, options=dict(ftol=1e-6))
    power, bias = torch.from_numpy(best.x).float().split([len(inputs), size])
    return Pooling(weights.masked_scatter(used, power / spread), bias, log_prior)


def _held_out_losses(scores: Tensor, outcomes: Tensor, used: Tensor, images: Tensor) -> Tensor:
    """Each box's loss (N,) under a fit that has not seen its image."""
    losses = torch.zeros(len(outcomes))
    for fold in (images % FOLDS).unique():
        held = images % FOLDS == fold
        fit = fit_pooling(scores[:, ~held], outcomes[~held], used)
        belief = fit.log_ratios(scores[:, held]) + fit.log_prior
        losses[held] = cross_entropy(belief, outcomes[held], reduction="none")
    return losses


def _is_clear(gains: Tensor) -> bool:
    """By ranks, so that one odd image cannot outvote the others. `gains` has one for each."""
    if gains.mean() <= LEAST_GAIN:
        return False
    return bool((gains > 0).all() or wilcoxon(gains, alternative="greater").pvalue < CHANCE)


def fit_helpful(
    scores: Tensor, outcomes: Tensor, images: Tensor, heard: Tensor | None = None
) -> Pooling:
    """`fit_pooling`, for those sources that clearly add to the earlier ones on held-out images.

    `images` (N,) numbers each box's image. Boxes of one image err together, so it counts once.
    Sources that are `heard` (S,) elsewhere must be added to as well, but get no weight here.
    """
    used = heard = torch.zeros(len(scores), dtype=torch.bool) if heard is None else heard
    present, images = images.unique(return_inverse=True)
    if len(present) > 1:
        best = _held_out_losses(scores, outcomes, used, images)
        for source in torch.where(~heard)[0]:
            tried = used.index_fill(0, source, True)
            losses = _held_out_losses(scores, outcomes, tried, images)
            if _is_clear(images.bincount(best - losses) / images.bincount()):
                used, best = tried, losses
    return fit_pooling(scores, outcomes, used & ~heard)


def shift_to_count(logits: Tensor, count: float, highest: float, least: float = 0.0) -> float:
    """The shift of `logits` (N,), up to `highest`, at which their probabilities sum to `count`.

    Those below `least` are left out: many small errors would use up the count.
    """

    def surplus(shift: float) -> float:
        probabilities = (logits.double() + shift).sigmoid()
        return float(probabilities[probabilities >= least].sum()) - max(count, 1e-3)

    return highest if surplus(highest) <= 0 else float(brentq(surplus, -WIDEST, highest))


def precision_thresholds(beliefs: Tensor, labels: Tensor, classes: int, target: float) -> Tensor:
    """For each class, the lowest of its `beliefs` (N,) above which they average `target` (K,)."""
    thresholds = torch.full((classes,), target)
    for label in labels.unique():
        ranked = beliefs[labels == label].sort(descending=True).values
        precise = ranked[ranked.cumsum(0) >= target * torch.arange(1, len(ranked) + 1)]
        if len(precise):
            thresholds[label] = precise[-1].clamp_max(target)
    return thresholds


def best_share(boxes: Tensor, moved: Tensor, truth: Tensor, images: Tensor) -> float:
    """How far towards `moved` the `boxes` come closest to their `truth`, all (N, 4), from 0 to 1.

    Each of the `images` (N,) counts once, so that a crowd cannot outvote the others.
    """
    shares = torch.linspace(0, 1, 5)
    overlaps = paired_iou(boxes + shares[:, None, None] * (moved - boxes), truth)
    return float(shares[(overlaps / images.bincount()[images]).sum(dim=1).argmax()])
