import numpy as np
import pandas as pd
import pytest

from plpi_ext.io.codebooks import Codebook
from plpi_ext.iss.metrics import Summary
from plpi_ext.iss.outputs import cells_of
from plpi_ext.iss.site_results import SiteResult
from plpi_ext.iss.truth import count_right_reads

BOOK = Codebook(["AAC", "GGT", "CCA", "TTG"], ["a", "b", "never called", "FAKE-1"])
READS = pd.DataFrame(
    [
        ("AAC", 0, True, 5, 0.9, 1),
        ("AAG", 0, True, 4, 0.5, 1),
        ("GGT", 1, True, 6, 0.8, 1),
        ("TTG", 3, True, 3, 0.9, 2),
        ("CGT", 1, False, -1, 0.9, 3),
        ("GGA", 1, True, 2, 0.9, 9),
        ("AAC", 0, True, 9, 0.9, 0),
    ],
    columns=["raw_barcode", "code", "accepted", "score", "quality", "cell"],
).assign(confidence=0.9, fdr=0.02)
SITE = SiteResult(READS, np.array([1, 2, 3, 4, 9]), None, None, dict(name="1", shifts=[]))


def test_a_cell_takes_the_barcode_with_most_evidence():
    cells = cells_of(SITE)[["cell", "code", "reads", "other_reads"]].to_numpy().tolist()
    assert cells == [[1, 0, 2, 1], [2, 3, 1, 0], [3, -1, 0, 0], [4, -1, 0, 0], [9, 1, 1, 0]]


def test_the_papers_metrics():
    summary = Summary(BOOK, dict(AAC=30, GGT=10, CCA=5))
    for _ in range(2):
        summary.add(SITE, cells_of(SITE))
    assert summary.metrics() == pytest.approx(
        dict(
            sites=2,
            skipped_sites=0,
            spots=14,
            accepted_reads=12,
            estimated_fdr=0.02,
            raw_ppv_spots=2 / 6,
            raw_fdr_trick_spots=1 / 6,
            raw_fdr_other_spots=3 / 6,
            raw_ppv_cells=1 / 4,
            raw_fdr_trick_cells=1 / 4,
            raw_fdr_other_cells=2 / 4,
            cells=10,
            cell_recovery=2 / 5,
            raw_cell_recovery=1 / 5,
            ngs_r2=np.corrcoef([1, 1, 0], [30, 10, 5])[0, 1] ** 2,
        )
    )


def test_a_spot_that_is_read_twice_is_right_once():
    spots = pd.DataFrame(dict(y=[0, 20], x=[0, 0], barcode=["AAC", "GGT"]))
    reads = pd.DataFrame(dict(y=[0, 1, 20, 30], x=0, barcode=["AAC", "AAC", "AAC", "GGT"]))
    assert count_right_reads(spots, reads) == 1
