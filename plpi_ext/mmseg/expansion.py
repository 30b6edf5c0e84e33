"""Turning a short segmentation config into its model, loop, hook and metrics."""

from collections.abc import Sequence

from mmengine.config import Config, ConfigDict
from mmseg.registry import MODELS

from plpi_ext.errors import InputError
from plpi_ext.mmseg.cases import Case, Fold, Split, split_from_files
from plpi_ext.mmseg.task import Task
from plpi_ext.settings import build_checked

WHOLE = 2**20
# Volumes cost more for each pixel of a side, so their windows and patches are smaller.
WINDOWS = {2: dict(size=768), 3: dict(size=128, margin=8, multiple=8, mirrors=1)}
PATCHES = {2: dict(size=[64, 64]), 3: dict(size=[16, 32, 32], on_foreground=0.6)}
BATCH_SIZE = {2: 16, 3: 4}
SELF_TRAINED = dict(prediction_bias=0.4)
VOLUME_UNET = dict(widths=[16, 32, 64])


def split_of(cfg: Config) -> Split:
    split = build_checked(split_from_files, cfg.data)
    return build_checked(Fold, cfg.fold).of(split) if cfg.get("fold") else split


def _fitted(segmentor: ConfigDict, task: Task) -> ConfigDict:
    """Set the channels, classes and axes that the files have."""
    backbone, head = segmentor.backbone, segmentor.decode_head
    if isinstance(head, list):
        raise InputError("a cascade of heads needs its own data pipeline; leave out the data block")
    segmentor.update(auxiliary_head=None, data_preprocessor=None)
    backbone.in_channels, classes = task.preparation.channels, len(task.class_names)
    head.update(num_classes=classes, out_channels=classes)
    if task.dims == 3:
        if backbone.type not in ("PlainUNet", "FRUNet") or head.type != "PixelClassifier":
            raise InputError(f"{backbone.type} is 2D; volumes need PlainUNet or FRUNet")
        backbone.dims = head.dims = 3
        if backbone.type == "PlainUNet":
            backbone.update(VOLUME_UNET | backbone)
    if "channels" not in head:
        head.channels = MODELS.build(backbone).out_channels
    return segmentor


def expand_for_folder(cfg: Config, labelled: Sequence[Case], scored: bool) -> Task:
    """Fill in `cfg`, whose model may be expanded already, and return its task."""
    cfg.pop("data_preprocessor", None)
    if "segmentor" not in cfg.model:
        task = build_checked(Task.surveyed, dict(cfg.get("task", {}), labelled=labelled))
        cfg.model = dict(
            type="PatchTeacherStudent",
            segmentor=_fitted(cfg.model, task),
            task=task.to_dict(),
            windows=WINDOWS[task.dims] | cfg.pop("windows", {}),
            **({} if cfg.get("pu") is None else SELF_TRAINED) | cfg.pop("fitting", {}),
        )
    task = Task.from_dict(cfg.model.task)
    if cfg.get("train_dataloader") is not None:
        cfg.train_dataloader.setdefault("batch_size", BATCH_SIZE[task.dims])
        cfg.patches = PATCHES[task.dims] | cfg.get("patches", {})
    metric = dict(type="ForegroundDice" if task.classes else "TraceCoverage")
    for phase in ("val", "test"):
        parts = dict(dataloader={}, cfg=dict(type=f"{phase.title()}Loop"), evaluator=metric)
        cfg.update({f"{phase}_{name}": part if scored else None for name, part in parts.items()})
    return task


def expand_stock(cfg: Config) -> None:
    """Wrap the model, and score foreground Dice beside the config's own metrics."""
    if "segmentor" in cfg.model:
        return
    cfg.model.setdefault("data_preprocessor", cfg.pop("data_preprocessor", None))
    testing = cfg.model.get("test_cfg") or {}
    windows = dict(size=WHOLE, margin=0, mirrors=1)
    if testing.get("mode") == "slide":
        size = min(testing["crop_size"])
        windows.update(size=size, margin=size // 8)
    cfg.model = dict(type="SegTeacherStudent", segmentor=cfg.model, windows=windows)
    for key in ("val_evaluator", "test_evaluator"):
        if metrics := cfg.get(key):
            listed = [metrics] if isinstance(metrics, dict) else metrics
            cfg[key] = [*listed, dict(type="ForegroundDice")]


def expand_training(cfg: Config) -> None:
    if cfg.train_cfg.get("by_epoch") or "max_iters" not in cfg.train_cfg:
        raise InputError("PURunner counts steps; set train_cfg.max_iters, and no max_epochs")
    if cfg.train_cfg.max_iters < 2:
        raise InputError(f"training needs at least 2 steps, not {cfg.train_cfg.max_iters}")
    cfg.train_cfg.pop("by_epoch", None)
    cfg.train_cfg.type = "PULoop"
    cfg.merge_from_dict({"default_hooks.sampler_seed": None})
    hooks = cfg.get("custom_hooks") or []
    if not any(hook["type"] == "PLePITeacherHook" for hook in hooks):
        cfg.custom_hooks = [
            *hooks,
            dict(type="PLePITeacherHook", burn_in=0, ramp=0, ema_decay=0.99),
        ]
