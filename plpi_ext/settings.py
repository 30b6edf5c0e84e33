"""Turning a block of a config into an object, with misspelt keys named."""

import inspect
from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any, TypeVar

from plpi_ext.errors import InputError

Built = TypeVar("Built")
_ACCEPTED: dict[Any, Any] = {int: int, float: (int, float), bool: int, str: (str, PathLike)}
_ACCEPTED |= {kind | None: (accepted, type(None)) for kind, accepted in _ACCEPTED.items()}


def build_checked(factory: Callable[..., Built], settings: Mapping[str, Any]) -> Built:
    """Return `factory(**settings)`, or say which key does not fit and which keys would."""
    check_settings(factory, settings)
    return factory(**settings)


def check_settings(factory: Callable[..., Any], settings: Mapping[str, Any]) -> None:
    """Refuse unknown and missing keys, and values that are not of a plain annotated type."""
    signature = inspect.signature(factory)
    try:
        signature.bind(**settings)
    except TypeError as error:
        known = ", ".join(signature.parameters)
        raise InputError(f"{factory.__name__}: {error}; its settings are {known}") from error
    for name, value in settings.items():
        wanted: Any = getattr(signature.parameters.get(name), "annotation", None)
        if wanted in _ACCEPTED and not isinstance(value, _ACCEPTED[wanted]):
            kind = getattr(wanted, "__name__", wanted)
            raise InputError(f"{name} must be of type {kind}, but is {value!r}")
