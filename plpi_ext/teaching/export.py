"""Fused pseudo-labels as a COCO file, for review in an annotation tool."""

import os
from pathlib import Path
from typing import Any

from tqdm import tqdm

from plpi_ext.io.atomic import write_json
from plpi_ext.teaching.labelling import Labelling


def write_pseudo_labels(labelling: Labelling, path: str | Path) -> None:
    """Label every unlabelled image. File names are relative to the folder that they share."""
    material = labelling.material
    root = os.path.commonpath([Path(key).absolute().parent for key in material.unlabelled])
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    labelling.follow_teacher()
    for found in filter(None, map(material.detect, tqdm(material.unlabelled, unit="image"))):
        (pseudo,) = labelling.label([found])
        name, (height, width) = Path(found.key).absolute().relative_to(root), found.image.shape[1:]
        images.append(
            dict(id=len(images) + 1, file_name=name.as_posix(), width=width, height=height)
        )
        kept = pseudo[pseudo.accepted]
        parts = (kept.boxes, kept.labels, kept.scores)
        for (left, top, right, bottom), label, score in zip(
            *(p.tolist() for p in parts), strict=True
        ):
            box = [round(value, 2) for value in (left, top, right - left, bottom - top)]
            entry = dict(id=len(annotations) + 1, image_id=len(images), category_id=label + 1)
            annotations.append(
                dict(entry, bbox=box, area=box[2] * box[3], iscrowd=0, score=round(score, 4))
            )
    categories = [dict(id=i, name=name) for i, name in enumerate(material.class_names, 1)]
    write_json(path, dict(info={}, images=images, annotations=annotations, categories=categories))
    print(f"{path} holds {len(annotations)} pseudo-boxes on {len(images)} images in {root}")
