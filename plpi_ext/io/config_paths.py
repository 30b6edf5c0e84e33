"""Finding a config, and telling whose it is, before any framework is imported."""

import re
from pathlib import Path

from plpi_ext.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the configs inside the package; a checkout, beside it.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def find_config(name: str | Path) -> Path:
    """The file `name`, or else the shipped config that it names."""
    if Path(name).is_file():
        return Path(name)
    paths = sorted([*SHIPPED.rglob("*.py"), *SHIPPED.rglob("*.yaml")])
    shipped = {path.stem: path for path in paths if path.parent.name != "_base_"}
    if (stem := str(name).removesuffix(".py").removesuffix(".yaml")) in shipped:
        return shipped[stem]
    raise InputError(f"config {name} does not exist; the shipped ones are {', '.join(shipped)}")


def is_detectron2(name: str | Path) -> bool:
    """YAML is, and so is Python that imports Detectron2 or, as a LazyConfig does, a neighbour."""
    path = find_config(name)
    text = path.read_text(encoding="utf-8", errors="replace")
    lazy = re.search(r"^(from|import) detectron2\b|^from \.", text, re.MULTILINE)
    return path.suffix.lower() in (".yaml", ".yml") or bool(lazy)


def split_override(override: str) -> tuple[str, str]:
    key, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"--cfg-options takes KEY=VALUE, not {override!r}")
    return key, text
