"""From a site's spots to its reads, each matched to the codebook or rejected."""

import numpy as np
import pandas as pd
import torch
from scipy.spatial import KDTree
from torch import Tensor

from plpi_ext.core import decoys
from plpi_ext.core.barcodes import CodeSearch, to_letters, to_text
from plpi_ext.core.blinking import blinks_like
from plpi_ext.errors import InputError
from plpi_ext.io.codebooks import Codebook
from plpi_ext.iss.inference import SiteSpots

SAME_SPOT = 3  # pixels within which two reads of one barcode count once


def _without_doubles(points: Tensor, matches: decoys.Matches) -> Tensor:
    """Mask (N,) that drops a read beside a better one of the same barcode: a wide spot's echo."""
    pairs = torch.from_numpy(KDTree(points).query_pairs(SAME_SPOT, output_type="ndarray"))
    a, b = pairs[matches.index[pairs[:, 0]] == matches.index[pairs[:, 1]]].T
    worse = torch.where(matches.score[a] < matches.score[b], a, b)
    return torch.ones(len(points), dtype=torch.bool).index_fill_(0, worse, False)


class ReadCaller:
    """Keeps as many of a site's reads as the false discovery rate `fdr` allows."""

    def __init__(self, codebook: Codebook, fdr: float, seed: int) -> None:
        if not 0 < fdr < 1:
            raise InputError(f"fdr is a share between 0 and 1, such as 0.03, not {fdr}")
        codes = to_letters(codebook.barcodes)
        count = max(decoys.DECOYS, len(codes))
        unused = decoys.draw_decoys(codes, count, seed)
        if len(unused) < len(codes) / 10:
            raise InputError(
                f"the codebook uses {len(codes):,} of the {4 ** codes.shape[1]:,} reads that "
                f"{codes.shape[1]} cycles allow, so wrong reads cannot be told from right ones"
            )
        self.fdr = fdr
        self._codes = CodeSearch(codes)
        self._decoys = CodeSearch(unused.repeat(count // len(unused), 1))
        # A decoy gets some real barcode's prior, since errors favour the abundant barcodes.
        twins = np.random.default_rng(seed).permutation(len(self._decoys.letters)) % len(codes)
        self._twins = torch.from_numpy(twins)

    def __call__(self, spots: SiteSpots) -> pd.DataFrame:
        """A row for each read. Its `code` is the likeliest barcode's index, accepted or not."""
        counts = torch.zeros(len(self._codes.letters))
        for _ in range(2):  # the first round finds out which barcodes are abundant
            self._codes.expect(counts)
            matches = decoys.match(self._codes, spots.log_probs, spots.is_spot)
            counts = torch.zeros_like(counts).index_add_(0, matches.index, matches.score.sigmoid())
        single = _without_doubles(spots.points, matches)
        log_probs, score = spots.log_probs[single], matches.score[single]
        self._decoys.log_prior = self._codes.log_prior[self._twins]
        read, decoy, hits = decoys.decoy_hits(self._decoys, log_probs, matches.total[single])
        intensities, code = spots.intensities[single], matches.index[single]
        hits = hits[blinks_like(intensities[read], self._decoys.letters[decoy], spots.gains)]
        score[~blinks_like(intensities, self._codes.letters[code], spots.gains)] = -torch.inf
        confidence, fdr = decoys.calibrate(score, hits, len(counts) / len(self._twins))
        accepted = (fdr <= self.fdr) & (confidence > 0.5)
        columns = dict(
            y=spots.points[single, 0],
            x=spots.points[single, 1],
            code=code,
            score=score,
            confidence=confidence,
            fdr=fdr,
            accepted=accepted,
            quality=log_probs.amax(dim=-1).sum(dim=1).exp(),
        )
        reads = pd.DataFrame({name: column.numpy() for name, column in columns.items()})
        reads["raw_barcode"] = to_text(log_probs.argmax(dim=-1))
        reads = reads[(accepted | (spots.is_spot[single] > 0.5)).numpy()]
        return reads.sort_values(["y", "x"], ignore_index=True)
