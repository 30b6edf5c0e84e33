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

from plpi_ext.io.atomic import write_json
from plpi_ext.io.run_folders import latest_checkpoint

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("PLPI_DATA", ROOT.parent / "shared/data")).resolve()
OUT = ROOT / "work_dirs/benchmarks"


@dataclass(frozen=True)
class DataSet:
    """Where a split's files are, the labelled share, and the steps of a run."""

    annotations: str
    images: str
    percent: float
    burn_in: int
    steps: int


DATA_SETS = {
    "wildlife": DataSet("annotations/instances_{}.json", "{}", 3, 400, 1000),
    "coco-mini": DataSet("annotations/instances_{}2017.json", "{}2017", 25, 2400, 3800),
    "bccd": DataSet("coco/instances_{}.json", "JPEGImages", 2.5, 200, 500),
}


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
        files = DATA_SETS[self.name]
        options = [f"data.root={str(DATA / self.name)!r}", f"fold.percent={files.percent}"]
        for split in ("train", "val"):
            options.append(f"data.{split}_annotations={files.annotations.format(split)}")
            options.append(f"data.{split}_images={files.images.format(split)}")
        return [*options, f"fold.seed={self.seed}"]

    @property
    def d2_options(self) -> list[str]:
        pairs = (option.partition("=") for option in self.options)
        return [f"PLEPI.{key.upper()}={value}" for key, _, value in pairs]

    def checkpoint(self, name: str, step: int | None = None) -> Path:
        return self.folder / name / f"iter_{step or self.steps}.pth"

    def share_cache(self, work: Path) -> None:
        """One evidence cache for all runs on the data set, so that only the first embeds it."""
        shared, link = self.folder.with_name(f"{self.name}_cache"), work / "evidence_cache"
        shared.mkdir(parents=True, exist_ok=True)
        work.mkdir(parents=True, exist_ok=True)
        if not link.exists():
            link.symlink_to(shared)

    def train(
        self, name: str, config: str, options: Sequence[str], start: Path | None = None
    ) -> dict[str, float]:
        """Return the last step's scores, and the minutes that this command took."""
        work = self.folder / name
        saved = work.with_suffix(".json")
        if not saved.exists():
            self.share_cache(work)
            interrupted = latest_checkpoint(work) is not None
            print(f"training {work.name}; its log is {work / 'output.txt'}", flush=True)
            command = [sys.executable, str(ROOT / "tools/train.py"), config, f"--work-dir={work}"]
            resume = start if start and not interrupted else "auto"
            command += [f"--resume={resume}", "--cfg-options", *options]
            began = time.perf_counter()
            with (work / "output.txt").open("a") as log:
                subprocess.run(command, stdout=log, check=True)
            minutes = float("nan") if interrupted else (time.perf_counter() - began) / 60
            scores = work / ("scores.json" if config.startswith("d2") else "metrics.json")
            write_json(saved, json.loads(scores.read_bytes()) | {"minutes": minutes})
        result: dict[str, float] = json.loads(saved.read_bytes())
        return result


def fold_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", choices=DATA_SETS)
    parser.add_argument("--folds", type=int, nargs="+", default=[1])
    parser.add_argument("--out", type=Path, default=OUT)
    parser.add_argument("--burn-in", type=int)
    parser.add_argument("--steps", type=int, help="for each run, burn-in included")
    return parser


def folds_of(given: argparse.Namespace) -> list[Fold]:
    usual = DATA_SETS[given.data]
    burn_in, steps = given.burn_in or usual.burn_in, given.steps or usual.steps
    name = f"{given.data}_fold{{}}_{burn_in}_{steps}"
    return [
        Fold(given.data, seed, given.out.resolve() / name.format(seed), burn_in, steps)
        for seed in given.folds
    ]


def first_fold(data: str) -> Fold:
    return folds_of(fold_parser(None).parse_args([data]))[0]
