"""From a teacher's letters and the evidence on them to pseudo-labels. Shapes as in `barcodes`."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import pad

from plpi_ext.core.fusion import fuse
from plpi_ext.errors import InputError


@dataclass(frozen=True)
class LetterPseudoLabeller:
    """Confident letters stay, and the evidence settles the others.

    Labels are a mask (N, C, 4) with a cycle's letter, or with none where it stays unknown.

    Attributes:
        confident: The paper's τ_c. At 1, the evidence may change any letter.
    """

    confident: float = 0.9

    def __post_init__(self) -> None:
        if not 0.5 <= self.confident <= 1:
            raise InputError(f"confident must be between 0.5 and 1, not {self.confident}")

    def propose(self, teacher: Tensor) -> Tensor:
        """Without evidence, only the confident letters of `teacher` (N, C, 4) are labels."""
        return teacher > self.confident

    def allowed_letters(self, teacher: Tensor) -> Tensor:
        """Mask (N, C, 4) of the values that each letter may take."""
        sure = self.propose(teacher)
        return sure | ~sure.any(dim=-1, keepdim=True)

    def settle(self, teacher: Tensor, log_evidence: Tensor) -> Tensor:
        """Fuse `log_evidence` (N, C, 5), whose last column is background, with the teacher."""
        allowed = pad(self.allowed_letters(teacher), (0, 1), value=True)
        return fuse(pad(teacher, (0, 1), value=1), log_evidence, allowed)[..., :-1].exp() > 0.5
