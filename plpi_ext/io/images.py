"""Finding, reading and checking images."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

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
    """Return (H, W, 3) bytes, turned as EXIF says: the picture that mmdet's own loader gives."""
    return _decode(path, cv2.IMREAD_COLOR)


def read_full_depth(path: str | Path) -> NDArray[Any]:
    """Return grey (1, H, W) or RGB (3, H, W) in the file's own type, turned as EXIF says."""
    image = _decode(path, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    return np.atleast_3d(image).transpose(2, 0, 1)[::-1]


def require_folder(folder: str | Path) -> None:
    if not Path(folder).is_dir():
        raise InputError(f"image folder {folder} does not exist")


def list_images(folder: str | Path) -> list[Path]:
    """The images in and below `folder`, sorted. Hidden files and other files are passed over."""
    require_folder(folder)
    images = sorted(
        path
        for path in Path(folder).rglob("[!.]*")
        if path.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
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
