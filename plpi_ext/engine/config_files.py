"""Finding and reading configs."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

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
    for override in overrides:
        if "=" not in override:
            raise InputError(f"--cfg-options takes KEY=VALUE, not {override!r}")
    parsed = Namespace()
    DictAction([], "options")(None, parsed, list(overrides))
    cfg.merge_from_dict(parsed.options)
    return cfg
