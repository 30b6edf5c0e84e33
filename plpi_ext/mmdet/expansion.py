"""From the short config that a user writes to the full one that mmengine runs."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from mmdet.registry import DATASETS, MODELS
from mmengine.config import Config, ConfigDict

from plpi_ext.errors import InputError
from plpi_ext.evidence import EvidenceConfig
from plpi_ext.mmdet import views
from plpi_ext.mmdet.data_block import SPLITS, settle_data
from plpi_ext.mmdet.epochs import REPLACED_HOOKS, count_in_steps
from plpi_ext.settings import build_checked, check_settings

METHODS = {"SoftTeacher": "PLePISoftTeacher"}


def expand(short: Config) -> Config:
    """Resolve the `data`, `fold` and `plepi` blocks. The result has none, and runs as it is."""
    cfg = copy.deepcopy(short)
    data, fold, plepi = (cfg.pop(block, None) for block in ("data", "fold", "plepi"))
    cfg.setdefault("default_hooks", {})
    own = _take_apart(cfg) if cfg.model.type == "SoftTeacher" and plepi is not None else {}
    if data or fold or plepi is not None:
        settle_data(cfg, data, fold)
        if plepi is not None:
            _add_teacher(cfg, build_checked(plepi_block, own.get("plepi", {}) | plepi), own)
        if cfg.get("train_cfg"):
            count_in_steps(cfg)
            loader = cfg.train_dataloader
            if loader.get("sampler", {}).get("type") != "MixedBatchSampler":
                loader.sampler = dict(type="MixedBatchSampler")
            loader.batch_sampler = None
    if not cfg.get("train_cfg"):
        cfg.train_dataloader = None
    elif cfg.train_dataloader.sampler.type == "MixedBatchSampler":
        cfg.train_dataloader.sampler.batch_size = cfg.train_dataloader.batch_size
    for loader in filter(None, (cfg.get(f"{split}_dataloader") for split in SPLITS)):
        if not loader.get("num_workers"):
            loader.persistent_workers = False
    return cfg


def plepi_block(
    method: Mapping[str, Any] | None = None,
    unlabelled: str | None = None,
    evidence: EvidenceConfig = None,
    labeller: Mapping[str, Any] | None = None,
    strong_view: Sequence[Mapping[str, Any]] = views.STRONG_VIEW,
    source_ratio: Sequence[float] = (1, 1),
    random_mix: bool = False,
    burn_in: int | None = None,
    ramp: int | None = None,
    ema_decay: float | None = None,
    picture_interval: int = 500,
) -> ConfigDict:
    """The `plepi` block, sorted by the component that each setting belongs to."""
    return ConfigDict(
        model={
            "type": "TeacherStudent",
            **(method or {}),
            "labeller": labeller,
            "evidence": evidence,
        },
        sampler=dict(source_ratio=source_ratio, random_mix=random_mix),
        hook=dict(
            burn_in=burn_in, ramp=ramp, ema_decay=ema_decay, picture_interval=picture_interval
        ),
        unlabelled=unlabelled,
        strong_view=strong_view,
    )


def _take_apart(cfg: Config) -> dict[str, Any]:
    """Leave a SoftTeacher config with its plain detector, and return what else it had set."""
    method = dict(type="SoftTeacher", semi_train_cfg=cfg.model.semi_train_cfg)
    cfg.model, own = cfg.model.detector, dict[str, Any](plepi=dict(method=method))
    if cfg.get("val_cfg"):
        cfg.val_cfg = dict(type="ValLoop")
    if loader := cfg.get("train_dataloader"):
        loader.dataset, own["unlabelled"] = loader.dataset.datasets
        own["plepi"]["source_ratio"] = loader.sampler.source_ratio
        branches = own["unlabelled"].pipeline[-1]
        own["views"] = branches["unsup_teacher"][:-1], branches["unsup_student"][:-1]
    return own


def _unlabelled_set(labelled: ConfigDict, folder: str | None, own: Any) -> dict[str, Any]:
    if folder:
        if labelled.get("fold") and labelled.fold.percent < 100:
            raise InputError(
                f"plepi.unlabelled is set, but fold.percent={labelled.fold.percent} would leave "
                "the other labels unused; set fold=None"
            )
        return dict(type="ImageFolderDataset", folder=folder)
    if labelled.get("fold"):
        keys = ("data_root", "ann_file", "data_prefix", "fold")
        return {key: labelled[key] for key in keys if key in labelled} | dict(
            type="CocoUnlabelledDataset"
        )
    if own:
        return dict(own)
    raise InputError("no unlabelled images: set plepi.unlabelled to a folder, or set a fold")


def _add_teacher(cfg: Config, plepi: ConfigDict, own: Mapping[str, Any]) -> None:
    cfg.model = dict(
        plepi.model, type=METHODS.get(plepi.model.type, plepi.model.type), detector=cfg.model
    )
    method = MODELS.get(cfg.model.type)
    if method is None:
        raise InputError(
            f"plepi.method.type {cfg.model.type!r} is not registered; "
            "use 'TeacherStudent', 'SoftTeacher' or 'PseCo'"
        )
    check_settings(method, {key: value for key, value in cfg.model.items() if key != "type"})
    hooks = [hook for hook in cfg.get("custom_hooks") or () if hook["type"] not in REPLACED_HOOKS]
    cfg.custom_hooks = hooks
    if not cfg.get("train_cfg"):
        return
    loader = cfg.train_dataloader
    labelled = loader.dataset
    weak = views.weak_view(labelled.pipeline, cfg.get("test_pipeline") or [])
    unlabelled = _unlabelled_set(labelled, plepi.unlabelled, own.get("unlabelled"))
    unlabelled |= dict(
        metainfo=labelled.get("metainfo") or dict(DATASETS.get(labelled.type).METAINFO),
        pipeline=views.unlabelled_pipeline(*own.get("views", (weak, [*weak, *plepi.strong_view]))),
    )
    labelled.pipeline = views.labelled_pipeline(labelled.pipeline)
    loader.dataset = dict(type="ConcatDataset", datasets=[labelled, unlabelled])
    loader.sampler = dict(plepi.sampler, type="MixedBatchSampler")
    window = (cfg.default_hooks.get("logger") or {}).get("interval", 50)
    cfg.custom_hooks = [*hooks, dict(plepi.hook, type="PLePITeacherHook", window=window)]
