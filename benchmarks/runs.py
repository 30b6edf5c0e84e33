"""The data sets, and training runs that are saved when finished and skipped from then on."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plpi_ext.engine.checkpoints import latest_checkpoint
from plpi_ext.io.atomic import write_json

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("PLPI_DATA", ROOT.parent / "shared/data")).resolve()
OUT = ROOT / "work_dirs/benchmarks"
# The labelled share, and what follows "train" and "val" in the file names.
DATA_SETS = {"wildlife": (3, ""), "coco-mini": (25, "2017")}


def saved_result(path: Path, measure: Callable[[], Any]) -> Any:
    """What `measure` returns, as JSON. It runs only if `path` does not hold that yet."""
    if not path.exists():
        write_json(path, measure())
    return json.loads(path.read_bytes())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")


@dataclass(frozen=True)
class Fold:
    """One fold of one data set, and the folder that its runs share."""

    name: str
    seed: int
    folder: Path
    burn_in: int
    steps: int

    @property
    def options(self) -> list[str]:
        percent, year = DATA_SETS[self.name]
        options = [f"data.root={str(DATA / self.name)!r}", f"fold.percent={percent}"]
        for split in ("train", "val"):
            options.append(f"data.{split}_annotations=annotations/instances_{split}{year}.json")
            options.append(f"data.{split}_images={split}{year}")
        return [*options, f"fold.seed={self.seed}"]

    def checkpoint(self, name: str, step: int | None = None) -> Path:
        return self.folder / name / f"iter_{step or self.steps}.pth"

    def train(
        self, name: str, config: str, options: Sequence[str], start: Path | None = None
    ) -> dict[str, float]:
        """Return the last step's scores, and the minutes that this command took."""
        work = self.folder / name
        saved = work.with_suffix(".json")
        if not saved.exists():
            work.mkdir(parents=True, exist_ok=True)
            interrupted = latest_checkpoint(work) is not None
            print(f"training {work.name}; its log is {work / 'output.txt'}", flush=True)
            command = [sys.executable, str(ROOT / "tools/train.py"), config, f"--work-dir={work}"]
            resume = start if start and not interrupted else "auto"
            command += [f"--resume={resume}", "--cfg-options", *self.options, *options]
            command += [f"train_cfg.{key}={self.steps}" for key in ("max_iters", "val_interval")]
            began = time.perf_counter()
            with (work / "output.txt").open("a") as log:
                subprocess.run(command, stdout=log, check=True)
            minutes = float("nan") if interrupted else (time.perf_counter() - began) / 60
            write_json(
                saved, json.loads((work / "metrics.json").read_bytes()) | {"minutes": minutes}
            )
        result: dict[str, float] = json.loads(saved.read_bytes())
        return result


def fold_from_arguments(description: str | None) -> Fold:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", choices=DATA_SETS)
    parser.add_argument("--fold", type=int, default=1)
    parser.add_argument("--out", type=Path, default=OUT)
    parser.add_argument("--burn-in", type=int, default=500)
    parser.add_argument("--steps", type=int, default=2000, help="for each run, burn-in included")
    given = parser.parse_args()
    folder = given.out.resolve() / f"{given.data}_fold{given.fold}_{given.burn_in}_{given.steps}"
    return Fold(given.data, given.fold, folder, given.burn_in, given.steps)
