"""The training set: windows of a few sites, their first labels, and tiles cut from them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot
from torch.utils.data import Dataset

from plpi_ext.core.barcodes import BASES
from plpi_ext.core.spot_targets import SpotTargets
from plpi_ext.errors import InputError, UnreadableImage
from plpi_ext.iss.sites import Site, prepare
from plpi_ext.iss.windows import Window, cut_windows, equalised, inside

WINDOWS, SITES = 24, 4  # these bound the memory and the time before training
MIN_SPOTS = 20
SAME_SPOT = 1.5  # pixels between two cycles' peaks
Calls = Mapping[str, tuple[Tensor, Tensor]]  # for each site, points (N, 2) and letters (N, C)


class TrainingTiles(Dataset[dict[str, Tensor]]):
    """An endless, seeded series of tiles. Each holds all cycles, with their first labels.

    Args:
        sites: A few of them are read, in random order.
        calls: The paper's HQ labels. Without them, bright peaks take their brightest channel (LQ).
        side: Of a tile.

    Attributes:
        intensities: (N, C, 4) of the spots that thresholds find, with `gains` (C, 4) applied.
    """

    metainfo: Mapping[str, Sequence[str]] = dict(classes=tuple(BASES))

    def __init__(
        self,
        sites: Sequence[Site],
        calls: Calls | None = None,
        side: int = 96,
        seed: int = 0,
        scratch: Path | None = None,
    ) -> None:
        sites = [site for site in sites if calls is None or site.name in calls]
        share = WINDOWS // min(SITES, len(sites))
        windows: list[Window] = []
        names: list[str] = []
        faults = []
        for index in np.random.default_rng(seed).permutation(len(sites)).tolist():
            name = sites[index].name
            try:
                with prepare(sites[index], scratch) as prepared:
                    cut = cut_windows(prepared, share, seed, calls[name][0] if calls else None)
            except UnreadableImage as error:  # decoding names and counts it
                faults.append(error)
                continue
            windows, names = windows + cut, names + [name] * len(cut)
            if len(windows) >= WINDOWS:
                break
        if len(faults) == len(sites):
            raise faults[0]
        found = sum(len(window.bright.lasting) for window in windows)
        if found < MIN_SPOTS:
            raise InputError(
                f"only {found} spots stay in place over the cycles of {sites[0].name} and any other"
                f" sites, and training needs {MIN_SPOTS}. Check that the channels are the bases'"
            )
        self.intensities, self.gains = equalised(windows)
        self._planes = [window.planes for window in windows]
        self._lasting = [window.bright.lasting for window in windows]
        self._labels = [
            self._first_labels(window, calls[name] if calls else None)
            for window, name in zip(windows, names, strict=True)
        ]
        labels = np.array([len(labels.points) for labels in self._labels])
        self._shares, self._side, self._seed = labels / labels.sum(), side, seed

    def _first_labels(self, window: Window, calls: tuple[Tensor, Tensor] | None) -> SpotTargets:
        if calls:
            points, letters = calls
            always, spelt = torch.ones(letters.shape), one_hot(letters, len(BASES)).float()
            labels = SpotTargets(points - window.corner, always, always[:, 0], spelt)
            return labels[inside(labels.points, window.planes.shape[1:])]
        bright = window.bright
        present = one_hot(bright.cycles, len(self.gains)).float()
        letter = (bright.channels * self.gains[bright.cycles]).argmax(dim=1)
        letters = present[..., None] * one_hot(letter, len(BASES))[:, None]
        return SpotTargets(bright.points, present, present.mean(dim=1), letters)

    def __len__(self) -> int:
        return len(self._planes)

    def __getitem__(self, draw: int) -> dict[str, Tensor]:
        random = np.random.default_rng([self._seed, draw])
        index = random.choice(len(self._planes), p=self._shares)
        planes, labels = self._planes[index], self._labels[index]
        size = np.array(planes.shape[1:])
        side = min(self._side, *size) // 2 * 2
        # Around a label, since most of a tissue section can be empty.
        near = labels.points[random.integers(len(labels.points))].numpy()
        top, left = (near - random.uniform(0, side, 2)).clip(0, size - side).astype(int).tolist()
        corner = torch.tensor([top, left])
        labels = labels.moved(labels.points - corner)
        labels = labels[inside(labels.points, (side, side))]
        # A peak of one cycle borrows the letters of the other cycles' peaks beside it.
        same = (torch.cdist(labels.points, labels.points) < SAME_SPOT).float()
        votes = (same @ labels.letters.flatten(1)).view(labels.letters.shape)
        letters = votes / votes.sum(dim=-1, keepdim=True).clamp_min(1)
        return dict(
            planes=planes[:, top : top + side, left : left + side].float(),
            expected=inside(self._lasting[index] - corner, (side, side)).sum(),
            points=labels.points,
            objectness=labels.objectness,
            is_spot=letters.sum(dim=-1).mean(dim=1),
            letters=letters,
        )
