"""Images and volumes at their full bit depth, and results written with the same geometry."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image

from plpi_ext.errors import InputError
from plpi_ext.io.atomic import atomic_path
from plpi_ext.io.images import read_full_depth
from plpi_ext.io.microscopy import ImageFile, reading

NIFTI = (".nii", ".nii.gz")
TIFF = (".ome.tif", ".ome.tiff", ".tif", ".tiff")
SUFFIXES = (*NIFTI, *TIFF, ".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".webp")
MAX_CHANNELS, MAX_VALUES = 16, 2**31


@dataclass(frozen=True)
class Raster:
    """`pixels` (C, Y, X) or (C, Z, Y, X), and a volume's voxel size if its file gives one."""

    pixels: NDArray[Any]
    spacing: tuple[float, ...] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.pixels.shape[1:])


def suffix_of(path: Path) -> str:
    """In lower case, and whole for `.nii.gz` and `.ome.tif`."""
    return next((s for s in SUFFIXES if path.name.lower().endswith(s)), path.suffix.lower())


def stem_of(path: Path) -> str:
    return path.name[: len(path.name) - len(suffix_of(path))]


def refuse_dicom(path: Path) -> None:
    with reading(path), path.open("rb") as file:
        if path.suffix.lower() == ".dcm" or file.read(132)[128:] == b"DICM":
            raise InputError(f"{path} is DICOM; convert it to NIfTI first, with dcm2niix")


def read_raster(path: Path) -> Raster:
    """Colours are RGB, without alpha."""
    with reading(path):
        if suffix_of(path) in NIFTI:
            raster = _read_nifti(path)
        elif suffix_of(path) in TIFF:
            raster = _read_tiff(path)
        else:
            raster = Raster(read_full_depth(path))
    if len(raster.pixels) > MAX_CHANNELS:
        raise InputError(f"{path} has {len(raster.pixels)} channels; the limit is {MAX_CHANNELS}")
    return raster


def _check_extent(lengths: Iterable[int], path: Path) -> None:
    if (values := math.prod(map(int, lengths))) > MAX_VALUES:
        raise InputError(
            f"{path} has {values:,} values; cut it into parts of {MAX_VALUES:,} at most"
        )


def _read_nifti(path: Path) -> Raster:
    volume: Any = nibabel.load(path, mmap=False)
    _check_extent(volume.shape, path)
    pixels = np.asanyarray(volume.dataobj).T  # NIfTI counts x first
    pixels = pixels.reshape(-1, *(1, *pixels.shape)[-3:])
    if pixels.shape[1] == 1:
        return Raster(pixels[:, 0])
    return Raster(pixels, tuple(map(float, volume.header.get_zooms()[2::-1])))


def _read_tiff(path: Path) -> Raster:
    file = ImageFile.open(path)
    _check_extent(file.axes.values(), path)
    extra = {axis: n for axis, n in file.axes.items() if axis not in "YX" and n > 1}
    # A few unnamed pages are channels. Many are depth, even where a program calls them channels.
    named = [axis for axis, n in extra.items() if axis in "CS" and n <= MAX_CHANNELS]
    channel = next(iter(named or [a for a, n in extra.items() if a not in "ZT" and n <= 4]), None)
    depth = [axis for axis in extra if axis != channel]
    if len(depth) > 1 or file.positions > 1:
        shape = " x ".join(f"{axis}={n}" for axis, n in file.axes.items())
        raise InputError(f"{path} holds more than one image or volume ({shape}); save each alone")
    kept = [axis for axis in (channel, *depth, "Y", "X") if axis]
    order = [list(file.axes).index(axis) for axis in kept]
    pixels = np.moveaxis(file.read(), order, range(len(kept)))
    pixels = pixels.reshape(-1, *(file.axes[axis] for axis in (*depth, "Y", "X")))
    with tifffile.TiffFile(path) as tiff:
        if channel == "S" and any(tiff.pages.first.extrasamples) and len(pixels) in (2, 4):
            pixels = pixels[:-1]
        return Raster(pixels, _tiff_spacing(tiff) if depth else None)


def _tiff_spacing(tiff: tifffile.TiffFile) -> tuple[float, ...] | None:
    if tiff.ome_metadata:
        pixels = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
        sizes = [pixels.get(f"PhysicalSize{axis}") for axis in "ZYX"]
    else:
        across, down = tiff.pages.first.resolution
        sizes = [(tiff.imagej_metadata or {}).get("spacing"), 1 / (down or 1), 1 / (across or 1)]
    return tuple(abs(float(size)) for size in sizes) if all(sizes) else None


def result_suffix(source: Path, dims: int) -> str:
    if suffix_of(source) in NIFTI:
        return suffix_of(source)
    return ".png" if dims == 2 else ".tif"


def write_raster(
    path: Path,
    values: NDArray[Any],
    source: Path,
    spacing: tuple[float, ...] | None = None,
    palette: NDArray[np.uint8] | None = None,
) -> None:
    """Write `values` (*S), made from the image `source`. A `palette` (K, 3) colours a PNG."""
    with atomic_path(path) as partial:
        if suffix_of(path) in NIFTI:
            original: Any = nibabel.load(source)
            shaped = values.T.reshape(original.shape[:3])
            volume = type(original)(shaped, original.affine, original.header, dtype=values.dtype)
            nibabel.save(volume, partial)
        elif values.ndim == 3:
            tifffile.imwrite(
                partial,
                values,
                imagej=True,
                compression="zlib",
                resolution=(1 / spacing[2], 1 / spacing[1]) if spacing else None,
                metadata=dict(axes="ZYX", **(dict(spacing=spacing[0]) if spacing else {})),
            )
        else:
            picture = Image.fromarray(values)
            if palette is not None:
                picture.putpalette(palette.tobytes())
            picture.save(partial)


def require_same_place(image: Path, mask: Path) -> None:
    """Two NIfTI files of one shape can still run in opposite directions."""
    if suffix_of(image) in NIFTI and suffix_of(mask) in NIFTI:
        volumes: list[Any] = [nibabel.load(path) for path in (image, mask)]
        ours, theirs = ("".join(nibabel.aff2axcodes(volume.affine)) for volume in volumes)
        if ours != theirs:
            raise InputError(f"mask {mask} is oriented {theirs}, but its image {image} is {ours}")
