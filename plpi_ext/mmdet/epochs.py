"""Turning a schedule in epochs into one in steps."""

import math
import os
from typing import Any

from mmdet.registry import DATASETS
from mmengine.config import Config

# The teacher is the average that the first two keep. The last waits for an epoch that never ends.
REPLACED_HOOKS = ("EMAHook", "MeanTeacherHook", "PipelineSwitchHook")


def _steps_in_an_epoch(cfg: Config) -> int:
    """A pass over the labelled and the unlabelled images, as if all had labels."""
    loader = cfg.train_dataloader
    parts = loader.dataset.get("datasets", [loader.dataset])
    bare = dict(lazy_init=True, pipeline=[], _scope_=cfg.get("default_scope", "mmdet"))
    images = sum(len(DATASETS.build({**part, **bare}).load_data_list()) for part in parts)
    processes = int(os.environ.get("WORLD_SIZE") or os.environ.get("SLURM_NTASKS") or 1)
    batch = loader.batch_size * (1 if cfg.get("launcher", "none") == "none" else processes)
    return math.ceil(images * cfg.get("epoch_repeats", 1) / batch)


def _convert_epochs(cfg: Config) -> None:
    loop: Any = cfg.train_cfg
    epochs = loop.pop("max_epochs")
    # `max_iters` beside the epochs, as from --cfg-options, squeezes the whole schedule into it.
    steps = loop.max_iters / epochs if "max_iters" in loop else _steps_in_an_epoch(cfg)

    def in_steps(count: float) -> int:
        return max(1, round(count * steps))

    loop.update(max_iters=in_steps(epochs), val_interval=in_steps(loop.get("val_interval", 1)))
    loop.val_begin = in_steps(loop.get("val_begin", 1))
    loop.dynamic_intervals = [
        tuple(map(in_steps, x)) for x in loop.get("dynamic_intervals") or ()
    ] or None
    schedulers = cfg.get("param_scheduler") or []
    for scheduler in [schedulers] if isinstance(schedulers, dict) else schedulers:
        if scheduler.get("by_epoch", True):
            scheduler.update(convert_to_iter_based=True, by_epoch=True, epoch_length=in_steps(1))
            scheduler.setdefault("end", epochs)
    saving = cfg.default_hooks.setdefault("checkpoint", dict(type="CheckpointHook", interval=1))
    if saving and saving.get("by_epoch", True):
        cfg.default_hooks.checkpoint.interval = in_steps(saving.get("interval", 1))


def count_in_steps(cfg: Config) -> None:
    """Give `cfg` the loop that resumes at once, whatever loop it has."""
    if "max_epochs" in cfg.train_cfg:
        _convert_epochs(cfg)
    cfg.train_cfg.pop("by_epoch", None)
    cfg.train_cfg.type = "ResumableTrainLoop"
    cfg.merge_from_dict({"log_processor.by_epoch": False})
    if cfg.default_hooks.get("logger"):
        cfg.default_hooks.logger.log_metric_by_epoch = False
    if saving := cfg.default_hooks.get("checkpoint"):
        saving.by_epoch = False
        if not cfg.get("val_cfg"):
            saving.pop("save_best", None)
