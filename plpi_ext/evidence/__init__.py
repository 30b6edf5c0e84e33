"""Side evidence on boxes: one interface, a registry, and a file for each source."""

from plpi_ext.evidence.base import Evidence, Query, build_evidence, register_evidence
from plpi_ext.evidence.clip import CLIPEvidence
from plpi_ext.evidence.codebook import CodebookEvidence
from plpi_ext.evidence.consult import consult, consult_on_letters

__all__ = [
    "CLIPEvidence",
    "CodebookEvidence",
    "Evidence",
    "Query",
    "build_evidence",
    "consult",
    "consult_on_letters",
    "register_evidence",
]
