"""Which rule a config's `labeller` and `evidence` ask for."""

from collections.abc import Mapping
from typing import Any

from plpi_ext.core.pseudo_labels import BoxPseudoLabeller
from plpi_ext.core.selection import CalibratedLabeller
from plpi_ext.evidence import EvidenceConfig, build_sources
from plpi_ext.settings import build_checked
from plpi_ext.teaching.calibrated import CalibratedLabelling
from plpi_ext.teaching.labelling import Labelling

FIXED_RULE = {"accept", "top_n", "review_confident"}


def build_labelling(labeller: Mapping[str, Any] | None, evidence: EvidenceConfig) -> Labelling:
    """Evidence is calibrated, unless `labeller` has a setting that only the fixed rule has."""
    settings, sources = dict(labeller or {}), build_sources(evidence)
    if sources and not FIXED_RULE & settings.keys():
        return CalibratedLabelling(build_checked(CalibratedLabeller, settings), sources)
    if not sources:  # so that taking the evidence out of a config leaves its baseline
        settings = {key: settings[key] for key in settings if key not in ("precision", "unsure")}
    return Labelling(build_checked(BoxPseudoLabeller, settings), sources)
