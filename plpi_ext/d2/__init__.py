"""The Detectron2 adapter. It needs no mm* package."""

from plpi_ext.d2.settings import add_plepi_config
from plpi_ext.d2.teacher_student import TeacherStudent
from plpi_ext.d2.trainer import PLePITrainer

__all__ = ["PLePITrainer", "TeacherStudent", "add_plepi_config"]
