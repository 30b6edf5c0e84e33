from types import SimpleNamespace

import numpy as np
import pytest
import torch

from plpi_ext.cli.main import main
from plpi_ext.core.barcodes import to_text
from plpi_ext.iss.simulator import Conditions, SimulatedSite, uneven_abundance
from plpi_ext.iss.truth import write_screen


@pytest.fixture(scope="session")
def screen(tmp_path_factory):
    """Two simulated sites as files, and one more as an array."""
    letters = torch.randint(4, (60, 6), generator=torch.Generator().manual_seed(0))
    barcodes = to_text(letters.unique(dim=0))
    shares = uneven_abundance(len(barcodes), 0)
    sites = {name: SimulatedSite(barcodes, Conditions(384), int(name), shares) for name in "123"}
    unseen = sites.pop("3")
    flags = write_screen(tmp_path_factory.mktemp("screen"), sites, barcodes, shares)

    def run(out, *more, **changes):
        given = [f"--{key}={value}" for key, value in (flags | changes).items() if value]
        main(["iss", "decode", f"--out={out}", *given, *more])
        return out

    pixels = np.array(list(unseen.images()))
    return SimpleNamespace(
        barcodes=barcodes, sites=sites, flags=flags, run=run, unseen=unseen, pixels=pixels
    )


@pytest.fixture(scope="session")
def trained(screen, tmp_path_factory):
    return screen.run(tmp_path_factory.mktemp("trained") / "run", iters=500)
