"""Time a training step of the CPU recipe beside mmdet's stock SoftTeacher.

All rows have the same detector, trained weights, batch size, resizing and optimiser. SoftTeacher
keeps its own thresholds, augmentations, sampler, hook and runner. Run `benchmarks.accuracy` first.
"""

import time
from tempfile import TemporaryDirectory
from typing import Any

from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.hub import get_config
from mmengine.runner import Runner

from benchmarks.runs import Fold, fold_parser, folds_of, print_table, saved_result
from plpi_ext.engine.config_files import load_config
from plpi_ext.mmdet import PLePIRunner
from plpi_ext.mmdet.expansion import expand

WARM_UP, TIMED = 4, 25
STOCK = "mmdet::soft_teacher/soft-teacher_faster-rcnn_r50-caffe_fpn_180k_semi-0.1-coco.py"
STOCK_ROW = "SoftTeacher (stock)"
ROWS = {
    "PseCo": "pseco_cpu",
    "PseCo + PLePI, cold cache": "pseco_plepi_cpu",
    "PseCo + PLePI, warm cache": "pseco_plepi_cpu",
}


class _Stopwatch(Hook):
    """Covers everything in a step: loading, both models, the optimiser and the hooks."""

    def __init__(self) -> None:
        self.ticks: list[float] = []

    def after_train_iter(self, runner: Any, *_: Any, **__: Any) -> None:
        self.ticks.append(time.perf_counter())


def _ours(fold: Fold, config: str, precision: str, steps: int) -> Config:
    cfg = load_config(config, [*fold.options, "plepi.burn_in=0", "plepi.ramp=0"])
    cfg.update(precision=precision, log_level="ERROR", work_dir=str(fold.folder / "timing"))
    cfg.load_from = str(fold.checkpoint("pseco_plepi"))
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = cfg.default_hooks.checkpoint = None
    cfg.train_cfg.max_iters = steps
    cfg.optim_wrapper.optimizer.lr = 0.0  # the same work, and every row keeps the same weights
    cfg.param_scheduler = None
    return cfg


def _soft_teacher(fold: Fold, steps: int) -> Config:
    cfg, stock = expand(_ours(fold, "pseco_cpu", "fp32", steps)), get_config(STOCK)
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


def _seconds_per_step(runner: Runner) -> float:
    stopwatch = _Stopwatch()
    runner.register_hook(stopwatch)
    runner.train()
    return (stopwatch.ticks[-1] - stopwatch.ticks[-1 - TIMED]) / TIMED


def measure(fold: Fold) -> dict[str, float]:
    """Every row sees the same images, so the cold row leaves their embeddings for the next."""
    steps = WARM_UP + TIMED
    seconds = {STOCK_ROW: _seconds_per_step(Runner.from_cfg(_soft_teacher(fold, steps)))}
    with TemporaryDirectory() as folder:
        for row, config in ROWS.items():
            cfg = _ours(fold, config, "auto", steps)
            cfg.work_dir = folder
            seconds[row] = _seconds_per_step(PLePIRunner.from_cfg(cfg))
    return seconds


def main() -> None:
    (fold,) = folds_of(fold_parser(__doc__).parse_args())
    seconds = saved_result(fold.folder / "step_time.json", lambda: measure(fold))
    rows = [[row, f"{s:.3f}", f"{seconds[STOCK_ROW] / s:.2f}x"] for row, s in seconds.items()]
    print_table(["Method", "Seconds a step", "Speed against SoftTeacher"], rows)


if __name__ == "__main__":
    main()
