"""The hook that drives a teacher-student model."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from torch import Tensor, nn

from plpi_ext.core import ema
from plpi_ext.core.pseudo_labels import PseudoLabels
from plpi_ext.core.schedule import unlabelled_ramp
from plpi_ext.core.statistics import Truth, summarise, tally
from plpi_ext.errors import InputError
from plpi_ext.report.pictures import draw_pseudo_labels

SILENT_STEPS = 200


@dataclass(frozen=True)
class LabelledImage:
    """An unlabelled image (3, H, W), its pseudo-labels, and its hidden truth if there is any."""

    image: Tensor
    pseudo: PseudoLabels
    truth: Truth | None


class TeacherStudent(Protocol):
    """What the hook needs of a model."""

    teacher: nn.Module
    student: nn.Module
    teacher_updates: Tensor  # a buffer, so that a loaded teacher is not averaged away
    unlabelled_ramp: float
    last_labelled: Sequence[LabelledImage]

    def prepare_evidence(self, class_names: Sequence[str]) -> None: ...


@HOOKS.register_module()
class PLePITeacherHook(Hook):
    """Updates the EMA teacher, runs burn-in and ramp, and logs what the pseudo-labeller does.

    Args:
        burn_in: Steps on labelled images alone.
        ramp: Steps after those, over which the unlabelled loss rises to its full weight.
        ema_decay: The limit of the teacher's decay.
        window: The logged statistics cover this many steps.
        picture_interval: Steps between pictures for the visualisation back ends; 0 for none.
    """

    def __init__(
        self,
        burn_in: int = 5000,
        ramp: int = 2000,
        ema_decay: float = 0.999,
        window: int = 50,
        picture_interval: int = 500,
    ) -> None:
        if min(burn_in, ramp, picture_interval) < 0 or window < 1 or not 0 <= ema_decay < 1:
            raise InputError(
                "the teacher needs burn_in, ramp and picture_interval >= 0, window >= 1 and "
                f"0 <= ema_decay < 1, but {burn_in=}, {ramp=}, {picture_interval=}, {window=} "
                f"and {ema_decay=}"
            )
        self.burn_in, self.ramp, self.ema_decay = burn_in, ramp, ema_decay
        self.picture_interval = picture_interval
        self._recent: deque[Counter[str]] = deque(maxlen=window)
        self._silent_steps = 0

    def before_train(self, runner: Any) -> None:
        self.model: TeacherStudent = runner.bare_model
        self._updates = int(self.model.teacher_updates)
        self._class_names = runner.train_dataloader.dataset.metainfo["classes"]
        self.model.prepare_evidence(self._class_names)
        if self.burn_in >= runner.max_iters:
            runner.logger.warning(
                f"burn_in={self.burn_in} covers all {runner.max_iters} steps, "
                "so no unlabelled image will be used"
            )

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        decay = ema.ramped_decay(self._updates, self.ema_decay)
        ema.update_teacher(self.model.teacher, self.model.student, decay)
        self._updates += 1
        self.model.teacher_updates.fill_(self._updates)
        self.model.unlabelled_ramp = unlabelled_ramp(runner.iter, self.burn_in, self.ramp)
        runner.message_hub.update_scalar("train/ramp", self.model.unlabelled_ramp)

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if runner.optim_wrapper.skipped_in_a_row:
            ema.restore_broken_buffers(self.model.student, self.model.teacher)
        if not self.model.last_labelled:
            return
        counts = sum((tally(i.pseudo, i.truth) for i in self.model.last_labelled), Counter[str]())
        self._recent.append(counts)
        for name, value in summarise(sum(self._recent, Counter[str]())).items():
            runner.message_hub.update_scalar(f"train/pseudo/{name}", value)
        self._silent_steps = 0 if counts["accepted"] else self._silent_steps + 1
        if self._silent_steps and self._silent_steps % SILENT_STEPS == 0:
            runner.logger.warning(
                f"No pseudo-box for {self._silent_steps} steps: the student is learning that "
                "unlabelled images are empty. Lengthen plepi.burn_in or lower "
                "plepi.labeller.confident"
            )
        if self.every_n_train_iters(runner, self.picture_interval):
            shown = self.model.last_labelled[0]
            picture = draw_pseudo_labels(shown.image, shown.pseudo, self._class_names)
            runner.visualizer.add_image("pseudo_labels", picture, runner.iter + 1)
