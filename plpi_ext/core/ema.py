"""The teacher as an exponential moving average of the student."""

import torch
from torch import nn


def ramped_decay(updates: int, limit: float) -> float:
    """The decay that makes the teacher a plain mean of all students so far, capped at `limit`."""
    return min(limit, 1 - 1 / (updates + 1))


@torch.no_grad()
def update_teacher(teacher: nn.Module, student: nn.Module, decay: float) -> None:
    """Move parameters and floating-point buffers towards the student's; copy other buffers."""
    averaged, targets = [], []
    for old, new in zip(
        (*teacher.parameters(), *teacher.buffers()),
        (*student.parameters(), *student.buffers()),
        strict=True,
    ):
        if old.is_floating_point() and decay > 0:
            averaged.append(old)
            targets.append(new)
        else:
            old.copy_(new)
    if averaged:
        torch._foreach_lerp_(averaged, targets, 1 - decay)


@torch.no_grad()
def restore_broken_buffers(student: nn.Module, teacher: nn.Module) -> None:
    """Replace the student's non-finite statistics, which a skipped step still leaves behind."""
    for buffer, sound in zip(student.buffers(), teacher.buffers(), strict=True):
        buffer.copy_(torch.where(buffer.isfinite(), buffer, sound))
