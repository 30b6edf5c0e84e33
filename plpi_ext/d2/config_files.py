"""Reading a Detectron2 config of either kind, with `KEY=VALUE` overrides."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import CfgNode, LazyConfig, get_cfg
from omegaconf import OmegaConf

from plpi_ext.d2.settings import add_plepi_config
from plpi_ext.errors import InputError, first_line
from plpi_ext.io.config_paths import find_config, split_override


def _override(cfg: Any, override: str) -> None:
    key, text = split_override(override)
    value: Any = text
    with suppress(ValueError, SyntaxError):
        value = ast.literal_eval(text)
    if not isinstance(cfg, CfgNode):
        OmegaConf.update(cfg, key, value, merge=True)
        return
    for name in reversed(key.split(".")):  # merge_from_list refuses new keys, even where allowed
        value = {name: value}
    cfg.merge_from_other_cfg(CfgNode(value))


def load_config(name: str | Path, overrides: Sequence[str] = ()) -> Any:
    path = find_config(name)
    try:
        if path.suffix == ".py" or b"_target_" in path.read_bytes():
            cfg = LazyConfig.load(str(path))
        else:
            cfg = get_cfg()
            add_plepi_config(cfg)
            cfg.merge_from_file(str(path), allow_unsafe=False)
        for override in overrides:
            _override(cfg, override)
    except InputError:
        raise
    except (OSError, ImportError, SyntaxError, KeyError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"cannot read config {path}: {first_line(error)}") from error
    return cfg
