"""Simulated sites as the files that a lab would have, and a decoder's results against the truth."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tifffile
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree

from plpi_ext.io.atomic import atomic_path
from plpi_ext.iss.simulator import SimulatedSite

REACH = 3  # pixels between a right read and its spot


def write_screen(
    folder: Path,
    sites: Mapping[str, SimulatedSite],
    barcodes: Sequence[str],
    abundance: NDArray[np.float64],
) -> dict[str, Any]:
    """Write what is not there yet, and return the flags that decode it."""
    for name, site in sites.items():
        mask = folder / f"site{name}_cells.tif"
        if not mask.exists():
            for cycle, planes in enumerate(site.images(), 1):
                with atomic_path(folder / f"site{name}_cycle{cycle}.tif") as partial:
                    tifffile.imwrite(partial, planes, imagej=True, metadata=dict(axes="CYX"))
            with atomic_path(mask) as partial:
                tifffile.imwrite(partial, site.mask, compression="zlib")
    names = [f"guide_{number}" for number in range(1, len(barcodes) + 1)]
    columns: dict[str, Any] = dict(
        codebook=dict(name=names), ngs=dict(count=(1e6 * abundance).round().astype(int))
    )
    for name, column in columns.items():
        with atomic_path(folder / f"{name}.csv") as partial:
            pd.DataFrame(dict(barcode=barcodes) | column).to_csv(partial, index=False)
    return dict(
        images=str(folder / "site{site}_cycle{cycle}.tif"),
        channels="0=A,1=C,2=G,3=T",
        cells=str(folder / "site{site}_cells.tif"),
        **{name: str(folder / f"{name}.csv") for name in columns},
    )


def count_right_reads(spots: pd.DataFrame, reads: pd.DataFrame) -> int:
    """The reads that have a spot of their barcode within reach. A spot serves one read."""
    found, true = (KDTree(table[["y", "x"]].to_numpy(float)) for table in (reads, spots))
    near = found.sparse_distance_matrix(true, REACH, output_type="ndarray")
    near = near[reads.barcode.to_numpy()[near["i"]] == spots.barcode.to_numpy()[near["j"]]]
    pairs = csr_array((np.ones(len(near)), (near["i"], near["j"])), (len(reads), len(spots)))
    return int((maximum_bipartite_matching(pairs) >= 0).sum())


def score_against_truth(
    sites: Mapping[str, SimulatedSite], reads: pd.DataFrame, cells: pd.DataFrame
) -> dict[str, float]:
    """Score the tables `reads.csv` and `cells.csv`. Cells without a spot are left out."""
    reads = reads[reads.barcode.fillna("") != ""]
    right_reads = right_cells = spots = occupied = 0
    for name, site in sites.items():
        right_reads += count_right_reads(site.spots, reads[reads.site == name])
        truth = site.spots.groupby("cell").barcode.first()
        called = cells[cells.site == name].set_index("cell").barcode.reindex(truth.index)
        right_cells += int((called == truth).sum())
        spots, occupied = spots + len(site.spots), occupied + len(truth)
    return dict(
        recall=right_reads / spots,
        true_fdr=(len(reads) - right_reads) / max(1, len(reads)),
        cells_right=right_cells / occupied,
    )
