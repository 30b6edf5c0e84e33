"""Batches from a stock mmseg config's own data set and pipelines."""

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dataset import Compose, pseudo_collate
from mmengine.registry import init_default_scope
from mmseg.datasets import BaseSegDataset, LoadAnnotations
from mmseg.registry import DATASETS, MODELS, TRANSFORMS
from torch import Tensor

from plpi_ext.core.nnpu import at_most
from plpi_ext.core.seeding import seed_from
from plpi_ext.errors import InputError
from plpi_ext.io.images import check_each
from plpi_ext.io.masks import MaskClasses, read_mask
from plpi_ext.io.microscopy import reading
from plpi_ext.mmseg.batches import Batches
from plpi_ext.mmseg.cases import Case, Places, Split
from plpi_ext.mmseg.task import View, classes_in

CHECKED_MASKS = 50
Settings = dict[str, Any]


@TRANSFORMS.register_module()
class LoadDrawnMask(LoadAnnotations):
    """Loads masks whose values are not class numbers, such as 0/255. See `MaskClasses.codes`."""

    def __init__(self, codes: Sequence[int]) -> None:
        super().__init__()
        self.classes = MaskClasses(codes)

    def _load_seg_map(self, results: Settings) -> None:
        path = Path(results["seg_map_path"])
        results["gt_seg_map"] = self.classes.labels(read_mask(path), path)
        results["seg_fields"].append("gt_seg_map")


def _inner_sets(dataset: Settings) -> Iterator[Settings]:
    if dataset["type"] not in ("RepeatDataset", "ConcatDataset"):
        yield dataset
    else:
        for inner in dataset.get("datasets") or [dataset["dataset"]]:
            yield from _inner_sets(inner)


def loading_by(pipeline: Sequence[Settings], *loader: Settings) -> list[Settings]:
    is_loader = ("LoadAnnotations", "LoadDrawnMask").__contains__
    return [new for step in pipeline for new in (loader if is_loader(step["type"]) else [step])]


def _built(settings: Settings) -> BaseSegDataset:
    try:
        dataset = DATASETS.build(settings)
    except (OSError, AssertionError, ValueError) as error:
        raise InputError(f"cannot list the images of {settings['type']}: {error}") from error
    if not isinstance(dataset, BaseSegDataset):
        raise InputError(f"PURunner cannot train on a {settings['type']}; use a BaseSegDataset")
    return dataset


class StockBatches(Batches):
    """Where the masks hold no class numbers, this puts `LoadDrawnMask` into `cfg`'s pipelines."""

    def __init__(self, cfg: Config, unlabelled: Places | None, seed: int) -> None:
        init_default_scope("mmseg")
        training, scoring = (
            [inner for loader in loaders if loader for inner in _inner_sets(loader.dataset)]
            for loaders in (
                [cfg.train_dataloader],
                map(cfg.get, ("val_dataloader", "test_dataloader")),
            )
        )
        if not scoring:
            raise InputError("PURunner needs a val_dataloader, whose pipeline it labels images by")
        datasets = list(map(_built, training))
        listed = [
            (n, data.get_data_info(i)) for n, data in enumerate(datasets) for i in range(len(data))
        ]
        cases = [
            Case(Path(i["img_path"]).stem, Path(i["img_path"]), Path(i["seg_map_path"]))
            for _, i in listed
        ]
        self._listed = dict(zip(cases, listed, strict=True))
        split = Split(cases, [], []).with_unlabelled(unlabelled)
        metainfo = datasets[0].metainfo
        super().__init__(split, metainfo["classes"], cfg.train_dataloader.batch_size, seed)
        self.metainfo = metainfo
        self._mask_loader = next(
            (step for step in training[0]["pipeline"] if step["type"] == "LoadDrawnMask"),
            dict(type="LoadAnnotations"),
        )
        if loader := self._loader_for_drawn_masks():
            self._mask_loader = loader
            for inner in (*training, *scoring):
                inner["pipeline"] = loading_by(inner["pipeline"], loader)
        self._pipelines = [Compose(inner["pipeline"]) for inner in training]
        self._pseudo = Compose(loading_by(training[0]["pipeline"], dict(type="LoadAnnotations")))
        self._viewing = Compose(loading_by(scoring[0]["pipeline"]))
        self._preprocessor = MODELS.build(cfg.model.segmentor.data_preprocessor)

    def check_labelled(self) -> None:
        """Read every image and mask, so that a damaged one stops the run before it starts."""

        def read(case: Case) -> None:
            source, info = self._listed[case]
            with reading(case.image):
                self._pipelines[source].transforms[0](copy.deepcopy(info))
            self._truth(case)

        check_each(read, self.split.labelled)

    def _truth(self, case: Case) -> Tensor:
        assert case.mask
        with reading(case.mask):
            loaded = TRANSFORMS.build(self._mask_loader)(copy.deepcopy(self._listed[case][1]))
        return torch.from_numpy(loaded["gt_seg_map"])

    def _loader_for_drawn_masks(self) -> Settings | None:
        cases = self.split.labelled
        sample = [cases[n] for n in at_most(torch.arange(len(cases)), CHECKED_MASKS)]
        wanted = len(self.metainfo["classes"])
        for labels in map(self._truth, sample):
            if labels.ndim == 2 and ((labels > 0) & (labels < wanted)).any():
                return None
        codes = classes_in([case.mask for case in sample if case.mask]).codes
        if len(codes) != wanted:
            raise InputError(
                f"masks such as {sample[0].mask} hold {len(codes)} values that are no class "
                f"numbers, and the data set has {wanted} classes"
            )
        return dict(type="LoadDrawnMask", codes=list(codes))

    def view(self, case: Case) -> View:
        with reading(case.image):
            packed = self._viewing(dict(img_path=str(case.image)))
        image = self._preprocessor(pseudo_collate([packed]))["inputs"][0]
        height, width = packed["inputs"].shape[1:]
        return View(image[:, :height, :width], tuple(packed["data_samples"].ori_shape))

    def labelled_view(self, case: Case) -> tuple[View, Tensor]:
        return self.view(case), self._truth(case)

    def __getitem__(self, draw: int) -> Any:
        labelled, pseudo, seed = self.drawn(draw)
        seed_from(seed)
        listed = (self._listed[self.split.labelled[n]] for n in labelled)
        samples = [self._pipelines[source](copy.deepcopy(info)) for source, info in listed]
        for case in (self.pseudo_labelled[n] for n in pseudo):
            files = dict(img_path=str(case.image), seg_map_path=str(case.mask))
            samples.append(self._pseudo(dict(files, reduce_zero_label=False, seg_fields=[])))
        return pseudo_collate(samples)
