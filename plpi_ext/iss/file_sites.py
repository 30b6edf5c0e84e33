"""Sorting a folder of files into sites, cycles and channels, and checking it before any work."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plpi_ext.core.barcodes import BASES
from plpi_ext.errors import InputError
from plpi_ext.io.microscopy import ImageFile, cell_labels, open_mask
from plpi_ext.io.patterns import SITE_FIELDS, find_files, pattern_fields, site_name
from plpi_ext.iss.channels import Channels
from plpi_ext.iss.sites import Image, Site, check_size

Found = Sequence[tuple[dict[str, str], Path]]
ONLY_SITE = "1"


@dataclass(frozen=True)
class _Source:
    """An image: the maximum over `files`, or a `channel` of the one file."""

    files: tuple[ImageFile, ...]
    channel: int | None = None


@dataclass(frozen=True)
class FileSite(Site):
    """`sources` holds each cycle's A, C, G and T, and then its anchor if it has one."""

    name: str
    size: tuple[int, int]
    sources: Sequence[Sequence[_Source]]
    position: int = 0
    mask: ImageFile | None = None

    @property
    def anchors(self) -> tuple[bool, ...]:  # type: ignore[override]
        return tuple(len(cycle) > len(BASES) for cycle in self.sources)

    def read_cycle(self, cycle: int) -> list[Image]:
        sources = self.sources[cycle]
        if sources[0].channel is not None:
            channels = sources[0].files[0].read_channels(self.position, several=True)
            return [channels[source.channel] for source in sources]
        return [
            np.max([f.read_channels(self.position, several=False)[0] for f in source.files], axis=0)
            for source in sources
        ]

    def read_cells(self) -> NDArray[np.int64] | None:
        if self.mask is None:
            return None
        return cell_labels(self.mask.read().reshape(self.size), self.mask.path)

    def fingerprint(self) -> Any:
        files = [file for cycle in self.sources for source in cycle for file in source.files]
        paths = dict.fromkeys(file.path for file in (*files, self.mask) if file)
        return [[path.name, path.stat().st_size, path.stat().st_mtime_ns] for path in paths]


def match_images(pattern: str, channels: Channels) -> Found:
    fields, allowed = pattern_fields(pattern), ("cycle", "channel", *SITE_FIELDS)
    found = find_files(pattern, allowed, list(channels.roles))
    if "cycle" not in fields:
        raise InputError(f"{pattern} needs {{cycle}} where the file names have the cycle's number")
    seen = {values.get("channel", "").lower() for values, _ in found}
    unseen = [name for name in channels.roles if "channel" in fields and name.lower() not in seen]
    if unseen and (others := {v["channel"] for v, _ in find_files(pattern, allowed)}):
        raise InputError(
            f"no file of {pattern} has the channel {unseen[0]}; "
            f"the files have {', '.join(sorted(others)[:12])}"
        )
    if not found:
        raise InputError(f"no file fits {pattern}")
    return found


def _sources(
    files: dict[str, dict[str, Path]], channels: Channels, where: str, beside: Path
) -> list[_Source]:
    """One cycle's images, from its files by channel and depth."""
    names = channels.names
    if "" in files:
        file = ImageFile.open(files[""][""])
        axis = file.channel_axis(several=True)
        indices = channels.indices(file.axes[axis] if axis else 1, file.path)
        return [_Source((file,), index) for index in indices]
    for name in names[: len(BASES)]:
        if name.lower() not in files:
            what = f"for the channel {name}" if files else "at all"
            raise InputError(f"{where} has no file {what}; it would be named like {beside}")
    paths = [files[name.lower()].values() for name in names if name.lower() in files]
    sources = [_Source(tuple(map(ImageFile.open, depths))) for depths in paths]
    for source in sources:
        for file in source.files:
            file.channel_axis(several=False)
    return sources


def sort_into_sites(found: Found, channels: Channels) -> tuple[list[FileSite], list[int]]:
    """The sites, and the numbers of the cycles, which every site must have."""
    tree: Any = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    example = {}
    for fields, path in found:
        name, cycle = site_name(fields), int(fields["cycle"])
        depths = tree[name][cycle][fields.get("channel", "").lower()]
        if depths.setdefault(fields.get("z", ""), path) != path:
            raise InputError(
                f"{depths[fields.get('z', '')]} and {path} are the same site, cycle and channel; "
                "put {site}, {well} or {plate} where their names differ"
            )
        example[name] = path
    cycles = sorted({cycle for site in tree.values() for cycle in site})
    sites = []
    for name, files in tree.items():
        of_site = f" of site {name}" if name else ""
        sources = [
            _sources(files[c], channels, f"cycle {c}{of_site}", example[name]) for c in cycles
        ]
        first, *others = (file for cycle in sources for source in cycle for file in source.files)
        check_size(first.size, first.path)
        for file in others:
            if (file.size, file.positions) != (first.size, first.positions):
                raise InputError(
                    f"the images of a site must have one size, but {_extent(file)} "
                    f"and {_extent(first)}"
                )
        for position in range(first.positions):
            parts = (name, str(position + 1) if first.positions > 1 else "")
            full = "_".join(filter(None, parts)) or ONLY_SITE
            sites.append(FileSite(full, first.size, sources, position))
    return sites, cycles


def _extent(file: ImageFile) -> str:
    positions = f" at {file.positions} positions" if file.positions > 1 else ""
    return f"{file.path} is {file.size[1]} x {file.size[0]} pixels{positions}"


def with_masks(sites: Sequence[FileSite], pattern: str) -> list[FileSite]:
    """Give each site the mask that `pattern` has under the site's name."""
    masks: dict[str, Path] = {}
    for fields, path in find_files(pattern, SITE_FIELDS):
        name = site_name(fields) or sites[0].name
        if masks.setdefault(name, path) != path:
            raise InputError(f"{masks[name]} and {path} are both the cell mask of site {name}")
    matched = []
    for site in sites:
        if site.name not in masks:
            raise InputError(
                f"{pattern} has no cell mask for site {site.name}"
                + (". It needs the fields that tell the sites apart" if masks else "")
            )
        mask = open_mask(masks[site.name])
        if mask.size != site.size:
            images = site.sources[0][0].files[0]
            raise InputError(f"a mask must fit its site, but {_extent(mask)} and {_extent(images)}")
        matched.append(replace(site, mask=mask))
    matched[0].read_cells()  # a wrong kind of image shows in the first
    return matched
