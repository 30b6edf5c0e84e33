"""Slow, obvious versions of things that the tests compare against, and the guides' examples."""

import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import torch

ROOT = Path(__file__).parents[1]


def slow_iou(a, b):
    width = max(0.0, min(a[2], b[2]) - max(a[0], b[0]))
    height = max(0.0, min(a[3], b[3]) - max(a[1], b[1]))
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - width * height
    return width * height / union if union else 0.0


def random_boxes(count, spread=30):
    corner = torch.rand(count, 2) * spread
    return torch.cat([corner, corner + 20 + torch.rand(count, 2) * 30], dim=1)


def boxes(*rows):
    return torch.tensor(rows, dtype=torch.float32).view(-1, 4)


def guide_files(guide, folder):
    """Write the guide's blocks that begin with a file's name, and return its plpi commands."""
    text = (ROOT / f"docs/{guide}.md").read_text()
    for content, name in re.findall(r"```\w+\n(# (\w+\.\w+)\n.*?)```", text, re.DOTALL):
        (folder / name).write_text(content)
    return [shlex.split(line)[1:] for line in re.findall(r"^plpi .*", text, re.MULTILINE)]


def run_without(packages, script, *arguments, folder=None):
    """Run a script in a Python that cannot import `packages`, and return what it printed."""
    code = f"""import runpy, sys
sys.modules.update(dict.fromkeys({packages}))
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")"""
    command = [sys.executable, "-c", code, *map(str, (script, *arguments))]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]
