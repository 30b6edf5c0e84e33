"""Running starfish, which needs an environment of its own."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.runs import OUT
from plpi_ext.io.atomic import atomic_path

VERSION = "0.4.0"
GRID = dict(
    radii=[3, 5],
    scalings=["none", "channel", "image"],
    projections=["mean"],
    thresholds=[0.0025, 0.005, 0.01, 0.02, 0.04, 0.08],
)


def starfish_python() -> str:
    """`STARFISH_PYTHON`, or else an environment that is made on first use."""
    if given := os.environ.get("STARFISH_PYTHON"):
        return given
    folder = OUT / "starfish"
    if not (folder / "bin/starfish").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", f"starfish=={VERSION}"], check=True)
    return str(folder / "bin/python")


def only(setting: str) -> dict[str, Any]:
    """The grid that holds just one of the tables' settings."""
    return {key: [value] for key, value in zip(GRID, json.loads(setting), strict=True)}


def starfish_command(
    out: Path, files: Sequence[Sequence[object]], barcodes: Sequence[str], **settings: Any
) -> list[str]:
    """The command that writes the reads to `out`. `settings` are keys of the pipeline's job."""
    paths = [list(map(str, cycle)) for cycle in files]
    job = dict(GRID, files=paths, barcodes=list(barcodes), register=None, metric=False) | settings
    written = out.with_name(out.stem.split("-")[-1] + ".job.json")
    written.write_text(json.dumps(job | dict(out=str(out))))
    return [starfish_python(), str(Path(__file__).with_name("starfish_pipeline.py")), str(written)]


def starfish_reads(out: Path, *job: Any, **settings: Any) -> pd.DataFrame:
    if not out.exists():
        print(f"running starfish for {out}", flush=True)
        with atomic_path(out) as partial, out.with_suffix(".log").open("w") as log:
            subprocess.run(starfish_command(partial, *job, **settings), stderr=log, check=True)
    return pd.read_csv(out)
