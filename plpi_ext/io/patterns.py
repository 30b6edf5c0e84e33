"""File patterns such as `well_{well}/c{cycle}_{channel}.tif`."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from natsort import natsorted

from plpi_ext.errors import InputError

SITE_FIELDS = ("plate", "well", "site")
_PARTS = re.compile(r"(\{[^{}]*\}|\*)")


def _field(part: str) -> str:
    return part[1:-1].partition(":")[0].strip().lower()


def pattern_fields(pattern: str) -> set[str]:
    return {_field(part) for part in _PARTS.findall(pattern) if part != "*"}


def find_files(
    pattern: str, allowed: Sequence[str], channels: Sequence[str] = ()
) -> list[tuple[dict[str, str], Path]]:
    """The files that fit `pattern`, each with its fields' values, in natural order.

    `*` is any text within a name, `{cycle}` a number, and `{channel}` one of `channels` in any
    letter case, or anything if there are none.
    """
    unknown = pattern_fields(pattern) - set(allowed)
    if unknown:
        fields = ", ".join(f"{{{name}}}" for name in allowed)
        raise InputError(f"{pattern} has the field {{{min(unknown)}}}; it can have {fields}")
    text = "[^/]+?"
    forms = dict(cycle=r"\d+", channel="|".join(map(re.escape, channels)) or text)
    wildcard, expression, seen = "", "", set()
    for index, part in enumerate(_PARTS.split(Path(os.path.expanduser(pattern)).as_posix())):
        if index % 2 == 0:
            # A letter stands for both its cases, since .TIF and .tif get mixed.
            wildcard += "".join(
                f"[{c.lower()}{c.upper()}]"
                if index and c.isascii() and c.isalpha()
                else glob.escape(c)
                for c in part
            )
            expression += re.escape(part)
            continue
        wildcard += "" if wildcard.endswith("*") else "*"
        name = _field(part)
        if part == "*":
            expression += "[^/]*"
        else:
            expression += f"(?P={name})" if name in seen else f"(?P<{name}>{forms.get(name, text)})"
            seen.add(name)
    fits = re.compile(expression, re.IGNORECASE).fullmatch
    paths = natsorted(map(Path, glob.glob(wildcard)))
    return [
        (m.groupdict(), path) for path in paths if (m := fits(path.as_posix())) and path.is_file()
    ]


def site_name(fields: dict[str, str]) -> str:
    """Plate, well and site, as far as a pattern has them."""
    return "_".join(fields[name] for name in SITE_FIELDS if name in fields)
