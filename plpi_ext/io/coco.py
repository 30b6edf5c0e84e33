"""COCO annotation files, checked as they are read."""

import gc
import json
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any
from unicodedata import normalize

from plpi_ext.errors import InputError

MAX_CLASSES = 20_000
Record = dict[str, Any]
Coco = dict[str, list[Record]]


@contextmanager
def making_many_objects() -> Iterator[None]:
    """Pause the garbage collector, which takes most of the time for a million annotations."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def read_coco(path: str | Path) -> Coco:
    """Return the file's images, categories and box annotations. Callers share it: do not edit it.

    Annotations get `area` and `iscrowd` where those are missing, and new ids from 1, because
    pycocotools takes id 0 for "unmatched".
    """
    try:
        return _parse(Path(path), Path(path).stat().st_mtime_ns)
    except OSError as error:
        raise InputError(f"cannot read annotations {path}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error


def check_class_count(count: int, source: object) -> None:
    if count > MAX_CLASSES:
        raise InputError(f"{source} has {count:,} classes; the limit is {MAX_CLASSES:,}")


def class_names(coco: Coco) -> tuple[str, ...]:
    return tuple(category["name"] for category in coco["categories"])


def chosen_classes(path: str, chosen: str | Sequence[str] | None) -> tuple[str, ...]:
    """All of the file's classes, or the `chosen` ones, which it must have."""
    annotated = class_names(read_coco(path))
    listed = (chosen,) if isinstance(chosen, str) else chosen or annotated
    if unknown := [name for name in listed if name not in annotated]:
        raise InputError(f"{path} has no class named {unknown[0]!r}")
    return tuple(listed)


def category_ids(coco: Coco, classes: Sequence[str], path: str) -> list[int | str]:
    """The file's id for each of `classes`. A class that it lacks gets an id that nothing has."""
    ids = {category["name"]: category["id"] for category in coco["categories"]}
    if not ids.keys() & set(classes):
        raise InputError(
            f"{path} has none of the model's classes ({', '.join(classes)}); "
            f"it has {', '.join(class_names(coco))}"
        )
    unused = max((i for i in ids.values() if isinstance(i, int)), default=0) + 1
    return [ids.get(name, unused + label) for label, name in enumerate(classes)]


def forget_parsed_files() -> None:
    """Free what `read_coco` keeps, once the data sets are built."""
    _parse.cache_clear()


@lru_cache(maxsize=2)  # COCO's training file takes many seconds, and start-up reads it three times
@making_many_objects()
def _parse(path: Path, _modified: int) -> Coco:
    content = json.loads(path.read_bytes())
    if not isinstance(content, dict):
        raise InputError("not a COCO file: expected an object with images, annotations, categories")
    images = _section(content, "images", _image)
    categories = _section(content, "categories", _category)
    check_class_count(len(categories), "it")
    annotations = _section(content, "annotations", _annotation)
    if not images or not categories:
        raise InputError(f"it lists no {'categories' if images else 'images'}")
    _unique("category name", (category["name"] for category in categories))
    known = {
        "image_id": _unique("image id", (image["id"] for image in images)),
        "category_id": _unique("category id", (category["id"] for category in categories)),
    }
    for index, annotation in enumerate(annotations):
        annotation["id"] = index + 1
        for field, ids in known.items():
            if annotation[field] not in ids:
                raise InputError(f"annotations[{index}] has unknown {field} {annotation[field]!r}")
    return {"images": images, "categories": categories, "annotations": annotations}


def _section(content: Record, name: str, convert: Callable[[Record], Record]) -> list[Record]:
    if not isinstance(content.get(name), list):
        raise InputError(f"not a COCO file: it has no list of {name}")
    records = []
    for index, record in enumerate(content[name]):
        try:
            records.append(convert(record))
        except KeyError as error:
            raise InputError(f"{name}[{index}] has no {error}") from error
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(f"{name}[{index}] is malformed: {error}") from error
    return records


def _unique(what: str, values: Iterable[Hashable]) -> set[Hashable]:
    counts = Counter(values)
    value, count = counts.most_common(1)[0]
    if count > 1:
        raise InputError(f"{what} {value!r} appears {count} times")
    return set(counts)


def _identifier(value: Any) -> int | str:
    """7, 7.0 and "7" are one id."""
    if isinstance(value, str):
        return int(value) if value.strip().isdecimal() else value
    if value != int(value):
        raise ValueError(f"id {value} is not a whole number")
    return int(value)


def _image(record: Record) -> Record:
    return {
        "id": _identifier(record["id"]),
        "file_name": record["file_name"].replace("\\", "/"),
        "width": int(record["width"]),
        "height": int(record["height"]),
    }


def _category(record: Record) -> Record:
    name = "" if record["name"] is None else normalize("NFC", str(record["name"])).strip()
    if not name:
        raise ValueError("its name is empty")
    return {"id": _identifier(record["id"]), "name": name}


def _annotation(record: Record) -> Record:
    box = [float(value) for value in record["bbox"]] if isinstance(record["bbox"], list) else []
    if len(box) != 4 or not math.isfinite(sum(box)) or min(box[2:]) < 0:
        raise ValueError(f"bbox {record['bbox']} is not [x, y, width, height]")
    return {
        "image_id": _identifier(record["image_id"]),
        "category_id": _identifier(record["category_id"]),
        "bbox": box,
        "area": float(record.get("area") or box[2] * box[3]),
        "iscrowd": int(record.get("iscrowd") or 0),
    } | ({"segmentation": record["segmentation"]} if record.get("segmentation") else {})
