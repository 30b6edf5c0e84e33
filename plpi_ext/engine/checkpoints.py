"""The checkpoint format: mmengine's layout, in plain types only, with a version."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from plpi_ext.errors import InputError
from plpi_ext.io.formats import refuse_newer

FORMAT_VERSION = 1
Checkpoint = dict[str, Any]


def make_portable(checkpoint: Checkpoint) -> None:
    """Stamp the version, and drop in place whatever `weights_only=True` would refuse."""
    checkpoint["meta"]["plpi_format"] = FORMAT_VERSION
    hub = checkpoint["message_hub"]
    hub["log_scalars"] = {}  # the log's history, which the log files hold too
    hub["resumed_keys"] = {key: True for key in hub["runtime_info"]}
    for part in checkpoint.keys() - {"state_dict"}:
        checkpoint[part] = plain(checkpoint[part])


def plain(value: Any) -> Any:
    if isinstance(value, Mapping):  # schedulers' Counters too: old torch releases refuse them
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return (tuple if isinstance(value, tuple) else list)(map(plain, value))
    return value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value


class _Unread:
    """Takes the place of an object in a file, and does nothing."""

    def __init__(self, *_: Any) -> None: ...

    def __setstate__(self, _: Any) -> None: ...


# What mmengine's own checkpoints hold beside the weights: the log's history, in NumPy arrays.
_HISTORY = [
    "builtins.getattr",
    "mmengine.logging.history_buffer.HistoryBuffer",
    *(f"mmengine.logging.history_buffer.{name}" for name in ("min", "max", "mean", "current")),
    "numpy.dtype",
    "numpy.ndarray",
    *(f"numpy.{c}.multiarray.{n}" for c in ("core", "_core") for n in ("_reconstruct", "scalar")),
]


def _load(path: str | Path) -> Any:
    """Of a checkpoint by stock mmengine, only the weights and class names are read."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        if torch.__version__ < "2.6":  # cannot put a stand-in under another name
            raise
    with torch.serialization.safe_globals([(_Unread, name) for name in _HISTORY]):
        stock = torch.load(path, map_location="cpu", weights_only=True)
    classes = stock["meta"].get("dataset_meta", {}).get("classes", ())
    return dict(state_dict=stock["state_dict"], meta=dict(dataset_meta=dict(classes=classes)))


def read_checkpoint(path: str | Path) -> Checkpoint:
    """Load to the CPU without running any code from the file. Bare weights are accepted too."""
    try:
        content = _load(path)
    except OSError as error:
        raise InputError(f"cannot read checkpoint {path}: {error.strerror}") from error
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError) as error:
        raise InputError(
            f"cannot read checkpoint {path}: it is damaged, or holds Python objects, "
            "which are never unpickled. If you trust it, save its state_dict alone and load that"
        ) from error
    if not isinstance(content, dict):
        raise InputError(f"{path} is not a checkpoint: it holds a {type(content).__name__}")
    checkpoint: Checkpoint = content if "state_dict" in content else {"state_dict": content}
    version = checkpoint.setdefault("meta", {}).get("plpi_format", FORMAT_VERSION)
    refuse_newer(version, FORMAT_VERSION, f"checkpoint {path}")
    return checkpoint


def stored_classes(checkpoint: Checkpoint) -> tuple[str, ...]:
    """The class names that the checkpoint was trained on, if it says."""
    return tuple(checkpoint["meta"].get("dataset_meta", {}).get("classes", ()))


def latest_checkpoint(folder: str | Path) -> Path | None:
    """The `iter_N.pth` with the largest N. Each is whole, since it is written atomically."""
    saved = {
        int(match[1]): path
        for path in Path(folder).glob("iter_*.pth")
        if (match := re.fullmatch(r"iter_(\d+)", path.stem))
    }
    return saved[max(saved)] if saved else None


def fit_weights(weights: Mapping[str, Tensor], model: nn.Module) -> dict[str, Tensor]:
    """Give a plain model a pair's teacher, and both halves of a pair a plain model's weights."""
    weights = {key.removeprefix("module."): value for key, value in weights.items()}
    teacher = {
        key.removeprefix("teacher."): value
        for key, value in weights.items()
        if key.startswith("teacher.")
    }
    if not hasattr(model, "teacher"):
        return teacher or weights
    if teacher:
        return weights
    return {f"{half}.{key}": v for key, v in weights.items() for half in ("teacher", "student")}
