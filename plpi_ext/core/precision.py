"""Mixed precision that leaves box arithmetic and losses in float32."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from plpi_ext.errors import InputError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def compute_dtype(precision: str, device: torch.device) -> torch.dtype:
    """Resolve a precision's name. `auto` is the fastest type that `device` computes natively."""
    if precision in DTYPES:
        return DTYPES[precision]
    if precision != "auto":
        raise InputError(f"precision is {precision!r}; use auto, {', '.join(DTYPES)}")
    if device.type == "cuda":
        ampere_or_later = torch.cuda.get_device_capability(device)[0] >= 8
        return torch.bfloat16 if ampere_or_later else torch.float16
    # Emulated bfloat16 is slower than float32. Old torch releases cannot tell, so they get float32.
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return torch.bfloat16 if device.type == "cpu" and native else torch.float32


def _to_float32(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _to_float32(part) for name, part in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(map(_to_float32, value))
    return value.float() if isinstance(value, Tensor) and value.is_floating_point() else value


def _forward_in(
    dtype: torch.dtype, float32_output: bool, module: nn.Module, *args: Any, **kwargs: Any
) -> Any:
    with torch.autocast(next(module.parameters()).device.type, dtype):
        output = type(module).forward(module, *args, **kwargs)
    return _to_float32(output) if float32_output else output


def casting_weights_once() -> torch.autocast:
    """A context in which several passes share one 16-bit copy of each weight.

    Autocast forgets its copies when the outermost context ends, even a disabled one.
    """
    return torch.autocast("cpu", enabled=False)


def autocast_forward(module: nn.Module, dtype: torch.dtype, float32_output: bool = True) -> None:
    """Make `module.forward`, and nothing around it, compute in `dtype`."""
    if dtype != torch.float32:
        # Not a closure: a deep copy of the module would still run the original's weights.
        module.forward = partial(_forward_in, dtype, float32_output, module)


class FrozenNetwork:
    """A network for inference alone, in the fastest precision of its `device`."""

    def __init__(self, network: nn.Module, device: torch.device) -> None:
        self.device, self.dtype = device, compute_dtype("auto", device)
        self.network = network.eval().requires_grad_(False).to(device)
        # Autocast would convert frozen weights again on every call.
        for layer in network.modules():
            if isinstance(layer, (nn.Linear, nn.Conv2d, nn.MultiheadAttention)):
                layer.to(self.dtype)

    @torch.no_grad()
    def call(self, method: str, inputs: Tensor) -> Tensor:
        """The result of one of the network's methods, in float32."""
        half = self.dtype != torch.float32
        with torch.autocast(self.device.type, self.dtype if half else None, enabled=half):
            output: Tensor = getattr(self.network, method)(inputs)
        return output.float()
