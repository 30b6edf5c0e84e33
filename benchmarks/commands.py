"""Timing whole commands, as users run them, and calls from Python."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

PLPI = str(Path(sys.executable).with_name("plpi"))
INNER = "seconds inside: "


def plpi(command: str, *words: object, **flags: object) -> list[str]:
    given = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    return [PLPI, *command.split(), *given, *map(str, words)]


def in_python(function: Callable[..., Any], *arguments: object, **options: object) -> list[str]:
    """A command that times one call. If that returns a float, those are the seconds."""
    job = json.dumps([function.__module__, function.__name__, arguments, options], default=str)
    return [sys.executable, "-m", __spec__.name, job]


def measure_command(command: Sequence[str]) -> dict[str, float]:
    """The seconds from start to end, the peak GB, and for `in_python` the call's own seconds."""
    with TemporaryFile("w+") as output:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        found = dict(seconds=time.perf_counter() - began, gigabytes=usage.ru_maxrss * 1024 / 1e9)
        if status:
            raise subprocess.CalledProcessError(status, command)
        output.seek(0)
        _, timed, inner = output.read().rpartition(INNER)
    return found | (dict(inner=float(inner.split()[0])) if timed else {})


def _call(module: str, name: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> None:
    function, began = getattr(import_module(module), name), time.perf_counter()
    result = function(*arguments, **options)
    print(f"{INNER}{result if isinstance(result, float) else time.perf_counter() - began}")


if __name__ == "__main__":
    _call(*json.loads(sys.argv[1]))
