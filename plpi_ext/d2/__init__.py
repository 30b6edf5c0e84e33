"""The Detectron2 adapter. It needs no mm* package."""

import warnings

from detectron2.utils.file_io import PathManager
from iopath.common.file_io import g_pathmgr

for manager in (PathManager, g_pathmgr):
    manager.set_logging(False)  # iopath's telemetry fails, and prints a traceback
warnings.filterwarnings("ignore", "torch.meshgrid: in an upcoming release")

from plpi_ext.d2.settings import add_plepi_config
from plpi_ext.d2.teacher_student import TeacherStudent
from plpi_ext.d2.trainer import PLePITrainer

__all__ = ["PLePITrainer", "TeacherStudent", "add_plepi_config"]
