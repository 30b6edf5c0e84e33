"""A training step beside that of mmdet's stock SoftTeacher.

All rows have the same detector, weights, batch, resizing and optimiser. SoftTeacher keeps its own
thresholds, augmentations, sampler, hook and runner.
"""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.hooks import Hook
from mmengine.hub import get_config
from mmengine.runner import Runner

from benchmarks.commands import in_python
from benchmarks.runs import first_fold
from benchmarks.speed import Commands
from benchmarks.speed.detection import trained_run
from plpi_ext.core.precision import compute_dtype
from plpi_ext.engine.config_files import load_config
from plpi_ext.io.run_folders import checkpoint_of
from plpi_ext.mmdet import PLePIRunner
from plpi_ext.mmdet.expansion import expand

STOCK = "mmdet::soft_teacher/soft-teacher_faster-rcnn_r50-caffe_fpn_180k_semi-0.1-coco.py"
WARM_UP, TIMED = 2, 24
HALF_SIZE = "train_dataloader.dataset.pipeline.2.scale=[(667,200),(667,600)]"
ALWAYS = ["plepi.burn_in=0", "plepi.ramp=0", "optim_wrapper.optimizer.lr=0.0", "log_level=ERROR"]


class _Stopwatch(Hook):
    """Covers everything in a step: loading, both models, the optimiser and the hooks."""

    def __init__(self) -> None:
        self.ticks: list[float] = []

    def after_train_iter(self, runner: Any, *_: Any, **__: Any) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self.ticks.append(time.perf_counter())


def _as_soft_teacher(ours: Config) -> Config:
    cfg, stock = expand(ours), get_config(STOCK)
    detector = cfg.model.detector
    cfg.model = stock.model
    cfg.model.detector = detector
    cfg.model.data_preprocessor.data_preprocessor = detector.data_preprocessor
    loader = cfg.train_dataloader
    labelled, unlabelled = loader.dataset.datasets
    views = stock.unsup_pipeline[-1]
    resize = labelled.pipeline[2]
    stock.sup_pipeline[2] = views.unsup_teacher[0] = views.unsup_student[0] = resize
    labelled.pipeline, unlabelled.pipeline = stock.sup_pipeline, stock.unsup_pipeline
    loader.sampler = dict(
        type="GroupMultiSourceSampler",
        batch_size=loader.batch_size,
        source_ratio=list(loader.sampler.source_ratio),
    )
    cfg.custom_hooks, cfg.train_cfg.type = stock.custom_hooks, "IterBasedTrainLoop"
    return cfg


def seconds_per_step(config: str, options: Sequence[str], stock: bool = False) -> float:
    cfg, stopwatch = load_config(config, [*options, *ALWAYS]), _Stopwatch()
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = cfg.default_hooks.checkpoint = None
    cfg.train_cfg.max_iters, cfg.param_scheduler = WARM_UP + TIMED, None
    runner = Runner.from_cfg(_as_soft_teacher(cfg)) if stock else PLePIRunner.from_cfg(cfg)
    runner.register_hook(stopwatch)
    runner.train()
    return (stopwatch.ticks[-1] - stopwatch.ticks[-1 - TIMED]) / TIMED


def steps(recipe: str, folder: Path) -> Commands:
    """The full-size detector is untrained, so a low threshold gives the evidence its boxes."""
    if recipe == "cpu":
        options = [*first_fold("wildlife").options, f"load_from={checkpoint_of(trained_run())}"]
    else:
        options = [*first_fold("coco-mini").options, "plepi.labeller.mediocre=0.005"]
        options += [] if torch.cuda.is_available() else [HALF_SIZE]
    (folder / "cache").mkdir()

    def row(config: str, *more: str, stock: bool = False) -> list[str]:
        work = folder / str(len(list(folder.iterdir())))
        work.mkdir()
        (work / "evidence_cache").symlink_to(folder / "cache")
        given = [*options, *more, f"work_dir={work}"]
        return in_python(seconds_per_step, f"{config}_{recipe}", given, stock)

    rows = {
        "mmdet's SoftTeacher": row("pseco", stock=True),
        "PLePI, cold cache": row("pseco_plepi"),
    }
    if recipe == "cpu":
        rows["PLePI, warm cache"] = row("pseco_plepi")
        rows["The same without evidence"] = row("pseco", "plepi.method.take_turns=True")
        rows["PseCo, with both views"] = row("pseco")
    if compute_dtype("auto", torch.device(get_device())) != torch.float32:
        rows["PLePI in float32, warm cache"] = row("pseco_plepi", "precision=fp32")
    return rows
