"""The runner that segmentation configs name in `runner_type`."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.config import Config
from mmengine.dataset import DefaultSampler
from mmengine.registry import RUNNERS, init_default_scope
from torch import nn
from torch.utils.data import DataLoader

from plpi_ext.core.patches import Patches
from plpi_ext.engine import GuardedRunner
from plpi_ext.engine.loop import DrawSampler
from plpi_ext.engine.optimiser import guard_optimiser, layer_dtype
from plpi_ext.io.atomic import nearest_folder
from plpi_ext.io.run_folders import names_digest
from plpi_ext.mmseg import expansion
from plpi_ext.mmseg.batches import Batches
from plpi_ext.mmseg.cases import Case
from plpi_ext.mmseg.loop import Stages
from plpi_ext.mmseg.patch_batches import PatchBatches
from plpi_ext.mmseg.stock_batches import StockBatches
from plpi_ext.settings import build_checked


class _ScoredCases(list[Case]):
    def __init__(self, cases: Sequence[Case], classes: Sequence[str]) -> None:
        super().__init__(cases)
        self.metainfo = dict(classes=list(classes))


@RUNNERS.register_module()
class PURunner(GuardedRunner):
    """Trains on the files of a `data` block, or else on a stock config's data set.

    With a `pu` block it pseudo-labels the unlabelled images, and trains on those too.
    """

    batches: Batches
    stages: Stages | None
    scored: _ScoredCases | None

    @classmethod
    def from_cfg(cls, cfg: Config) -> "PURunner":
        cfg = copy.deepcopy(cfg)
        init_default_scope("mmseg")
        training = cfg.get("train_cfg") is not None
        stages = build_checked(Stages, cfg.pu) if training and cfg.get("pu") is not None else None
        more = stages.unlabelled if stages else None
        seed = cfg.setdefault("randomness", dict(seed=0)).get("seed") or 0
        if training:
            expansion.expand_training(cfg)
        batches: Batches | None = None
        scored = None
        if cfg.get("data") is None:
            expansion.expand_stock(cfg)
            if training:
                batches = StockBatches(cfg, more, seed)
                batches.check_labelled()
        else:
            split = expansion.split_of(cfg).with_unlabelled(more)
            task = expansion.expand_for_folder(cfg, split.labelled, bool(split.scored))
            scored = _ScoredCases(split.scored, task.class_names)
            if training:
                for case in scored:  # a fault must not wait until after training
                    task.labelled_view(case)
                patches, scratch = build_checked(Patches, cfg.patches), nearest_folder(cfg.work_dir)
                given = dict(split=split, task=task, patches=patches, seed=seed, scratch=scratch)
                own = {k: v for k, v in cfg.train_dataloader.items() if k != "num_workers"}
                batches = build_checked(PatchBatches, own | given)
        if stages and batches is not None:
            batches.first_unlabelled()
        runner: PURunner = super().from_cfg(guard_optimiser(cfg))
        runner.stages, runner.scored = stages, scored
        if batches is not None:
            runner.batches = batches
        return runner

    def build_model(self, model: Any) -> nn.Module:
        built: Any = super().build_model(model)
        built.use_precision(layer_dtype(self.cfg))
        return built

    def build_train_loop(self, loop: Any) -> Any:
        if isinstance(self._train_dataloader, Mapping):
            self._train_dataloader: Any = DataLoader(
                self.batches,
                batch_size=None,
                sampler=DrawSampler(self.rank, self.world_size),
                num_workers=self._train_dataloader.get("num_workers", 0),
                collate_fn=_as_it_is,
            )
        return super().build_train_loop(loop)

    def build_dataloader(self, dataloader: Any, **options: Any) -> Any:
        if isinstance(dataloader, DataLoader) or self.scored is None:
            return super().build_dataloader(dataloader, **options)
        cases: Any = self.scored
        return DataLoader(cases, sampler=DefaultSampler(cases, shuffle=False), collate_fn=list)

    def run_identity(self) -> dict[str, Any]:
        return {
            "total batch": self.world_size * self.batches.batch_size,
            "set of labelled images": names_digest(c.name for c in self.batches.split.labelled),
            "reading of images and masks": self.cfg.model.to_dict().get("task"),
        }

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        if fn_name == "before_train":
            self.logger.info(self.describe())
        elif fn_name == "before_save_checkpoint":  # so that predicting never runs a config
            kwargs["checkpoint"]["meta"]["model"] = self.cfg.model.to_dict()
        super().call_hook(fn_name, **kwargs)

    def describe(self) -> str:
        split = self.batches.split
        unlabelled = len(split.unlabelled) if self.stages else 0
        return (
            f"Images: {len(split.labelled)} labelled, {unlabelled} unlabelled. "
            f"Classes: {', '.join(self.batches.metainfo['classes'])}."
        )


def _as_it_is(batch: Any) -> Any:
    return batch
