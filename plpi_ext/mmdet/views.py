"""Pipelines that turn an image into the labelled, the weak and the strong view."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from mmengine.logging import print_log

from plpi_ext.errors import InputError
from plpi_ext.io.images import SkippingReader, read_bgr, rgb_tensor

Pipeline = list[dict[str, Any]]
BRANCHES = ["sup", "unsup_teacher", "unsup_student"]
RESIZING = ("Resize", "RandomResize", "RandomChoiceResize", "FixShapeResize", "FixScaleResize")
CROPPING = ("Crop", "Mosaic", "Affine", "Expand")
GEOMETRY = ("img_path", "ori_shape", "img_shape", "scale_factor", "homography_matrix")
FOR_TEACHER = (*GEOMETRY, "original_rgb", "hidden_truth")
STRONG_VIEW = (
    dict(type="RandomColourOperation"),
    dict(type="RandomGeometricOperation", max_degrees=0),
    dict(type="RandomErasing", n_patches=(1, 4), ratio=(0, 0.2), img_border_value=125),
)


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    """In place of `LoadImageFromFile`: the picture that the evidence sees, at any bit depth."""

    def __init__(self, to_float32: bool = False) -> None:
        self.dtype = np.float32 if to_float32 else np.uint8

    def _loaded(self, results: dict[str, Any], image: np.ndarray) -> dict[str, Any]:
        size = image.shape[:2]
        return results | dict(img=np.asarray(image, self.dtype), img_shape=size, ori_shape=size)

    def transform(self, results: dict[str, Any]) -> dict[str, Any] | None:
        return self._loaded(results, read_bgr(results["img_path"]))


@TRANSFORMS.register_module()
class LoadUnlabelledImage(LoadImage):
    """Also keeps the image, as it is, for the evidence. A damaged one is skipped."""

    def __init__(self) -> None:
        super().__init__()
        self.reader = SkippingReader(_log_on_any_rank)

    def transform(self, results: dict[str, Any]) -> dict[str, Any] | None:
        image = self.reader.read(results["img_path"])
        if image is None:
            return None
        return self._loaded(results, image) | dict(original_rgb=rgb_tensor(image))


def _log_on_any_rank(message: str) -> None:
    print_log(message, "current", logging.ERROR)  # mmengine shows other ranks' warnings to nobody


def with_our_loader(pipeline: Pipeline) -> Pipeline:
    first = pipeline[0]
    if not str(first["type"]).endswith("LoadImageFromFile"):
        return pipeline
    options = {key: value for key, value in first.items() if value and key != "type"}
    options.pop("_scope_", None)
    if other := options.keys() - {"to_float32", "imdecode_backend"}:
        raise InputError(f"PLePI reads colour images from local files; leave out {min(other)}")
    return [dict(type="LoadImage", to_float32=bool(options.get("to_float32"))), *pipeline[1:]]


def labelled_pipeline(pipeline: Pipeline) -> Pipeline:
    """A supervised `pipeline`, with its last step packing into the labelled branch."""
    if pipeline[-1]["type"] == "MultiBranch":
        return pipeline
    return [*pipeline[:-1], dict(type="MultiBranch", branch_field=BRANCHES, sup=pipeline[-1])]


def weak_view(training: Pipeline, testing: Pipeline) -> Pipeline:
    """Resized and flipped as in `training`, or resized as in `testing` where training crops."""
    crops = any(word in str(step["type"]) for step in training for word in CROPPING)
    resizing = [step for step in training if step["type"] in RESIZING and not crops]
    resizing = resizing or [step for step in testing if step["type"] in RESIZING]
    return [*resizing, *(step for step in training if step["type"] == "RandomFlip")]


def unlabelled_pipeline(weak: Pipeline, strong: Sequence[Mapping[str, Any]]) -> Pipeline:
    """Two views of one image. Only the teacher's carries the hidden truth, for the log."""
    return [
        dict(type="LoadUnlabelledImage"),
        dict(type="LoadEmptyAnnotations"),
        dict(
            type="MultiBranch",
            branch_field=BRANCHES,
            unsup_teacher=[*weak, dict(type="PackDetInputs", meta_keys=FOR_TEACHER)],
            unsup_student=[*strong, dict(type="PackDetInputs", meta_keys=GEOMETRY)],
        ),
    ]
