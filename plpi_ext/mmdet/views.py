"""Pipelines that turn an image into the labelled, the weak and the strong view."""

import logging
from collections.abc import Sequence
from typing import Any

import torch
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from mmengine.logging import print_log

from plpi_ext.errors import InputError
from plpi_ext.io.images import read_bgr

Pipeline = list[dict[str, Any]]
BRANCHES = ["sup", "unsup_teacher", "unsup_student"]
SHARED_STEPS = ("Resize", "RandomResize", "RandomChoiceResize", "RandomFlip")
GEOMETRY = ("img_path", "ori_shape", "img_shape", "scale_factor", "homography_matrix")


@TRANSFORMS.register_module()
class LoadUnlabelledImage(BaseTransform):
    """Loads an image and keeps it, as it is, for the evidence. A damaged one is skipped."""

    def __init__(self) -> None:
        self.skipped: set[str] = set()

    def transform(self, results: dict[str, Any]) -> dict[str, Any] | None:
        path = results["img_path"]
        if path in self.skipped:
            return None
        try:
            image = read_bgr(path)
        except InputError as error:
            self.skipped.add(path)
            # As an error, because mmengine shows other ranks' warnings to nobody.
            print_log(f"{error}; skipped ({len(self.skipped)} so far)", "current", logging.ERROR)
            return None
        size = image.shape[:2]
        original = torch.from_numpy(image).permute(2, 0, 1).flip(0)
        return results | dict(img=image, img_shape=size, ori_shape=size, original_rgb=original)


def labelled_pipeline(pipeline: Pipeline) -> Pipeline:
    """A supervised `pipeline`, with its last step packing into the labelled branch."""
    return [*pipeline[:-1], dict(type="MultiBranch", branch_field=BRANCHES, sup=pipeline[-1])]


def unlabelled_pipeline(pipeline: Pipeline, strong: Sequence[dict[str, Any]]) -> Pipeline:
    """Two views, each resized and flipped as in the supervised `pipeline`; one gets `strong`.

    Only the teacher's view carries the hidden truth, for the log.
    """
    shared = [step for step in pipeline if step["type"] in SHARED_STEPS]
    for_teacher = (*GEOMETRY, "original_rgb", "hidden_truth")
    return [
        dict(type="LoadUnlabelledImage"),
        dict(
            type="MultiBranch",
            branch_field=BRANCHES,
            unsup_teacher=[*shared, dict(type="PackDetInputs", meta_keys=for_teacher)],
            unsup_student=[*shared, *strong, dict(type="PackDetInputs", meta_keys=GEOMETRY)],
        ),
    ]
