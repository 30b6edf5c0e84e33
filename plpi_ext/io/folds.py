"""Seeded folds: which images of a fully annotated set keep their labels."""

from fractions import Fraction

import numpy as np

from plpi_ext.errors import InputError


def labelled_indices(images: int, percent: float, seed: int) -> set[int]:
    """Draw floor(percent / 100 * images) positions without replacement, as PseCo does."""
    if not 0 < percent <= 100:
        raise InputError(f"fold.percent must be above 0 and at most 100, not {percent}")
    count = int(Fraction(str(percent)) * images / 100)  # in floats, 29% of 100 would be 28
    if not count:
        raise InputError(f"fold.percent={percent} of {images} images leaves none labelled")
    # NumPy promises never to change the legacy generator's stream.
    return set(np.random.RandomState(seed).choice(images, count, replace=False).tolist())
