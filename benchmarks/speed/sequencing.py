"""Decoding simulated sites with a trained model, from their files to the tables."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import torch

from benchmarks.commands import in_python, plpi
from benchmarks.iss import simulated
from benchmarks.iss.starfish_runs import only, starfish_command
from benchmarks.speed import FOLDER, Commands
from plpi_ext.core.barcodes import to_text
from plpi_ext.iss.arrays import decode
from plpi_ext.iss.run import decode_files
from plpi_ext.iss.simulator import Conditions, SimulatedSite, uneven_abundance
from plpi_ext.iss.truth import write_screen

LONG = 14  # cycles, for a genome-wide library


def decode_arrays(files: list[list[str]], codebook: str, cells: str, model: str) -> float:
    images, mask = np.stack([tifffile.imread(path) for (path,) in files]), tifffile.imread(cells)
    began = time.perf_counter()
    decode(images, codebook, cells=mask, model=model)
    return time.perf_counter() - began


def site(side: int, folder: Path) -> Commands:
    """The model and starfish's setting are those of `benchmarks.iss.simulated`."""
    training = simulated.training_screen()
    setting, _ = simulated.starfish_settings(training)["exact"]
    model, screen = simulated.train("LQ, with both", training), simulated.Screen(folder, side, 3)
    job = folder / "timed.csv", screen.files, screen.barcodes
    arrays = screen.files, screen.flags["codebook"], folder / "site1_cells.tif", model
    return {
        "starfish": starfish_command(*job, register="plain", **only(setting)),
        "Command": plpi("iss decode", model=model, out=folder / "out", **screen.flags),
        "Python": in_python(decode_arrays, *arrays),
    }


def _screen(folder: Path, barcodes: int, sites: int, side: int) -> dict[str, Any]:
    letters = torch.randint(4, (barcodes, LONG), generator=torch.Generator().manual_seed(0))
    codes = to_text(letters.unique(dim=0))
    shares = uneven_abundance(len(codes), 0)
    made = {str(n): SimulatedSite(codes, Conditions(side), n, shares) for n in range(sites)}
    return write_screen(folder, made, codes, shares)


def _decoding(folder: Path, barcodes: int, sites: int, side: int) -> Commands:
    model = FOLDER / "iss_model"
    decode_files(out=model, iters=500, resume=True, **_screen(FOLDER / "iss_screen", 500, 1, 512))
    flags = _screen(folder, barcodes, sites, side)
    return {"Command": plpi("iss decode", model=model, out=folder / "out", **flags)}


def sites(count: int, folder: Path) -> Commands:
    return _decoding(folder, 500, count, 384)


def barcodes(count: int, folder: Path) -> Commands:
    return _decoding(folder, count, 1, 1024)
