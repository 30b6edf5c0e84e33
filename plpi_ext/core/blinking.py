"""A test that needs no network: a spot's channels go on and off as its barcode says."""

from torch import Tensor
from torch.nn.functional import cosine_similarity, one_hot

from plpi_ext.core.barcodes import BASES, is_one_letter

SIGNIFICANCE = 2  # standard deviations of a chance correlation


def blinks_like(intensities: Tensor, letters: Tensor, gains: Tensor) -> Tensor:
    """Mask (N,) of the reads whose changes from cycle to cycle follow their `letters` (N, C).

    Autofluorescence does not change, and a self-trained network can learn to read it as a barcode,
    which decoys would not show. A barcode of one letter does not change either, and passes.

    Args:
        intensities: (N, C, 4) in units of the noise.
        gains: (C, 4) the factors that would make all planes equally bright.
    """
    expected = one_hot(letters, len(BASES)) / gains
    seen, expected = (
        (part - part.mean(dim=1, keepdim=True)).flatten(1) for part in (intensities, expected)
    )
    chance = (len(BASES) * (letters.shape[1] - 1)) ** -0.5
    return (cosine_similarity(seen, expected) > SIGNIFICANCE * chance) | is_one_letter(letters)
