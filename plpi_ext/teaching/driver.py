"""The EMA teacher's course through a run. Each framework's hook calls it."""

from collections import Counter, deque
from collections.abc import Callable

from plpi_ext.core import ema
from plpi_ext.core.ranks import take_first_ranks_buffers
from plpi_ext.core.schedule import unlabelled_ramp
from plpi_ext.core.statistics import summarise, tally
from plpi_ext.errors import InputError
from plpi_ext.teaching.hook_driven import HookDriven

SILENT_STEPS = 200
LONGEST_BURN_IN = 5000


class TeacherDriver:
    """Updates the teacher, runs burn-in and ramp, and counts what the pseudo-labeller does.

    Args:
        burn_in: Steps on labelled images alone. By default a quarter of the run, at most 5,000,
            and none after a trained start.
        ramp: Steps after those, over which the unlabelled loss rises to its full weight.
        ema_decay: The limit of the teacher's decay. By default 0.99 to 0.999, rising with steps.
        window: The statistics cover this many steps.
    """

    def __init__(
        self,
        burn_in: int | None = None,
        ramp: int | None = None,
        ema_decay: float | None = None,
        window: int = 50,
    ) -> None:
        if min(burn_in or 0, ramp or 0) < 0 or window < 1 or not 0 <= (ema_decay or 0) < 1:
            raise InputError(
                "the teacher needs burn_in and ramp >= 0, window >= 1 and 0 <= ema_decay < 1, "
                f"but {burn_in=}, {ramp=}, {window=} and {ema_decay=}"
            )
        self._given = burn_in, ramp, ema_decay
        self._recent: deque[Counter[str]] = deque(maxlen=window)
        self._silent_steps = 0
        self.trained_start = False  # kept in checkpoints, since the default burn-in depends on it

    def start(self, model: HookDriven, steps: int, warn: Callable[[str], None]) -> None:
        self.model, self._warn = model, warn
        burn_in, ramp, decay = self._given
        usual = 0 if self.trained_start else min(steps // 4, LONGEST_BURN_IN)
        self.burn_in = usual if burn_in is None else burn_in
        self.ramp = min(steps // 20, 2000) if ramp is None else ramp
        self.ema_decay = min(max(1 - 20 / steps, 0.99), 0.999) if decay is None else decay
        self._updates = int(model.teacher_updates)
        if self.trained_start and not self._updates:  # or the first students would replace it
            self._updates = round(1 / (1 - self.ema_decay))
        if self.burn_in >= steps:
            warn(
                f"burn_in={self.burn_in} covers all {steps} steps, "
                "so no unlabelled image will be used"
            )

    def before_step(self, step: int) -> None:
        decay = ema.ramped_decay(self._updates, self.ema_decay)
        take_first_ranks_buffers(self.model.student)
        ema.update_teacher(self.model.teacher, self.model.student, decay)
        self._updates += 1
        self.model.teacher_updates.fill_(self._updates)
        self.model.step = step
        self.model.unlabelled_ramp = unlabelled_ramp(step, self.burn_in, self.ramp)

    def after_step(self, skipped: bool) -> dict[str, float]:
        """Return the scalars to log."""
        scalars = dict(ramp=self.model.unlabelled_ramp)
        if skipped:
            ema.restore_broken_buffers(self.model.student, self.model.teacher)
        if not self.model.last_labelled:
            return scalars
        tallies = (tally(i.pseudo, i.truth, i.unaided) for i in self.model.last_labelled)
        counts = sum(tallies, Counter[str]())
        self._recent.append(counts)
        self._silent_steps = 0 if counts["accepted"] else self._silent_steps + 1
        if self._silent_steps and self._silent_steps % SILENT_STEPS == 0:
            self._warn(
                f"No pseudo-box for {self._silent_steps} steps: the student is learning that "
                "unlabelled images are empty. Lengthen plepi.burn_in, or lower plepi.labeller's "
                "confident or, with evidence, its precision"
            )
        summary = summarise(sum(self._recent, Counter[str]()))
        return scalars | {f"pseudo/{name}": value for name, value in summary.items()}
