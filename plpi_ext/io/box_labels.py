"""Pascal VOC and YOLO labels, read into the layout of a COCO file."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize
from xml.etree import ElementTree

import yaml

from plpi_ext.errors import InputError, first_line
from plpi_ext.io.coco import MAX_CLASSES, Coco, check_class_count, read_coco
from plpi_ext.io.images import list_images, read_bgr, visible_files
from plpi_ext.io.text import read_text

NAME_FILES = ("classes.txt", "labels.txt", "*.names", "*.yaml", "*.yml")
SLACK = 0.05  # how far outside the image rounding and drawing tools leave a YOLO box


@dataclass(frozen=True)
class Box:
    name: str
    corners: Sequence[float]  # left, top, right and bottom, in pixels
    difficult: bool = False


@dataclass(frozen=True)
class Labelled:
    image: Path
    width: int
    height: int
    boxes: Sequence[Box]


def _plain(name: str) -> str:
    return normalize("NFC", name).strip()


class _Pictures:
    """Finds the image of a label file, by its name and then by its folders."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._by_stem = folder, defaultdict(list)
        for path in list_images(folder):
            self._by_stem[_plain(path.stem).casefold()].append(path)

    def of(self, label: Path, *other_names: str) -> Path | None:
        stems = [label.stem, *(Path(name.replace("\\", "/")).stem for name in other_names)]
        named = next(filter(None, (self._by_stem[_plain(s).casefold()] for s in stems)), [])

        def closeness(image: Path) -> tuple[int, bool]:
            pairs = zip(image.absolute().parts[::-1], label.absolute().parts[::-1], strict=False)
            return sum(a == b for a, b in pairs), image.stem == label.stem

        ranked = sorted(named, key=closeness, reverse=True)
        if len(ranked) > 1 and closeness(ranked[0]) == closeness(ranked[1]):
            raise InputError(f"{label} fits both {ranked[0]} and {ranked[1]}")
        return ranked[0] if ranked else None

    def require(self, label: Path, *other_names: str) -> Path:
        if (image := self.of(label, *other_names)) is None:
            raise InputError(f"{label} has no image of its name in {self.folder}")
        return image


def _number(text: str | None, what: str) -> float:
    try:
        if math.isfinite(value := float((text or "").replace(",", "."))):
            return value
    except ValueError:
        pass
    raise InputError(f"{what} is {text!r}, which is not a number")


def _voc_box(part: ElementTree.Element, path: Path) -> Box:
    name = _plain(part.findtext("name") or "")
    left, top, right, bottom = (
        _number(part.findtext(f"bndbox/{side}"), f"{path}: the {side} of a box")
        for side in ("xmin", "ymin", "xmax", "ymax")
    )
    if not name:
        raise InputError(f"{path}: an object has no name")
    (left, right), (top, bottom) = sorted((left, right)), sorted((top, bottom))
    first = float(left < right and top < bottom)  # VOC counts pixels from 1. A click stays empty.
    difficult = (part.findtext("difficult") or "").strip().lower() in ("1", "true")
    return Box(name, (left - first, top - first, right, bottom), difficult)


def _read_voc(path: Path, pictures: _Pictures) -> Labelled:
    try:
        root = ElementTree.fromstring(read_text(path).lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not valid XML: {error}") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise InputError(f"{path} is not Pascal VOC: its root is <{root.tag}>, not <annotation>")
    image = pictures.require(path, root.findtext("filename") or "")
    width, height = (
        round(_number((root.findtext(f"size/{side}") or "").strip() or "0", f"{path}: the {side}"))
        for side in ("width", "height")
    )
    if not width * height:
        height, width = read_bgr(image).shape[:2]
    return Labelled(image, width, height, [_voc_box(part, path) for part in root.findall("object")])


def _yolo_rows(path: Path) -> list[tuple[int, list[str]]]:
    rows = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        words = line.partition("#")[0].replace(";", " ").split()
        if len(words) < 5 or any(word.endswith(",") for word in words):  # or commas are decimal
            words = " ".join(words).replace(",", " ").split()
        rows += [(number, words)] if words else []
    return rows


def _yolo_box(words: Sequence[str], names: Sequence[str], where: str, size: Sequence[int]) -> Box:
    label, *values = (_number(word, f"{where}: a value") for word in words)
    if len(values) in (4, 5):  # the fifth is a score
        x, y, width, height = values[:4]
        corners, values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2], values[:4]
    elif len(values) >= 6 and not len(values) % 2:  # a polygon
        corners = [pick(values[axis::2]) for pick in (min, max) for axis in (0, 1)]
    else:
        raise InputError(f"{where} has {len(words)} values, not class, x, y, width and height")
    if min(values) < -SLACK or max(values) > 1 + SLACK:
        raise InputError(f"{where}: YOLO's coordinates are shares of the image, from 0 to 1")
    if label != int(label) or not 0 <= label < (len(names) or MAX_CLASSES):
        last = (len(names) or MAX_CLASSES) - 1
        raise InputError(f"{where}: the class is {words[0]}, not a whole number from 0 to {last}")
    pixels = [share * size[index % 2] for index, share in enumerate(corners)]
    return Box(names[int(label)] if names else str(int(label)), pixels)


def _read_names(path: Path) -> list[str]:
    """A name on each line, or the `names` of a YAML file. Another YAML file gives none."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        return [_plain(line) for line in read_text(path).splitlines() if line.strip()]
    try:
        content = yaml.load(read_text(path), yaml.BaseLoader)  # every value stays text
        names = content.get("names", []) if isinstance(content, dict) else []
        listed = [names[str(n)] for n in range(len(names))] if isinstance(names, dict) else names
    except (yaml.YAMLError, KeyError) as error:
        raise InputError(f"cannot read names 0, 1, ... from {path}: {first_line(error)}") from error
    if names and "kpt_shape" in content:
        raise InputError(f"{path} describes key points, and only boxes and polygons can be read")
    return [_plain(str(name)) for name in ([listed] if isinstance(listed, str) else listed)]


def _yolo_names(folder: Path, given: str | Path | None) -> list[str]:
    places = [folder, *folder.absolute().parents[:2]]
    found = (path for place in places for name in NAME_FILES for path in sorted(place.glob(name)))
    for path in [Path(given)] if given else found:
        if names := _read_names(path):
            check_class_count(len(names), path)
            if len(set(names)) < len(names):
                raise InputError(f"{path} names a class twice")
            return names
    if given:
        raise InputError(f"{given} holds no class names")
    return []


def _read_yolo(files: Sequence[Path], pictures: _Pictures, names: list[str]) -> list[Labelled]:
    labelled = []
    for path in files:
        rows = _yolo_rows(path)
        has_boxes = any(len(words) >= 5 and words[0].isdecimal() for _, words in rows)
        if image := pictures.require(path) if has_boxes else pictures.of(path):  # or it is a note
            size = read_bgr(image).shape[1::-1]
            boxes = [_yolo_box(words, names, f"{path}, line {n}", size) for n, words in rows]
            labelled.append(Labelled(image, size[0], size[1], boxes))
    return labelled


def _listed_voc_files(listing: Path) -> list[Path]:
    """The files that a list in `ImageSets/Main` names."""
    folder = listing.absolute().parents[2] / "Annotations"
    return [
        folder / f"{line.strip()}.xml" for line in read_text(listing).splitlines() if line.strip()
    ]


def _as_coco(labelled: Sequence[Labelled], names: Sequence[str], first: int, folder: Path) -> Coco:
    ids = {name: number for number, name in enumerate(names, first)}
    coco: Coco = dict(images=[], annotations=[])
    for number, part in enumerate(labelled, 1):
        name, limits = part.image.relative_to(folder).as_posix(), (part.width, part.height) * 2
        coco["images"].append(dict(id=number, file_name=name, width=part.width, height=part.height))
        for box in part.boxes:
            left, top, right, bottom = map(min, (max(0.0, x) for x in box.corners), limits)
            if right > left and bottom > top:
                bbox = [round(value, 3) for value in (left, top, right - left, bottom - top)]
                entry = dict(id=len(coco["annotations"]) + 1, image_id=number, bbox=bbox)
                coco["annotations"].append(
                    dict(entry, category_id=ids[box.name], iscrowd=int(box.difficult))
                )
    return coco | dict(categories=[dict(id=number, name=name) for name, number in ids.items()])


def read_labels(source: str | Path, images: str | Path, names: str | Path | None = None) -> Coco:
    """Read a COCO file, a folder of VOC or YOLO files, or a list in VOC's `ImageSets`.

    YOLO's classes keep their numbers as ids. VOC's are numbered from 1, by name.
    """
    source, images = Path(source), Path(images)
    is_list = source.is_file() and source.absolute().parent.parent.name == "ImageSets"
    if not (source.is_dir() or is_list):
        if source.suffix.lower() in (".xml", ".txt", ".yaml"):
            raise InputError(f"{source}: for VOC or YOLO labels, give the folder that holds them")
        return read_coco(source)
    pictures = _Pictures(images)
    if voc := _listed_voc_files(source) if is_list else visible_files(source, {".xml"}):
        known, labelled = [], [_read_voc(path, pictures) for path in voc]
    else:
        known = _yolo_names(source, names)
        labelled = _read_yolo(visible_files(source, {".txt"}), pictures, known)
    seen = {box.name for part in labelled for box in part.boxes}
    check_class_count(len(seen), source)
    if not seen:
        raise InputError(f"{source} holds no box in a .xml or .txt file; name a COCO file itself")
    if len({part.image for part in labelled}) < len(labelled):
        paths = [part.image for part in labelled]
        raise InputError(f"{source} labels {max(paths, key=paths.count)} more than once")
    if not (voc or known):
        known = [str(number) for number in range(max(map(int, seen)) + 1)]
    return _as_coco(labelled, known or sorted(seen), int(bool(voc)), images)
