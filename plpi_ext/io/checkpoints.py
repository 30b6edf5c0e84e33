"""The checkpoint format: mmengine's layout, in plain types only, with a version."""

import io
import pickle
import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlparse

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from plpi_ext.errors import InputError, first_line
from plpi_ext.io.atomic import atomic_path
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


def write_plain(
    path: Path,
    model: nn.Module,
    classes: Sequence[str],
    key: str = "state_dict",
    meta: Mapping[str, Any] | None = None,
    states: Mapping[str, Any] | None = None,
) -> None:
    """Write the weights under `key`, which is `model` for Detectron2."""
    weights = {name: value.cpu().contiguous() for name, value in model.state_dict().items()}
    known = dict(plpi_format=FORMAT_VERSION, dataset_meta=dict(classes=tuple(classes)))
    content = io.BytesIO()  # torch's own writer hides the cause when the disk is full
    torch.save({key: weights, **plain(dict(states or {}, meta=known | dict(meta or {})))}, content)
    with atomic_path(path) as partial:
        partial.write_bytes(content.getbuffer())


class _Unread:
    """Takes the place of an object in a file, and does nothing."""

    def __init__(self, *_: Any) -> None: ...

    def __setstate__(self, _: Any) -> None: ...


class _ArraysOnly(pickle.Unpickler):
    """Builds tensors and arrays, and no other object. `weights_only=True` refuses arrays."""

    ARRAYS = re.compile(
        r"collections\.(OrderedDict|Counter|defaultdict)|torch\.(\w+Storage|Size)|_codecs\.encode"
        r"|torch\._utils\._rebuild_(tensor_v2|parameter)"
        r"|numpy\.(dtype|ndarray|_?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer))"
    )
    HISTORY = re.compile(r"(builtins|__builtin__)\.getattr|mmengine\.logging\.history_buffer\.\w+")

    def find_class(self, module: str, name: str) -> Any:
        if self.ARRAYS.fullmatch(f"{module}.{name}"):
            return super().find_class(module, name)
        if self.HISTORY.fullmatch(f"{module}.{name}"):  # of the log, in mmengine's own checkpoints
            return _Unread
        raise pickle.UnpicklingError(f"{module}.{name}")


def _load(path: str | Path) -> Any:
    """Of a checkpoint by stock mmengine, only the weights and class names are read."""
    if str(path).endswith(".pkl"):  # Detectron2's model zoo
        with open(path, "rb") as file:
            return _ArraysOnly(file, encoding="latin1").load()
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        if not zipfile.is_zipfile(path):
            raise
    reader = SimpleNamespace(__name__="arrays_only", Unpickler=_ArraysOnly)
    stock = torch.load(path, map_location="cpu", pickle_module=reader, weights_only=False)
    if "state_dict" not in stock:
        return stock
    classes = stock.get("meta", {}).get("dataset_meta", {}).get("classes", ())
    return dict(state_dict=stock["state_dict"], meta=dict(dataset_meta=dict(classes=classes)))


def _downloaded(url: str) -> Path:
    path = Path(torch.hub.get_dir(), "checkpoints", Path(urlparse(url).path).name)
    if not path.exists():
        with atomic_path(path) as partial:
            torch.hub.download_url_to_file(url, str(partial))
    return path


def read_checkpoint(path: str | Path) -> Checkpoint:
    """Load to the CPU without running any code from the file. Bare weights are accepted too."""
    try:
        content = _load(_downloaded(str(path)) if re.match("https?://", str(path)) else path)
    except OSError as error:
        raise InputError(f"cannot read checkpoint {path}: {error.strerror or error}") from error
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError) as error:
        raise InputError(
            f"cannot read checkpoint {path}: it is damaged, or holds Python objects, "
            "which are never unpickled. If you trust it, save its state_dict alone and load that"
        ) from error
    if not isinstance(content, dict):
        raise InputError(f"{path} is not a checkpoint: it holds a {type(content).__name__}")
    if isinstance(content.get("model"), dict):  # Detectron2's name for it
        content["state_dict"] = content.pop("model")
    checkpoint: Checkpoint = content if "state_dict" in content else {"state_dict": content}
    version = checkpoint.setdefault("meta", {}).get("plpi_format", FORMAT_VERSION)
    refuse_newer(version, FORMAT_VERSION, f"checkpoint {path}")
    return checkpoint


def read_backbone(name: str) -> dict[str, Tensor]:
    """Weights from `hf://timm/NAME` or a `.safetensors` file, less the ImageNet classifier."""
    try:
        repository = name.removeprefix("hf://")
        path = name if repository == name else hf_hub_download(repository, "model.safetensors")
        weights = load_file(path)
    except Exception as error:  # the hub and safetensors each raise their own kinds
        raise InputError(f"cannot load backbone weights {name}: {first_line(error)}") from error
    return {key: value for key, value in weights.items() if not key.startswith("fc.")}


def stored_classes(checkpoint: Checkpoint) -> tuple[str, ...]:
    """The class names that the checkpoint was trained on, if it says."""
    return tuple(checkpoint["meta"].get("dataset_meta", {}).get("classes", ()))


def knows_classes(checkpoint: Checkpoint, classes: Sequence[str]) -> bool:
    """Whether it was trained on these. One that does not say is taken at its shapes."""
    return set(stored_classes(checkpoint) or classes) == set(classes)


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


def load_weights(
    model: nn.Module,
    weights: Mapping[str, Tensor],
    source: str | Path,
    excuse: Callable[[str], None] | None = None,
) -> bool:
    """Load plain or paired weights, and return whether they hold a whole detector or segmentor.

    Gaps are refused, unless there is an `excuse` to tell of them.
    """
    wanted = model.state_dict()
    fitting = {
        key: value
        for key, value in fit_weights(weights, model).items()
        if key in wanted and value.shape == wanted[key].shape
    }
    counters = ("num_batches_tracked", "teacher_updates")
    missing = [key for key in wanted if key not in fitting and not key.endswith(counters)]
    if missing:
        gap = f"{len(missing)} weights are missing or of another shape, such as {missing[0]}"
        if not (fitting and excuse):
            raise InputError(f"checkpoint {source} does not fit this model: {gap}")
        excuse(f"{source}: {gap}; they start untrained")
    model.load_state_dict(fitting, strict=False)
    paired = hasattr(model, "teacher")
    return not any(key.startswith(("teacher.", "student.")) or not paired for key in missing)
