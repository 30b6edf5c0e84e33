"""A made-up pooled screen with known truth."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt

from plpi_ext.core.barcodes import to_letters

# Measured in a real screen (cheeseman-lab/OpticalPooledScreens): each base's median intensity in
# the channels A, C, G and T, and each cycle's brightness.
CROSSTALK = (
    np.array(
        [[3097, 1578, 80, 62], [718, 2333, 77, 60], [288, 405, 1024, 389], [296, 427, 682, 1309]]
    )
    / 3097
)
CYCLE_GAINS = np.array([0.70, 0.75, 0.60, 0.48, 1.37, 1.37, 1.33, 1.30, 1.27, 0.97, 1.09])
CAMERA_OFFSET, READ_NOISE = 100, 4


@dataclass(frozen=True)
class Conditions:
    """How a simulated site looks. Brightness is in photons at a spot's centre.

    Attributes:
        size: The side of the square site, in pixels.
        brightness: Of the median spot, for an A.
        background: Of the median cell's autofluorescence.
        spots_per_cell: The mean. Some cells have none, and some are crowded.
        spot_sigma: The median width of a spot's Gaussian.
        carry_over: The share of a cycle's signal that is left in the next.
        drift: The largest shift of a cycle along an axis, in pixels.
        distortion: How far a cycle's rotation and zoom move the site's edge, at most.
        specks_per_cell: Debris, which shines in every cycle and spells nothing.
    """

    size: int = 1024
    brightness: float = 400
    background: float = 60
    spots_per_cell: float = 3
    spot_sigma: float = 1.3
    carry_over: float = 0.12
    drift: float = 6
    distortion: float = 0.5
    specks_per_cell: float = 0.3


def uneven_abundance(count: int, seed: int) -> NDArray[np.float64]:
    """Shares (M,) of a library's barcodes, log-normal as in real libraries."""
    weights = np.random.default_rng(seed).lognormal(0, 0.9, count)
    return weights / weights.sum()


class SimulatedSite:
    """Cells with one barcode each, whose spots are imaged cycle by cycle.

    Attributes:
        mask: (H, W) cell labels from 1, in the first cycle's frame.
        spots: The truth, with `y`, `x`, `cell` and `barcode`.
    """

    CELL_AREA, CELL_RADIUS = 2500, 22

    def __init__(
        self,
        barcodes: Sequence[str],
        conditions: Conditions,
        seed: int,
        abundance: NDArray[np.float64] | None = None,
    ) -> None:
        self.conditions, self._seed, self.cycles = conditions, seed, len(barcodes[0])
        random, size = np.random.default_rng(seed), conditions.size
        cells = max(1, size**2 // self.CELL_AREA)
        centres = random.integers(size, size=(cells, 2))
        self.mask = self._grow_cells(centres)
        counts = random.negative_binomial(2, 2 / (2 + conditions.spots_per_cell), cells)
        places = np.repeat(centres, counts, axis=0) + random.normal(0, 8, (counts.sum(), 2))
        places = places[((places >= 0) & (places <= size - 1)).all(axis=1)]
        owner = self.mask[tuple(places.round().astype(int).T)]
        places, owner = places[owner > 0], owner[owner > 0]
        code = random.choice(len(barcodes), cells + 1, p=abundance)[owner]
        self.spots = pd.DataFrame(
            dict(y=places[:, 0], x=places[:, 1], cell=owner, barcode=np.array(barcodes)[code])
        )
        specks = random.uniform(0, size - 1, (round(cells * conditions.specks_per_cell), 2))
        self._places = np.concatenate([places, specks])
        self._widths = conditions.spot_sigma * random.lognormal(0, 0.15, len(self._places))
        self._signal = self._intensities(to_letters(barcodes).numpy()[code], len(specks), random)
        glow = np.append(0, random.lognormal(0, 0.4, cells)).astype(np.float32)[self.mask]
        texture = cv2.GaussianBlur(random.standard_normal(glow.shape, np.float32), (0, 0), 2.5)
        self._glow = conditions.background * (cv2.blur(glow, (7, 7)) * np.exp(texture) + 0.3)

    def _grow_cells(self, centres: NDArray[np.int64]) -> NDArray[np.int32]:
        seeds = np.zeros((self.conditions.size,) * 2, np.int32)
        seeds[tuple(centres.T)] = np.arange(1, len(centres) + 1)
        distance, nearest = distance_transform_edt(seeds == 0, return_indices=True)
        return np.where(distance <= self.CELL_RADIUS, seeds[tuple(nearest)], 0)

    def _intensities(
        self, letters: NDArray[np.int64], specks: int, random: np.random.Generator
    ) -> NDArray[np.float64]:
        """Photons (N + specks, C, 4) at the centre of each spot and speck."""
        signal = CROSSTALK[letters] * random.lognormal(0, 0.3, (*letters.shape, 1))
        signal *= np.resize(CYCLE_GAINS, self.cycles)[:, None]
        for cycle in range(1, self.cycles):
            signal[:, cycle] += self.conditions.carry_over * signal[:, cycle - 1]
        debris = random.uniform(0.1, 0.6, (specks, 1, 4)).repeat(self.cycles, axis=1)
        signal = np.concatenate([signal, debris])
        return signal * self.conditions.brightness * random.lognormal(0, 0.5, (len(signal), 1, 1))

    def motion(self, cycle: int) -> NDArray[np.float64]:
        """The affine map (2, 3) of (x, y) from the first cycle to `cycle`, which counts from 0."""
        settings = self.conditions
        turn, zoom, *shift = np.random.default_rng([self._seed, cycle]).uniform(-1, 1, 4) * (
            cycle > 0
        )
        step = settings.distortion / settings.size
        motion = cv2.getRotationMatrix2D(
            (settings.size / 2,) * 2, np.degrees(turn * step), 1 + zoom * step
        )
        return np.asarray(motion + settings.drift * np.outer(shift, [0, 0, 1]), np.float64)

    def images(self) -> Iterator[NDArray[np.uint16]]:
        """Each cycle's channels A, C, G and T, as (4, H, W)."""
        size = self.conditions.size
        reach = int(4 * self.conditions.spot_sigma) + 1
        around = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
        for cycle in range(self.cycles):
            random, motion = np.random.default_rng([self._seed, cycle, 1]), self.motion(cycle)
            places = (self._places[:, ::-1] @ motion[:, :2].T + motion[:, 2])[:, ::-1]
            pixels = places.round().astype(int)[:, None] + around
            squared = ((pixels - places[:, None]) ** 2).sum(axis=-1)
            profile = np.exp(-squared / (2 * self._widths[:, None] ** 2))
            seen = ((pixels >= 0) & (pixels < size)).all(axis=-1)
            glow = cv2.warpAffine(self._glow, motion, (size, size), borderMode=cv2.BORDER_REFLECT)
            planes = np.empty((4, size, size), np.uint16)
            for channel, tint in enumerate((1.0, 0.8, 0.7, 0.6)):
                light = np.asarray(glow * tint, np.float32)
                photons = profile * self._signal[:, cycle, channel, None]
                np.add.at(light, tuple(pixels[seen].T), photons[seen].astype(np.float32))
                noise = np.sqrt(light + READ_NOISE**2) * random.standard_normal(light.shape, "f4")
                planes[channel] = (light + noise + CAMERA_OFFSET).clip(0, 65535)
            yield planes
