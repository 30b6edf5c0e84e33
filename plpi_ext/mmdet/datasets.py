"""Data sets that are checked before training, and whose labels follow their class names."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.datasets import BaseDetDataset, CocoDataset
from mmdet.registry import DATASETS

from plpi_ext.errors import InputError
from plpi_ext.io.coco import category_ids, read_coco
from plpi_ext.io.folds import labelled_indices
from plpi_ext.io.images import check_images, list_images, require_folder, require_one_readable

Info = dict[str, Any]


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
        return [
            self.parse_data_info(
                {
                    "raw_img_info": image | {"img_id": image["id"]},
                    "raw_ann_info": annotations[image["id"]],
                }
            )
            for image in images
        ]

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

    def full_init(self) -> None:
        if not self._fully_initialized:
            super().full_init()
            self.check([BaseDetDataset.get_data_info(self, i) for i in range(len(self))])

    def check(self, infos: Sequence[Info]) -> None:
        check_images(infos, "img_path")


@DATASETS.register_module()
class CocoUnlabelledDataset(CocoBoxDataset):
    """The images that `fold` leaves out. Their boxes come as `hidden_truth`, for the log alone."""

    labelled = False

    def check(self, infos: Sequence[Info]) -> None:
        for info in infos:  # decoding them all would take minutes
            if not os.path.isfile(info["img_path"]):
                raise InputError(f"image {info['img_path']} of {self.ann_file} does not exist")
        require_one_readable([info["img_path"] for info in infos])

    def get_data_info(self, idx: int) -> Info:
        info: Info = super().get_data_info(idx)
        objects = [instance for instance in info.pop("instances") if not instance["ignore_flag"]]
        info["hidden_truth"] = (
            torch.tensor([instance["bbox"] for instance in objects]).view(-1, 4),
            torch.tensor([instance["bbox_label"] for instance in objects], dtype=torch.long),
        )
        return info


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
