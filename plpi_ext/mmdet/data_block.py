"""Pointing a config's data sets, metrics and heads at one list of classes."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.config import Config, ConfigDict

from plpi_ext.errors import InputError
from plpi_ext.io.checkpoints import read_checkpoint, stored_classes
from plpi_ext.io.coco import category_ids, chosen_classes, read_coco
from plpi_ext.io.data_files import DataFiles, fold_block
from plpi_ext.mmdet.views import with_our_loader
from plpi_ext.settings import build_checked

SPLITS = ("train", "val", "test")
COCO_SETS = ("CocoDataset", "CocoBoxDataset")


def _set_class_count(part: Any, count: int) -> None:
    if isinstance(part, Mapping):
        for key, value in part.items():
            if key == "num_classes":
                part[key] = count  # type: ignore[index]
            elif key not in ("backbone", "rpn_head"):
                _set_class_count(value, count)
    elif isinstance(part, list):
        for value in part:
            _set_class_count(value, count)


def _unwrapped(cfg: Config) -> ConfigDict:
    """The labelled data set. Repeats need no wrapper, since the sampler never ends."""
    loader = cfg.train_dataloader
    if loader.dataset.type == "RepeatDataset":
        cfg.epoch_repeats, loader.dataset = loader.dataset.times, loader.dataset.dataset
    if "pipeline" not in loader.dataset or "dataset" in loader.dataset:
        raise InputError(f"PLePI needs one plain labelled data set, not a {loader.dataset.type}")
    return loader.dataset


def _point_at(dataset: ConfigDict, annotations: str, images: str) -> None:
    given = dict(ann_file=annotations, data_prefix=dict(img=images))
    if dataset.type == "CocoBoxDataset":  # a key set here overrides the block
        given = {key: dataset.get(key, value) for key, value in given.items()}
    else:
        dataset.pop("metainfo", None)
    dataset.pop("data_root", None)
    dataset.update(given, type="CocoBoxDataset")


def annotations_of(dataset: ConfigDict) -> str:
    return os.path.join(dataset.get("data_root") or "", dataset.ann_file)


def _class_names(cfg: Config, train: ConfigDict, chosen: Sequence[str] | None) -> tuple[str, ...]:
    if not cfg.get("train_cfg"):  # testing: the weights fix the classes
        stored = stored_classes(read_checkpoint(cfg.load_from)) if cfg.get("load_from") else ()
        if stored:
            return stored
    path = annotations_of(train)
    listed = chosen_classes(path, chosen or (train.get("metainfo") or {}).get("classes"))
    if train.type == "CocoDataset":  # its labels, and a model trained on them, follow the file
        return tuple(name for name in chosen_classes(path, None) if name in listed)
    return listed


def _fit_metrics(cfg: Config, split: str, annotations: str) -> None:
    metrics = cfg[f"{split}_evaluator"]
    for metric in [metrics] if isinstance(metrics, dict) else metrics:
        if metric["type"] in ("CocoMetric", "CocoBoxMetric") and not metric.get("format_only"):
            metric.update(type="CocoBoxMetric", ann_file=annotations)


def settle_data(
    cfg: Config, data: Mapping[str, Any] | None, fold: Mapping[str, Any] | None
) -> None:
    """Apply the `data` and `fold` blocks, and read the classes of COCO files once."""
    files = build_checked(DataFiles, data) if data else None
    train = _unwrapped(cfg) if cfg.get("train_dataloader") else ConfigDict(type="CocoBoxDataset")
    scored = {s: cfg[f"{s}_dataloader"].dataset for s in SPLITS[1:] if cfg.get(f"{s}_dataloader")}
    for dataset in (train, *scored.values()):
        if "pipeline" in dataset:
            dataset.pipeline = with_our_loader(dataset.pipeline)
    for dataset in scored.values():
        cfg.test_pipeline = dataset.get("pipeline", cfg.get("test_pipeline"))
    if files:
        _point_at(train, *files.train)
        for split in list(scored):
            if files.val:
                _point_at(scored[split], *files.val)
            else:
                del scored[split]
                cfg.update({f"{split}_{part}": None for part in ("dataloader", "cfg", "evaluator")})
    if train.type not in COCO_SETS:
        if fold:
            raise InputError(f"a fold needs COCO annotations, not a {train.type}")
        return
    classes = _class_names(cfg, train, files.classes if files else None)
    _set_class_count(cfg.model, len(classes))
    if cfg.get("train_cfg"):  # for predictions, which should not need the annotations
        cfg.category_ids = category_ids(read_coco(path := annotations_of(train)), classes, path)
    if fold:
        train.fold = build_checked(fold_block, fold)
    for split, dataset in dict(scored, train=train).items():
        if dataset.type in COCO_SETS:
            dataset.type, dataset.metainfo = "CocoBoxDataset", dict(classes=classes)
            if split != "train":
                _fit_metrics(cfg, split, annotations_of(dataset))
