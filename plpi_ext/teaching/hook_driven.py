"""What every teacher-student model keeps for the hook that drives it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from plpi_ext.core.pseudo_labels import PseudoLabels
from plpi_ext.core.statistics import Truth
from plpi_ext.evidence import Evidence


@dataclass(frozen=True)
class LabelledImage:
    """An unlabelled image (3, H, W), its pseudo-labels, and its hidden truth if there is any.

    `unaided` holds the boxes and classes that the teacher would have taught without evidence.
    """

    image: Tensor
    pseudo: PseudoLabels
    truth: Truth | None
    unaided: Truth | None = None


class HookDriven(nn.Module):
    """List it before the framework's base class, which gets the constructor's arguments."""

    teacher: Any
    student: Any
    teacher_updates: Tensor  # a buffer, so that a loaded teacher is not averaged away

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.evidence: Evidence | None = None
        self.register_buffer("teacher_updates", torch.zeros((), dtype=torch.long))
        self.step, self.unlabelled_ramp = 0, 1.0
        self.last_labelled: Sequence[LabelledImage] = ()

    def train(self, mode: bool = True) -> "HookDriven":
        super().train(mode)
        self.teacher.eval()
        return self

    def prepare_evidence(self, class_names: Sequence[str]) -> None:
        if self.evidence:
            self.evidence.prepare(class_names, self.teacher_updates.device)
