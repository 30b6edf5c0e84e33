"""The image files of a SpaceTx experiment, as starfish writes it."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.request import url2pathname

from plpi_ext.errors import InputError
from plpi_ext.io.text import read_text


def _read(path: Path) -> Any:
    return json.loads(read_text(path))


def _local(folder: Path, link: str) -> Path:
    """starfish writes relative paths, or `file:` URLs when it exports one image stack."""
    if link.startswith(("http:", "https:", "s3:")):
        raise InputError(f"the experiment in {folder} refers to {link}; download its files first")
    return folder / (
        url2pathname(link.removeprefix("file://")) if link.startswith("file:") else link
    )


def _fields_of_view(path: Path, name: str = "") -> Iterator[tuple[str, Path, Any]]:
    content = _read(path)
    if "contents" in content:
        for child, file in content["contents"].items():
            yield from _fields_of_view(_local(path.parent, file), child)
    else:
        yield name, path.parent, content["tiles"]


def read_experiment(
    path: Path, auxiliary: Sequence[str]
) -> tuple[list[tuple[dict[str, str], Path]], Path]:
    """Each tile's `site`, `cycle`, `channel` and `z` with its file; and the codebook's file.

    A primary image's channel is its index. That of an `auxiliary` image is the image's name.
    """
    try:
        experiment = _read(path)
        images = {name.lower(): file for name, file in experiment["images"].items()}
        tiles = []
        for image in ("primary", *auxiliary):
            if image not in images:
                raise InputError(f"{path} has no image named {image}, only {', '.join(images)}")
            for site, folder, listed in _fields_of_view(path.parent / images[image]):
                for tile in listed:
                    index = tile["indices"]
                    channel = str(index["c"]) if image == "primary" else image
                    fields = dict(site=site, cycle=str(index["r"]), z=str(index.get("z", 0)))
                    tiles.append((fields | dict(channel=channel), _local(folder, tile["file"])))
        return tiles, path.parent / experiment["codebook"]
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not a SpaceTx experiment: {error!r}") from error
