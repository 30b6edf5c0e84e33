"""Data sets that are checked before training, and whose labels follow their class names."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from mmdet.datasets import BaseDetDataset, CocoDataset
from mmdet.registry import DATASETS

from plpi_ext.errors import InputError
from plpi_ext.io.coco import category_ids, making_many_objects, read_coco
from plpi_ext.io.folds import labelled_indices
from plpi_ext.io.images import check_images, list_images, require_folder, require_one_readable

Info = dict[str, Any]


def stored_infos(dataset: Any) -> Iterator[Info]:
    """What a built data set lists, without the hidden truth's tensors, which are slow to make."""
    own = isinstance(dataset, CocoBoxDataset)
    kind = BaseDetDataset if own else type(dataset)
    return (kind.get_data_info(dataset, index) for index in range(len(dataset)))


@DATASETS.register_module()
class CocoBoxDataset(CocoDataset):
    """Boxes from a COCO file. Label i is `metainfo["classes"][i]`, whatever the file's order.

    Args:
        fold: `dict(percent=..., seed=...)` keeps only that fold's labelled images.
    """

    METAINFO: Info = {}  # noqa: RUF012  (not COCO's 80 names)
    labelled = True

    def __init__(self, fold: Mapping[str, Any] | None = None, **kwargs: Any) -> None:
        self.fold = fold
        super().__init__(**kwargs)

    def load_data_list(self) -> list[Info]:
        coco = read_coco(self.ann_file)
        require_folder(self.data_prefix["img"])
        self.cat_ids = category_ids(coco, self.metainfo["classes"], self.ann_file)
        self.cat2label = {category: label for label, category in enumerate(self.cat_ids)}
        images = coco["images"]
        if self.fold:
            chosen = labelled_indices(len(images), **self.fold)
            images = [image for i, image in enumerate(images) if (i in chosen) == self.labelled]
        annotations = defaultdict(list)
        for annotation in coco["annotations"]:
            annotations[annotation["image_id"]].append(annotation)
        return [self.info_of(image, annotations[image["id"]]) for image in images]

    def info_of(self, image: Info, annotations: Sequence[Info]) -> Info:
        raw = dict(raw_img_info=image | dict(img_id=image["id"]), raw_ann_info=annotations)
        return dict(self.parse_data_info(raw))

    def filter_data(self) -> list[Info]:
        kept: list[Info] = self.data_list
        if self.labelled and not self.test_mode:
            if not any(info["instances"] for info in kept):
                raise InputError(f"{self.ann_file} has no box on its {len(kept)} labelled images")
            rules = self.filter_cfg or {}
            kept = [
                info
                for info in kept
                if (info["instances"] or not rules.get("filter_empty_gt"))
                and min(info["width"], info["height"]) >= rules.get("min_size", 0)
            ]
        if not kept:
            kind = "labelled" if self.labelled else "unlabelled"
            raise InputError(f"{self.ann_file} leaves no {kind} image with fold={self.fold}")
        return kept

    @making_many_objects()
    def full_init(self) -> None:
        if not self._fully_initialized:
            super().full_init()
            self.check(stored_infos(self))

    def check(self, infos: Iterable[Info]) -> None:
        check_images(infos, "img_path")


@DATASETS.register_module()
class CocoUnlabelledDataset(CocoBoxDataset):
    """The images that `fold` leaves out. Their boxes come as `hidden_truth`, for the log alone."""

    labelled = False

    def info_of(self, image: Info, annotations: Sequence[Info]) -> Info:
        objects = [
            (*part["bbox"], self.cat2label[part["category_id"]])
            for part in annotations
            if part["category_id"] in self.cat2label and not part["iscrowd"]
        ]
        path = os.path.join(self.data_prefix["img"], image["file_name"])
        size = dict(height=image["height"], width=image["width"])
        return dict(size, img_path=path, img_id=image["id"], objects=objects)

    def filter_data(self) -> list[Info]:
        for info in self.data_list:  # decoding them all would take minutes
            if not os.path.isfile(info["img_path"]):
                raise InputError(f"image {info['img_path']} of {self.ann_file} does not exist")
        require_one_readable([info["img_path"] for info in super().filter_data()])
        return list(self.data_list)

    def check(self, infos: Iterable[Info]) -> None:
        """A damaged image is skipped when it comes up."""

    def get_data_info(self, idx: int) -> Info:
        info: Info = super().get_data_info(idx)
        corners, sides, labels = torch.tensor(info.pop("objects")).view(-1, 5).split(2, dim=1)
        boxes = torch.cat([corners, corners + sides], dim=1)
        kept = (sides >= 1).all(dim=1)  # as among labelled boxes
        return info | dict(hidden_truth=(boxes[kept], labels[kept, 0].long()))


@DATASETS.register_module()
class ImageFolderDataset(BaseDetDataset):
    """Every image in and below `folder`, or in a JSON list of paths, without annotations."""

    def __init__(self, folder: str, **kwargs: Any) -> None:
        self.folder = folder
        super().__init__(**kwargs)

    def load_data_list(self) -> list[Info]:
        paths = [str(path) for path in list_images(self.folder)]
        require_one_readable(paths)
        return [{"img_path": path} for path in paths]
