"""A progress bar in place of mmengine's log, for the commands that run a config themselves."""

import io
import logging
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.hooks import Hook
from tqdm import tqdm

from plpi_ext.core.ranks import launcher, rank
from plpi_ext.io.run_folders import latest_checkpoint


class ProgressHook(Hook):
    def __init__(self, title: str) -> None:
        self.title, self.bar = title, tqdm(disable=True)

    def before_train(self, runner: Any) -> None:
        steps = dict(initial=runner.iter, total=runner.max_iters, unit="step")
        self.bar = tqdm(desc=self.title, disable=rank() > 0, **steps)

    def after_train_iter(self, runner: Any, *_: Any, **__: Any) -> None:
        self.bar.update()

    def after_train(self, runner: Any) -> None:
        self.close()

    def close(self) -> None:
        """Before an error is printed, too."""
        self.bar.close()


def runner_in(kind: Any, cfg: Config, out: Path, *more: Any) -> Any:
    """A runner of that `kind`, which goes on from the last checkpoint in `out` if there is one."""
    cfg.update(work_dir=str(out), launcher=launcher())
    if start := latest_checkpoint(out):
        cfg.resume, cfg.load_from = True, str(start)
    with redirect_stdout(io.StringIO()):  # the log is in the folder too
        return kind.from_cfg(Config(cfg.to_dict()), *more)  # nameless, so saved as config.py


def train_with_bar(runner: Any) -> None:
    """Of the log, which is in the run's folder too, show only the warnings."""
    warnings = logging.StreamHandler()
    warnings.setLevel(logging.WARNING)
    runner.logger.addHandler(warnings)
    with redirect_stdout(io.StringIO()), closing(ProgressHook("Training")) as progress:
        runner.register_hook(progress)
        runner.train()
