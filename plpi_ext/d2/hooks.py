"""The hook that drives the teacher."""

import logging

from detectron2.engine import HookBase

from plpi_ext.d2.settings import PLePISettings
from plpi_ext.teaching.driver import TeacherDriver

LOG = logging.getLogger("detectron2.plepi")


class PLePITeacherHook(HookBase):
    """Prepares the evidence, runs a `TeacherDriver`, and logs what that counts."""

    PERIOD = 100

    def __init__(self, settings: PLePISettings) -> None:
        self.driver = TeacherDriver(settings.burn_in, settings.ramp, settings.ema_decay)

    def before_train(self) -> None:
        self.trainer.prepare_labelling()
        self.driver.start(self.trainer.pair, self.trainer.max_iter, LOG.warning)

    def before_step(self) -> None:
        self.driver.before_step(self.trainer.iter)

    def after_step(self) -> None:
        scalars = self.driver.after_step(bool(self.trainer.skipped_in_a_row))
        self.trainer.storage.put_scalars(**scalars, smoothing_hint=False)
        if (self.trainer.iter + 1) % self.PERIOD == 0:  # Detectron2 prints only the losses
            LOG.info("  ".join(f"{name}: {value:.3f}" for name, value in scalars.items()))
