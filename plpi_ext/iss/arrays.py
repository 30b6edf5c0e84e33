"""`plpi iss decode` for arrays in memory."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from plpi_ext.errors import InputError
from plpi_ext.io.codebooks import make_codebook, read_entries
from plpi_ext.io.microscopy import cell_labels
from plpi_ext.iss.channels import ANCHOR, Channels
from plpi_ext.iss.experiment import IN_ORDER, Experiment, letters_of
from plpi_ext.iss.outputs import Tables, cells_of
from plpi_ext.iss.run import Options, Run
from plpi_ext.iss.sites import Image, Site, check_size


class ArraySite(Site):
    """`images` (C, K, H, W), whose channels `channels` numbers, and a label mask (H, W)."""

    def __init__(
        self, name: str, images: Image, channels: Channels, mask: Image | None = None
    ) -> None:
        if images.ndim != 4 or images.dtype.kind not in "iufb":
            raise InputError(
                f"site {name} should be numbers shaped (cycles, channels, height, width), "
                f"but is {images.dtype} shaped {images.shape}"
            )
        check_size(images.shape[2:], f"site {name}")
        if mask is not None and mask.shape != images.shape[2:]:
            raise InputError(f"site {name} is {images.shape[2:]}, but its mask is {mask.shape}")
        self.name, self.size = name, (images.shape[2], images.shape[3])
        self.anchors = (ANCHOR in channels.roles.values(),) * len(images)
        self._images, self._mask = images, mask
        self._indices = channels.indices(images.shape[1], f"site {name}")
        self.read_cells()

    def read_cycle(self, cycle: int) -> list[Image]:
        return [self._images[cycle, index] for index in self._indices]

    def read_cells(self) -> NDArray[np.int64] | None:
        return None if self._mask is None else cell_labels(self._mask, f"the mask of {self.name}")

    def fingerprint(self) -> Any:
        parts = (*self._images, *(() if self._mask is None else (self._mask,)))
        return [zlib.crc32(np.ascontiguousarray(part).data) for part in parts]


@dataclass(frozen=True)
class Decoded:
    """The content of `reads.csv`, of `cells.csv` if there were masks, and of `metrics.json`."""

    reads: pd.DataFrame
    cells: pd.DataFrame | None
    metrics: dict[str, Any]


def decode(
    images: Image | Mapping[str, Image],
    codebook: str | Path | Sequence[str] | Mapping[str, str],
    channels: str = IN_ORDER,
    cells: Image | Mapping[str, Image] | None = None,
    letters: Sequence[int] | None = None,
    out: str | Path | None = None,
    **options: Any,
) -> Decoded:
    """Align, self-train and decode.

    Args:
        images: One site (cycles, channels, height, width), or sites by name.
        codebook: A file, a list of barcodes, or each barcode's name.
        channels: The base of each channel's index, such as `"0=nuclei,1=G,2=T,3=A,4=C"`.
        cells: A label mask (height, width), or masks by site.
        letters: The position from 1 of the letter that each cycle shows.
        out: A folder that keeps the model, the tables and the report.
        options: The command's other flags, such as `model`, `fdr`, `iters` and `seed`.
    """
    roles = Channels.parse(channels)
    stacks = images if isinstance(images, Mapping) else {"1": images}
    masks = cells if isinstance(cells, Mapping) else dict.fromkeys(list(stacks)[:1], cells)
    if not stacks or (cells is not None and masks.keys() != stacks.keys()):
        raise InputError("there must be at least one site, and a mask for all sites or for none")
    sites = [
        ArraySite(str(name), np.asarray(stack), roles, masks.get(name))
        for name, stack in stacks.items()
    ]
    if len({len(site.anchors) for site in sites}) > 1:
        raise InputError("the sites must have the same number of cycles")
    if isinstance(codebook, (str, Path)):
        entries = read_entries(codebook, roles.bases_in_order)
    else:
        names = codebook if isinstance(codebook, Mapping) else {}
        entries = [(barcode, str(names.get(barcode, ""))) for barcode in codebook]
    positions = letters_of(range(len(sites[0].anchors)), 0, letters)
    book = make_codebook(entries, positions, "the codebook")
    options |= {key: str(value) for key, value in options.items() if isinstance(value, Path)}
    with TemporaryDirectory() as temporary:
        experiment = Experiment(sites, roles, book, positions)
        run = Run(experiment, out or temporary, Options(**options))
        metrics, results, tables = run.finish(), list(run.results()), Tables(book)
    called = [tables.cells(site, rows) for site in results if (rows := cells_of(site)) is not None]
    reads = pd.concat(map(tables.reads, results), ignore_index=True)
    return Decoded(reads, pd.concat(called, ignore_index=True) if called else None, metrics)
