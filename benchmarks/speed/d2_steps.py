"""A step of `PLePITrainer` beside one of `DefaultTrainer`, which has labels for the whole batch."""

import statistics
from collections.abc import Sequence
from pathlib import Path

import torch
from detectron2.engine import DefaultTrainer

from benchmarks.commands import in_python
from benchmarks.runs import first_fold
from benchmarks.speed import Commands
from plpi_ext.d2 import PLePITrainer, jobs, recipes
from plpi_ext.d2.weights import load_start


def seconds_per_step(options: Sequence[str], folder: str, stock: bool) -> float:
    cfg = jobs.configure("d2_faster_rcnn_plepi_cpu", folder, options, "none")
    if stock:
        cfg = recipes.settled(cfg)
        cfg.SOLVER.AMP.ENABLED &= torch.cuda.is_available()  # its own AMP needs a GPU
        trainer, pair = DefaultTrainer(cfg), PLePITrainer(cfg).pair
        load_start(pair, cfg.MODEL.WEIGHTS, print)
        trainer.model.load_state_dict(pair.student.state_dict())
    else:
        trainer = PLePITrainer(cfg)
        trainer.resume_or_load()
    trainer.train()
    return statistics.fmean(seconds for seconds, _ in trainer.storage.history("time").values())


def steps(side: int, folder: Path) -> Commands:
    """The heads are untrained, so the teacher offers the evidence as many boxes as it may."""
    fold = first_fold("wildlife")
    options = [*fold.d2_options, "PLEPI.DATA.VAL_ANNOTATIONS=None"]
    options += ["PLEPI.BURN_IN=0", "PLEPI.RAMP=0", "SOLVER.BASE_LR=0.0", "SOLVER.MAX_ITER=13"]
    options += [f"INPUT.MIN_SIZE_TRAIN={[side * 2 // 3] * 2}", f"INPUT.MAX_SIZE_TRAIN={side}"]
    fold.share_cache(folder / "ours")
    return {
        "Detectron2, supervised": in_python(seconds_per_step, options, folder / "stock", True),
        "PLePI, warm cache": in_python(seconds_per_step, options, folder / "ours", False),
    }
