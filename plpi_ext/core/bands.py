"""PLePI's three confidence bands."""

from dataclasses import dataclass

from torch import Tensor

from plpi_ext.errors import InputError


@dataclass(frozen=True)
class ConfidenceBands:
    """Scores above `confident` are trusted, those below `mediocre` are left out."""

    confident: float
    mediocre: float

    def __post_init__(self) -> None:
        if not 0 <= self.mediocre <= self.confident <= 1:
            raise InputError(
                "thresholds must satisfy 0 <= mediocre <= confident <= 1, but "
                f"mediocre={self.mediocre} and confident={self.confident}"
            )

    def split(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """Return the confident and the mediocre mask, each shaped like `scores`."""
        confident = scores > self.confident
        return confident, (scores >= self.mediocre) & ~confident
