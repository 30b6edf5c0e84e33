"""Which rule a config's `labeller` and `evidence` ask for."""

from collections.abc import Mapping
from typing import Any

from plpi_ext.core.pseudo_labels import BoxPseudoLabeller
from plpi_ext.core.selection import CalibratedLabeller
from plpi_ext.evidence import EvidenceConfig, build_sources
from plpi_ext.settings import build_checked
from plpi_ext.teaching.calibrated import CalibratedLabelling
from plpi_ext.teaching.labelling import Labelling

FIXED_RULE = {"accept", "top_n", "review_confident", "ignore_mediocre"}
CALIBRATED_RULE = {"precision", "unsure"}
# By how a detector scores. A dense head that is taught its unsure boxes as background scores
# them lower still, until it finds nothing.
USUAL_RULES: dict[str, dict[str, Any]] = {
    "softmax": dict(confident=0.7),
    "sigmoid": dict(confident=0.4, ignore_mediocre=True),
    "centerness": dict(confident=0.25, mediocre=0.08, ignore_mediocre=True),
}


def build_labelling(
    labeller: Mapping[str, Any] | None,
    evidence: EvidenceConfig,
    usual: Mapping[str, Any] | None = None,
) -> Labelling:
    """Evidence is calibrated, unless `labeller` has a setting that only the fixed rule has.

    `usual` holds the detector's defaults for the fixed rule.
    """
    settings, usual, sources = dict(labeller or {}), dict(usual or {}), build_sources(evidence)
    if sources and not FIXED_RULE & settings.keys():
        settings = {key: usual[key] for key in usual.keys() & {"confident"}} | settings
        return CalibratedLabelling(build_checked(CalibratedLabeller, settings), sources)
    if not sources:  # so that taking the evidence out of a config leaves its baseline
        settings = {key: settings[key] for key in settings.keys() - CALIBRATED_RULE}
    return Labelling(build_checked(BoxPseudoLabeller, usual | settings), sources)
