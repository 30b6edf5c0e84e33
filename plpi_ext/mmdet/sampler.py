"""The sampler for labelled and unlabelled images."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from mmdet.registry import DATA_SAMPLERS
from mmengine.dist import get_dist_info, sync_random_seed
from torch.utils.data import Sampler

from plpi_ext.core.batches import Indices, images_per_source, mixed_batches


def _by_orientation(dataset: Any, offset: int) -> list[Indices]:
    """Batching upright images apart from the others saves most of the padding."""
    infos = map(dataset.get_data_info, range(len(dataset)))
    upright = np.array([info.get("height", 0) > info.get("width", 0) for info in infos])
    return [np.flatnonzero(group) + offset for group in (upright, ~upright) if group.any()]


@DATA_SAMPLERS.register_module()
class MixedBatchSampler(Sampler[int]):
    """Endless indices into one data set, or a `ConcatDataset` of two. See `mixed_batches`."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        source_ratio: Sequence[float] = (1,),
        random_mix: bool = False,
        seed: int | None = None,
    ) -> None:
        images_per_source(batch_size, source_ratio)
        parts = getattr(dataset, "datasets", [dataset])
        offsets = np.cumsum([0, *map(len, parts)])
        self.sources = list(map(_by_orientation, parts, offsets))
        self.size = len(dataset)
        self.batch_size, self.source_ratio, self.random_mix = batch_size, source_ratio, random_mix
        self.seed = sync_random_seed() if seed is None else seed
        self.start_step = 0

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(
            mixed_batches(
                self.sources,
                self.batch_size,
                self.source_ratio,
                self.seed,
                self.random_mix,
                self.start_step,
                *get_dist_info(),
            )
        )

    def __len__(self) -> int:
        return self.size
