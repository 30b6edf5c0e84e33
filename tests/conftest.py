import os
import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch
from helpers import guide_files
from hypothesis import settings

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
