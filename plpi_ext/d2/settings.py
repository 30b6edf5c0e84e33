"""The `PLEPI` node of a YAML config, which is the `plepi` dict of a LazyConfig."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from detectron2.config import CfgNode
from omegaconf import OmegaConf

from plpi_ext.evidence import EvidenceConfig
from plpi_ext.settings import build_checked


@dataclass(frozen=True)
class PLePISettings:
    """docs/detectron2.md explains each."""

    unlabelled: str | None = None
    evidence: EvidenceConfig = field(default_factory=dict)
    labeller: Mapping[str, Any] = field(default_factory=dict)
    consensus: Mapping[str, Any] = field(default_factory=dict)
    grouped: bool = False
    data: Mapping[str, Any] = field(default_factory=dict)
    fold: Mapping[str, Any] = field(default_factory=dict)
    source_ratio: Sequence[float] = (1, 1)
    unlabelled_weight: float = 1.0
    regress_pseudo_boxes: bool = False
    burn_in: int | None = None
    ramp: int | None = None
    ema_decay: float | None = None
    adamw: bool = False
    kept_checkpoints: int = 2


def add_plepi_config(cfg: CfgNode) -> None:
    """Add `cfg.PLEPI`. Call it before `merge_from_file`."""
    cfg.PLEPI = CfgNode()
    for name, default in vars(PLePISettings()).items():
        cfg.PLEPI[name.upper()] = CfgNode(new_allowed=True) if default == {} else default


def _lower_case(value: Any, name: str = "") -> Any:
    if isinstance(value, Mapping) and name != "prompts":  # whose keys are class names
        return {key.lower(): _lower_case(part, key.lower()) for key, part in value.items()}
    return list(map(_lower_case, value)) if isinstance(value, list) else value


def settings_of(cfg: Any) -> PLePISettings:
    if isinstance(cfg, CfgNode):
        return build_checked(PLePISettings, _lower_case(cfg.get("PLEPI", {})))
    given = OmegaConf.to_container(cfg.plepi, resolve=True) if "plepi" in cfg else {}
    return build_checked(PLePISettings, _lower_case(given))
