"""A run's tables, metrics and report, written from its finished sites one at a time."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from plpi_ext.io.atomic import atomic_path, write_json
from plpi_ext.io.codebooks import Codebook
from plpi_ext.io.tables import csv_text
from plpi_ext.iss.cells import call_cells
from plpi_ext.iss.metrics import Summary
from plpi_ext.iss.site_results import SiteResult

READS = ["site", "y", "x", "raw_barcode", "barcode", "name", "confidence", "fdr", "cell"]
CELLS = ["site", "cell", "barcode", "name", "confidence", "reads", "other_reads"]


class Tables:
    """Turns a site's result into the rows that users see."""

    def __init__(self, codebook: Codebook) -> None:
        # The code -1 of a rejected read picks the last entry.
        self._barcodes = np.array([*codebook.barcodes, ""], object)
        self._names = np.array([*codebook.names, ""], object)

    def _named(self, table: pd.DataFrame, site: SiteResult, columns: list[str]) -> pd.DataFrame:
        named = table.assign(
            site=site.about["name"],
            barcode=self._barcodes[table.code],
            name=self._names[table.code],
        )
        return named.filter(columns).round(dict(y=2, x=2, confidence=4, fdr=4))

    def reads(self, site: SiteResult) -> pd.DataFrame:
        reads = site.reads
        return self._named(reads.assign(code=reads.code.where(reads.accepted, -1)), site, READS)

    def cells(self, site: SiteResult, cells: pd.DataFrame) -> pd.DataFrame:
        return self._named(cells, site, CELLS)


def cells_of(site: SiteResult) -> pd.DataFrame | None:
    return call_cells(site.reads, site.cells) if "cell" in site.reads else None


def write_tables(out: Path, sites: Iterable[SiteResult], summary: Summary) -> None:
    """Each site is added to `summary` on the way."""
    tables = Tables(summary.codebook)
    files: dict[str, TextIO] = {}
    with ExitStack() as stack:

        def append(name: str, table: pd.DataFrame) -> None:
            first = name not in files
            if first:
                partial = stack.enter_context(atomic_path(out / name))
                files[name] = stack.enter_context(partial.open("w", encoding="utf-8", newline=""))
            files[name].write(csv_text(table, header=first))

        for site in sites:
            cells = cells_of(site)
            summary.add(site, cells)
            append("reads.csv", tables.reads(site))
            if cells is not None:
                append("cells.csv", tables.cells(site, cells))
    metrics: dict[str, Any] = summary.metrics()
    write_json(out / "metrics.json", metrics | dict(by_site=summary.sites, skipped=summary.skipped))
