"""From a config's `evidence` to the sources that it names."""

from collections.abc import Mapping, Sequence
from typing import Any

from plpi_ext.errors import InputError
from plpi_ext.evidence.base import Evidence, build_evidence

EvidenceConfig = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None


def build_sources(config: EvidenceConfig) -> list[Evidence]:
    """Build one source, a list of them, or `type="auto"`: prototypes and CLIP.

    `auto` takes CLIP's settings, and the other's under `prototypes`.
    """
    if not config:
        return []
    if isinstance(config, str):
        raise InputError(f"evidence is the text {config!r}; write dict(type={config!r})")
    if not isinstance(config, Mapping):
        return [source for part in config for source in build_sources(part)]
    if config.get("type") != "auto":
        return [build_evidence(config)]
    clip = {**config, "type": "CLIPEvidence"}
    return build_sources([{**clip.pop("prototypes", {}), "type": "PrototypeEvidence"}, clip])
