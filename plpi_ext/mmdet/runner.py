"""The runner that detection configs name in `runner_type`."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import RUNNERS
from torch import nn

from plpi_ext.engine import GuardedRunner
from plpi_ext.engine.optimiser import guard_optimiser, layer_dtype
from plpi_ext.errors import InputError
from plpi_ext.io.checkpoints import load_weights, read_checkpoint
from plpi_ext.io.coco import forget_parsed_files
from plpi_ext.io.images import check_each, read_bgr
from plpi_ext.io.run_folders import names_digest
from plpi_ext.mmdet.datasets import CocoBoxDataset, stored_infos
from plpi_ext.mmdet.expansion import expand
from plpi_ext.mmdet.fast_layers import use_precision
from plpi_ext.mmdet.inspection import material_of
from plpi_ext.mmdet.sampler import parts_of, with_even_batches
from plpi_ext.mmdet.views import LoadImage
from plpi_ext.report.detection import read_history, write_report
from plpi_ext.report.review import Review
from plpi_ext.teaching.box_teacher import BoxTeacher


@RUNNERS.register_module()
class PLePIRunner(GuardedRunner):
    """Expands a config's `data`, `fold` and `plepi` blocks, and applies its `precision`."""

    @classmethod
    def from_cfg(cls, cfg: Config) -> "PLePIRunner":
        runner: PLePIRunner = super().from_cfg(guard_optimiser(expand(cfg)))
        return runner

    @classmethod
    def for_labelling(cls, cfg: Config, checkpoint: str | Path, run: Path) -> "PLePIRunner":
        """A runner that is ready to label, with the evidence cache of the folder `run`."""
        runner = cls.from_cfg(cfg)
        if not isinstance(runner.bare_model, BoxTeacher):
            raise InputError(f"{checkpoint} was trained without unlabelled images")
        load_weights(runner.bare_model, read_checkpoint(checkpoint)["state_dict"], checkpoint)
        runner.bare_model.eval()
        runner.prepare_labelling(run)
        return runner

    def build_model(self, model: Any) -> nn.Module:
        built: nn.Module = super().build_model(model)
        use_precision(built, layer_dtype(self.cfg))
        return built

    def build_dataloader(self, *args: Any, **kwargs: Any) -> Any:
        return with_even_batches(super().build_dataloader(*args, **kwargs))

    def _training_sets(self) -> list[Any]:
        return parts_of(self.train_dataloader.dataset)

    @cached_property
    def _labelled_paths(self) -> list[str]:
        return [info["img_path"] for info in stored_infos(self._training_sets()[0])]

    def _check_labelled_images(self) -> None:
        """`CocoBoxDataset` has checked its own, and a project's loader may read other files."""
        labelled = self._training_sets()[0]
        loads = any(isinstance(step, LoadImage) for step in labelled.pipeline.transforms)
        if loads and not isinstance(labelled, CocoBoxDataset):
            check_each(read_bgr, self._labelled_paths)

    def run_identity(self) -> dict[str, Any]:
        labelled = self._training_sets()[0]
        return super().run_identity() | {
            "list of classes": list(labelled.metainfo["classes"]),
            "fold": dict(getattr(labelled, "fold", None) or {}),
            "set of labelled images": names_digest(map(os.path.basename, self._labelled_paths)),
        }

    def prepare_labelling(self, run: Path) -> None:
        if isinstance(model := self.bare_model, BoxTeacher):
            device = model.teacher_updates.device
            model.labelling.prepare(material_of(self, run), device, self.logger.info)

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        if fn_name == "before_run":  # the data sets are built
            forget_parsed_files()
        elif fn_name == "before_train":
            kinds = zip(self._training_sets(), ("labelled", "unlabelled"), strict=False)
            self.logger.info("Images: " + ", ".join(f"{len(part)} {kind}" for part, kind in kinds))
            self._check_labelled_images()
            self.prepare_labelling(Path(self.work_dir))
        super().call_hook(fn_name, **kwargs)
        if fn_name == "after_train" and self.rank == 0:
            self._write_report()

    def _write_report(self) -> None:
        model = self.bare_model
        review = model.review if isinstance(model, BoxTeacher) else Review()
        note = model.labelling.describe() if isinstance(model, BoxTeacher) else ""
        logs = sorted(Path(self.work_dir).glob("*/vis_data/scalars.json"))
        classes = self._training_sets()[0].metainfo["classes"]
        write_report(Path(self.work_dir), read_history(logs, "step"), review, classes, note)
