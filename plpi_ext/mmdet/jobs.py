"""What `plpi train` and `plpi test` do. The arguments are their flags."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from mmdet.registry import RUNNERS
from mmengine.config import Config
from mmengine.dist import is_main_process

from plpi_ext.engine.checkpoints import latest_checkpoint
from plpi_ext.engine.config_files import load_config
from plpi_ext.errors import InputError
from plpi_ext.io.atomic import atomic_path
from plpi_ext.mmdet.runner import PLePIRunner, QuietRunner


def _configure(config: str, work_dir: str | None, options: Sequence[str], launcher: str) -> Config:
    cfg = load_config(config, options)
    if not issubclass(RUNNERS.get(cfg.get("runner_type", "Runner")) or object, QuietRunner):
        raise InputError(f"config {config} does not set runner_type = 'PLePIRunner'")
    cfg.launcher = launcher
    cfg.work_dir = work_dir or cfg.get("work_dir") or f"work_dirs/{Path(config).stem}"
    return cfg


def train(
    config: str,
    work_dir: str | None = None,
    cfg_options: Sequence[str] = (),
    launcher: str = "none",
    resume: str | None = None,
    amp: bool = False,
    auto_scale_lr: bool = False,
) -> QuietRunner:
    """Train, and return the finished runner."""
    cfg = _configure(config, work_dir, cfg_options, launcher)
    start = latest_checkpoint(cfg.work_dir) if resume == "auto" else resume
    if start:
        cfg.resume, cfg.load_from = True, str(start)
    if amp:
        cfg.precision = "auto"
    if auto_scale_lr:
        cfg.merge_from_dict({"auto_scale_lr.enable": True})
    runner: QuietRunner = RUNNERS.get(cfg.runner_type).from_cfg(cfg)
    runner.train()
    return runner


def test(
    config: str,
    checkpoint: str,
    work_dir: str | None = None,
    cfg_options: Sequence[str] = (),
    launcher: str = "none",
    out: str | None = None,
    show_dir: str | None = None,
) -> dict[str, float]:
    """Score a checkpoint. Neither the training data nor the evidence is loaded."""
    if out and not out.endswith(".json"):
        raise InputError(f"--out {out}: results are written as COCO JSON, so name a .json file")
    cfg = _configure(config, work_dir, cfg_options, launcher)
    if "sequencing" in cfg:
        raise InputError(f"{config} has no labels to score against; use plpi iss decode --model")
    cfg.load_from, cfg.resume = checkpoint, False
    cfg.train_dataloader = cfg.train_cfg = cfg.optim_wrapper = cfg.param_scheduler = None
    cfg.val_dataloader = cfg.val_cfg = cfg.val_evaluator = None
    if show_dir:
        drawing = dict(
            type="DetVisualizationHook", draw=True, test_out_dir=str(Path(show_dir).resolve())
        )
        cfg.default_hooks.visualization = drawing
    with TemporaryDirectory() as folder:
        cfg.test_evaluator.outfile_prefix = f"{folder}/results"
        scores: dict[str, float] = PLePIRunner.from_cfg(cfg).test()
        if out and is_main_process():
            results = Path(folder, "results.bbox.json")
            with atomic_path(out) as partial:
                partial.write_bytes(results.read_bytes() if results.exists() else b"[]")
    return scores
