"""Side evidence on boxes: one interface, a registry, and a file for each source."""

from plpi_ext.evidence.base import (
    Evidence,
    Example,
    Query,
    answers_of,
    build_evidence,
    register_evidence,
)
from plpi_ext.evidence.clip import CLIPEvidence
from plpi_ext.evidence.codebook import CodebookEvidence
from plpi_ext.evidence.consult import consult, consult_on_letters
from plpi_ext.evidence.panel import EvidenceConfig, build_sources
from plpi_ext.evidence.prototypes import PrototypeEvidence

__all__ = [
    "CLIPEvidence",
    "CodebookEvidence",
    "Evidence",
    "EvidenceConfig",
    "Example",
    "PrototypeEvidence",
    "Query",
    "answers_of",
    "build_evidence",
    "build_sources",
    "consult",
    "consult_on_letters",
    "register_evidence",
]
