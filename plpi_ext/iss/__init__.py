"""In situ sequencing: from microscope cycles to barcodes and cells."""

from typing import Any


def __getattr__(name: str) -> Any:
    """`decode` loads MMDetection, which the simulator and the readers do not need."""
    if name != "decode":
        raise AttributeError(name)
    from plpi_ext.iss.arrays import decode

    return decode
