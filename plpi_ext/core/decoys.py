"""Matching reads to a codebook at a false discovery rate that decoys estimate.

A decoy is an unused barcode, decoded as if it were real. Errors hit decoys as they hit real
barcodes, so the false reads number about (hits for each decoy) × (real barcodes).
Shapes are those of `barcodes`.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import isotonic_regression
from torch import Tensor

from plpi_ext.core.barcodes import CodeSearch, is_one_letter, to_numbers

DECOYS = 8192  # errors pile up beside abundant barcodes, so a few decoys say little
UNLISTED = 0.2  # the prior odds that a real spot spells something outside the codebook


def draw_decoys(codes: Tensor, count: int, seed: int) -> Tensor:
    """Up to `count` different barcodes (D, C) that are neither in `codes` nor of one letter."""
    cycles = codes.shape[1]
    size = min(4**cycles, count + len(codes) + 4)
    numbers = torch.from_numpy(np.random.default_rng(seed).choice(4**cycles, size, replace=False))
    letters = numbers[:, None] // 4 ** torch.arange(cycles) % 4
    unused = ~torch.isin(numbers, to_numbers(codes.cpu())) & ~is_one_letter(letters)
    return letters[unused][:count].to(codes.device)


def log_no_barcode(is_spot: Tensor, cycles: int) -> Tensor:
    """The score (N,) of random letters or no spot at all, given a spot's probability (N,)."""
    odds = (1 - is_spot + UNLISTED) / is_spot.clamp_min(1e-6)
    return odds.log() - cycles * math.log(4)


@dataclass(frozen=True)
class Matches:
    """Each read's likeliest barcode (N,), the log odds (N,) that it is right, and the log
    probability (N,) of everything that a decoy would have to outweigh."""

    index: Tensor
    score: Tensor
    total: Tensor


def match(search: CodeSearch, log_probs: Tensor, is_spot: Tensor) -> Matches:
    """Match reads with letters `log_probs` (N, C, 4) and spot probabilities (N,)."""
    index, best, others = search.best(log_probs)
    nothing = log_no_barcode(is_spot, log_probs.shape[1])
    against = torch.stack(
        [others, nothing, search.debris(log_probs, spare_barcodes=True)]
    ).logsumexp(dim=0)
    return Matches(index, best - against, torch.logaddexp(best, against))


def decoy_hits(decoys: CodeSearch, log_probs: Tensor, total: Tensor) -> tuple[Tensor, ...]:
    """Where a read would take a decoy that joined the codebook alone: read, decoy, score (H,)."""
    hits, start = [], 0
    for scores in decoys.scores(log_probs):
        bar = total[start : start + len(scores)]
        reached = torch.where(scores.amax(dim=1) > bar)[0]
        odds = scores[reached] - bar[reached, None]
        read, decoy = torch.where(odds > 0)
        hits.append((start + reached[read], decoy, odds[read, decoy]))
        start += len(scores)
    return tuple(map(torch.cat, zip(*hits, strict=True)))


def calibrate(scores: Tensor, hits: Tensor, weight: float) -> tuple[Tensor, Tensor]:
    """Return each read's confidence (N,) and the FDR (N,) of the reads that score as high.

    The confidence is one minus the share of false reads near the read's score. Reads whose score
    is not positive are likelier wrong than right: they keep the model's probability, and FDR 1.

    Args:
        scores: (N,) the reads' log odds.
        hits: (H,) the decoys' log odds.
        weight: The false reads that one hit stands for.
    """
    confidence, fdr = scores.sigmoid(), torch.ones_like(scores)
    likely = scores > 0
    if not likely.any():
        return confidence, fdr
    levels, level, reads = scores[likely].unique(return_inverse=True, return_counts=True)
    beside = (torch.searchsorted(levels, hits, right=True) - 1).clamp_min(0)
    false = weight * beside.bincount(minlength=len(levels))
    share = isotonic_regression(false / reads, weights=reads, increasing=False).x
    confidence[likely] = (1 - torch.tensor(share.copy()).float()).clamp_min(0)[level]
    confidence[~likely] = confidence[~likely].clamp_max(confidence[likely].min())
    above = false.flip(0).cumsum(0) / reads.flip(0).cumsum(0)
    fdr[likely] = above.flip(0).cummin(0).values.clamp_max(1).float()[level]
    return confidence, fdr
