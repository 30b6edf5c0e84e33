"""The default recipe beside mmseg's stock U-Net config, on the same two labels of DRIVE."""

import argparse
import io
import json
import time
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from mmengine.hooks import Hook
from mmengine.runner import Runner
from PIL import Image

from benchmarks.commands import PLPI, measure_command
from benchmarks.runs import print_table, saved_result
from benchmarks.segmentation.runs import FOLDER
from plpi_ext.engine.config_files import load_config
from plpi_ext.io.masks import read_mask
from plpi_ext.mmseg.expansion import split_of

SCORED = 6  # the stock config's sliding window takes about ten seconds for each


class StopInTime(Hook):
    """Also fits the stock decay of the rate to the time, as a careful user would."""

    priority = "LOWEST"

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def before_train(self, runner: Any) -> None:
        self.began, self.rate = time.perf_counter(), runner.cfg.optim_wrapper.optimizer.lr

    def after_train_iter(self, runner: Any, *_: Any, **__: Any) -> None:
        left = max(1 - (time.perf_counter() - self.began) / self.seconds, 0)
        for group in runner.optim_wrapper.optimizer.param_groups:
            group["lr"] = self.rate * left**0.9
        runner.train_loop.stop_training = not left


def write_in_mmseg_layout(root: Path) -> None:
    split = split_of(load_config("drive_pu"))
    parts = dict(training=split.labelled, validation=split.scored[:SCORED])
    for part, cases in (parts | dict(unlabelled=split.unlabelled)).items():
        for kind in ("images", "annotations"):
            (root / kind / part).mkdir(parents=True)
        for case in cases:
            Image.open(case.image).save(root / "images" / part / f"{case.name}.png")
            if case.mask:
                mask = Image.fromarray((read_mask(case.mask) > 0).astype(np.uint8))
                mask.save(root / "annotations" / part / f"{case.name}_manual1.png")


def stock(root: Path, minutes: float) -> dict[str, float]:
    cfg = load_config("mmseg_unet_pu")
    cfg.train_dataloader.dataset.dataset.data_root = cfg.val_dataloader.dataset.data_root = str(
        root
    )
    cfg.update(work_dir=str(root / "stock"), param_scheduler=None, randomness=dict(seed=0))
    cfg.val_evaluator = dict(type="ForegroundDice")
    with redirect_stdout(io.StringIO()):
        runner = Runner.from_cfg(cfg)
        runner.register_hook(StopInTime(60 * minutes))
        runner.train()
        return dict(runner.val(), seconds=60 * minutes, step=runner.iter)


def default_recipe(root: Path) -> dict[str, float]:
    folders = dict(images="images/training", masks="annotations/training", out="run")
    folders |= {"val-images": "images/validation", "val-masks": "annotations/validation"}
    folders |= dict(unlabelled="images/unlabelled")
    flags = [f"--{flag}={root / folder}" for flag, folder in folders.items()]
    timing = measure_command([PLPI, "segment", "train", *flags])
    return timing | dict(json.loads((root / "run/metrics.json").read_bytes()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=15)
    minutes = parser.parse_args().minutes
    with TemporaryDirectory() as folder:
        write_in_mmseg_layout(root := Path(folder))
        ours = saved_result(FOLDER / "timed_default.json", lambda: default_recipe(root))
        theirs = saved_result(
            FOLDER / f"timed_stock_{minutes:g}.json", lambda: stock(root, minutes)
        )
    found = {"mmseg's U-Net config": theirs, "plpi segment train": ours}
    rows = [
        (name, r["step"], f"{r['seconds']:.0f}", f"{r['dice']:.3f}") for name, r in found.items()
    ]
    print_table(("", "Steps", "Seconds", "Dice"), rows)


if __name__ == "__main__":
    main()
