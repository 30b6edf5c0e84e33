"""Timing whole commands, as users run them."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

PLPI = str(Path(sys.executable).with_name("plpi"))


def measure_command(command: Sequence[str]) -> dict[str, float]:
    """The seconds from start to end, and the peak memory of the command's process in GB."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return dict(seconds=time.perf_counter() - began, gigabytes=usage.ru_maxrss * 1024 / 1e9)
