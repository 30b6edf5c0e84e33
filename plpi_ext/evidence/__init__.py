"""Side evidence on boxes: one interface, a registry, and a file for each source."""

from plpi_ext.evidence.base import Evidence, Query, build_evidence, register_evidence
from plpi_ext.evidence.clip import CLIPEvidence
from plpi_ext.evidence.consult import consult

__all__ = ["CLIPEvidence", "Evidence", "Query", "build_evidence", "consult", "register_evidence"]
