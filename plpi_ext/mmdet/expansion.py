"""From the short config that a user writes to the full one that mmengine runs."""

import copy
import os
from collections.abc import Mapping, Sequence
from typing import Any

from mmdet.registry import MODELS
from mmengine.config import Config, ConfigDict

from plpi_ext.engine.checkpoints import read_checkpoint, stored_classes
from plpi_ext.errors import InputError
from plpi_ext.io.coco import class_names, read_coco
from plpi_ext.mmdet.views import labelled_pipeline, unlabelled_pipeline
from plpi_ext.settings import build_checked, check_settings

SPLITS = ("train", "val", "test")


def expand(short: Config) -> Config:
    """Resolve the `data`, `fold` and `plepi` blocks. The result has none, and runs as it is."""
    cfg = copy.deepcopy(short)
    detector = cfg.model.get("detector", cfg.model)
    if not isinstance(detector.get("roi_head", {}).get("bbox_head"), dict):
        raise InputError(f"PLePIRunner needs a Faster R-CNN, not {detector.type}")
    data, fold, plepi = (cfg.pop(block, None) for block in ("data", "fold", "plepi"))
    if data:
        _fill_in_data(cfg, build_checked(data_files, data), fold)
    elif fold or plepi:
        raise InputError(f"{cfg.filename}: a fold or plepi block needs a data block beside it")
    if plepi:
        _add_teacher(cfg, build_checked(plepi_block, plepi))
    if cfg.get("train_dataloader") and cfg.train_dataloader.sampler.type == "MixedBatchSampler":
        cfg.train_dataloader.sampler.batch_size = cfg.train_dataloader.batch_size
    for loader in filter(None, (cfg.get(f"{split}_dataloader") for split in SPLITS)):
        if not loader.get("num_workers"):
            loader.persistent_workers = False
    return cfg


def data_files(
    root: str,
    train_annotations: str,
    train_images: str,
    val_annotations: str,
    val_images: str,
    classes: Sequence[str] | None = None,
) -> ConfigDict:
    """The `data` block: paths below `root`, and optionally the classes to train on, in order."""
    if not os.path.isdir(root):
        raise InputError(f"data folder {root} does not exist; set COCO_ROOT or data.root")
    train, val = (
        dict(
            ann_file=os.path.join(root, annotations),
            data_prefix=dict(img=os.path.join(root, images)),
        )
        for annotations, images in (
            (train_annotations, train_images),
            (val_annotations, val_images),
        )
    )
    return ConfigDict(train=train, val=val, test=val, classes=classes)


def _class_names(cfg: Config, files: ConfigDict) -> tuple[str, ...]:
    if not cfg.get("train_dataloader"):  # testing: the weights fix the classes
        stored = stored_classes(read_checkpoint(cfg.load_from)) if cfg.get("load_from") else ()
        if stored:
            return stored
    annotated = class_names(read_coco(files.train.ann_file))
    unknown = [name for name in files.classes or () if name not in annotated]
    if unknown:
        raise InputError(f"{files.train.ann_file} has no class named {unknown[0]!r}")
    return tuple(files.classes or annotated)


def _fill_in_data(cfg: Config, files: ConfigDict, fold: Mapping[str, Any] | None) -> None:
    classes = _class_names(cfg, files)
    cfg.model.roi_head.bbox_head.num_classes = len(classes)
    for split in SPLITS:
        if loader := cfg.get(f"{split}_dataloader"):
            loader.dataset = {**files[split], **loader.dataset, "metainfo": dict(classes=classes)}
            if split != "train":
                cfg[f"{split}_evaluator"].ann_file = loader.dataset.ann_file
            elif fold:
                loader.dataset.fold = build_checked(fold_block, fold)


def fold_block(percent: float, seed: int) -> dict[str, Any]:
    """The `fold` block: the share of training images that keep their labels, and which."""
    return dict(percent=percent, seed=seed)


def plepi_block(
    method: Mapping[str, Any],
    unlabelled: str | None = None,
    evidence: Mapping[str, Any] | None = None,
    labeller: Mapping[str, Any] | None = None,
    strong_view: Sequence[Mapping[str, Any]] = (),
    source_ratio: Sequence[float] = (1, 4),
    random_mix: bool = False,
    burn_in: int = 5000,
    ramp: int = 2000,
    ema_decay: float = 0.999,
    picture_interval: int = 500,
) -> ConfigDict:
    """The `plepi` block, sorted by the component that each setting belongs to."""
    return ConfigDict(
        model=dict(method, labeller=labeller, evidence=evidence),
        sampler=dict(source_ratio=source_ratio, random_mix=random_mix),
        hook=dict(
            burn_in=burn_in, ramp=ramp, ema_decay=ema_decay, picture_interval=picture_interval
        ),
        unlabelled=unlabelled,
        strong_view=strong_view,
    )


def _add_teacher(cfg: Config, plepi: ConfigDict) -> None:
    cfg.model = dict(plepi.model, detector=cfg.model)
    method = MODELS.get(cfg.model.type)
    if method is None:
        raise InputError(f"plepi.method.type {cfg.model.type!r} is not registered; use 'PseCo'")
    check_settings(method, {key: value for key, value in cfg.model.items() if key != "type"})
    loader = cfg.get("train_dataloader")
    if not loader:
        return
    labelled = loader.dataset
    if plepi.unlabelled:
        if labelled.get("fold") and labelled.fold.percent < 100:
            raise InputError(
                f"plepi.unlabelled is set, but fold.percent={labelled.fold.percent} would leave "
                "the other labels unused; set fold=None"
            )
        unlabelled = dict(type="ImageFolderDataset", folder=plepi.unlabelled)
    elif labelled.get("fold"):
        same = {key: labelled[key] for key in ("ann_file", "data_prefix", "fold")}
        unlabelled = dict(same, type="CocoUnlabelledDataset")
    else:
        raise InputError("no unlabelled images: set plepi.unlabelled to a folder, or set a fold")
    unlabelled |= dict(
        metainfo=labelled.metainfo,
        pipeline=unlabelled_pipeline(labelled.pipeline, plepi.strong_view),
    )
    labelled.pipeline = labelled_pipeline(labelled.pipeline)
    loader.dataset = dict(type="ConcatDataset", datasets=[labelled, unlabelled])
    loader.sampler = dict(plepi.sampler, type="MixedBatchSampler")
    hook = dict(plepi.hook, type="PLePITeacherHook", window=cfg.default_hooks.logger.interval)
    cfg.custom_hooks = [*cfg.get("custom_hooks", ()), hook]
