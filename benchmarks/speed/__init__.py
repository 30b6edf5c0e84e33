"""A feature takes its input's size and an empty folder, and returns the commands to time."""

from benchmarks.runs import OUT

FOLDER = OUT / "speed"
Commands = dict[str, list[str]]  # by name, with the peer or baseline first
