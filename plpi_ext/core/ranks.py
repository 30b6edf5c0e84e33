"""What the processes of one run settle together."""

import atexit
import gc
import os
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
from torch import distributed, nn

from plpi_ext.errors import InputError

Result = TypeVar("Result")


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def launcher() -> str:
    """mmengine's name for how the processes that have joined were started."""
    return "pytorch" if world_size() > 1 else "none"


def join_processes() -> None:
    """Join those that torchrun has started, each on its own GPU if there are any."""
    if not distributed.is_initialized():
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
        atexit.register(leave_process_group)


def own_share(items: Sequence[Result]) -> Sequence[Result]:
    return items[rank() :: world_size()]


@cache
def _patient_group() -> Any:
    """NCCL gives up on a rank after ten minutes, which a share of the decoding can exceed."""
    return distributed.new_group(backend="gloo", timeout=timedelta(days=30))


def from_all_ranks(own: Result) -> list[Result]:
    """Wait for every process, and return what each brought."""
    brought = [own] * world_size()
    if world_size() > 1:
        distributed.all_gather_object(brought, own, _patient_group())
    return brought


def wait_for_ranks() -> None:
    from_all_ranks(None)


def from_first_rank(compute: Callable[[], Result]) -> Result:
    """Run `compute` in the first process alone, and give its result or its refusal to all."""
    if world_size() == 1:
        return compute()
    own: Any
    try:
        own = None if rank() else compute()
    except InputError as refusal:
        own = refusal
    result: Result = from_all_ranks(own)[0]
    if isinstance(result, InputError):
        raise result
    return result


@torch.no_grad()
def take_first_ranks_buffers(module: nn.Module) -> None:
    """Gradients are averaged, but each rank's BatchNorm statistics follow its own images."""
    buffers = list(module.buffers()) if world_size() > 1 else []
    for dtype in dict.fromkeys(buffer.dtype for buffer in buffers):
        alike = [buffer for buffer in buffers if buffer.dtype == dtype]
        joined = torch.cat([buffer.flatten() for buffer in alike])
        distributed.broadcast(joined, 0)
        for buffer, part in zip(alike, joined.split([b.numel() for b in alike]), strict=True):
            buffer.copy_(part.view_as(buffer))


def leave_process_group() -> None:
    """End the group's threads: one that frees a tensor while Python shuts down aborts it."""
    if distributed.is_initialized():
        _patient_group.cache_clear()
        distributed.destroy_process_group()
        gc.collect()  # the wrapped model holds the group too
