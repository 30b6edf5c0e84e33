"""Finding, reading and checking images."""

import json
import os
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from plpi_ext.errors import InputError

SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}


def _decode(path: str | Path, flags: int) -> NDArray[Any]:
    try:
        encoded = np.fromfile(path, np.uint8)
    except OSError as error:
        raise InputError(f"cannot read image {path}: {error.strerror}") from error
    image = cv2.imdecode(encoded, flags) if encoded.size else None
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

    def read(self, path: str) -> NDArray[np.uint8] | None:
        try:
            return None if path in self.skipped else read_bgr(path)
        except InputError as error:
            self.skipped.add(path)
            self.report(f"{error}; skipped ({len(self.skipped)} so far)")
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


def check_images(paths: Sequence[str], sizes: Sequence[tuple[int, int]]) -> None:
    """Decode every image, and compare it with its annotated (height, width)."""

    def check(path: str, size: tuple[int, int]) -> None:
        height, width = read_bgr(path).shape[:2]
        if (height, width) != size:
            turned = " (boxes must fit the image as EXIF turns it)" * ((width, height) == size)
            raise InputError(
                f"image {path} is {width}x{height}, but is annotated as {size[1]}x{size[0]}{turned}"
            )

    with ThreadPoolExecutor() as pool:
        list(pool.map(check, paths, sizes))
