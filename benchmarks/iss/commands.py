"""The decode command, as users run it."""

from collections.abc import Mapping

from benchmarks.commands import PLPI


def decode_command(flags: Mapping[str, object]) -> list[str]:
    options = [f"--{name}={value}" for name, value in flags.items()]
    return [PLPI, "iss", "decode", *options]
