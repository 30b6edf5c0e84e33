"""The version that every stored format carries."""

import json
from pathlib import Path
from typing import Any

from plpi_ext.errors import InputError


def refuse_newer(version: object, known: int, source: object) -> None:
    if not isinstance(version, int) or version > known:
        raise InputError(
            f"{source} has format {version}, but this plpi_ext reads up to {known}; "
            "upgrade plpi_ext"
        )


def read_record(path: Path, known: int) -> dict[str, Any]:
    """A JSON object of ours, with its `plpi_format`."""
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        version = record["plpi_format"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not from plpi_ext") from error
    refuse_newer(version, known, path)
    return record
