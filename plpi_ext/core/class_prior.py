"""The share of an image's ambiguous pixels that is really of a class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

NETWORK_ERROR = 0.3  # how far a mean probability may be from that share
LEAST_VARIATION = 0.15  # of an area from image to image, however alike a few labelled ones are
NEVER_BELOW = 0.02


@dataclass(frozen=True)
class Area:
    """How much of an image a class covers."""

    mean: float
    deviation: float

    @classmethod
    def of(cls, shares: Sequence[float]) -> "Area":
        """From at least two labelled images."""
        mean = float(np.mean(shares))
        return cls(mean, max(float(np.std(shares, ddof=1)), LEAST_VARIATION * mean))

    def prior(self, probability: float, confident: float, ambiguous: float) -> float:
        """Correct the ambiguous pixels' mean `probability` towards this area.

        `confident` and `ambiguous` are shares of the image. The two estimates of the area are
        weighed by their variances, so a class whose area varies much corrects little.
        """
        variance = (NETWORK_ERROR * ambiguous) ** 2
        lacking = self.mean - confident - probability * ambiguous
        corrected = probability + variance / (variance + self.deviation**2) * lacking / ambiguous
        return min(max(corrected, NEVER_BELOW), 1 - NEVER_BELOW)
