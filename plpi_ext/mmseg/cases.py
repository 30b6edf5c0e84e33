"""Which images are labelled, unlabelled and scored: a config's `data` and `fold` blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from plpi_ext.errors import InputError
from plpi_ext.io.pairing import Files, find_files, pair_by_name, require_distinct_names

Places = str | Sequence[str]  # folders, files or patterns


@dataclass(frozen=True)
class Case:
    """An image, the name that its results get, and its mask or centre lines."""

    name: str
    image: Path
    mask: Path | None = None


def _listed(places: Places) -> Sequence[str]:
    return [places] if isinstance(places, str) else places


def _files(places: Places, root: str = "", masks: bool = False) -> Files:
    found = (find_files(Path(root, place), masks) for place in _listed(places))
    return {path.absolute(): name for files in found for path, name in files.items()}


def cases_in(places: Places) -> list[Case]:
    files = _files(places)
    require_distinct_names(files)
    return [Case(name, path) for path, name in files.items()]


def _paired(images: Places, masks: Places, root: str) -> list[Case]:
    pairs, files = pair_by_name(_files(images, root), _files(masks, root, masks=True))
    return [Case(name, path, pairs.get(path)) for path, name in files.items()]


def without(cases: Sequence[Case], others: Sequence[Case]) -> list[Case]:
    """The cases whose image is no image or mask of the `others`."""
    taken = {path.resolve() for case in others for path in (case.image, case.mask) if path}
    return [case for case in cases if case.image.resolve() not in taken]


@dataclass(frozen=True)
class Split:
    labelled: Sequence[Case]
    unlabelled: Sequence[Case]
    scored: Sequence[Case]

    def with_unlabelled(self, places: Places | None) -> "Split":
        """Add images, but never one that is labelled, scored or listed already."""
        more = without(cases_in(places) if places else [], [*self.labelled, *self.scored])
        unlabelled = [*self.unlabelled, *without(more, self.unlabelled)]
        require_distinct_names({case.image: case.name for case in unlabelled})
        return replace(self, unlabelled=unlabelled)


def split_from_files(
    images: Places | None = None,
    masks: Places | None = None,
    val_images: Places | None = None,
    val_masks: Places | None = None,
    root: str = "",
) -> Split:
    """The `data` block. Images without a mask are unlabelled."""
    if not (images and masks) or (val_images and not val_masks):
        raise InputError("set data.images and data.masks, and data.val_masks with data.val_images")
    if not Path(root).is_dir():
        raise InputError(f"data folder {root} does not exist; set data.root")
    cases = _paired(images, masks, root)
    scored = (
        [c for c in _paired(val_images or images, val_masks, root) if c.mask] if val_masks else []
    )
    labelled = [case for case in cases if case.mask]
    if twice := set(labelled) - set(without(labelled, scored)):
        image = min(case.image for case in twice)
        raise InputError(f"{image} is both a training and a validation image")
    return Split(labelled, without(cases, [*labelled, *scored]), scored)


@dataclass(frozen=True)
class Fold:
    """The `fold` block: hides labels of a fully labelled set, and scores on the rest.

    Attributes:
        labelled: A number of images to draw, or patterns of their names.
        unlabelled: The same.
        leave_out: Patterns of names that are not used at all.
        all_labelled: Keep the unlabelled images' masks: the ceiling for this fold.
    """

    labelled: int | Places
    unlabelled: int | Places = 0
    seed: int = 1
    leave_out: Places = ()
    all_labelled: bool = False

    def of(self, split: Split) -> Split:
        left = [case for case in split.labelled if not _matches(case, self.leave_out)]
        left = [left[i] for i in np.random.default_rng(self.seed).permutation(len(left))]
        parts = []
        for wanted in (self.labelled, self.unlabelled):
            part = (
                left[:wanted]
                if isinstance(wanted, int)
                else [c for c in left if _matches(c, wanted)]
            )
            if len(part) < (wanted if isinstance(wanted, int) else 1):
                raise InputError(
                    f"the fold asks for {wanted!r}, but {len(part)} such images are left"
                )
            parts.append(part)
            left = without(left, part)
        labelled, hidden = parts
        if self.all_labelled:
            labelled, hidden = labelled + hidden, []
        if not labelled:
            raise InputError("the fold has no labelled image")
        unlabelled = [*split.unlabelled, *(replace(case, mask=None) for case in hidden)]
        return Split(labelled, unlabelled, split.scored or sorted(left, key=lambda c: c.name))


def _matches(case: Case, patterns: Places) -> bool:
    return any(fnmatch(case.name, pattern) for pattern in _listed(patterns))
