"""What every teacher-student model keeps for `PLePITeacherHook`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from plpi_ext.engine.teacher_hook import LabelledImage
from plpi_ext.evidence import Evidence


class HookDriven(nn.Module):
    """List it before the framework's base class, which gets the constructor's arguments."""

    teacher: Any
    student: Any
    teacher_updates: Tensor

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.evidence: Evidence | None = None
        self.register_buffer("teacher_updates", torch.zeros((), dtype=torch.long))
        self.unlabelled_ramp = 1.0
        self.last_labelled: Sequence[LabelledImage] = ()

    def train(self, mode: bool = True) -> "HookDriven":
        super().train(mode)
        self.teacher.eval()
        return self

    def prepare_evidence(self, class_names: Sequence[str]) -> None:
        if self.evidence:
            self.evidence.prepare(class_names, self.teacher_updates.device)
