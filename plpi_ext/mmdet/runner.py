"""The runner that detection configs name in `runner_type`."""

from pathlib import Path
from typing import Any

import torch
from mmcv.ops import RoIAlign
from mmdet.models.detectors import DetectionTransformer
from mmdet.models.roi_heads import BaseRoIExtractor
from mmengine.config import Config
from mmengine.registry import RUNNERS
from torch import nn

from plpi_ext.core.precision import autocast_forward
from plpi_ext.engine import GuardedRunner
from plpi_ext.engine.optimiser import guard_optimiser, layer_dtype
from plpi_ext.errors import InputError
from plpi_ext.io.checkpoints import load_weights, read_checkpoint
from plpi_ext.io.coco import forget_parsed_files
from plpi_ext.mmdet.expansion import expand
from plpi_ext.mmdet.inspection import material_of
from plpi_ext.report.detection import read_history, write_report
from plpi_ext.report.review import Review
from plpi_ext.teaching.box_teacher import BoxTeacher


def _row_major(_: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """mmcv's compiled RoIAlign misreads channels-last features, in silence."""
    return ([level.contiguous() for level in inputs[0]], *inputs[1:])


def _layered_parts(detector: Any) -> list[nn.Module]:
    """What follows the backbone, bar transformers and masks, whose ops need float32."""
    rpn, roi_head = getattr(detector, "rpn_head", None), getattr(detector, "roi_head", None)
    head = getattr(roi_head or detector, "bbox_head", None)
    heads = [] if isinstance(detector, DetectionTransformer) else [rpn, head]
    parts = [getattr(detector, "neck", None), *heads]
    return [
        p for part in parts if part for p in (part if isinstance(part, nn.ModuleList) else [part])
    ]


def use_precision(model: Any, dtype: torch.dtype) -> None:
    """Run the layers in `dtype`. Anchors, boxes, RoI pooling and losses stay in float32."""
    paired = hasattr(model, "teacher")
    for detector in (model.teacher, model.student) if paired else (model,):
        compiled = {
            type(m) for m in detector.modules() if type(m).__module__.startswith("mmcv.ops")
        }
        if compiled <= {RoIAlign}:  # the others may misread channels-last too
            detector.backbone.to(memory_format=torch.channels_last)
        for module in detector.modules():
            if isinstance(module, BaseRoIExtractor):
                module.register_forward_pre_hook(_row_major)
        autocast_forward(detector.backbone, dtype, float32_output=not detector.with_neck)
        for part in _layered_parts(detector):
            autocast_forward(part, dtype)
    if getattr(model, "finer_level", None):
        autocast_forward(model.finer_level, dtype)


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

    def _training_sets(self) -> list[Any]:
        dataset = self.train_dataloader.dataset
        return getattr(dataset, "datasets", [dataset])

    def run_identity(self) -> dict[str, Any]:
        labelled = self._training_sets()[0]
        return super().run_identity() | {
            "list of classes": list(labelled.metainfo["classes"]),
            "fold": dict(getattr(labelled, "fold", None) or {}),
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
