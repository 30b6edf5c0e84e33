"""Counts over all sites, in memory that does not grow with their reads, and the rates from them."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from plpi_ext.core.barcodes import BASES, to_letters
from plpi_ext.io.codebooks import Codebook
from plpi_ext.iss.site_results import SiteResult

LEVELS = np.linspace(0, 1, 51)  # of the raw reads' quality
FDRS = np.linspace(0.0005, 0.1, 200)
MOST_READS = 10


def r_squared(called: NDArray[Any], sequenced: NDArray[Any]) -> float | None:
    """Squared Pearson r of two counts for each barcode; one that was never called counts as 0."""
    if not (np.ptp(called) and np.ptp(sequenced)):
        return None
    return float(np.corrcoef(called, sequenced)[0, 1] ** 2)


class Summary:
    """`add` each site. The arrays are what the report draws. `skipped` sites come with a cause."""

    def __init__(
        self,
        codebook: Codebook,
        ngs: Mapping[str, float] | None = None,
        skipped: Mapping[str, str] | None = None,
    ) -> None:
        self.skipped = dict(skipped or {})
        self.codebook, self._letters = codebook, to_letters(codebook.barcodes).numpy()
        self._kinds = dict.fromkeys(codebook.barcodes, "ppv")
        self._kinds |= dict.fromkeys(codebook.decoys, "fdr_trick")
        self.real = np.array([kind == "ppv" for kind in self._kinds.values()])
        self.ngs = None if ngs is None else np.array([ngs.get(b, 0) for b in codebook.barcodes])
        codes, cycles = self._letters.shape
        self.reads_of_code, self.cells_of_code = np.zeros(codes, int), np.zeros(codes, int)
        self.above, self.mapped_above = np.zeros(len(LEVELS)), np.zeros(len(LEVELS))
        self.reads_at_fdr = np.zeros(len(FDRS))
        self.bases, self.corrected = np.zeros((cycles, len(BASES))), np.zeros(cycles)
        self.cells_by_reads = np.zeros(MOST_READS + 1)
        self.sites: list[dict[str, Any]] = []
        self.shown: SiteResult | None = None
        self.has_cells = False
        self._raw: dict[str, Counter[str]] = dict(spots=Counter(), cells=Counter())
        self._false = 0.0

    def add(self, site: SiteResult, cells: pd.DataFrame | None) -> None:
        reads = site.reads
        accepted = reads[reads.accepted]
        kinds = pd.Series([self._kinds.get(raw, "fdr_other") for raw in reads.raw_barcode])
        mapped = (kinds == "ppv").to_numpy()
        fdr = float(accepted.fdr.max()) if len(accepted) else 0.0
        self._false += fdr * len(accepted)
        row = dict(site=site.about["name"], spots=len(reads), accepted_reads=len(accepted))
        self.sites.append(row | dict(estimated_fdr=fdr, shifts=site.about["shifts"]))
        if self.shown is None or len(accepted) > self.shown.reads.accepted.sum():
            self.shown = site
        passing = reads.quality.to_numpy()[:, None] >= LEVELS
        self.above += passing.sum(axis=0)
        self.mapped_above += passing[mapped].sum(axis=0)
        self.reads_at_fdr += np.sort(reads.fdr).searchsorted(FDRS, side="right")
        np.add.at(self.reads_of_code, accepted.code, 1)
        if len(reads):
            raw = to_letters(list(reads.raw_barcode)).numpy()
            self.bases += np.eye(len(BASES))[raw].sum(axis=0)
            self.corrected += (raw != self._letters[reads.code])[reads.accepted].sum(axis=0)
        if cells is None:
            self._raw["spots"].update(kinds)
            return
        self.has_cells = True
        inside = reads.assign(kind=kinds)[reads.cell > 0]
        self._raw["spots"].update(inside.kind)
        self._raw["cells"].update(inside.sort_values("quality").groupby("cell").kind.last())
        np.add.at(self.cells_of_code, cells.code[cells.code >= 0], 1)
        np.add.at(self.cells_by_reads, (cells.reads + cells.other_reads).clip(0, MOST_READS), 1)

    @property
    def abundance(self) -> NDArray[Any]:
        """For each barcode, its cells if there are masks, and otherwise its reads."""
        return self.cells_of_code if self.has_cells else self.reads_of_code

    def metrics(self) -> dict[str, Any]:
        accepted = int(self.reads_of_code.sum())
        metrics: dict[str, Any] = dict(
            sites=len(self.sites),
            skipped_sites=len(self.skipped),
            spots=int(self.above[0]),
            accepted_reads=accepted,
            estimated_fdr=self._false / max(1, accepted),
        )
        for level in ("spots", "cells") if self.has_cells else ("spots",):
            total = max(1, self._raw[level].total())
            for kind in ("ppv", "fdr_trick", "fdr_other"):
                metrics[f"raw_{kind}_{level}"] = self._raw[level][kind] / total
        if self.has_cells:
            cells = int(self.cells_by_reads.sum())
            metrics["cells"] = cells
            metrics["cell_recovery"] = int(self.cells_of_code[self.real].sum()) / max(1, cells)
            metrics["raw_cell_recovery"] = self._raw["cells"]["ppv"] / max(1, cells)
        if self.ngs is not None:
            metrics["ngs_r2"] = r_squared(self.abundance[self.real], self.ngs[self.real])
        return metrics
