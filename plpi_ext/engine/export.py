"""Writing a model that the framework's inferencer runs."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import MODELS, TRANSFORMS
from torch import nn

from plpi_ext.engine.config_files import save_config
from plpi_ext.io.checkpoints import Checkpoint, write_plain


def _parts(config: Any) -> Iterator[Any]:
    if isinstance(config, Mapping):
        yield config
    if isinstance(config, (Mapping, list, tuple)):
        for value in config.values() if isinstance(config, Mapping) else config:
            yield from _parts(value)


def without_starting_weights(model: Any) -> Any:
    """`model`, changed in place so that building it downloads nothing."""
    for part in list(_parts(model)):
        for key in part.keys() & {"init_cfg", "pretrained"}:
            part[key] = None
    return model


def _our_parts(config: Any) -> list[str]:
    scope = config["default_scope"]
    names = {part["type"] for part in _parts(config) if isinstance(part.get("type"), str)}
    found = {
        name: MODELS.get(f"{scope}.{name}") or TRANSFORMS.get(f"{scope}.{name}") for name in names
    }
    return sorted(
        n for n, kind in found.items() if kind and kind.__module__.startswith("plpi_ext.")
    )


def write_export(
    paths: Sequence[Path],
    plain: dict[str, Any],
    source: Config,
    model: nn.Module,
    saved: Checkpoint,
) -> None:
    """Write the config `plain` and the weights, and say whether they need the plugin."""
    ours, imports = _our_parts(plain), (source.get("custom_imports") or {}).get("imports", [])
    imports = [imports] if isinstance(imports, str) else imports
    if imports := [name for name in imports if ours or not name.startswith("plpi_ext")]:
        plain = dict(plain, custom_imports=dict(imports=imports))
    write_plain(paths[1], model, (), meta=dict(dataset_meta=saved["meta"].get("dataset_meta", {})))
    save_config(Config(plain), paths[0])
    needs = f"need plpi_ext, for {', '.join(ours)}" if ours else "run without plpi_ext"
    print(f"{paths[0]} and {paths[1]} {needs}")
