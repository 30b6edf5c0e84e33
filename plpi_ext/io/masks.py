"""Masks as people draw them, and the classes that they hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from plpi_ext.core.pixel_classes import IGNORE
from plpi_ext.errors import InputError
from plpi_ext.io.microscopy import reading
from plpi_ext.io.rasters import NIFTI, TIFF, read_raster, suffix_of

MAX_CLASSES = 64
WHITE = 255
COLOUR = 1 << 24  # added to 0xRRGGBB, so that no colour equals a grey level
VOID = -1


def read_mask(path: Path) -> NDArray[Any]:
    """Each pixel's code (*S): its grey level, its colour, or `VOID`."""
    if suffix_of(path) in (*NIFTI, *TIFF):
        codes = _codes(read_raster(path).pixels, path)
    else:
        with reading(path), Image.open(path) as opened:
            codes = _picture_codes(ImageOps.exif_transpose(opened), path)
    return _sharpened(codes, lossy=suffix_of(path) in (".jpg", ".jpeg"))


def _picture_codes(picture: Image.Image, path: Path) -> NDArray[Any]:
    if len(picture.getbands()) == 1 and picture.mode != "P":
        return _codes(np.asarray(picture)[None], path)
    *colours, alpha = np.moveaxis(np.asarray(picture.convert("RGBA")), -1, 0)
    drawn = alpha > 127
    channels = np.stack(colours) * drawn
    tinted_grey = np.ptp(channels, axis=0).max() < 8 and channels.max() > WHITE - 8
    codes = _codes(channels[1:2] if tinted_grey else channels, path)
    if not codes.any() and not drawn.all():  # black strokes on a clear layer
        return drawn * np.uint8(WHITE)
    if picture.mode == "P" and len(np.unique(codes[codes >= COLOUR])) > 1:
        codes[np.asarray(picture) == IGNORE] = VOID  # Pascal VOC's outlines
    return codes


def _codes(channels: NDArray[Any], path: Path) -> NDArray[Any]:
    if channels.min() < 0 or (channels.dtype.kind == "f" and (channels % 1 != 0).any()):
        raise InputError(f"{path} is no mask: its values are not whole numbers from 0")
    grey = (channels == channels[0]).all(0)
    if grey.all():
        levels: NDArray[Any] = channels[0].astype(np.min_scalar_type(int(channels.max())))
        return levels
    if len(channels) != 3 or channels.max() > WHITE:
        raise InputError(f"{path} has {len(channels)} channels; a mask is grey or 8-bit colour")
    red, green, blue = channels.astype(np.int32)
    return np.where(grey, red, COLOUR | red << 16 | green << 8 | blue)


def _sharpened(codes: NDArray[Any], lossy: bool) -> NDArray[Any]:
    """Black and white that a palette, JPEG or soft edges have blurred become 0 and 255 again."""
    if codes.dtype != np.uint8:
        return codes
    counts = Image.fromarray(codes.reshape(-1, codes.shape[-1])).histogram()
    levels = np.count_nonzero(counts)
    dark, between, bright = sum(counts[:32]), sum(counts[32:224]), sum(counts[224:])
    two_tones = levels == 2 and dark > 0 and any(counts[248:])
    soft_edges = any(counts[128:WHITE]) and between < min(dark, 4 * bright)
    blurred = (lossy or levels > 16) and soft_edges
    return (codes > 127) * np.uint8(WHITE) if two_tones or blurred else codes


def _name(code: int) -> str:
    return f"#{code - COLOUR:06x}" if code >= COLOUR else str(code)


@dataclass(frozen=True)
class MaskClasses:
    """`codes` holds each class's grey level or colour, background first."""

    codes: Sequence[int]
    ignores_white: bool = False

    @classmethod
    def found_in(cls, masks: Mapping[Path, Mapping[int, int]]) -> "MaskClasses":
        """From the number of pixels of each code in each mask."""
        totals: dict[int, int] = {}
        for path, counts in masks.items():
            totals |= {code: totals.get(code, 0) + n for code, n in counts.items() if code != VOID}
            if len(totals) > MAX_CLASSES:
                raise InputError(
                    f"with {path} the masks hold more than {MAX_CLASSES} values. Give each class "
                    "one value, not each object, and save masks as PNG or TIFF"
                )
        codes = sorted(totals)
        if len(codes) < 2:
            raise InputError(f"no mask has any foreground: {next(iter(masks))} is of one value")
        # mmseg's ignore value is also plain white, which is a class unless the others are numbers.
        numbered = codes[-1] == WHITE and 0 < codes[-2] < MAX_CLASSES
        ignored = numbered and any(WHITE in m and set(m) - {0, WHITE} for m in masks.values())
        if ignored:
            codes.remove(WHITE)
        elif codes == [0, 1, WHITE]:  # some masks are 0/1 and others 0/255
            codes.remove(1)
        background = max(codes, key=totals.__getitem__) if codes[0] else 0
        return cls([background, *(code for code in codes if code != background)], ignored)

    @property
    def names(self) -> list[str]:
        others = ["foreground"] if len(self.codes) == 2 else list(map(_name, self.codes[1:]))
        return ["background", *others]

    def labels(self, codes: NDArray[Any], path: Path) -> NDArray[np.uint8]:
        """Class numbers (*S), with `IGNORE` where the mask says nothing."""
        found = np.unique(codes).tolist()
        numbers = {VOID: IGNORE, WHITE: IGNORE} | {code: n for n, code in enumerate(self.codes)}
        binary = list(self.codes) in ([0, 1], [0, WHITE]) and not self.ignores_white
        if binary and not {1, WHITE} <= set(found):
            numbers |= {1: 1, WHITE: 1}
        labels = np.zeros(codes.shape, np.uint8)
        for code in found:
            if code not in numbers:
                known = ", ".join(map(_name, self.codes))
                raise InputError(f"mask {path} holds {_name(code)}, but the classes are {known}")
            labels[codes == code] = numbers[code]
        return labels

    def drawn(self, labels: NDArray[np.uint8]) -> tuple[NDArray[Any], NDArray[np.uint8] | None]:
        """The masks' own grey levels, or for colours the class numbers and a palette (K, 3)."""
        codes = np.array(self.codes)
        if codes.max() < COLOUR:
            return codes.astype(np.min_scalar_type(codes.max()))[labels], None
        packed = np.where(codes < COLOUR, codes * 0x010101, codes)
        return labels, (packed[:, None] >> [16, 8, 0]).astype(np.uint8)
