"""Labelled images, and the weak and strong views of unlabelled ones."""

import copy
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from detectron2.data import DatasetMapper
from detectron2.data import transforms as geometry
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset
from torchvision import transforms as colour

from plpi_ext.d2.datasets import Record, TrainingImages, example_of
from plpi_ext.errors import InputError
from plpi_ext.io.images import SkippingReader, read_bgr, rgb_tensor

WHOLE_IMAGE = (
    geometry.ResizeShortestEdge,
    geometry.Resize,
    geometry.ResizeScale,
    geometry.RandomFlip,
)
STRONG_COLOUR = colour.Compose(
    [
        colour.RandomApply([colour.ColorJitter(0.4, 0.4, 0.4)], p=0.8),
        colour.RandomGrayscale(p=0.1),
        *[colour.RandomErasing(p=0.6, scale=(0.005, 0.04), value=125)] * 3,
    ]
)


def _in_format(bgr: NDArray[np.uint8], image_format: str) -> NDArray[np.uint8]:
    if image_format not in ("BGR", "RGB"):
        raise InputError(f"PLePI reads images as BGR or RGB, not as {image_format}")
    return bgr if image_format == "BGR" else bgr[:, :, ::-1]


def _tensor(image: NDArray[np.uint8]) -> Tensor:
    return torch.from_numpy(image.transpose(2, 0, 1).copy())


def map_labelled(mapper: Any, record: Record) -> Record:
    """`mapper(record)`, on the picture that the evidence sees: PIL would clip 16-bit images."""
    if type(mapper) is not DatasetMapper:
        return dict(mapper(record))
    view = geometry.AugInput(_in_format(read_bgr(record["file_name"]), mapper.image_format))
    mapped = dict(copy.deepcopy(record), height=view.image.shape[0], width=view.image.shape[1])
    transforms = mapper.augmentations(view)
    if mapper.is_train:
        mapper._transform_annotations(mapped, transforms, view.image.shape[:2])
    return mapped | dict(image=_tensor(view.image))


class Views(Dataset[Any]):
    """The labelled images as dicts, and after them the groups of unlabelled ones as lists."""

    def __init__(self, images: TrainingImages, mapper: Any) -> None:
        if not hasattr(mapper, "augmentations"):
            raise InputError(f"PLePI needs a DatasetMapper, not a {type(mapper).__name__}")
        self.images, self.mapper = images, mapper
        kept = [step for step in mapper.augmentations.augs if isinstance(step, WHOLE_IMAGE)]
        self.resizing = geometry.AugmentationList(kept)
        self.reader = SkippingReader(logging.getLogger("detectron2.plepi").warning)

    def __getitem__(self, index: int) -> Record | list[Record]:
        labelled = self.images.labelled
        if index < len(labelled):
            return map_labelled(self.mapper, labelled[index])
        return self.of_group(self.images.unlabelled[index - len(labelled)])

    def _resized(self, pictures: Sequence[NDArray[np.uint8]]) -> list[Record]:
        """All by one random transform, which `to_view` (3, 3) holds."""
        moved = self.resizing(geometry.AugInput(pictures[0]))
        origin, *axes = moved.apply_coords(np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]]))
        to_view = torch.eye(3, dtype=torch.float64)
        to_view[:2] = torch.from_numpy(np.stack([*(axes - origin), origin], axis=1))
        images = (moved.apply_image(_in_format(p, self.mapper.image_format)) for p in pictures)
        return [dict(image=_tensor(image), to_view=to_view) for image in images]

    def of_group(self, records: Sequence[Record]) -> list[Record]:
        """Both views of each readable image. Its hidden truth is for the log alone."""
        read = [(r, p) for r in records if (p := self.reader.read(r["file_name"])) is not None]
        pictures = [picture for _, picture in read]
        if len({picture.shape for picture in pictures}) > 1:
            raise InputError(f"the images grouped with {records[0]['file_name']} differ in size")
        views = (
            zip(read, self._resized(pictures), self._resized(pictures), strict=True) if read else ()
        )
        group = []
        for (record, picture), weak, strong in views:
            hidden = example_of(record)
            group.append(
                dict(
                    file_name=record["file_name"],
                    rgb=rgb_tensor(picture),
                    weak=weak,
                    strong=dict(strong, image=STRONG_COLOUR(strong["image"]).contiguous()),
                    truth=(hidden.boxes, hidden.labels) if record.get("annotations") else None,
                )
            )
        return group
