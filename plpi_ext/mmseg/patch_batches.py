"""Batches of patches from a folder of images or volumes."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from plpi_ext.core.patches import Patches, Source, landmarks
from plpi_ext.io.rasters import read_raster
from plpi_ext.io.scratch import ScratchArrays
from plpi_ext.mmseg.batches import Batches
from plpi_ext.mmseg.cases import Case, Split
from plpi_ext.mmseg.task import Task, View


class PatchBatches(Batches):
    """Prepared images lie in a scratch file, so memory does not grow with their number."""

    def __init__(
        self,
        split: Split,
        task: Task,
        patches: Patches,
        seed: int,
        scratch: Path,
        batch_size: int,
    ) -> None:
        super().__init__(split, task.class_names, batch_size, seed)
        self.task, self.patches = task, patches
        self._scratch = ScratchArrays(scratch)
        self._landmarks: dict[Path, Tensor] = {}
        for case in split.labelled:
            view, labels = task.labelled_view(case)
            self._store(case, labels, view)

    def _store(self, case: Case, labels: Tensor, view: View | None = None) -> None:
        if (case.image, "image") not in self._scratch:
            self._scratch[case.image, "image"] = (view or self.view(case)).image.numpy()
        self._scratch[case.image, "labels"] = labels.numpy()
        self._landmarks[case.image] = landmarks(labels)

    def _source(self, case: Case) -> Source:
        image, labels = (
            torch.from_numpy(self._scratch[case.image, k]) for k in ("image", "labels")
        )
        return Source(image, labels, self._landmarks[case.image])

    def view(self, case: Case) -> View:
        return self.task.view(case.image)

    def labelled_view(self, case: Case) -> tuple[View, Tensor]:
        return self.task.labelled_view(case)

    def use_pseudo_labels(self, cases: Sequence[Case], ratio: float) -> None:
        super().use_pseudo_labels(cases, ratio)
        for case in cases:
            assert case.mask
            self._store(case, torch.from_numpy(read_raster(case.mask).pixels[0].copy()))

    def __getitem__(self, draw: int) -> dict[str, Tensor]:
        labelled, pseudo, seed = self.drawn(draw)
        cases = [self.split.labelled[n] for n in labelled]
        cases += [self.pseudo_labelled[n] for n in pseudo]
        random = torch.Generator().manual_seed(seed)
        images, labels = self.patches.cut(list(map(self._source, cases)), random)
        return dict(inputs=self.patches.restyled(images, random), data_samples=labels)
