"""`DefaultTrainer`, with a teacher and unlabelled images."""

import os
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.data import DatasetMapper, build_detection_test_loader
from detectron2.engine import DefaultTrainer, SimpleTrainer, TrainerBase, hooks
from detectron2.evaluation import COCOEvaluator
from detectron2.solver.build import maybe_add_gradient_clipping
from detectron2.utils import comm
from detectron2.utils.events import CommonMetricPrinter, JSONWriter
from torch import nn
from torch.utils.data import DataLoader

from plpi_ext.core.batches import images_per_source, mixed_batches
from plpi_ext.core.guard import PATIENCE, gradients_are_finite, loss_scaler, stop_if_diverged
from plpi_ext.core.seeding import SeededBatches, numbered, seed_from
from plpi_ext.d2 import recipes
from plpi_ext.d2.datasets import example_of, records_of, training_images
from plpi_ext.d2.fast_layers import use_precision
from plpi_ext.d2.hooks import LOG, PLePITeacherHook
from plpi_ext.d2.settings import settings_of
from plpi_ext.d2.teacher_student import TeacherStudent
from plpi_ext.d2.views import Views, map_labelled
from plpi_ext.d2.weights import load_start
from plpi_ext.errors import InputError
from plpi_ext.io import checkpoints, run_folders
from plpi_ext.io.atomic import write_json
from plpi_ext.io.locks import holding
from plpi_ext.report.detection import read_history, write_report
from plpi_ext.teaching.material import Material

BACKBONE_RATE = 0.1
SCORES = {"AP": "coco/bbox_mAP", "AP50": "coco/bbox_mAP_50"}


class PLePITrainer(DefaultTrainer):
    """Takes a YAML config or a LazyConfig. For YAML, the `build_*` methods can be overridden."""

    def __init__(self, cfg: Any) -> None:
        TrainerBase.__init__(self)
        self.settings = settings_of(cfg)
        self.cfg, self.recipe = self.recipe_of(cfg)
        recipe = self.recipe
        if recipe.batch % comm.get_world_size():
            raise InputError(
                f"{comm.get_world_size()} processes cannot share {recipe.batch} images"
            )
        self._batch, self._seed = recipe.batch // comm.get_world_size(), max(recipe.seed, 0)
        images_per_source(self._batch, self.settings.source_ratio)
        self.model = self.pair = TeacherStudent(recipe.detector(), self.settings)
        self.images = training_images(recipe.train, self.settings, recipe.filter_empty)
        records_of(recipe.tests or ())  # a fault in them must not wait until after training
        self.views = Views(self.images, recipe.mapper())
        self._check_classes()
        device = self.pair.student.device
        use_precision(self.pair.teacher, recipe.amp)
        dtype = use_precision(self.pair.student, recipe.amp)
        self.scaler = loss_scaler(device.type) if dtype == torch.float16 else None
        self.optimizer = recipe.optimiser(self.pair.student)
        self.scheduler = recipe.scheduler(self.optimizer)
        if comm.get_world_size() > 1:
            self.model = nn.parallel.DistributedDataParallel(self.pair, broadcast_buffers=False)
        self.start_iter, self.max_iter, self.skipped_in_a_row = 0, recipe.steps, 0
        self._resumed: str | None = None
        self.teacher_hook = PLePITeacherHook(self.settings)
        self.register_hooks(self.build_hooks())

    # DefaultTrainer forwards these to an inner trainer, which this one does not have.
    model: Any = None
    optimizer: Any = None

    @classmethod
    def recipe_of(cls, cfg: Any) -> tuple[Any, recipes.Recipe]:
        cfg = recipes.settled(cfg)
        if not isinstance(cfg, CfgNode):
            return cfg, recipes.lazy_recipe(cfg)
        cfg = cls.auto_scale_workers(cfg, comm.get_world_size())
        return cfg, recipes.yaml_recipe(cfg, cls)

    @classmethod
    def build_mapper(cls, cfg: CfgNode) -> Any:
        return DatasetMapper(cfg, True)

    @classmethod
    def build_test_loader(cls, cfg: CfgNode, dataset_name: str) -> Any:
        mapper = partial(map_labelled, DatasetMapper(cfg, False))
        return build_detection_test_loader(cfg, dataset_name, mapper=mapper)

    @classmethod
    def build_evaluator(cls, cfg: CfgNode, dataset_name: str) -> Any:
        return COCOEvaluator(dataset_name, output_dir=f"{cfg.OUTPUT_DIR}/inference")

    @classmethod
    def build_optimizer(cls, cfg: CfgNode, model: Any) -> Any:
        if not settings_of(cfg).adamw:
            return super().build_optimizer(cfg, model)
        pretrained = set(getattr(model.backbone, "bottom_up", model.backbone).parameters())
        trained, rate = [p for p in model.parameters() if p.requires_grad], cfg.SOLVER.BASE_LR
        groups = [
            dict(params=[p for p in trained if p not in pretrained], lr=rate),
            dict(params=[p for p in trained if p in pretrained], lr=rate * BACKBONE_RATE),
        ]
        adamw = maybe_add_gradient_clipping(cfg, torch.optim.AdamW)
        return adamw(groups, weight_decay=cfg.SOLVER.WEIGHT_DECAY, foreach=True)

    def build_writers(self) -> list[Any]:
        self.recipe.folder.mkdir(parents=True, exist_ok=True)
        log = JSONWriter(str(self.recipe.folder / "metrics.json"))
        return [CommonMetricPrinter(self.max_iter), log]

    def build_hooks(self) -> list[Any]:
        built = [hooks.IterationTimer(), hooks.LRScheduler(), self.teacher_hook]
        if comm.is_main_process():
            built.append(
                hooks.CallbackHook(after_step=PLePITrainer._save, after_train=PLePITrainer._finish)
            )
        if self.recipe.tests:
            built.append(hooks.EvalHook(self.recipe.eval_period, self._evaluate))
        if comm.is_main_process():
            built.append(hooks.PeriodicWriter(self.build_writers(), period=20))
        return built

    def _check_classes(self) -> None:
        detector, names = self.pair.student, self.images.class_names
        count = getattr(detector, "roi_heads", detector).num_classes
        if count != len(names):
            raise InputError(f"NUM_CLASSES is {count}, but the data set has {len(names)} classes")

    def _identity(self) -> dict[str, Any]:
        return {
            "total batch": self.recipe.batch,
            "list of classes": list(self.images.class_names),
            "fold": dict(self.settings.fold),
            "set of labelled images": run_folders.names_digest(
                os.path.basename(record["file_name"]) for record in self.images.labelled
            ),
        }

    def resume_or_load(self, resume: bool | str = True) -> None:
        """Go on from the folder's last checkpoint or from the one named, or else load WEIGHTS."""
        start = run_folders.latest_checkpoint(self.recipe.folder) if resume is True else resume
        driver = self.teacher_hook.driver
        if start:
            saved, self._resumed = checkpoints.read_checkpoint(start), str(start)
            run_folders.check_resumable(saved, start, self._identity())
            checkpoints.load_weights(self.pair, saved["state_dict"], start)
            self.optimizer.load_state_dict(saved["optimizer"])
            self.scheduler.load_state_dict(saved["scheduler"])
            if self.scaler and saved["scaler"]:
                self.scaler.load_state_dict(saved["scaler"])
            self.start_iter = saved["meta"]["iter"] + 1
            driver.trained_start = saved["meta"]["trained_start"]
        elif self.recipe.weights:
            saved, whole = load_start(self.pair, self.recipe.weights, LOG.warning)
            driver.trained_start = whole and checkpoints.knows_classes(
                saved, self.images.class_names
            )

    def _save(self) -> None:
        step, folder = self.iter + 1, self.recipe.folder
        if step % self.recipe.checkpoint_period and step < self.max_iter:
            return
        classes = list(self.images.class_names)
        meta = dict(iter=self.iter, max_iters=self.max_iter, run=self._identity())
        meta["trained_start"] = self.teacher_hook.driver.trained_start
        parts = dict(optimizer=self.optimizer, scheduler=self.scheduler, scaler=self.scaler)
        states = {name: part and part.state_dict() for name, part in parts.items()}
        path = folder / f"iter_{step}.pth"
        checkpoints.write_plain(path, self.pair, classes, "model", meta, states)
        for old in run_folders.saved_checkpoints(folder)[: -self.settings.kept_checkpoints]:
            old.unlink()

    def _finish(self) -> None:
        if self.iter >= self.max_iter:  # Detectron2 calls this after an exception too
            path, classes = self.recipe.folder / "model_final.pth", self.images.class_names
            checkpoints.write_plain(path, self.pair.teacher, classes, "model")

    def _evaluate(self) -> Any:
        self._last_eval_results = results = self.recipe.evaluate(self.pair.teacher)
        if boxes := results.get("bbox"):
            scores = {name: float(np.nan_to_num(boxes[key])) / 100 for key, name in SCORES.items()}
            self.storage.put_scalars(**scores, smoothing_hint=False)
            step = min(self.iter + 1, self.max_iter)
            write_json(self.recipe.folder / "scores.json", dict(step=step, **scores))
        return results

    def prepare_labelling(self) -> None:
        groups = {record["file_name"]: g for g in self.images.unlabelled for record in g}

        def detect(path: str) -> Any:
            found = self.pair.detect(
                [self.views.of_group(groups.get(path, [dict(file_name=path)]))]
            )
            return next((part for part in found if part.key == path), None)

        labelled = list(map(example_of, self.images.labelled))
        LOG.info(f"Images: {len(labelled)} labelled, {len(groups)} unlabelled")
        cache = self.recipe.folder / "evidence_cache"
        names = self.images.class_names
        material = Material(names, labelled, list(groups), detect, cache, self.max_iter)
        self.pair.teacher.eval()
        self.pair.labelling.prepare(material, self.pair.student.device, LOG.info)

    def _loader(self) -> DataLoader[Any]:
        labelled, groups = len(self.images.labelled), len(self.images.unlabelled)
        sources = [[np.arange(labelled)], [labelled + np.arange(groups)]]
        order = self._batch, self.settings.source_ratio, self._seed, False, self.start_iter
        batches = mixed_batches(sources, *order, comm.get_rank(), comm.get_world_size())
        draws: Any = numbered(batches, self.start_iter)
        return DataLoader(
            SeededBatches(self.views, self._seed, comm.get_rank()),
            batch_sampler=draws,
            num_workers=self.recipe.workers,
            collate_fn=list,
        )

    def train(self) -> None:
        with holding(self.recipe.folder):
            self._train_in(self.recipe.folder)

    def _train_in(self, folder: Path) -> None:
        run_folders.refuse_other_run(folder, self._resumed)
        comm.synchronize()
        if comm.is_main_process() and not (self._resumed and (folder / "config.yaml").exists()):
            recipes.save_config(self.cfg, folder / "config.yaml")
        self.model.train()
        self._batches = iter(self._loader())
        TrainerBase.train(self, self.start_iter, self.max_iter)
        del self._batches
        if comm.is_main_process():
            history = read_history([folder / "metrics.json"], "iteration")
            evidence = self.pair.labelling.describe()
            write_report(folder, history, self.pair.review, self.images.class_names, evidence)

    def run_step(self) -> None:
        """A step with non-finite gradients is skipped."""
        began = time.perf_counter()
        batch = next(self._batches)
        seed_from(self._seed, comm.get_rank(), self.iter)
        waited, losses = time.perf_counter() - began, self.model(batch)
        total = torch.stack(list(losses.values())).sum()
        self.optimizer.zero_grad()
        (self.scaler.scale(total) if self.scaler else total).backward()
        if self.scaler:
            self.scaler.unscale_(self.optimizer)
            self.scaler.update()
        if gradients_are_finite(self.optimizer):
            self.skipped_in_a_row = 0
            SimpleTrainer.write_metrics(losses, waited)
            self.optimizer.step()
        else:
            self.skipped_in_a_row += 1
            stop_if_diverged(self.skipped_in_a_row, PATIENCE, "SOLVER.BASE_LR")
