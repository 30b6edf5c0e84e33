"""The MMDetection adapter. Importing it registers every component."""

from plpi_ext.mmdet.ops import install_if_missing
from plpi_ext.mmdet.quiet import import_mmdet

install_if_missing()  # before anything imports mmcv.ops
import_mmdet()

from plpi_ext.mmdet import augmentations, datasets, focal_head, metric, sampler, views
from plpi_ext.mmdet.pseco import PseCo
from plpi_ext.mmdet.runner import PLePIRunner

__all__ = [
    "PLePIRunner",
    "PseCo",
    "augmentations",
    "datasets",
    "focal_head",
    "metric",
    "sampler",
    "views",
]
