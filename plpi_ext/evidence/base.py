"""What an evidence source is, and how a config names one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from plpi_ext.errors import InputError
from plpi_ext.io.images import read_bgr, rgb_tensor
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


@dataclass(frozen=True)
class Example:
    """A labelled image: its path, which is its queries' key, boxes (N, 4) and classes (N,)."""

    key: str
    boxes: Tensor
    labels: Tensor

    @property
    def image(self) -> Tensor:
        """(3, H, W) RGB bytes, read anew each time."""
        return rgb_tensor(read_bgr(self.key))


class Evidence(ABC):
    """A frozen source of evidence. It is no `nn.Module`, so it stays out of checkpoints.

    Attributes:
        costly: Whether each box adds much time. A costly source is asked about likely boxes only.
        cache_folder: Where it may keep files, set before `prepare`.
    """

    costly = True
    cache_folder: Path | None = None

    @abstractmethod
    def prepare(self, class_names: Sequence[str], device: torch.device) -> None:
        """Load what is needed. Called once, before training starts, and never for testing."""

    @abstractmethod
    def log_likelihoods(self, queries: Sequence[Query]) -> list[Tensor]:
        """Answer each query with (N, K + 1), up to a constant in each row. Background is last."""

    def fit(self, examples: Sequence[Example]) -> None:  # noqa: B027  (optional)
        """Learn from labelled images, after `prepare`. Answer for those as if they were new."""

    def better_boxes(self, queries: Sequence[Query]) -> list[Tensor]:
        """Where each query's boxes (N, 4) should be. Only used if the source is not `costly`."""
        return [query.boxes for query in queries]


def answers_of(source: Evidence, queries: Sequence[Query]) -> list[Tensor]:
    """`log_likelihoods`, checked, on the device of the boxes."""
    answers = source.log_likelihoods(queries)
    wanted = [(len(query.boxes), query.allowed.shape[1] + 1) for query in queries]
    given = [tuple(answer.shape) for answer in answers]
    if given != wanted or any(answer.isnan().any() for answer in answers):
        raise InputError(
            f"{type(source).__name__} must answer with the shapes {wanted} and no NaN, "
            f"but gave {'NaN' if given == wanted else given}"
        )
    return [a.detach().float().to(q.boxes.device) for a, q in zip(answers, queries, strict=True)]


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
        known = ", ".join(_SOURCES)
        raise InputError(f"evidence type {name!r} is unknown; choose from {known} or auto")
    return build_checked(_SOURCES[name], settings)
