"""The runner that detection configs name in `runner_type`."""

from typing import Any

import torch
from mmdet.models.roi_heads import BaseRoIExtractor
from mmengine.config import Config
from mmengine.registry import RUNNERS
from torch import nn

from plpi_ext.core.precision import autocast_forward
from plpi_ext.engine import GuardedRunner
from plpi_ext.engine.optimiser import guard_optimiser, layer_dtype
from plpi_ext.io.coco import forget_parsed_files
from plpi_ext.mmdet.expansion import expand


def _row_major(_: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """mmcv's compiled RoIAlign misreads channels-last features, in silence."""
    return ([level.contiguous() for level in inputs[0]], *inputs[1:])


def use_precision(model: Any, dtype: torch.dtype) -> None:
    """Run the layers in `dtype`. Anchors, boxes, RoI pooling and losses stay in float32."""
    paired = hasattr(model, "teacher")
    for detector in (model.teacher, model.student) if paired else (model,):
        detector.backbone.to(memory_format=torch.channels_last)
        for module in detector.modules():
            if isinstance(module, BaseRoIExtractor):
                module.register_forward_pre_hook(_row_major)
        autocast_forward(detector.backbone, dtype, float32_output=not detector.with_neck)
        for part in (
            getattr(detector, "neck", None),
            detector.rpn_head,
            detector.roi_head.bbox_head,
        ):
            if part is not None:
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

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        if fn_name == "before_run":  # the data sets are built
            forget_parsed_files()
        elif fn_name == "before_train":
            kinds = zip(self._training_sets(), ("labelled", "unlabelled"), strict=False)
            self.logger.info("Images: " + ", ".join(f"{len(part)} {kind}" for part, kind in kinds))
        super().call_hook(fn_name, **kwargs)
