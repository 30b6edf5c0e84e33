"""Randomness that follows from the step, so that a resumed run draws what a whole one would."""

import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset


class Draw(int):
    """An image's index, which also tells the `step` that it is for."""

    step: int


def seed_from(*numbers: int) -> None:
    """Seed the global generators, which the frameworks draw from."""
    seed = int(np.random.SeedSequence(numbers).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def numbered(batches: Iterable[Sequence[int]], start: int) -> Iterator[list[Draw]]:
    for step, batch in enumerate(batches, start):
        draws = list(map(Draw, batch))
        for draw in draws:
            draw.step = step
        yield draws


class SeededBatches(Dataset[Any]):
    """Augments each of the `numbered` batches of `images` alike in whichever worker loads it."""

    def __init__(self, images: Any, seed: int, rank: int) -> None:
        self.images, self.seed, self.rank = images, seed, rank

    def __getitems__(self, draws: Sequence[Draw]) -> list[Any]:
        seed_from(self.seed, self.rank, draws[0].step, 1)  # the model's own seed lacks the 1
        return [self.images[int(draw)] for draw in draws]

    def __len__(self) -> int:
        return len(self.images)
