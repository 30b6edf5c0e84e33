"""Seeded folds: which images of a fully annotated set keep their labels."""

from fractions import Fraction
from pathlib import Path

import numpy as np

from plpi_ext.errors import InputError
from plpi_ext.io.atomic import write_json
from plpi_ext.io.coco import read_coco


def labelled_indices(images: int, percent: float, seed: int) -> set[int]:
    """Draw floor(percent / 100 * images) positions without replacement, as PseCo does."""
    if not 0 < percent <= 100:
        raise InputError(f"fold.percent must be above 0 and at most 100, not {percent}")
    if seed < 0:
        raise InputError(f"fold.seed must be at least 0, not {seed}")
    count = int(Fraction(str(percent)) * images / 100)  # in floats, 29% of 100 would be 28
    if not count:
        raise InputError(f"fold.percent={percent} of {images} images leaves none labelled")
    # NumPy promises never to change the legacy generator's stream.
    return set(np.random.RandomState(seed).choice(images, count, replace=False).tolist())


def split_annotations(annotations: str, percent: float, seed: int, out: str) -> None:
    """What `plpi split` does: the fold of a config's `fold` block, for other trainers."""
    coco = read_coco(annotations)
    chosen = labelled_indices(len(coco["images"]), percent, seed)
    paths = {True: Path(out, "labelled.json"), False: Path(out, "unlabelled.json")}
    if taken := [path for path in paths.values() if path.exists()]:
        raise InputError(f"{taken[0]} exists already; choose another --out")
    for labelled, path in paths.items():
        images = [image for i, image in enumerate(coco["images"]) if (i in chosen) == labelled]
        ids = {image["id"] for image in images}
        boxes = [box for box in coco["annotations"] if labelled and box["image_id"] in ids]
        write_json(path, dict(coco, info={}, images=images, annotations=boxes))
        print(f"{path} holds {len(images)} images and {len(boxes)} boxes")
