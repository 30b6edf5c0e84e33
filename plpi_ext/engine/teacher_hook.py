"""The hook that drives a teacher-student model."""

from typing import Any

from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from plpi_ext.errors import InputError
from plpi_ext.io.checkpoints import Checkpoint
from plpi_ext.report.pictures import draw_pseudo_labels
from plpi_ext.teaching.driver import TeacherDriver


@HOOKS.register_module()
class PLePITeacherHook(Hook):
    """Runs a `TeacherDriver`, which takes the first four arguments, and logs what it counts.

    Args:
        picture_interval: Steps between pictures for the visualisation back ends; 0 for none.
    """

    def __init__(
        self,
        burn_in: int | None = None,
        ramp: int | None = None,
        ema_decay: float | None = None,
        window: int = 50,
        picture_interval: int = 500,
    ) -> None:
        if picture_interval < 0:
            raise InputError(f"picture_interval must not be negative, but is {picture_interval}")
        self.driver = TeacherDriver(burn_in, ramp, ema_decay, window)
        self.picture_interval = picture_interval

    def before_train(self, runner: Any) -> None:
        self._class_names = runner.train_dataloader.dataset.metainfo["classes"]
        runner.bare_model.prepare_evidence(self._class_names)
        self.driver.trained_start = runner.trained_start
        self.driver.start(runner.bare_model, runner.max_iters, runner.logger.warning)

    def before_save_checkpoint(self, runner: Any, checkpoint: Checkpoint) -> None:
        checkpoint["meta"]["trained_start"] = self.driver.trained_start

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        self.driver.before_step(runner.iter)

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        for name, value in self.driver.after_step(runner.optim_wrapper.skipped_in_a_row).items():
            runner.message_hub.update_scalar(f"train/{name}", value)
        if self.every_n_train_iters(runner, self.picture_interval):
            for shown in self.driver.model.last_labelled[:1]:
                picture = draw_pseudo_labels(shown.image, shown.pseudo, self._class_names)
                runner.visualizer.add_image("pseudo_labels", picture, runner.iter + 1)
