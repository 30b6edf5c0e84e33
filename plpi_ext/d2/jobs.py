"""What `plpi train` and `plpi test` do with a Detectron2 config. The arguments are their flags."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.utils import comm
from detectron2.utils.env import seed_all_rng
from detectron2.utils.logger import setup_logger

from plpi_ext.core.ranks import join_processes
from plpi_ext.d2.config_files import load_config
from plpi_ext.d2.fast_layers import use_precision
from plpi_ext.d2.trainer import PLePITrainer
from plpi_ext.errors import InputError
from plpi_ext.io.checkpoints import load_weights, read_checkpoint

DEFAULT_FOLDER = "./output"


def _join_processes(launcher: str) -> None:
    if launcher not in ("none", "pytorch"):
        raise InputError(f"Detectron2 has no launcher {launcher}; start torchrun in each task")
    if launcher == "pytorch":
        join_processes()


def configure(
    config: str, work_dir: str | None, options: Sequence[str], launcher: str, amp: bool = False
) -> Any:
    cfg = load_config(config, options)
    _join_processes(launcher)
    is_yaml = isinstance(cfg, CfgNode)
    node, key = (cfg, "OUTPUT_DIR") if is_yaml else (cfg.setdefault("train", {}), "output_dir")
    own = node.get(key, DEFAULT_FOLDER)
    node[key] = work_dir or (f"work_dirs/{Path(config).stem}" if own == DEFAULT_FOLDER else own)
    if amp:
        (cfg.SOLVER.AMP if is_yaml else cfg.train.amp)["ENABLED" if is_yaml else "enabled"] = True
    setup_logger(node[key], comm.get_rank())
    seed = node.get("SEED" if is_yaml else "seed", -1)
    seed_all_rng(max(seed, 0) + comm.get_rank())
    return cfg


def train(
    config: str,
    work_dir: str | None = None,
    cfg_options: Sequence[str] = (),
    launcher: str = "none",
    resume: str | None = None,
    amp: bool = False,
    auto_scale_lr: bool = False,
) -> PLePITrainer:
    """Train, and return the finished trainer."""
    if auto_scale_lr:
        raise InputError("Detectron2 scales its rate by SOLVER.REFERENCE_WORLD_SIZE; set that")
    trainer = PLePITrainer(configure(config, work_dir, cfg_options, launcher, amp))
    trainer.resume_or_load(resume == "auto" or resume or False)
    trainer.train()
    return trainer


def test(
    config: str,
    checkpoint: str,
    work_dir: str | None = None,
    cfg_options: Sequence[str] = (),
    launcher: str = "none",
    out: str | None = None,
    show_dir: str | None = None,
) -> Any:
    """Score a checkpoint's teacher. The evidence is not loaded."""
    if out or show_dir:
        raise InputError("Detectron2 writes its results to the work folder's inference/")
    _, recipe = PLePITrainer.recipe_of(configure(config, work_dir, cfg_options, launcher))
    if not recipe.tests:
        raise InputError(f"{config} has no test set to score against")
    detector = recipe.detector()
    load_weights(detector, read_checkpoint(checkpoint)["state_dict"], checkpoint)
    use_precision(detector, recipe.amp)
    return recipe.evaluate(detector)
