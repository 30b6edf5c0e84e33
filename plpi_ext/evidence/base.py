"""What an evidence source is, and how a config names one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from plpi_ext.errors import InputError
from plpi_ext.settings import build_checked


@dataclass(frozen=True)
class Query:
    """A question about the boxes of one image.

    Attributes:
        key: Names the image, the same each time that it comes round.
        image: (3, H, W) RGB bytes, before any augmentation; in sequencing, a tile's planes.
        boxes: (N, 4) in that image's pixels; at least one.
        allowed: (N, K) the classes that each box may take. The others need no real answer.
        context: The classes of the image's confident boxes, each once.
        scores: (N, K) the teacher's scores, for a source that weighs the boxes together.
    """

    key: str
    image: Tensor
    boxes: Tensor
    allowed: Tensor
    context: Sequence[int]
    scores: Tensor | None = None


class Evidence(ABC):
    """A frozen source of evidence. It is no `nn.Module`, so it stays out of checkpoints."""

    @abstractmethod
    def prepare(self, class_names: Sequence[str], device: torch.device) -> None:
        """Load what is needed. Called once, before training starts, and never for testing."""

    @abstractmethod
    def log_likelihoods(self, queries: Sequence[Query]) -> list[Tensor]:
        """Answer each query with (N, K + 1), up to a constant in each row. Background is last."""


_SOURCES: dict[str, type[Evidence]] = {}
SourceClass = TypeVar("SourceClass", bound=type[Evidence])


def register_evidence(source: SourceClass) -> SourceClass:
    """Class decorator that lets configs name `source` as `dict(type="ClassName")`."""
    _SOURCES[source.__name__] = source
    return source


def build_evidence(config: Mapping[str, Any]) -> Evidence:
    """Make the source that `config["type"]` names, with the other keys as its arguments."""
    settings = dict(config)
    name = settings.pop("type", None)
    if name not in _SOURCES:
        raise InputError(f"evidence type {name!r} is unknown; choose from {', '.join(_SOURCES)}")
    return build_checked(_SOURCES[name], settings)
