"""A small detection set: cut-outs of scikit-image's photos, pasted on its textures."""

from collections.abc import Container
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from skimage import data

from plpi_ext.io.atomic import atomic_path, write_json
from plpi_ext.io.coco import Record

SIDE = 256
CELL = SIDE // 2
# The photo, and the part of it that shows the object.
OBJECTS = {
    "cat": (data.chelsea, (60, 0, 400, 300)),
    "astronaut": (data.astronaut, (20, 10, 380, 420)),
    "coffee cup": (data.coffee, (80, 10, 480, 390)),
    "motorcycle": (lambda: data.stereo_motorcycle()[0], (90, 60, 700, 460)),
    "photographer": (data.camera, (0, 50, 380, 420)),
}
TINTS = ("#d03030", "#30a030", "#3050d0", "#c0a010", "#b030c0")
TEXTURES = (data.brick, data.grass, data.gravel)


def _vary(photo: Image.Image, tint: str, rng: np.random.Generator) -> Image.Image:
    """An oval cut-out of a grey photo, tinted, in a random pose and size."""
    photo = ImageOps.colorize(photo, "black", "white", mid=tint)
    photo = photo.resize(tuple((rng.uniform(0.6, 1) * CELL * rng.uniform(0.8, 1, 2)).astype(int)))
    photo = photo.rotate(rng.uniform(-40, 40), Image.Resampling.BILINEAR)
    photo = ImageOps.mirror(photo) if rng.random() < 0.5 else photo
    oval = Image.new("L", photo.size)
    ImageDraw.Draw(oval).ellipse((1, 1, photo.width - 2, photo.height - 2), fill=255)
    photo.putalpha(oval.filter(ImageFilter.GaussianBlur(1)))
    return photo


def write_collages(
    root: Path, split: str, count: int, seed: int, misleading: Container[int] = ()
) -> None:
    """Write `count` images into `root/split`, and their boxes to `root/split.json`.

    Tints are random, except in the `misleading` images, where classes take turns and each
    has its own.
    """
    rng = np.random.default_rng(seed)
    photos = [Image.fromarray(load()).convert("L").crop(part) for load, part in OBJECTS.values()]
    photos = [photo.resize((CELL, CELL)) for photo in photos]
    textures = [Image.fromarray(load()) for load in TEXTURES]
    in_turn = cycle(range(len(photos)))
    images: list[Record] = []
    annotations: list[Record] = []
    for index in range(count):
        left, top = rng.integers(SIDE, size=2)
        texture = textures[rng.integers(len(textures))].crop((left, top, left + SIDE, top + SIDE))
        dark, light = (tuple(rng.integers(low, low + 100, 3).tolist()) for low in (0, 155))
        collage = ImageOps.colorize(texture, dark, light)
        for cell in rng.choice(4, rng.integers(1, 4), replace=False):
            label = next(in_turn) if index in misleading else int(rng.integers(len(photos)))
            tint = TINTS[label if index in misleading else rng.integers(len(TINTS))]
            cut_out = _vary(photos[label], tint, rng)
            slack = rng.integers(CELL + 1 - np.array(cut_out.size))
            x, y = (CELL * np.array(divmod(cell, 2)) + slack).tolist()
            collage.paste(cut_out, (x, y), cut_out)
            box = [x, y, *cut_out.size]
            annotations.append(dict(image_id=index, category_id=label, bbox=box))
        images.append(dict(id=index, file_name=f"{index}.jpg", width=SIDE, height=SIDE))
        with atomic_path(root / split / images[-1]["file_name"]) as partial:
            collage.save(partial, quality=92)
    categories = [dict(id=label, name=name) for label, name in enumerate(OBJECTS)]
    content = dict(images=images, annotations=annotations, categories=categories)
    write_json(root / f"{split}.json", content)


def data_options(root: Path) -> list[str]:
    """The `--cfg-options` that point a config at the splits `train` and `val` in `root`."""
    return [f"data.root={str(root)!r}"] + [
        f"data.{split}_{kind}={split}{suffix}"
        for split in ("train", "val")
        for kind, suffix in (("annotations", ".json"), ("images", ""))
    ]
