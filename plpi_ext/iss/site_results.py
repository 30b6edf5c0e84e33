"""Decoding one site, and the file that keeps the result for a run that is resumed."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from plpi_ext.errors import InputError
from plpi_ext.io.atomic import atomic_path
from plpi_ext.io.formats import refuse_newer
from plpi_ext.iss.cells import cells_under
from plpi_ext.iss.inference import find_spots
from plpi_ext.iss.reads import ReadCaller
from plpi_ext.iss.sites import PreparedSite, Site

FORMAT_VERSION = 1
SAMPLED_SPOTS, PICTURE = 500, 256
_ARRAYS = ("cells", "intensities", "picture")


@dataclass(frozen=True)
class SiteResult:
    """What the tables and the report need of a site.

    Attributes:
        reads: `ReadCaller`'s table, with the `cell` under each read if there is a mask.
        cells: The mask's labels.
        intensities: (S, C, 4) of some spots.
        picture: (H, W) the busiest part of the site.
        about: The site's `name`, `fingerprint` and `shifts`, and the picture's `corner`.
    """

    reads: pd.DataFrame
    cells: NDArray[np.int64]
    intensities: NDArray[np.float32]
    picture: NDArray[np.uint8]
    about: dict[str, Any]

    def save(self, path: Path) -> None:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        reads = self.reads.to_records(index=False, column_dtypes=dict(raw_barcode="S30"))
        about = json.dumps(self.about | dict(plpi_format=FORMAT_VERSION))
        with atomic_path(path) as partial:
            np.savez_compressed(partial, reads=reads, about=about, **arrays)

    @classmethod
    def load(cls, path: Path) -> "SiteResult":
        try:
            with np.load(path) as saved:
                about = json.loads(str(saved["about"]))
                refuse_newer(about["plpi_format"], FORMAT_VERSION, path)
                reads = pd.DataFrame(saved["reads"])
                reads["raw_barcode"] = saved["reads"]["raw_barcode"].astype(str)
                return cls(reads, about=about, **{name: saved[name] for name in _ARRAYS})
        except InputError:
            raise
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is damaged; delete it to decode that site again") from error


def _busiest_part(site: PreparedSite, reads: pd.DataFrame) -> tuple[NDArray[np.uint8], list[int]]:
    """The cycles' mean brightest channel where most reads are, and that picture's corner."""
    size = np.minimum(PICTURE, site.stack.size)
    blocks = (reads[["y", "x"]] // PICTURE).value_counts()
    block = np.array(blocks.index[0] if len(blocks) else (0, 0))
    corner = np.minimum(block * PICTURE, site.stack.size - size).astype(int).tolist()
    planes = site.window(*corner, *size.tolist())[:-1].unflatten(0, (-1, 4))
    picture = (planes.amax(dim=1).mean(dim=0) / 3).asinh()
    picture = (picture - picture.min()) / (picture.max() - picture.min()).clamp_min(1)
    return (255 * picture).byte().numpy(), corner


def decode_site(site: Site, prepared: PreparedSite, model: Any, caller: ReadCaller) -> SiteResult:
    spots = find_spots(prepared, model)
    reads = caller(spots)
    picture, corner = _busiest_part(prepared, reads)
    mask = site.read_cells()
    cells: NDArray[np.int64] = np.zeros(0, np.int64)
    if mask is not None:
        reads["cell"], cells = cells_under(reads, mask), np.sort(pd.unique(mask[mask > 0]))
    likely = spots.intensities[spots.is_spot > 0.5] * spots.gains
    sample = likely[torch.linspace(0, len(likely) - 1, min(len(likely), SAMPLED_SPOTS)).long()]
    about = dict(
        name=site.name, fingerprint=site.fingerprint(), shifts=prepared.shifts, corner=corner
    )
    return SiteResult(reads, cells, sample.numpy(), picture, about)
