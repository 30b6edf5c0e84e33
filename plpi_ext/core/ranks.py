"""What the processes of one run settle together."""

import gc
from collections.abc import Callable
from typing import Any, TypeVar

from torch import distributed

Result = TypeVar("Result")


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def from_first_rank(compute: Callable[[], Result]) -> Result:
    """Run `compute` in the first process alone, and give its result to all."""
    if world_size() == 1:
        return compute()
    parcel: list[Any] = [None if distributed.get_rank() else compute()]
    distributed.broadcast_object_list(parcel)
    result: Result = parcel[0]
    return result


def leave_process_group() -> None:
    """End the group's threads: one that frees a tensor while Python shuts down aborts it."""
    if distributed.is_initialized():
        distributed.destroy_process_group()
        gc.collect()  # the wrapped model holds the group too
