"""Runs that share their first stage, and are skipped once finished."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.commands import PLPI, measure_command
from benchmarks.runs import DATA, OUT, saved_result
from plpi_ext.engine.config_files import load_config
from plpi_ext.io.run_folders import latest_checkpoint
from plpi_ext.mmseg.loop import Stages

FOLDER = OUT / "segmentation"
ROOTS = dict(DRIVE="DRIVE", CHASE="CHASE_DB1", ACDC="acdc", DIADEM="diadem")
os.environ.update({f"{name}_ROOT": str(DATA / folder) for name, folder in ROOTS.items()})
# What each row changes in a config with per-image PU.
ROWS = {
    "supervised": ["pu=None"],
    "thresholds": ["pu.generator.select=none"],
    "least confident": ["pu.generator.select=confidence"],
    "PU pooled": ["pu.generator.pooled=True"],
    "PU per image": [],
    "fully supervised": ["pu=None", "fold.all_labelled=True"],
}


@dataclass(frozen=True)
class Experiment:
    """The `rows` of one fold. The first is supervised, and the others share its first stage."""

    name: str
    config: str
    options: Sequence[str] = ()
    rows: Sequence[str] = ("supervised", "thresholds", "PU per image")

    def folder(self, row: str) -> Path:
        return FOLDER / self.name / row.replace(" ", "_")

    @property
    def first_stage(self) -> int:
        cfg = load_config(self.config, self.options)
        return Stages(**cfg.pu).steps(cfg.train_cfg.max_iters)[0]

    @property
    def first_checkpoint(self) -> Path:
        return self.folder("supervised") / f"iter_{self.first_stage}.pth"

    def _train(self, row: str) -> dict[str, float]:
        work = self.folder(row)
        shares = "pu=None" not in ROWS[row] and not latest_checkpoint(work)
        saving = dict(interval=self.first_stage, max_keep_ckpts=-1)
        command = [PLPI, "train", self.config, f"--work-dir={work}"]
        command += [f"--resume={self.first_checkpoint if shares else 'auto'}", "--cfg-options"]
        command += [f"default_hooks.checkpoint.{key}={value}" for key, value in saving.items()]
        measure_command([*command, *self.options, *ROWS[row]])
        scores: dict[str, float] = json.loads((work / "metrics.json").read_bytes())
        print(f"finished {self.name}, {row}", flush=True)
        return scores

    def result(self, row: str) -> dict[str, float]:
        saved = self.folder(row).with_suffix(".json")
        return dict(saved_result(saved, lambda: self._train(row)))

    def results(self) -> dict[str, dict[str, float]]:
        return {row: self.result(row) for row in self.rows}


def vessel_fold(name: str, seed: int) -> Experiment:
    """The paper's protocol. Two of the five folds have every row."""
    rows = list(ROWS) if seed <= 2 else Experiment.rows
    return Experiment(f"{name}_{seed}", f"{name}_pu", [f"fold.seed={seed}"], rows)
