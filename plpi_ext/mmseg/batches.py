"""What the loop and the generator need of training data, wherever it comes from."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset

from plpi_ext.errors import InputError
from plpi_ext.mmseg.cases import Case, Split
from plpi_ext.mmseg.task import View


class Batches(Dataset[Any], ABC):
    """Item N is a whole batch, so a resumed run can start at any step.

    Once there are pseudo-labels, `pseudo_size` images with those join each batch.
    """

    def __init__(self, split: Split, classes: Sequence[str], batch_size: int, seed: int) -> None:
        self.split, self.batch_size, self.seed = split, batch_size, seed
        self.metainfo: dict[str, Any] = dict(classes=list(classes))
        self.pseudo_labelled: Sequence[Case] = ()
        self.pseudo_size = 0

    @abstractmethod
    def view(self, case: Case) -> View: ...

    @abstractmethod
    def labelled_view(self, case: Case) -> tuple[View, Tensor]:
        """The view, and its true labels (*S)."""

    def first_unlabelled(self) -> View:
        """Unusable images are skipped, which cannot work when all of them are."""
        if not self.split.unlabelled:
            raise InputError("there is no unlabelled image; set pu.unlabelled, or pu=None")
        *others, last = self.split.unlabelled
        for case in others:
            with suppress(InputError):
                return self.view(case)
        return self.view(last)

    def use_pseudo_labels(self, cases: Sequence[Case], ratio: float) -> None:
        self.pseudo_labelled, self.pseudo_size = cases, math.ceil(ratio * self.batch_size)

    def drawn(self, draw: int) -> tuple[list[int], list[int], int]:
        """A batch's labelled and pseudo-labelled images, and a seed for their augmentation."""
        random = np.random.default_rng([self.seed, draw])
        pseudo = self.pseudo_size if self.pseudo_labelled else 0
        return (
            random.integers(len(self.split.labelled), size=self.batch_size).tolist(),
            random.integers(max(len(self.pseudo_labelled), 1), size=pseudo).tolist(),
            int(random.integers(2**31)),
        )

    def __len__(self) -> int:
        return len(self.split.labelled)
