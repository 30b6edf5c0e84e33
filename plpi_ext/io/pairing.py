"""Finding images and masks, and pairing them by name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from plpi_ext.errors import InputError
from plpi_ext.io.centre_lines import SUFFIXES as LINE_SUFFIXES
from plpi_ext.io.rasters import SUFFIXES, refuse_dicom, stem_of, suffix_of

Files = dict[Path, str]  # each file's name: its stem, after the folders below the one searched
Words = tuple[str, ...]

_MASK_WORDS = r"manual\d*|\d(st|nd|rd|th)ho|masks?|labels?|seg|segmentations?|gt|annotations?"
_IMAGE_WORDS = r"training|train|test|images?|img|raw"
_ROLE = r"(?<![^\W\d_])({})(?![^\W\d_])"


def find_files(where: str | Path, masks: bool = False) -> Files:
    """The images, or masks, in and below a folder, or those that a file name or pattern gives."""
    root = next(folder for folder in (Path(where), *Path(where).parents) if folder.is_dir())
    if root == Path(where):
        found = list(root.rglob("*"))
    else:
        found = (
            [Path(where)] if Path(where).exists() else list(root.glob(os.path.relpath(where, root)))
        )
    visible = [
        path
        for path in sorted(found)
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(root).parts)
    ]
    kinds = SUFFIXES + LINE_SUFFIXES * masks
    files = {
        path: (path.parent.relative_to(root) / stem_of(path)).as_posix()
        for path in visible
        if suffix_of(path) in kinds
    }
    if pictures := {path: name for path, name in files.items() if suffix_of(path) in SUFFIXES}:
        if not masks or not any(suffix_of(path) == ".swc" for path in files):
            # A table beside masks is a note, not centre lines.
            return pictures if masks else _without_masks(pictures)
        files = {path: name for path, name in files.items() if suffix_of(path) == ".swc"}
    if not files:
        for path in visible[:20]:
            refuse_dicom(path)
        if not found and not Path(where).exists():
            raise InputError(f"{where} does not exist")
        raise InputError(f"{where} holds no {'masks' if masks else 'images'} ({', '.join(kinds)})")
    return files


def _is_named_mask(name: str) -> bool:
    return _words(name) != _words(name, _MASK_WORDS)


def _without_masks(files: Files) -> Files:
    """`a_mask` beside `a` is no image."""
    images = {_bare_words(name) for name in files.values() if not _is_named_mask(name)}
    return {p: n for p, n in files.items() if not (_is_named_mask(n) and _bare_words(n) in images)}


def require_distinct_names(files: Files) -> None:
    """Results are named after their images."""
    seen: dict[str, Path] = {}
    for path, name in files.items():
        if (other := seen.setdefault(name.casefold(), path)) != path:
            raise InputError(f"{other} and {path} have the same name; rename or remove one")


def _words(name: str, without: str = "(?!)") -> Words:
    """Runs of letters and of digits, whatever their case and leading zeros."""
    name = re.sub(_ROLE.format(without), " ", unicodedata.normalize("NFC", name).casefold())
    return tuple(word.lstrip("0") or "0" for word in re.findall(r"\d+|[^\W\d_]+", name))


def _bare_words(name: str) -> Words:
    without_channel = re.sub(r"(?<=\d)_0000$", "", name)  # as nnU-Net names images
    return _words(without_channel, f"{_MASK_WORDS}|{_IMAGE_WORDS}")


def _without_own_words(own: Files, other: Files) -> Callable[[str], Words]:
    """A word in all of one side's names and none of the other's only says which side that is."""
    shared = set.intersection(*(set(_bare_words(name)) for name in own.values()))
    shared -= {word for name in other.values() for word in _bare_words(name)}
    return lambda name: tuple(w for w in _bare_words(name) if w.isdigit() or w not in shared)


def pair_by_name(images: Files, masks: Files) -> tuple[dict[Path, Path], Files]:
    """Each labelled image's mask, and all the images. One folder may hold both kinds."""
    both = images.keys() & masks.keys()
    if masks.keys() < images.keys():
        images = {path: name for path, name in images.items() if path not in both}
    else:
        masks = {path: name for path, name in masks.items() if path not in both}
    if not masks:
        raise InputError(
            f"cannot tell masks from images beside {min(both)}; keep them in two folders, "
            "or give a pattern such as 'DIR/*_mask.png' for each"
        )
    keys: Sequence[tuple[Callable[[str], object], Callable[[str], object]]] = (
        (str, str),
        (_words, _words),
        (_bare_words, _bare_words),
        (_without_own_words(images, masks), _without_own_words(masks, images)),
    )
    indexes = [defaultdict[object, list[Path]](list) for _ in keys]
    for index, (image_key, _) in zip(indexes, keys, strict=True):
        for path, name in images.items():
            index[image_key(name)].append(path)
    pairs: dict[Path, Path] = {}
    for mask, name in masks.items():
        matches = (index[key(name)] for index, (_, key) in zip(indexes, keys, strict=True))
        image, *others = next(filter(None, matches), [None])
        if image is None:
            raise InputError(f"mask {mask} has no image of a like name")
        if others:
            raise InputError(f"mask {mask} fits both {image} and {others[0]}; rename or remove one")
        if pairs.setdefault(image, mask) != mask:
            raise InputError(
                f"image {image} fits both {pairs[image]} and {mask}; "
                "remove one, or choose the masks by a pattern such as 'DIR/*_mask.png'"
            )
    return pairs, images
