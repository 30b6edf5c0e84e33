"""Bringing every cycle and channel into the first cycle's frame.

The spots themselves are the landmarks. Shifts are measured in a grid of windows, first for whole
cycles and then for each channel, and a smooth field is fitted to them. A shift (y, x) says where
the first cycle's pixel is found in a plane.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft2, next_fast_len, rfft2
from scipy.spatial.distance import cdist

from plpi_ext.iss.stack import Plane, Stack

Points = NDArray[np.float64]
WINDOW, MAX_WINDOWS = 128, 10  # pixels, and windows along an axis
CYCLE_REACH, CHANNEL_REACH = 16, 3  # how far from the expected shift a window is searched
OVERVIEW = 1024  # the side of the picture in which a cycle's overall shift is found
MIN_CORRELATION = 0.12  # above what noise reaches in a window
FIELD_STEP = 64


def _landmarks(plane: Plane) -> Plane:
    """Spots alone, compressed so that a few bright ones do not decide."""
    sharp = cv2.GaussianBlur(plane, (0, 0), 1) - cv2.blur(plane, (9, 9))
    return np.asarray(np.arcsinh(np.maximum(sharp - 0.5, 0)), np.float32)


def _best_matches(templates: Plane, scenes: Plane) -> Points:
    """Shifts (N, 2) of `templates` (N, h, w) from the middle of larger `scenes`; NaN for none."""
    templates, scenes = (
        part - part.mean(axis=(1, 2), keepdims=True) for part in (templates, scenes)
    )
    size = [next_fast_len(length, real=True) for length in scenes.shape[1:]]
    rows, columns = np.subtract(scenes.shape[1:], templates.shape[1:]) + 1
    scores = irfft2(rfft2(scenes, size) * rfft2(templates, size).conj(), size)[:, :rows, :columns]
    y, x = np.divmod(scores.reshape(len(scores), -1).argmax(axis=1), columns)
    inside = (y > 0) & (y < rows - 1) & (x > 0) & (x < columns - 1)
    n, y, x = np.arange(len(scores)), y.clip(1, rows - 2), x.clip(1, columns - 2)
    top = scores[n, y, x]
    before, after = scores[n, [y - 1, y], [x, x - 1]], scores[n, [y + 1, y], [x, x + 1]]
    fraction = (after - before) / (2 * np.maximum(2 * top - before - after, 1e-9))
    shifts = (np.stack([y - rows // 2, x - columns // 2]) + fraction).T
    norms = np.linalg.norm(templates, axis=(1, 2)) * np.linalg.norm(scenes, axis=(1, 2))
    return np.where((inside & (top > MIN_CORRELATION * norms))[:, None], shifts, np.nan)


@dataclass(frozen=True)
class ShiftField:
    """A smooth field through `shifts` (N, 2) at `centres` (N, 2). Some are NaN or wrong."""

    centres: Points
    shifts: Points
    spacing: float

    def __call__(self, points: Points) -> Points:
        found = ~np.isnan(self.shifts[:, 0])
        centres, shifts = self.centres[found], self.shifts[found]
        if not len(centres):
            return np.zeros_like(points)

        def basis(at: Points) -> Points:
            return np.column_stack([np.ones(len(at)), (at - centres.mean(0)) / self.spacing])

        residual = shifts - np.median(shifts, axis=0)
        for tolerance in (8, 4, 2, 1, 1):  # an affine fit that heeds outliers less and less
            trust = 1 / (1 + (residual**2).sum(axis=1) / tolerance**2) ** 2
            weighted = basis(centres).T * trust
            ridge = np.diag([1e-6, 0.1, 0.1])
            affine = np.linalg.solve(weighted @ basis(centres) + ridge, weighted @ shifts)
            residual = shifts - basis(centres) @ affine
        near = np.exp(-2 * cdist(points, centres, "sqeuclidean") / self.spacing**2)
        near *= (residual**2).sum(axis=1) < 9
        return np.asarray(basis(points) @ affine + near @ residual / (near.sum(1)[:, None] + 0.2))


class _Windows:
    """The landmarks of a stack in a grid of windows."""

    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self.side = min(WINDOW, *stack.size)
        counts = [min(MAX_WINDOWS, -(-length // self.side)) for length in stack.size]
        axes = [np.linspace(0, n - self.side, k) for n, k in zip(stack.size, counts, strict=True)]
        self.corners = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 2).round()
        self.centres = self.corners + (self.side - 1) / 2
        self.spacing = max(np.array(stack.size) / counts)

    def cut(self, planes: slice, shifts: Points, margin: int) -> Plane:
        """Landmarks (N, K, side, side) and a margin, where `shifts` (N, 2) put the windows."""
        side, windows = self.side + 2 * margin, []
        for corner in self.corners + shifts - margin:
            top, left = np.floor(corner).astype(int)
            cut = self.stack.window(top - 5, left - 5, side + 10, side + 10, planes).numpy()
            centre = (corner - [top, left] + 5 + (side - 1) / 2)[::-1]
            windows.append([cv2.getRectSubPix(_landmarks(p), (side, side), centre) for p in cut])
        return np.array(windows)

    def field(self, templates: Plane, scenes: Plane, expected: Points | float) -> ShiftField:
        return ShiftField(self.centres, expected + _best_matches(templates, scenes), self.spacing)


def _overview(stack: Stack, planes: slice) -> tuple[Plane, int]:
    """A cycle's landmarks in one small picture, and how many times smaller that is."""
    factor = -(-max(stack.size) // OVERVIEW)
    small = [
        cv2.resize(stack[index], None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
        for index in range(stack.planes)[planes]
    ]
    return _landmarks(np.sum(small, axis=0) * factor / 2), factor


def _overall_shift(first: Plane, later: Plane) -> Points:
    reach = min(first.shape) // 4
    scene = np.pad(later, reach, constant_values=later.mean())
    return np.asarray(np.nan_to_num(_best_matches(first[None], scene[None])[0]))


def _warp(plane: Plane, fields: Sequence[ShiftField]) -> Plane:
    height, width = plane.shape
    # A rim of one cell, since resizing does not extrapolate.
    axes = [(np.arange(-1, n // FIELD_STEP + 2) + 0.5) * FIELD_STEP - 0.5 for n in plane.shape]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    shifts = sum(field(grid.reshape(-1, 2)) for field in fields)
    if np.abs(shifts).max() < 0.1:
        return plane
    coarse = (grid + np.reshape(shifts, grid.shape)).astype(np.float32)
    y, x = (
        cv2.resize(coarse[..., axis], None, fx=FIELD_STEP, fy=FIELD_STEP)[
            FIELD_STEP : FIELD_STEP + height, FIELD_STEP : FIELD_STEP + width
        ]
        for axis in (0, 1)
    )
    return np.asarray(cv2.remap(plane, x, y, cv2.INTER_LINEAR), np.float32)


def align(stack: Stack, cycles: Sequence[slice]) -> list[dict[str, float]]:
    """Align the planes in place. `cycles` holds each cycle's planes.

    Returns, for each cycle, its median shift `y` and `x`, the `spread` of the shift across the
    site, and the share of windows that `matched`.
    """
    windows = _Windows(stack)
    still = np.zeros_like(windows.centres)
    fields = [ShiftField(windows.centres, still, windows.spacing)]
    seen = [windows.cut(cycles[0], still, CHANNEL_REACH)]
    inner = (..., slice(CHANNEL_REACH, -CHANNEL_REACH), slice(CHANNEL_REACH, -CHANNEL_REACH))
    pictures = [seen[0][inner].sum(axis=1)]
    first, factor = _overview(stack, cycles[0])
    for planes in cycles[1:]:
        overall = factor * _overall_shift(first, _overview(stack, planes)[0])
        scenes = windows.cut(planes, still + overall, CYCLE_REACH).sum(axis=1)
        fields.append(windows.field(np.sum(pictures, axis=0), scenes, overall))
        seen.append(windows.cut(planes, fields[-1](windows.centres), CHANNEL_REACH))
        pictures.append(seen[-1][inner].sum(axis=1))
    everything, report = np.sum(pictures, axis=0), []
    for planes, field, cut, own in zip(cycles, fields, seen, pictures, strict=True):
        for channel, index in enumerate(range(stack.planes)[planes]):
            lens = windows.field(everything - own, cut[:, channel], 0)
            stack[index] = _warp(stack[index], [field, lens])
        shifts = field(windows.centres)
        y, x = np.median(shifts, axis=0)
        spread = np.hypot(*(shifts - [y, x]).T).max()
        report.append(dict(y=y, x=x, spread=spread, matched=np.isfinite(field.shifts).mean()))
    return report
