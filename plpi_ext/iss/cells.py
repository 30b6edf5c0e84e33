"""One barcode for each cell of a label mask."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def cells_under(reads: pd.DataFrame, mask: NDArray[np.integer]) -> NDArray[np.int64]:
    """The label (N,) under each read."""
    y, x = reads[["y", "x"]].to_numpy().round().astype(int).T
    return np.asarray(mask[y, x])


def call_cells(reads: pd.DataFrame, labels: NDArray[np.int64]) -> pd.DataFrame:
    """A row for each of the cells `labels`, whose `code` is -1 without an accepted read.

    A cell takes the barcode whose reads have most log odds together. The paper takes the best
    single read, which may be a bright one that a neighbour left on the border.
    """
    accepted = reads[reads.accepted]
    votes = accepted.groupby(["cell", "code"], as_index=False).agg(
        score=("score", "sum"), confidence=("confidence", "max"), reads=("score", "size")
    )
    winners = votes.sort_values("score").drop_duplicates("cell", keep="last").set_index("cell")
    winners["other_reads"] = accepted.cell.value_counts().reindex(winners.index) - winners.reads
    cells = winners.drop(columns="score").reindex(pd.Index(labels, name="cell"))
    whole = dict(code=-1, reads=0, other_reads=0)
    return cells.fillna(whole).astype(dict.fromkeys(whole, int)).reset_index()
