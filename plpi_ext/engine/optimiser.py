"""An optimiser step that survives non-finite gradients."""

from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.optim import OptimWrapper
from mmengine.registry import OPTIM_WRAPPERS
from torch import Tensor

from plpi_ext.core.guard import PATIENCE, gradients_are_finite, loss_scaler, stop_if_diverged
from plpi_ext.core.layouts import in_memory_order
from plpi_ext.core.precision import compute_dtype
from plpi_ext.errors import InputError


@OPTIM_WRAPPERS.register_module()
class GuardedOptimWrapper(OptimWrapper):
    """Skips a step with non-finite gradients, and stops after `patience` of them in a row.

    Args:
        loss_scaling: Scale the loss dynamically, as float16 needs.
    """

    def __init__(self, patience: int = PATIENCE, loss_scaling: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.patience = patience
        self.skipped_in_a_row = 0
        self.scaler = loss_scaler(get_device()) if loss_scaling else None

    def backward(self, loss: Tensor, **kwargs: Any) -> None:
        super().backward(self.scaler.scale(loss) if self.scaler else loss, **kwargs)

    def step(self, **kwargs: Any) -> None:
        if self.scaler:
            self.scaler.unscale_(self.optimizer)
            self.scaler.update()
        if gradients_are_finite(self.optimizer):
            self.skipped_in_a_row = 0
            with in_memory_order(self.optimizer):
                super().step(**kwargs)
            return
        self.skipped_in_a_row += 1
        skipped = self.message_hub.get_info("skipped_steps", 0) + 1
        self.message_hub.update_info("skipped_steps", skipped)
        self.message_hub.update_scalar("train/skipped_steps", skipped)
        stop_if_diverged(self.skipped_in_a_row, self.patience, "optim_wrapper.optimizer.lr")

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = super().state_dict()
        return state | {"loss_scaler": self.scaler.state_dict()} if self.scaler else state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        scaler_state = state_dict.pop("loss_scaler", None)
        if self.scaler and scaler_state:
            self.scaler.load_state_dict(scaler_state)
        super().load_state_dict(state_dict)


def layer_dtype(cfg: Config) -> torch.dtype:
    return compute_dtype(cfg.get("precision", "fp32"), torch.device(get_device()))


def guard_optimiser(cfg: Config) -> Config:
    """Put `GuardedOptimWrapper` in the place of mmengine's own wrappers."""
    if wrapper := cfg.get("optim_wrapper"):
        kind = wrapper.get("type", "OptimWrapper")
        if kind == "AmpOptimWrapper":  # what --amp sets in the frameworks' own scripts
            wrapper.pop("loss_scale", None)
            wrapper.pop("dtype", None)
            cfg.precision = "auto"
        elif kind not in ("OptimWrapper", "GuardedOptimWrapper"):
            raise InputError(f"plpi_ext cannot use optim_wrapper.type={kind!r}; leave it out")
        if get_device() == "cpu" and torch.__version__ < "2.4":  # whose fused steps need a GPU
            wrapper.get("optimizer", {}).pop("fused", None)
        wrapper.type = "GuardedOptimWrapper"
        wrapper.loss_scaling = layer_dtype(cfg) == torch.float16
    return cfg
