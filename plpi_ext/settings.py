"""Turning a block of a config into an object, with misspelt keys named."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from plpi_ext.errors import InputError

Built = TypeVar("Built")


def build_checked(factory: Callable[..., Built], settings: Mapping[str, Any]) -> Built:
    """Return `factory(**settings)`, or say which key does not fit and which keys would."""
    signature = inspect.signature(factory)
    try:
        signature.bind(**settings)
    except TypeError as error:
        known = ", ".join(signature.parameters)
        raise InputError(f"{factory.__name__}: {error}; its settings are {known}") from error
    return factory(**settings)
