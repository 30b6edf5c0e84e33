"""mmengine's checkpoint hook, which deletes a checkpoint only once its successor is whole."""

from pathlib import Path
from typing import Any

from mmengine.fileio import LocalBackend
from mmengine.hooks import CheckpointHook
from mmengine.registry import HOOKS


class _LateRemoval(LocalBackend):
    def __init__(self) -> None:
        self.doomed: dict[Path, int] = {}

    def remove(self, filepath: str | Path) -> None:
        self.doomed[Path(filepath)] = Path(filepath).stat().st_ino

    def remove_now(self) -> None:
        while self.doomed:
            path, inode = self.doomed.popitem()
            if path.stat().st_ino == inode:  # or its successor has the same name
                path.unlink()


@HOOKS.register_module()
class CarefulCheckpointHook(CheckpointHook):
    last_ckpt: str | None

    def before_train(self, runner: Any) -> None:
        super().before_train(runner)
        self.file_backend = _LateRemoval()

    def after_train_iter(self, *args: Any, **kwargs: Any) -> None:
        super().after_train_iter(*args, **kwargs)
        self.file_backend.remove_now()

    def after_val_epoch(self, runner: Any, metrics: Any) -> None:
        if not hasattr(self, "file_backend"):  # a validation without training
            return
        if self.save_best and self.last_ckpt is None:  # or a resumed run would not know of the best
            meta = dict(epoch=runner.epoch, iter=runner.iter)
            self._save_checkpoint_with_step(runner, runner.iter, meta)
        super().after_val_epoch(runner, metrics)
        self.file_backend.remove_now()
