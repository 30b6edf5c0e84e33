"""A progress bar in place of mmengine's log, for the commands that run a config themselves."""

import io
import logging
from contextlib import redirect_stdout
from typing import Any

from mmengine.hooks import Hook
from tqdm import tqdm


class ProgressHook(Hook):
    def __init__(self, title: str) -> None:
        self.title = title

    def before_train(self, runner: Any) -> None:
        self.bar = tqdm(desc=self.title, initial=runner.iter, total=runner.max_iters, unit="step")

    def after_train_iter(self, runner: Any, *_: Any, **__: Any) -> None:
        self.bar.update()

    def after_train(self, runner: Any) -> None:
        self.bar.close()


def train_with_bar(runner: Any) -> None:
    """Of the log, which is in the run's folder too, show only the warnings."""
    warnings = logging.StreamHandler()
    warnings.setLevel(logging.WARNING)
    runner.logger.addHandler(warnings)
    with redirect_stdout(io.StringIO()):
        runner.register_hook(ProgressHook("Training"))
        runner.train()
