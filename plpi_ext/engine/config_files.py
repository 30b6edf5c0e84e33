"""Finding and reading configs."""

import ast
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config, DictAction

from plpi_ext.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the configs inside the package; a checkout, beside it.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def find_config(name: str | Path) -> Path:
    """The file `name`, or else the shipped config that it names."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.py"))}
    if Path(name).is_file():
        return Path(name)
    if (stem := str(name).removesuffix(".py")) in shipped:
        return shipped[stem]
    raise InputError(f"config {name} does not exist; the shipped ones are {', '.join(shipped)}")


def load_config(name: str | Path, overrides: Sequence[str] = ()) -> Config:
    """Read a config, and apply `KEY=VALUE` overrides as OpenMMLab's `--cfg-options` does."""
    path = find_config(name)
    try:
        cfg = Config.fromfile(path)
    except (SyntaxError, OSError, NameError, KeyError, TypeError) as error:
        raise InputError(f"cannot read config {path}: {error}") from error
    cfg.merge_from_dict(dict(map(_parse_override, overrides)))
    return cfg


def _parse_override(override: str) -> tuple[str, Any]:
    key, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"--cfg-options takes KEY=VALUE, not {override!r}")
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
