"""The runner that detection configs name in `runner_type`."""

from typing import Any

import torch
from mmdet.registry import RUNNERS
from mmengine.config import Config
from mmengine.device import get_device
from torch import nn

from plpi_ext.core.precision import autocast_forward, compute_dtype
from plpi_ext.engine import GuardedRunner
from plpi_ext.errors import InputError
from plpi_ext.io.coco import forget_parsed_files
from plpi_ext.mmdet.expansion import expand
from plpi_ext.mmdet.quiet import is_worth_logging


def use_precision(model: Any, dtype: torch.dtype) -> None:
    """Run the layers in `dtype`. Anchors, boxes, RoI pooling and losses stay in float32."""
    paired = hasattr(model, "teacher")
    for detector in (model.teacher, model.student) if paired else (model,):
        detector.backbone.to(memory_format=torch.channels_last)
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
        cfg = expand(cfg)
        if wrapper := cfg.get("optim_wrapper"):
            if wrapper.get("type") == "AmpOptimWrapper":  # what --amp sets in mmdet's own script
                wrapper.pop("loss_scale", None)
                cfg.precision = "auto"
            wrapper.type = "GuardedOptimWrapper"
            wrapper.loss_scaling = cls._dtype(cfg) == torch.float16
        runner: PLePIRunner = super().from_cfg(cfg)
        return runner

    @staticmethod
    def _dtype(cfg: Config) -> torch.dtype:
        return compute_dtype(cfg.get("precision", "fp32"), torch.device(get_device()))

    def build_logger(self, *args: Any, **kwargs: Any) -> Any:
        logger = super().build_logger(*args, **kwargs)
        logger.addFilter(is_worth_logging)
        return logger

    def build_model(self, model: Any) -> nn.Module:
        built: nn.Module = super().build_model(model)
        use_precision(built, self._dtype(self.cfg))
        return built

    def _init_model_weights(self) -> None:
        try:
            super()._init_model_weights()
        except FileNotFoundError as error:
            raise InputError(f"the backbone weights {error}") from error

    def run_identity(self) -> dict[str, Any]:
        dataset = self.train_dataloader.dataset
        labelled = getattr(dataset, "datasets", [dataset])[0]
        return super().run_identity() | {
            "list of classes": list(dataset.metainfo["classes"]),
            "fold": dict(getattr(labelled, "fold", None) or {}),
        }

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        if fn_name == "before_run":  # the data sets are built
            forget_parsed_files()
        super().call_hook(fn_name, **kwargs)
