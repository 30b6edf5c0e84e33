import os
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import guide_files
from hypothesis import settings

from plpi_ext.cli.main import main
from plpi_ext.core.barcodes import to_text

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that docs/benchmarks.md describes."""
    folder = Path(os.environ.get("PLPI_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"no data in {folder}; set PLPI_DATA"
        )
    return folder


@pytest.fixture(scope="session")
def collages(tmp_path_factory):
    from plpi_ext.demo.collages import write_collages

    root = tmp_path_factory.mktemp("collages")
    write_collages(root, "train", 12, seed=0)
    write_collages(root, "val", 4, seed=1)
    return root


@pytest.fixture(scope="session")
def tiny(collages):
    """Options for a four-step run of a CPU config."""
    from plpi_ext.demo.collages import data_options

    return [
        *data_options(collages),
        "fold.percent=25",
        "train_cfg.max_iters=4",
        "default_hooks.logger.interval=1",
        "default_hooks.checkpoint.interval=2",
    ]


@pytest.fixture(scope="session")
def tiny_semi(tiny):
    """The same, with thresholds that an untrained teacher's boxes pass."""
    return [
        *tiny,
        "plepi.burn_in=1",
        "plepi.ramp=0",
        "plepi.labeller.mediocre=0.001",
        "plepi.labeller.max_mediocre=2",
    ]


@pytest.fixture(scope="session")
def vessels(tmp_path_factory):
    from plpi_ext.demo.vessels import write_vessels

    root = tmp_path_factory.mktemp("vessels")
    for seed, (part, count) in enumerate(dict(labelled=2, unlabelled=3, val=2).items()):
        write_vessels(root, part, count, seed, size=75)
    return root


@pytest.fixture(scope="session")
def colour_evidence(tmp_path_factory):
    """The name of the guide's evidence source, which is quick, once it is registered."""
    folder = tmp_path_factory.mktemp("evidence")
    guide_files("evidence", folder)
    sys.path.append(str(folder))
    return import_module("colour_evidence").ColourEvidence.__name__


@pytest.fixture(scope="session")
def screen(tmp_path_factory):
    """Two simulated sites as files, and one more as an array."""
    from plpi_ext.iss.simulator import Conditions, SimulatedSite, uneven_abundance
    from plpi_ext.iss.truth import write_screen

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
def tiny_d2(collages):
    """Options for a four-step run, with thresholds that an untrained teacher's boxes pass."""
    if not os.environ.get("CI"):
        pytest.importorskip("detectron2")
    from plpi_ext.demo.collages import data_options

    pairs = (option.partition("=") for option in data_options(collages))
    return [
        *(f"PLEPI.{key.upper()}={value}" for key, _, value in pairs),
        *["PLEPI.FOLD.PERCENT=25", "PLEPI.BURN_IN=1", "PLEPI.RAMP=0", "SOLVER.MAX_ITER=4"],
        *["PLEPI.LABELLER.CONFIDENT=0.1", "PLEPI.LABELLER.MEDIOCRE=0.01"],
        *["SOLVER.CHECKPOINT_PERIOD=2", "INPUT.MAX_SIZE_TRAIN=96", "INPUT.MAX_SIZE_TEST=96"],
    ]


@pytest.fixture(scope="session")
def small_semi(tiny_semi):
    """`tiny_semi` with a detector whose steps and checkpoints take next to no time."""
    return [
        *tiny_semi,
        *["model.backbone.init_cfg=None", "model.backbone.base_channels=16"],
        *["model.neck.in_channels=[16,32,64,128]", "model.backbone.stem_channels=16"],
        "train_dataloader.dataset.pipeline.2.scale=(96,96)",
        "val_dataloader.dataset.pipeline.1.scale=(96,96)",
    ]
