"""Finding, reading and checking images."""

import json
import os
import warnings
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from plpi_ext.errors import InputError

SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
MAX_PIXELS = 178_000_000  # Pillow opens no more, and warns from half of that
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def _is_too_large(path: str | Path) -> bool:
    """By its header alone."""
    try:
        with Image.open(path) as picture:
            return picture.width * picture.height > MAX_PIXELS
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        return isinstance(error, Image.DecompressionBombError)


def _decode(path: str | Path, flags: int) -> NDArray[Any]:
    if _is_too_large(path):
        raise InputError(f"image {path} has more than {MAX_PIXELS:,} pixels; cut it into tiles")
    try:
        encoded = np.fromfile(path, np.uint8)
    except OSError as error:
        raise InputError(f"cannot read image {path}: {error.strerror}") from error
    image = None
    with suppress(cv2.error):  # an empty file, or a header with an impossible size
        image = cv2.imdecode(encoded, flags)
    if image is None:
        raise InputError(f"cannot read image {path}: it is damaged, or not an image")
    return image


def read_bgr(path: str | Path) -> NDArray[np.uint8]:
    """Return (H, W, 3) bytes, turned as EXIF says.

    Deeper images are scaled from the bits that they use, since 12 bits in 16 would come out black.
    """
    image = _decode(path, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    if image.dtype == np.uint8:
        return image
    image = np.nan_to_num(image.astype(np.float32), posinf=0).clip(min=0)
    top = float(image.max())
    white = next((2**bits for bits in (0, 8, 10, 12, 14, 16) if top <= 2**bits), top)
    return np.minimum(image * (256 / white), 255).astype(np.uint8)


def rgb_tensor(bgr: NDArray[np.uint8]) -> Tensor:
    """A copy of (H, W, 3) as RGB bytes (3, H, W)."""
    return torch.from_numpy(bgr).permute(2, 0, 1).flip(0)


def read_full_depth(path: str | Path) -> NDArray[Any]:
    """Return grey (1, H, W) or RGB (3, H, W) in the file's own type, turned as EXIF says."""
    image = _decode(path, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    return np.atleast_3d(image).transpose(2, 0, 1)[::-1]


class SkippingReader:
    """Reads unlabelled images. A damaged one is named and counted once, and gives `None`."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self.report = report
        self.skipped: set[str] = set()
        # A flag for each name's hash, so that the data loader's workers keep one count.
        self._flags = torch.zeros(2**20, dtype=torch.bool).share_memory_()

    def read(self, path: str) -> NDArray[np.uint8] | None:
        try:
            return None if path in self.skipped else read_bgr(path)
        except InputError as error:
            self.skipped.add(path)
            self._flags[zlib.crc32(os.fsencode(path)) % len(self._flags)] = True
            self.report(f"{error}; skipped ({int(self._flags.sum())} so far)")
            return None


def require_folder(folder: str | Path) -> None:
    if not Path(folder).is_dir():
        raise InputError(f"image folder {folder} does not exist")


def visible_files(folder: str | Path, suffixes: Collection[str]) -> list[Path]:
    """The files in and below `folder` with one of `suffixes`, sorted, bar hidden ones."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        wanted = (name for name in names if os.path.splitext(name)[1].lower() in suffixes)
        found += [Path(parent, name) for name in wanted if not name.startswith(".")]
    return sorted(found, key=lambda path: path.parts)


def _listed_images(path: Path) -> list[Path]:
    with suppress(ValueError, TypeError):
        if (names := json.loads(path.read_bytes())) and isinstance(names, list):
            return [path.parent / name for name in names]
    raise InputError(f"{path} is neither a folder of images nor a JSON list of their paths")


def list_images(folder: str | Path) -> list[Path]:
    """The images in and below `folder`, or those that a JSON file lists."""
    if Path(folder).suffix == ".json" and Path(folder).is_file():
        return _listed_images(Path(folder))
    require_folder(folder)
    images = visible_files(folder, SUFFIXES)
    if not images:
        raise InputError(f"{folder} holds no images ({', '.join(sorted(SUFFIXES))})")
    return images


def require_one_readable(paths: Sequence[str]) -> None:
    """Damaged unlabelled images are skipped, which cannot work when all are damaged."""
    for path in paths:
        with suppress(InputError):
            read_bgr(path)
            return
    raise InputError(f"none of the {len(paths)} unlabelled images can be read, such as {paths[0]}")


def check_each(check: Callable[[Any], object], items: Iterable[Any]) -> None:
    """On several threads, and keeping no result. The first fault ends it."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda item: check(item) is None, items))


def check_images(records: Iterable[Mapping[str, Any]], key: str) -> None:
    """Decode the image that each record's `key` names, and compare it with any annotated size."""

    def check(record: Mapping[str, Any]) -> None:
        height, width = read_bgr(path := record[key]).shape[:2]
        size = record.get("height", height), record.get("width", width)
        if (height, width) != size:
            turned = " (boxes must fit the image as EXIF turns it)" * ((width, height) == size)
            raise InputError(
                f"image {path} is {width}x{height}, but is annotated as {size[1]}x{size[0]}{turned}"
            )

    check_each(check, records)
