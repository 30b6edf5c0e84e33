import os
from importlib.util import find_spec

import pytest

if not find_spec("detectron2") and not os.environ.get("CI"):  # without conda there is none
    collect_ignore_glob = ["*"]


@pytest.fixture(scope="session")
def tiny_d2(collages):
    """Options for a four-step run, with thresholds that an untrained teacher's boxes pass."""
    from plpi_ext.demo.collages import data_options

    pairs = (option.partition("=") for option in data_options(collages))
    return [
        *(f"PLEPI.{key.upper()}={value}" for key, _, value in pairs),
        *["PLEPI.FOLD.PERCENT=25", "PLEPI.BURN_IN=1", "PLEPI.RAMP=0", "SOLVER.MAX_ITER=4"],
        *["PLEPI.LABELLER.CONFIDENT=0.1", "PLEPI.LABELLER.MEDIOCRE=0.01"],
        *["SOLVER.CHECKPOINT_PERIOD=2", "INPUT.MAX_SIZE_TRAIN=96", "INPUT.MAX_SIZE_TEST=96"],
    ]
