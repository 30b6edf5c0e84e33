"""Reading OpenMMLab configs."""

import ast
import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config, DictAction
from mmengine.config.utils import MODULE2PACKAGE

from plpi_ext.errors import InputError, first_line
from plpi_ext.io.atomic import atomic_path
from plpi_ext.io.config_paths import find_config, split_override

# `_base_ = "mmseg::..."` looks for a distribution that the maintained fork has renamed.
MODULE2PACKAGE["mmseg"] = "mmseg"


def load_config(name: str | Path, overrides: Sequence[str] = ()) -> Config:
    """Read a config, and apply `KEY=VALUE` overrides as OpenMMLab's `--cfg-options` does."""
    path = find_config(name)
    try:
        cfg = Config.fromfile(path)
    except ImportError as error:  # mmengine's own message lists the search path
        cause = error.__cause__ or error
        raise InputError(
            f"cannot import what config {path} needs: {first_line(cause)}. "
            "Is plpi_ext installed with its [mmdet] or [mmseg] extra?"
        ) from error
    except (SyntaxError, OSError, NameError, KeyError, TypeError) as error:
        raise InputError(f"cannot read config {path}: {error}") from error
    cfg.merge_from_dict(dict(map(_parse_override, overrides)))
    return cfg


def save_config(cfg: Config, path: Path) -> None:
    """Braces in names are escaped, or mmengine would fill them in as it reads the file."""
    formatted = Config(cfg._cfg_dict).pretty_text
    with atomic_path(path) as partial:
        partial.write_text(re.sub(r"(?<=\{)\{", r"\\x7b", formatted), encoding="utf-8")


def _parse_override(override: str) -> tuple[str, Any]:
    key, text = split_override(override)
    # mmengine deletes every space and splits at commas, which breaks paths and class names.
    if " " in text or text.startswith(("'", '"')):
        try:
            return key, ast.literal_eval(text)
        except (ValueError, SyntaxError):
            if not text.startswith(("[", "(")):
                return key, text
    parsed = Namespace()
    DictAction([], "options")(None, parsed, [override])
    return key, parsed.options[key]
