"""Everything that a run reads: its sites, its codebook, and which letter each cycle shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from plpi_ext.core.barcodes import MAX_CYCLES, to_letters
from plpi_ext.errors import InputError
from plpi_ext.io.codebooks import Codebook, make_codebook, read_calls, read_entries
from plpi_ext.io.spacetx import read_experiment
from plpi_ext.iss.channels import Channels
from plpi_ext.iss.file_sites import match_images, sort_into_sites, with_masks
from plpi_ext.iss.sites import Site
from plpi_ext.iss.tiles import Calls

MIN_CYCLES = 3
IN_ORDER = "0=A,1=C,2=G,3=T"


@dataclass(frozen=True)
class Experiment:
    """`letters` holds, for each cycle, the position from 0 of the letter that it shows."""

    sites: Sequence[Site]
    channels: Channels
    codebook: Codebook
    letters: Sequence[int]

    @property
    def has_anchor(self) -> bool:
        return any(self.sites[0].anchors)

    def __post_init__(self) -> None:
        for site in self.sites:
            if any(site.anchors) != self.has_anchor:
                raise InputError(
                    f"of the sites {self.sites[0].name} and {site.name}, only one has an anchor"
                )

    def read_calls(self, path: str | Path) -> Calls:
        """Another decoder's reads, as first labels."""
        table, names = read_calls(path, self.letters), [site.name for site in self.sites]
        if "site" not in table:
            if len(names) > 1:
                raise InputError(f"{path} needs a column named site, with names such as {names[0]}")
            table["site"] = names[0]
        calls = {
            str(name): (
                torch.tensor(rows[["y", "x"]].to_numpy("f4")),
                to_letters(list(rows.barcode)),
            )
            for name, rows in table[table.site.isin(names)].groupby("site")
        }
        if not calls:
            raise InputError(f"{path} has no call in any of the sites, such as {names[0]}")
        return calls


def letters_of(cycles: Sequence[int], length: int, given: Sequence[int] | None) -> list[int]:
    """The letter, from 0, of each numbered cycle, for barcodes of `length` letters.

    A gap in the numbers skips a letter, unless the barcodes have no letter to spare.
    `given` counts from 1, and overrides that.
    """
    if not MIN_CYCLES <= len(cycles) <= MAX_CYCLES:
        raise InputError(
            f"there are {len(cycles)} cycles; decoding needs {MIN_CYCLES} to {MAX_CYCLES}"
        )
    if given:
        if len(given) != len(cycles) or len(set(given)) < len(given) or min(given) < 1:
            raise InputError(
                f"letters must give each of the {len(cycles)} cycles its own position from 1, "
                f"but is {','.join(map(str, given))}"
            )
        return [letter - 1 for letter in given]
    if length == len(cycles):
        return list(range(length))
    return [cycle - min(cycles[0], 1) for cycle in cycles]


def open_experiment(
    images: str,
    channels: str | None = None,
    codebook: str | None = None,
    cells: str | None = None,
    letters: Sequence[int] | None = None,
) -> Experiment:
    """Find and check the files. The arguments are the flags of `plpi iss decode`."""
    spacetx = Path(images, "experiment.json") if Path(images).is_dir() else Path(images)
    if spacetx.suffix.lower() == ".json":
        roles = Channels.parse(channels or IN_ORDER)
        found, own = read_experiment(spacetx, [n.lower() for n in roles.roles if not n.isdecimal()])
        codebook = codebook or str(own)
    elif channels and codebook:
        roles = Channels.parse(channels)
        found = list(match_images(images, roles))
    else:
        raise InputError(f"{images} is no SpaceTx experiment, so channels and codebook are needed")
    sites, cycles = sort_into_sites(found, roles)
    entries = read_entries(codebook, roles.bases_in_order)
    positions = letters_of(cycles, min((len(code) for code, _ in entries), default=0), letters)
    barcodes = make_codebook(entries, positions, codebook)
    return Experiment(with_masks(sites, cells) if cells else sites, roles, barcodes, positions)
