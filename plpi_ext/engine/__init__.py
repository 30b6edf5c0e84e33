"""What every OpenMMLab adapter shares. It needs mmengine alone."""

from plpi_ext.engine import weights  # noqa: F401  (registers the hf:// loader)
from plpi_ext.engine.loop import ResumableTrainLoop
from plpi_ext.engine.optimiser import GuardedOptimWrapper
from plpi_ext.engine.runner import GuardedRunner
from plpi_ext.engine.teacher_hook import PLePITeacherHook

__all__ = ["GuardedOptimWrapper", "GuardedRunner", "PLePITeacherHook", "ResumableTrainLoop"]
