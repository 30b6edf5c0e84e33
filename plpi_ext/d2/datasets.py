"""Labelled and unlabelled images as Detectron2's dicts, checked before training."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from plpi_ext.d2.settings import PLePISettings
from plpi_ext.errors import InputError
from plpi_ext.evidence import Example
from plpi_ext.io.coco import category_ids, chosen_classes, read_coco
from plpi_ext.io.data_files import DataFiles, fold_block
from plpi_ext.io.folds import labelled_indices
from plpi_ext.io.images import check_images, list_images, require_one_readable
from plpi_ext.settings import build_checked

Record = dict[str, Any]


def _coco_records(path: str, folder: str, classes: Sequence[str]) -> list[Record]:
    coco = read_coco(path)
    labels = {category: label for label, category in enumerate(category_ids(coco, classes, path))}
    objects = defaultdict(list)
    for part in coco["annotations"]:
        if (label := labels.get(part["category_id"])) is not None:
            entry = part | dict(category_id=label, bbox_mode=BoxMode.XYWH_ABS)
            objects[part["image_id"]].append(entry)
    return [
        image
        | dict(file_name=os.path.join(folder, image["file_name"]), image_id=image["id"])
        | dict(annotations=objects[image["id"]])
        for image in coco["images"]
    ]


def _registered(path: str, folder: str, classes: Sequence[str]) -> str:
    """The name changes with the content, since COCOEvaluator keeps a copy under it."""
    read_coco(path)
    content = repr((os.path.abspath(path), os.stat(path).st_mtime_ns, folder, classes))
    name = f"{Path(path).stem}_{hashlib.sha256(content.encode()).hexdigest()[:8]}"
    if name not in DatasetCatalog:
        DatasetCatalog.register(name, lambda: _coco_records(path, folder, classes))
        MetadataCatalog.get(name).thing_classes = list(classes)
    return name


def register_files(data: Mapping[str, Any]) -> tuple[str, tuple[str, ...], int]:
    """Return the names of the block's training set and of its test sets, and the class count."""
    files = build_checked(DataFiles, data)
    classes = chosen_classes(files.train[0], files.classes)
    tests = (_registered(*files.val, classes),) if files.val else ()
    return _registered(*files.train, classes), tests, len(classes)


def records_of(names: str | Sequence[str]) -> list[Record]:
    names = [names] if isinstance(names, str) else names
    if unknown := [name for name in names if name not in DatasetCatalog]:
        raise InputError(f"data set {unknown[0]!r} is not registered; register it, or set DATA")
    try:
        return [record for name in names for record in DatasetCatalog.get(name)]
    except OSError as error:
        raise InputError(f"cannot read the data set {', '.join(names)}: {error}") from error


def example_of(record: Record) -> Example:
    """Crowds are left out."""
    objects = [part for part in record.get("annotations", ()) if not part.get("iscrowd")]
    boxes = [BoxMode.convert(list(o["bbox"]), o["bbox_mode"], BoxMode.XYXY_ABS) for o in objects]
    labels = torch.tensor([part["category_id"] for part in objects], dtype=torch.long)
    return Example(record["file_name"], torch.tensor(boxes).float().view(-1, 4), labels)


@dataclass(frozen=True)
class TrainingImages:
    """`unlabelled` holds groups of aligned images, which are single images unless `grouped`."""

    class_names: Sequence[str]
    labelled: Sequence[Record]
    unlabelled: Sequence[Sequence[Record]]


def _unlabelled(settings: PLePISettings, left_out: list[Record]) -> list[Record]:
    if settings.unlabelled and left_out:
        raise InputError("UNLABELLED is set, but FOLD would leave the other labels unused")
    if not (settings.unlabelled or left_out):
        raise InputError("no unlabelled images: set UNLABELLED to a folder, or set a FOLD")
    if not settings.unlabelled:
        return left_out
    if settings.unlabelled in DatasetCatalog:
        return records_of(settings.unlabelled)
    return [dict(file_name=str(path)) for path in list_images(settings.unlabelled)]


def training_images(
    names: str | Sequence[str], settings: PLePISettings, filter_empty: bool
) -> TrainingImages:
    records, first = records_of(names), names if isinstance(names, str) else names[0]
    classes = MetadataCatalog.get(first).get("thing_classes")
    if not classes:
        raise InputError(f"data set {first!r} needs thing_classes in its metadata")
    fold = build_checked(fold_block, settings.fold or dict(percent=100, seed=0))
    chosen = labelled_indices(len(records), **fold)
    labelled = [record for index, record in enumerate(records) if index in chosen]
    with_boxes = [record for record in labelled if len(example_of(record).boxes)]
    if not with_boxes:
        raise InputError(f"data set {first!r} has no box on its {len(labelled)} labelled images")
    labelled = with_boxes if filter_empty else labelled
    check_images(labelled, "file_name")

    unlabelled = _unlabelled(settings, [r for i, r in enumerate(records) if i not in chosen])
    require_one_readable([record["file_name"] for record in unlabelled])
    groups = defaultdict(list)
    for index, record in enumerate(unlabelled):
        folder = os.path.dirname(record["file_name"])
        groups[record.get("group", folder) if settings.grouped else index].append(record)
    return TrainingImages(classes, labelled, list(groups.values()))
