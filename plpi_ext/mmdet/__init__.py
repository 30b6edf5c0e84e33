"""The MMDetection adapter. Importing it registers every component."""

from plpi_ext.engine.quiet import import_quietly

import_quietly("mmdet")

from plpi_ext.mmdet import (
    augmentations,
    datasets,
    focal_head,
    metric,
    sampler,
    spot_detector,
    views,
)
from plpi_ext.mmdet.pseco import PseCo
from plpi_ext.mmdet.runner import PLePIRunner
from plpi_ext.mmdet.soft_teacher import PLePISoftTeacher
from plpi_ext.mmdet.spot_teacher_student import SpotTeacherStudent
from plpi_ext.mmdet.teacher_student import TeacherStudent

__all__ = [
    "PLePIRunner",
    "PLePISoftTeacher",
    "PseCo",
    "SpotTeacherStudent",
    "TeacherStudent",
    "augmentations",
    "datasets",
    "focal_head",
    "metric",
    "sampler",
    "spot_detector",
    "views",
]
