"""What the trainer needs of a config, read from YAML or from a LazyConfig."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode, LazyConfig, instantiate
from detectron2.evaluation import inference_on_dataset, print_csv_format
from detectron2.solver import LRMultiplier
from detectron2.utils import comm
from torch import nn

from plpi_ext.d2.datasets import register_files
from plpi_ext.d2.settings import settings_of
from plpi_ext.d2.views import map_labelled
from plpi_ext.errors import InputError
from plpi_ext.io.atomic import atomic_path


@dataclass(frozen=True)
class Recipe:
    """`tests` and `train` name registered data sets. `batch` counts the images of all ranks."""

    detector: Callable[[], nn.Module]
    optimiser: Callable[[nn.Module], torch.optim.Optimizer]
    scheduler: Callable[[torch.optim.Optimizer], Any]
    mapper: Callable[[], Any]
    evaluate: Callable[[nn.Module], Any]
    train: str | Sequence[str]
    tests: str | Sequence[str]
    filter_empty: bool
    batch: int
    workers: int
    steps: int
    checkpoint_period: int
    eval_period: int
    amp: bool
    weights: str
    seed: int
    folder: Path


def _device(wanted: str) -> str:
    """Detectron2's default is `cuda`, also where there is none."""
    return wanted if wanted != "cuda" or torch.cuda.is_available() else "cpu"


def settled(cfg: Any) -> Any:
    """A copy, with its data sets, class count and device as they will be used."""
    cfg, data = copy.deepcopy(cfg), settings_of(cfg).data
    train, tests, classes = register_files(data) if data else (None, (), 0)
    if isinstance(cfg, CfgNode):
        cfg.defrost()
        cfg.MODEL.DEVICE = _device(cfg.MODEL.DEVICE)
        if train:
            cfg.DATASETS.TRAIN, cfg.DATASETS.TEST = (train,), tests
            cfg.MODEL.ROI_HEADS.NUM_CLASSES = cfg.MODEL.RETINANET.NUM_CLASSES = classes
        return cfg
    wanted = ("model", "dataloader", "optimizer", "lr_multiplier", "train")
    if missing := [name for name in wanted if name not in cfg]:
        raise InputError(f"a LazyConfig needs {', '.join(wanted)}; this one has no {missing[0]}")
    cfg.train.device = _device(cfg.train.device)
    if train:
        cfg.dataloader.train.dataset.names = train
        cfg.dataloader.test.dataset.names = tests[0] if tests else ""
        cfg.model.get("roi_heads", cfg.model).num_classes = classes
    return cfg


def save_config(cfg: Any, path: Path) -> None:
    with atomic_path(path) as partial_path:
        if isinstance(cfg, CfgNode):
            partial_path.write_text(cfg.dump(), encoding="utf-8")
        else:
            LazyConfig.save(cfg, str(partial_path))


def yaml_recipe(cfg: CfgNode, builder: Any) -> Recipe:
    """`builder` has the class methods of `PLePITrainer`."""
    return Recipe(
        detector=partial(builder.build_model, cfg),
        optimiser=partial(builder.build_optimizer, cfg),
        scheduler=partial(builder.build_lr_scheduler, cfg),
        mapper=partial(builder.build_mapper, cfg),
        evaluate=partial(builder.test, cfg),
        train=cfg.DATASETS.TRAIN,
        tests=cfg.DATASETS.TEST,
        filter_empty=cfg.DATALOADER.FILTER_EMPTY_ANNOTATIONS,
        batch=cfg.SOLVER.IMS_PER_BATCH,
        workers=cfg.DATALOADER.NUM_WORKERS,
        steps=cfg.SOLVER.MAX_ITER,
        checkpoint_period=cfg.SOLVER.CHECKPOINT_PERIOD,
        eval_period=cfg.TEST.EVAL_PERIOD,
        amp=cfg.SOLVER.AMP.ENABLED,
        weights=cfg.MODEL.WEIGHTS,
        seed=cfg.SEED,
        folder=Path(cfg.OUTPUT_DIR),
    )


def lazy_recipe(cfg: Any) -> Recipe:
    loader, train = cfg.dataloader.train, cfg.train

    def optimiser(detector: nn.Module) -> Any:
        given = copy.deepcopy(cfg)
        given.optimizer.params.model = detector
        return instantiate(given.optimizer)

    def evaluate(detector: nn.Module) -> Any:
        given = copy.deepcopy(cfg).dataloader
        given.test.mapper = partial(map_labelled, instantiate(given.test.mapper))
        given.evaluator.setdefault("output_dir", f"{train.output_dir}/inference")
        results = inference_on_dataset(detector, *map(instantiate, (given.test, given.evaluator)))
        if comm.is_main_process():
            print_csv_format(results)
        return results

    return Recipe(
        detector=lambda: instantiate(cfg.model).to(train.device),
        optimiser=optimiser,
        scheduler=lambda made: LRMultiplier(made, instantiate(cfg.lr_multiplier), train.max_iter),
        mapper=partial(instantiate, loader.mapper),
        evaluate=evaluate,
        train=loader.dataset.names,
        tests=cfg.dataloader.test.dataset.names if "evaluator" in cfg.dataloader else (),
        filter_empty=loader.dataset.get("filter_empty", True),
        batch=loader.total_batch_size,
        workers=loader.get("num_workers", 0),
        steps=train.max_iter,
        checkpoint_period=train.checkpointer.period,
        eval_period=train.eval_period,
        amp=train.amp.enabled,
        weights=train.init_checkpoint,
        seed=train.get("seed", -1),
        folder=Path(train.output_dir),
    )
