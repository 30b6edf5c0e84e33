"""Microscope images and label masks: TIFF, OME-TIFF, ND2, PNG and NumPy files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import label

from plpi_ext.errors import InputError, UnreadableImage


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has its own kinds, and damaged files find others
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise UnreadableImage(f"cannot read image {path}: {cause}") from error


def _is_paged(tiff: tifffile.TiffFile) -> bool:
    """Channels that were written one at a time become a series each."""
    return len(tiff.series) > 1 and not tiff.is_ome and {s.axes for s in tiff.series} == {"YX"}


@dataclass(frozen=True)
class ImageFile:
    """A file's layout, from its header.

    Attributes:
        axes: The length of each axis of one position, by its letter.
        positions: The stage positions in the file.
    """

    path: Path
    axes: dict[str, int]
    positions: int = 1

    @classmethod
    def open(cls, path: Path) -> "ImageFile":
        with reading(path):
            if path.suffix.lower() == ".nd2":
                import nd2  # takes a second

                with nd2.ND2File(path) as file:
                    axes = dict(file.sizes)
                positions = axes.pop("P", 1)
                return cls(path, axes, positions)
            if path.suffix.lower() == ".npy":
                shape = np.load(path, mmap_mode="r").shape
                return cls(path, dict(zip("QYX"[-len(shape) :], shape, strict=True)))
            if path.suffix.lower() == ".png":
                with Image.open(path) as picture:
                    axes = dict(Y=picture.height, X=picture.width, S=len(picture.getbands()))
                return cls(path, {axis: n for axis, n in axes.items() if n > 1 or axis != "S"})
            return cls._open_tiff(path)

    @classmethod
    def _open_tiff(cls, path: Path) -> "ImageFile":
        with tifffile.TiffFile(path) as tiff:
            last, first = tiff.pages[-1], tiff.series[0]
            if last.dataoffsets[-1] + last.databytecounts[-1] > tiff.filehandle.size:
                raise InputError(f"cannot read image {path}: the file is cut short")
            if _is_paged(tiff):
                alike = [series for series in tiff.series if series.shape == first.shape]
                return cls(path, dict(Q=len(alike), Y=first.shape[0], X=first.shape[1]))
            # Unnamed axes share a letter.
            names = [a if a not in first.axes[:i] else f"{a}{i}" for i, a in enumerate(first.axes)]
            axes = dict(zip(names, first.shape, strict=True))
            return cls(path, axes, len(tiff.series) if tiff.is_ome else 1)

    @property
    def size(self) -> tuple[int, int]:
        return self.axes["Y"], self.axes["X"]

    def _extra_axes(self) -> list[str]:
        return [axis for axis, length in self.axes.items() if axis not in "YX" and length > 1]

    def channel_axis(self, several: bool) -> str | None:
        """The axis of the channels, if the file is to hold `several`. Any other is focal depth."""
        extra = self._extra_axes()
        # Programs that do not know what a stack holds call it depth, or time, or nothing.
        channel = ("C" if "C" in extra else next(iter(extra), None)) if several else None
        others = set(extra) - {channel}
        if len(others) > 1 or not others <= ({"Z"} if several else set("ZQIS")):
            shape = " x ".join(f"{axis}={self.axes[axis]}" for axis in self.axes)
            wanted = "one cycle's channels" if several else "one channel of one cycle"
            raise InputError(f"{self.path} has the axes {shape}, but should hold {wanted}")
        return channel

    def read(self, position: int = 0) -> NDArray[Any]:
        """The pixels, shaped as `axes` says."""
        with reading(self.path):
            if self.path.suffix.lower() == ".nd2":
                import nd2

                with nd2.ND2File(self.path) as file:
                    pixels = file.asarray(position)
            elif self.path.suffix.lower() == ".npy":
                pixels = np.load(self.path)
            elif self.path.suffix.lower() == ".png":
                with Image.open(self.path) as picture:
                    pixels = np.asarray(picture)
            else:
                with tifffile.TiffFile(self.path) as tiff:
                    if _is_paged(tiff):
                        alike = [series for series in tiff.series if series.shape == self.size]
                        pixels = np.stack([series.asarray() for series in alike])
                    else:
                        pixels = tiff.asarray(series=position)
            return np.reshape(pixels, tuple(self.axes.values()))

    def read_channels(self, position: int, several: bool) -> NDArray[Any]:
        """Images (K, H, W), each the maximum over its focal planes."""
        channel, names = self.channel_axis(several), list(self.axes)
        kept = [names.index(axis) for axis in (channel, "Y", "X") if axis]
        pixels = np.moveaxis(self.read(position), kept, range(-len(kept), 0))
        pixels = pixels.reshape(-1, self.axes[channel] if channel else 1, *self.size)
        return np.asarray(pixels[0] if len(pixels) == 1 else pixels.max(axis=0))


def open_mask(path: Path) -> ImageFile:
    if path.name.lower().endswith("_seg.npy"):
        raise InputError(
            f"{path} is a pickle, which is never loaded; have Cellpose save PNG or TIFF masks"
        )
    mask = ImageFile.open(path)
    if np.prod(list(mask.axes.values())) != np.prod(mask.size):
        raise InputError(
            f"{path} has colours or several planes; a cell mask is one image of labels"
        )
    return mask


def cell_labels(mask: NDArray[Any], source: object) -> NDArray[np.int64]:
    """Labels (H, W), with 0 for no cell. In a mask of one value, each blob is a cell."""
    if mask.min() < 0 or (mask.dtype.kind == "f" and (mask % 1 != 0).any()):
        raise InputError(f"{source} is no cell mask: its labels are not whole numbers from 0")
    if ((mask == 0) | (mask == mask.max())).all():
        blobs, count = label(mask)
        mask = blobs if count > 1 else mask
    return mask.astype(np.int64)
