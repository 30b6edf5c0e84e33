"""What `plpi train` does, whichever adapter a config names. The arguments are its flags."""

from collections.abc import Sequence
from pathlib import Path

from mmengine.config import Config
from mmengine.registry import RUNNERS

from plpi_ext.engine.config_files import load_config
from plpi_ext.engine.mmcv_ops import install_if_missing
from plpi_ext.engine.runner import GuardedRunner
from plpi_ext.errors import InputError
from plpi_ext.io.run_folders import latest_checkpoint


def adapter_of(config: str, options: Sequence[str]) -> str:
    """The package whose jobs run this config."""
    install_if_missing()  # a config may import its framework
    return "mmseg" if load_config(config, options).get("runner_type") == "PURunner" else "mmdet"


def configure(config: str, work_dir: str | None, options: Sequence[str], launcher: str) -> Config:
    cfg = load_config(config, options)
    if not issubclass(RUNNERS.get(cfg.get("runner_type", "Runner")) or object, GuardedRunner):
        raise InputError(f"config {config} does not set runner_type = 'PLePIRunner' or 'PURunner'")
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
) -> GuardedRunner:
    """Train, and return the finished runner."""
    cfg = configure(config, work_dir, cfg_options, launcher)
    start = latest_checkpoint(cfg.work_dir) if resume == "auto" else resume
    if start:
        cfg.resume, cfg.load_from = True, str(start)
    if amp:
        cfg.precision = "auto"
    if auto_scale_lr:
        cfg.merge_from_dict({"auto_scale_lr.enable": True})
    runner: GuardedRunner = RUNNERS.get(cfg.runner_type).from_cfg(cfg)
    runner.train()
    return runner


def for_testing(cfg: Config, checkpoint: str) -> Config:
    """Drop all that only training needs, so that none of it is loaded."""
    cfg.load_from, cfg.resume = checkpoint, False
    if cfg.runner_type != "PLePIRunner":  # which may read the classes from it first
        cfg.train_dataloader = None
    cfg.train_cfg = cfg.optim_wrapper = cfg.param_scheduler = None
    cfg.val_dataloader = cfg.val_cfg = cfg.val_evaluator = None
    return cfg
