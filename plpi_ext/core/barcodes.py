"""Barcodes as tensors, and exact search of a codebook.

Shapes: N reads, C cycles, M barcodes. A letter is an index into `BASES`.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

BASES = "ACGT"
MAX_CYCLES = 30  # a barcode is one 64-bit number
PSEUDO_COUNT, EVEN_SHARE = 2, 0.25  # so that one read, or one gene, cannot take over the prior
DEBRIS = 0.25  # the prior of debris in each channel, against 1 for all barcodes
_ASCII = np.frombuffer(BASES.encode(), np.uint8)
_SCORES_AT_ONCE = 2**20  # stays in a processor's cache


def to_letters(barcodes: Sequence[str]) -> Tensor:
    """Letters (M, C) of upper-case barcodes of one length; at least one."""
    characters = np.frombuffer("".join(barcodes).encode(), np.uint8)
    return torch.from_numpy(_ASCII.searchsorted(characters)).view(len(barcodes), -1)


def to_text(letters: Tensor) -> list[str]:
    """The barcodes that `letters` (M, C) spell."""
    characters = np.ascontiguousarray(_ASCII[letters.cpu().numpy()])
    text: list[str] = characters.view(f"S{letters.shape[1]}")[:, 0].astype(str).tolist()
    return text


def to_numbers(letters: Tensor) -> Tensor:
    """One number (...,) for each barcode (..., C), for looking it up."""
    return (letters * 4 ** torch.arange(letters.shape[-1], device=letters.device)).sum(-1)


def is_one_letter(letters: Tensor) -> Tensor:
    """Mask (N,) of the barcodes (N, C) that repeat one letter, as debris does."""
    return (letters == letters[:, :1]).all(dim=1)


class CodeSearch:
    """Scores reads against every barcode (M, C), with memory that does not grow with the reads.

    Reads come as `log_probs` (N, C, 4). A score is the log of prior times probability.

    Attributes:
        log_prior: (M,) the log of each barcode's share; equal until it is replaced.
    """

    def __init__(self, letters: Tensor) -> None:
        self.letters = letters
        self._columns = one_hot(letters, len(BASES)).flatten(1).float().T.contiguous()
        self.log_prior = torch.full_like(self._columns[0], -math.log(len(letters)))
        self._one_letter = self._columns.view(-1, len(BASES), len(letters)).amin(dim=0).amax(dim=1)

    def expect(self, counts: Tensor) -> None:
        """Set the prior from reads seen (M,). A barcode that was never seen keeps a chance."""
        seen = (counts + PSEUDO_COUNT) / (counts + PSEUDO_COUNT).sum()
        self.log_prior = ((1 - EVEN_SHARE) * seen + EVEN_SHARE / len(seen)).log()

    def scores(self, log_probs: Tensor) -> Iterator[Tensor]:
        """Every barcode's score, in blocks (n, M) of reads."""
        rows = max(16, _SCORES_AT_ONCE // len(self.letters))
        # A product with the zeros of the one-hot columns would turn -inf into NaN.
        for block in log_probs.float().clamp_min(-1e4).flatten(1).split(rows):
            yield torch.addmm(self.log_prior, block, self._columns)

    def best(self, log_probs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The likeliest barcode's index, its score, and that of all others together; each (N,)."""
        found = []
        for scores in self.scores(log_probs):
            top, index = scores.max(dim=1, keepdim=True)
            # Bounded, since arithmetic on denormal numbers is many times slower.
            others = scores.sub_(top).clamp_min_(-60).exp_().scatter_(1, index, 0).sum(dim=1)
            found.append((index[:, 0], top[:, 0], top[:, 0] + others.log()))
        index, top, others = map(torch.cat, zip(*found, strict=True))
        return index, top, others

    def debris(self, log_probs: Tensor, spare_barcodes: bool) -> Tensor:
        """The score (N,) of something that shines alike in every cycle, and so spells one letter.

        Without it, debris collects in whichever barcode is nearest to that. With
        `spare_barcodes`, a letter whose repeat is in the codebook is not suspected.
        """
        prior = DEBRIS * (1 - spare_barcodes * self._one_letter)
        return (log_probs.sum(dim=1) + prior.log()).logsumexp(dim=1)
