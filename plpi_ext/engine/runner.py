"""mmengine's runner, made safe to interrupt and able to share out training on CPUs."""

import atexit
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import master_only
from mmengine.model import MMDistributedDataParallel, is_model_wrapper
from mmengine.runner import Runner
from torch import nn

from plpi_ext.core.ranks import join_processes, leave_process_group, wait_for_ranks
from plpi_ext.engine.checkpoint_hook import CarefulCheckpointHook
from plpi_ext.engine.config_files import save_config
from plpi_ext.engine.quiet import is_worth_logging
from plpi_ext.errors import InputError
from plpi_ext.io import checkpoints, run_folders
from plpi_ext.io.atomic import atomic_path, write_json
from plpi_ext.io.checkpoints import Checkpoint
from plpi_ext.io.locks import holding


class GuardedRunner(Runner):
    """Writes checkpoints atomically in a versioned format, and never mixes two runs."""

    _resume: bool
    _load_from: Any
    trained_start = False  # whether the run began with a whole model of its classes

    @classmethod
    def from_cfg(cls, cfg: Config) -> Any:
        # mmengine prints the config three times as it starts, and yapf needs a second for each.
        plain = Config(cfg._cfg_dict, cfg.text, cfg.filename, format_python_code=False)
        return super().from_cfg(plain)

    @property
    def bare_model(self) -> Any:
        return self.model.module if is_model_wrapper(self.model) else self.model

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        if self.launcher == "pytorch" and get_device() == "cpu":
            join_processes()  # mmengine's launcher calls CUDA
        super().setup_env(env_cfg)
        if self.distributed:
            atexit.register(leave_process_group)

    def build_logger(self, *args: Any, **kwargs: Any) -> Any:
        logger = super().build_logger(*args, **kwargs)
        logger.addFilter(is_worth_logging)
        return logger

    def register_hook(self, hook: Any, priority: Any = None) -> None:
        if isinstance(hook, dict) and hook["type"] == "CheckpointHook":
            hook = dict(hook, type=CarefulCheckpointHook.__name__)
        super().register_hook(hook, priority)

    def _init_model_weights(self) -> None:
        try:
            super()._init_model_weights()
        except FileNotFoundError as error:
            raise InputError(f"the backbone weights {error}") from error

    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: nn.Module) -> Any:
        if self.distributed and get_device() == "cpu" and model_wrapper_cfg is None:
            unused = self.cfg.get("find_unused_parameters", False)
            return MMDistributedDataParallel(
                module=model, broadcast_buffers=False, find_unused_parameters=unused
            )
        return super().wrap_model(model_wrapper_cfg, model)

    def train(self) -> nn.Module:
        with holding(self.work_dir):
            latest = run_folders.latest_checkpoint(self.work_dir)
            if self._resume and not self._load_from:
                self._resume, self._load_from = bool(latest), latest and str(latest)
            run_folders.refuse_other_run(self.work_dir, self._load_from if self._resume else None)
            model: nn.Module = super().train()
            wait_for_ranks()  # for the first one's checkpoint and report
        return model

    def dump_config(self) -> None:
        """Wait for training, so that a test or a refused run cannot replace a run's config."""

    @master_only
    def _save_config(self) -> None:
        name = Path(self.cfg.filename or "config.py").with_suffix(".py").name
        path = Path(self.work_dir, name)
        is_source = self.cfg.filename and path.exists() and path.samefile(self.cfg.filename)
        # A resumed run's config names a checkpoint that is later rotated away.
        if not (is_source or (self._resume and path.exists())):
            save_config(self.cfg, path)

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        super().call_hook(fn_name, **kwargs)
        if fn_name == "before_train":
            self._save_config()
        elif fn_name == "after_val_epoch" and self.rank == 0:
            metrics = checkpoints.plain({"step": self.iter, **kwargs["metrics"]})
            write_json(Path(self.work_dir, "metrics.json"), metrics)
        elif fn_name == "before_save_checkpoint":  # after the hooks, which may add to it
            kwargs["checkpoint"]["meta"]["run"] = self.run_identity()
            checkpoints.make_portable(kwargs["checkpoint"])

    def run_identity(self) -> dict[str, Any]:
        """What a resumed run must share with its checkpoint."""
        return {"total batch": self.world_size * self.train_dataloader.batch_size}

    @master_only
    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
        with atomic_path(Path(out_dir, filename)) as partial:
            super().save_checkpoint(out_dir, partial.name, *args, **kwargs)

    def load_checkpoint(self, filename: str, *_: Any, **__: Any) -> Checkpoint:
        """Load plain or paired weights. Only a new training run may leave some of them out."""
        checkpoint = checkpoints.read_checkpoint(filename)
        if self._resume:
            self._check_resumable(filename, checkpoint)
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        training = self.optim_wrapper is not None and not isinstance(self.optim_wrapper, dict)
        model, weights = self.bare_model, checkpoint["state_dict"]
        if training:
            excuse = None if self._resume else self.logger.warning
        else:  # only the teacher is scored, so only it must be whole
            checkpoints.load_weights(getattr(model, "teacher", model), weights, filename)
            excuse = self.logger.debug
        whole = checkpoints.load_weights(model, weights, filename, excuse)
        if self._resume:
            self.trained_start = checkpoint["meta"].get("trained_start", False)
        elif training:
            classes = self.train_dataloader.dataset.metainfo["classes"]
            self.trained_start = whole and checkpoints.knows_classes(checkpoint, classes)
        self._has_loaded = True
        self.logger.info(f"Loaded {filename}")
        return checkpoint

    def _check_resumable(self, filename: str, checkpoint: Checkpoint) -> None:
        run_folders.check_resumable(checkpoint, filename, self.run_identity())
        # mmengine deletes the earlier best checkpoint, which may belong to another folder.
        info = checkpoint["message_hub"]["runtime_info"]
        if "best_ckpt" in info:
            best = Path(self.work_dir, Path(info["best_ckpt"]).name)
            info["best_ckpt"] = str(best)
            if not best.exists():
                del info["best_ckpt"], info["best_score"]
                checkpoint["message_hub"]["resumed_keys"] = dict.fromkeys(info, True)
