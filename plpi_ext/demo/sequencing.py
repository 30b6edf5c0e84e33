"""Simulate a small screen as files, and decode it as a user would."""

from pathlib import Path

import pandas as pd
import torch

from plpi_ext.core.barcodes import to_text
from plpi_ext.iss.run import decode_files
from plpi_ext.iss.simulator import Conditions, SimulatedSite, uneven_abundance
from plpi_ext.iss.truth import score_against_truth, write_screen

BARCODES, CYCLES, SITES = 200, 9, 2


def run_sequencing_demo(out: str, iters: int) -> None:
    folder = Path(out).resolve() / f"{iters}_steps"
    letters = torch.randint(4, (BARCODES, CYCLES), generator=torch.Generator().manual_seed(0))
    barcodes = to_text(letters.unique(dim=0))
    abundance, conditions = uneven_abundance(len(barcodes), 0), Conditions(768, brightness=150)
    sites = {
        str(seed): SimulatedSite(barcodes, conditions, seed, abundance)
        for seed in range(1, SITES + 1)
    }
    flags = write_screen(folder / "data", sites, barcodes, abundance)
    print(f"A simulated screen is in {folder / 'data'}")
    run = folder / "run"
    decode_files(out=run, iters=iters, resume=True, title="A simulated screen", **flags)
    reads, cells = (
        pd.read_csv(run / f"{name}.csv", dtype=dict(site=str)) for name in ("reads", "cells")
    )
    scores = score_against_truth(sites, reads, cells)
    print(
        f"Against the simulation's truth: {scores['recall']:.1%} of the spots are read, "
        f"{scores['true_fdr']:.1%} of the reads are false, and {scores['cells_right']:.1%} of the "
        "cells that hold a spot have the right barcode."
    )
