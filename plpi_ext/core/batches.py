"""The order in which labelled and unlabelled images are batched."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from plpi_ext.errors import InputError

Indices = NDArray[np.int64]


class _Deck:
    """Deals indices without end, reshuffling after each pass. Passing over cards costs nothing."""

    def __init__(self, indices: Indices, seed: Sequence[int]) -> None:
        self.indices, self.seed = indices, seed
        self.dealt = 0
        self._shuffled = (-1, indices)

    def at(self, offset: int) -> int:
        epoch, position = divmod(self.dealt + offset, len(self.indices))
        if self._shuffled[0] != epoch:
            order = np.random.default_rng([*self.seed, epoch]).permutation(self.indices)
            self._shuffled = (epoch, order)
        return int(self._shuffled[1][position])


def images_per_source(batch_size: int, ratio: Sequence[float]) -> list[int]:
    """Share a batch between one or two sources, with at least one image of each."""
    if len(ratio) == 1:
        return [batch_size]
    if batch_size < 2 or len(ratio) != 2 or min(ratio) <= 0:
        raise InputError(
            "a batch needs a labelled and an unlabelled image, but "
            f"batch_size={batch_size} and source_ratio={list(ratio)}"
        )
    first = int(np.clip(round(batch_size * ratio[0] / sum(ratio)), 1, batch_size - 1))
    return [first, batch_size - first]


def mixed_batches(
    sources: Sequence[Sequence[Indices]],
    batch_size: int,
    ratio: Sequence[float],
    seed: int,
    random_mix: bool = False,
    start: int = 0,
    rank: int = 0,
    world_size: int = 1,
) -> Iterator[list[int]]:
    """Yield one rank's batches from step `start` on.

    Args:
        sources: For each source, its indices in groups of like shape. A step takes each source's
            images from one group, chosen for that source alone, so none can run dry.
        batch_size: Images for each rank and step.
        ratio: The sources' shares of a batch.
        seed: Equal on all ranks.
        random_mix: Draw each slot's source at random, keeping one image of each, as PseCo does.
    """
    counts = images_per_source(batch_size, ratio)
    decks = [
        [_Deck(group, (seed, s, g)) for g, group in enumerate(groups)]
        for s, groups in enumerate(sources)
    ]
    bounds = [np.cumsum([len(group) for group in groups]) for groups in sources]
    rng = np.random.default_rng(seed)
    step = 0
    while True:
        if random_mix:
            drawn = int(rng.binomial(batch_size, ratio[0] / sum(ratio)))
            first = min(max(drawn, 1), batch_size - 1)
            counts = [first, batch_size - first]
        batch = []
        for groups, bound, count in zip(decks, bounds, counts, strict=True):
            deck = groups[bound.searchsorted(rng.random() * bound[-1], side="right")]
            if step >= start:
                batch += [deck.at(rank * count + slot) for slot in range(count)]
            deck.dealt += world_size * count
        if step >= start:
            yield batch
        step += 1
