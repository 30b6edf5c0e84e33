"""Pseudo-labels for unlabelled images, written as ordinary mask files."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from mmengine.logging import MMLogger
from mmseg.registry import TASK_UTILS

from plpi_ext.core.class_prior import Area
from plpi_ext.core.nnpu import NNPU, at_most
from plpi_ext.core.pixel_classes import COLD, FULL_HEAT, HOT, IGNORE
from plpi_ext.core.pixel_labels import (
    Ambiguous,
    Examples,
    PixelLabeller,
    Proposal,
    Rule,
    examples_in,
    pooled_examples,
)
from plpi_ext.core.ranks import from_all_ranks, own_share
from plpi_ext.errors import InputError
from plpi_ext.io.rasters import result_suffix, write_raster
from plpi_ext.mmseg.batches import Batches
from plpi_ext.mmseg.cases import Case
from plpi_ext.mmseg.task import View
from plpi_ext.mmseg.teacher_student import SegTeacherStudent
from plpi_ext.settings import build_checked

SAMPLED_IMAGES = 64
POOLED_PIXELS = 2**13  # of each sampled image
# Lines grow wider where their flanks are ignored, so most of those are settled.
FOR_HEATMAPS = dict(heatmap=True, positive=HOT, negative=COLD, negatives=0.9, positives=1.0)


def pseudo_mask(folder: Path, case: Case, dims: int, kind: str = "masks") -> Path:
    """`masks` are trained on; `confident` ones hold what the thresholds alone gave."""
    return folder / kind / (case.name + result_suffix(case.image, dims))


def _some(cases: Sequence[Case]) -> list[Case]:
    return [cases[n] for n in at_most(torch.arange(len(cases)), SAMPLED_IMAGES)]


@TASK_UTILS.register_module()
class PUPseudoLabelGenerator:
    """Thresholds the teacher's output, then settles ambiguous pixels by PU learning.

    Args:
        pooled: Learn one rule for all images, not one for each.
        examples: Where the positive examples come from: "own" for each image's confident
            foreground, or "labelled" for the labelled images' true foreground.
        nnpu: Settings of `NNPU`.
        labeller: Settings of `PixelLabeller`.
    """

    def __init__(
        self,
        model: SegTeacherStudent,
        batches: Batches,
        pooled: bool = False,
        examples: str = "own",
        nnpu: Mapping[str, Any] | None = None,
        **labeller: Any,
    ) -> None:
        if examples not in ("own", "labelled"):
            raise InputError(f"examples is {examples!r}; use own or labelled")
        self.model, self.batches, self.pooled, self.examples = model, batches, pooled, examples
        defaults = FOR_HEATMAPS if model.heatmap else {}
        fitting = build_checked(NNPU, nnpu or {})
        self.labeller = build_checked(PixelLabeller, dict(defaults, nnpu=fitting, **labeller))
        self._faults: dict[str, None] = {}
        first = batches.first_unlabelled()
        self.dims = len(first.shape)
        model.require_features(first)

    @cached_property
    def areas(self) -> dict[int, Area]:
        """One labelled image says nothing of how an area varies, and heat has no area."""
        cases, classes = _some(self.batches.split.labelled), len(self.model.classifier())
        if len(cases) < 2 or self.model.heatmap:
            return {}
        counts = torch.stack(
            [
                labels.flatten().bincount(minlength=classes)[:classes]
                for _, labels in map(self.batches.labelled_view, cases)
            ]
        )
        shares = counts / counts.sum(1, keepdim=True).clamp(min=1)
        return {number: Area.of(shares[:, number].tolist()) for number in range(1, classes)}

    def labelled_examples(self) -> Examples:
        count, parts = self.labeller.nnpu.examples, []
        for view, labels in map(self.batches.labelled_view, _some(self.batches.split.labelled)):
            if self.model.heatmap:
                labels = (labels > self.labeller.positive * FULL_HEAT).byte()
            for tile in self.model.tiles(view, features=True):
                parts.append(examples_in(tile, labels[tile.box].to(tile.grid.device), count))
        return pooled_examples(parts, None)

    def proposals(self, cases: Sequence[Case]) -> Iterator[tuple[Case, View, Proposal]]:
        """One image at a time. One that cannot be read is noted and passed over."""
        for case in cases:
            try:
                view = self.batches.view(case)
            except InputError as error:
                self._faults[str(error)] = None
                continue
            tiles = self.model.tiles(view, features=self.labeller.select == "pu")
            yield case, view, self.labeller.propose(tiles, view.shape)

    def _own_rules(self, proposal: Proposal, known: Examples | None) -> dict[int, Rule]:
        given = replace(proposal, examples=known or proposal.examples)
        return self.labeller.learn(given, self.model.classifier(), self.areas)

    def _pooled_rules(self, known: Examples | None) -> dict[int, Rule]:
        samples = [
            (p.ambiguous.sample(POOLED_PIXELS), pooled_examples([p.examples], POOLED_PIXELS))
            for _, _, p in self.proposals(_some(self.batches.split.unlabelled))
        ]
        ambiguous, own = zip(*samples, strict=True)
        examples = known or pooled_examples(own, None)
        pool = Proposal(torch.zeros(0), Ambiguous.joined(ambiguous), examples)
        return self.labeller.learn(pool, self.model.classifier())

    def generate(self, folder: Path) -> list[Case]:
        """Write the masks that `folder` lacks, and return the images that have one."""
        cases = [
            replace(case, mask=pseudo_mask(folder, case, self.dims))
            for case in self.batches.split.unlabelled
        ]
        todo = [case for case in own_share(cases) if case.mask and not case.mask.exists()]
        counts = self._write(folder, todo) if todo else Counter()
        shares, self._faults = from_all_ranks((counts, self._faults)), {}
        _log(sum((c for c, _ in shares), Counter()), {f: None for _, fs in shares for f in fs})
        return [case for case in cases if case.mask and case.mask.exists()]

    def _write(self, folder: Path, cases: Sequence[Case]) -> Counter[str]:
        from_labels = self.examples == "labelled" and self.labeller.select == "pu"
        known = self.labelled_examples() if from_labels else None
        pooled = self._pooled_rules(known) if self.pooled else None
        counts = Counter[str]()
        for case, view, proposal in self.proposals(cases):
            rules = self._own_rules(proposal, known) if pooled is None else pooled
            labels = self.labeller.settle(proposal, rules)
            for kind, values in (("confident", proposal.labels), ("masks", labels)):
                path = pseudo_mask(folder, case, self.dims, kind)
                write_raster(path, values.numpy(), case.image, view.spacing)
                counts[kind] += int((values != IGNORE).count_nonzero())
            foreground = int(((labels != 0) & (labels != IGNORE)).count_nonzero())
            counts.update(images=1, pixels=labels.numel(), foreground=foreground)
        return counts


def _log(counts: Counter[str], faults: Collection[str]) -> None:
    logger, pixels = MMLogger.get_current_instance(), counts["pixels"]
    for number, fault in enumerate(faults, 1):
        logger.warning(f"Skipped an unlabelled image ({number} of {len(faults)}): {fault}")
    if not counts["images"]:
        return
    logger.info(
        f"Pseudo-labelled {counts['images']} of {counts['images'] + len(faults)} images: "
        f"{counts['confident'] / pixels:.1%} of the pixels are confident, "
        f"{(counts['masks'] - counts['confident']) / pixels:.1%} selected and "
        f"{1 - counts['masks'] / pixels:.1%} ignored; "
        f"{counts['foreground'] / pixels:.2%} are foreground"
    )
    if not counts["foreground"]:
        logger.warning(
            "The pseudo-labels hold no foreground, so the student learns that unlabelled images "
            "are empty. Train for more steps, or raise pu.first_stage"
        )
