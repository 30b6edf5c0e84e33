"""Supervised steps, then rounds of pseudo-labelling and retraining, in one run."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.registry import LOOPS
from mmseg.registry import TASK_UTILS

from plpi_ext.engine.loop import ResumableTrainLoop
from plpi_ext.errors import InputError
from plpi_ext.io.atomic import write_json
from plpi_ext.io.formats import read_record
from plpi_ext.mmseg.cases import Places

FORMAT_VERSION = 1
FOLDER = "pseudo_labels"


@dataclass(frozen=True)
class Stages:
    """The `pu` block.

    Attributes:
        unlabelled: A folder, file or pattern of more images, or a list of those.
        first_stage: The share of the steps that use the labelled images alone.
        rounds: How often, evenly over the other steps, the pseudo-labels are made anew.
        ratio: Pseudo-labelled images that join a batch, for each labelled one.
        generator: Settings of `PUPseudoLabelGenerator`.
    """

    unlabelled: Places | None = None
    first_stage: float = 0.4
    rounds: int = 4
    ratio: float = 0.5
    generator: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 0 <= self.first_stage < 1 or self.rounds < 1 or self.ratio <= 0:
            raise InputError(
                "pu needs 0 <= first_stage < 1, rounds >= 1 and ratio > 0, but they are "
                f"{self.first_stage}, {self.rounds} and {self.ratio}"
            )

    def steps(self, total: int) -> list[int]:
        first = int(self.first_stage * total)
        return sorted({first + n * (total - first) // self.rounds for n in range(self.rounds)})


def rounds_in(run: Path) -> list[Path]:
    """A run's folders of pseudo-labels, oldest first."""
    return sorted((run / FOLDER).glob("iter_*"), key=lambda path: int(path.name[5:]))


@LOOPS.register_module()
class PULoop(ResumableTrainLoop):
    """Saves a checkpoint before each round, so that a resumed run makes the same pseudo-labels."""

    def run(self) -> Any:
        stages: Stages | None = self.runner.stages
        self._rounds = stages.steps(self.max_iters) if stages else []
        self._settings = stages and json.loads(json.dumps(asdict(stages) | dict(at=self._rounds)))
        self._record = Path(self.runner.work_dir, FOLDER, "settings.json")
        self._refuse_other_settings()
        if stages and self.iter < self.max_iters:
            self.generator = TASK_UTILS.build(
                dict(type="PUPseudoLabelGenerator") | dict(stages.generator),
                default_args=dict(model=self.runner.bare_model, batches=self.dataloader.dataset),
            )
            if begun := [step for step in self._rounds if step <= self.iter]:
                self._start_round(begun[-1])
        return super().run()

    def _refuse_other_settings(self) -> None:
        if self._record.exists():
            earlier = read_record(self._record, FORMAT_VERSION)
            if earlier.get("pu") != self._settings:
                raise InputError(
                    f"{self._record.parent} was made with other settings or another number of "
                    "steps; restore them, or choose another folder"
                )

    def _start_round(self, step: int) -> None:
        if is_main_process():
            write_json(self._record, dict(plpi_format=FORMAT_VERSION, pu=self._settings))
        cases = self.generator.generate(self._record.with_name(f"iter_{step}"))
        self.dataloader.dataset.use_pseudo_labels(cases, self.runner.stages.ratio)

    def run_iter(self, data_batch: Any) -> None:
        super().run_iter(data_batch)
        if self.iter in self._rounds:
            name, meta = f"iter_{self.iter}.pth", dict(iter=self.iter, epoch=self.epoch)
            self.runner.save_checkpoint(self.runner.work_dir, name, meta=meta, by_epoch=False)
            self._start_round(self.iter)
            self.restart_batches(self.iter, passed_over=0)
