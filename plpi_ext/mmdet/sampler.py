"""Batches of labelled and unlabelled images, with as little padding as can be."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from mmcv.transforms.utils import cache_random_params
from mmdet.registry import DATA_SAMPLERS
from mmengine.dist import get_dist_info, sync_random_seed
from torch.utils.data import DataLoader, Sampler

from plpi_ext.core.batches import Indices, images_per_source, mixed_batches
from plpi_ext.core.seeding import Draw, SeededBatches, numbered
from plpi_ext.mmdet.datasets import stored_infos
from plpi_ext.mmdet.views import CROPPING, RESIZING

LOADER_SETTINGS = (
    *("batch_size", "sampler", "collate_fn", "num_workers", "persistent_workers"),
    *("pin_memory", "prefetch_factor", "timeout", "multiprocessing_context", "worker_init_fn"),
)


def parts_of(dataset: Any) -> list[Any]:
    """The labelled data set, and the unlabelled one if there is one."""
    return list(getattr(dataset, "datasets", [dataset]))


def _by_orientation(dataset: Any, offset: int) -> list[Indices]:
    """Batching upright images apart from the others saves most of the padding."""
    infos = stored_infos(dataset)
    upright = np.array([info.get("height", 0) > info.get("width", 0) for info in infos])
    return [np.flatnonzero(group) + offset for group in (upright, ~upright) if group.any()]


@DATA_SAMPLERS.register_module()
class MixedBatchSampler(Sampler[Draw]):
    """Endless draws from one data set, or a `ConcatDataset` of two. See `mixed_batches`."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        source_ratio: Sequence[float] = (1,),
        random_mix: bool = False,
        seed: int | None = None,
    ) -> None:
        images_per_source(batch_size, source_ratio)
        parts = parts_of(dataset)
        offsets = np.cumsum([0, *map(len, parts)])
        self.sources = list(map(_by_orientation, parts, offsets))
        self.size = len(dataset)
        self.batch_size, self.source_ratio, self.random_mix = batch_size, source_ratio, random_mix
        self.seed = sync_random_seed() if seed is None else seed
        self.start_step = 0

    def __iter__(self) -> Iterator[Draw]:
        order = self.batch_size, self.source_ratio, self.seed, self.random_mix
        batches = mixed_batches(self.sources, *order, self.start_step, *get_dist_info())
        return chain.from_iterable(numbered(batches, self.start_step))

    def __len__(self) -> int:
        return self.size


def _whole_image_resizers(pipeline: Any) -> Iterator[Any]:
    """Where a pipeline crops, its scale does not set the size of a batch."""
    names = [type(step).__name__ for step in pipeline.transforms]
    crops = any(word in name for name in names for word in CROPPING)
    for name, step in zip(names, pipeline.transforms, strict=True):
        if name in RESIZING and not crops:
            yield step
        for branch in getattr(step, "branch_pipelines", {}).values():
            yield from _whole_image_resizers(branch)


class EvenBatches(SeededBatches):
    """Each view draws one scale for a step, since a batch is padded to its largest image."""

    def __init__(self, images: Any, seed: int, rank: int) -> None:
        super().__init__(images, seed, rank)
        self.metainfo, self.datasets = images.metainfo, parts_of(images)

    def __getitems__(self, draws: Sequence[Draw]) -> list[Any]:
        resizers = [step for part in self.datasets for step in _whole_image_resizers(part.pipeline)]
        with cache_random_params(resizers):
            return super().__getitems__(draws)


def with_even_batches(loader: DataLoader[Any]) -> DataLoader[Any]:
    if not isinstance(loader.sampler, MixedBatchSampler):
        return loader
    batches = EvenBatches(loader.dataset, loader.sampler.seed, get_dist_info()[0])
    return DataLoader(batches, **{name: getattr(loader, name) for name in LOADER_SETTINGS})
