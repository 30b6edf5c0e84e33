"""The MMSegmentation adapter. Importing it registers every component."""

from plpi_ext.engine.quiet import import_quietly

import_quietly("mmseg")

from plpi_ext.mmseg import metrics, networks
from plpi_ext.mmseg.generator import PUPseudoLabelGenerator
from plpi_ext.mmseg.networks import FRUNet
from plpi_ext.mmseg.runner import PURunner

__all__ = ["FRUNet", "PUPseudoLabelGenerator", "PURunner", "metrics", "networks"]
