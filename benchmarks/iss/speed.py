"""Time a trained model and starfish on one simulated site, from its files to a table of reads.

Both have the settings of `benchmarks.iss.simulated`, which must have run. Times are those of whole
commands, start-up included.
"""

import argparse
import json
import multiprocessing
import shutil
from typing import Any

from benchmarks.commands import measure_command
from benchmarks.iss.commands import decode_command
from benchmarks.iss.simulated import FOLDER, Screen
from benchmarks.iss.starfish_runs import only, starfish_command
from benchmarks.runs import print_table, saved_result


def commands(size: int) -> dict[str, list[str]]:
    screen, out = Screen(FOLDER / f"site_{size}", size, seed=3), FOLDER / f"timed_{size}"
    shutil.rmtree(out, ignore_errors=True)
    setting, _ = json.loads((FOLDER / "starfish.json").read_bytes())["exact"]
    job = (screen.folder / "timed.csv", screen.files, screen.barcodes)
    flags = screen.flags | dict(model=FOLDER / "LQ, with both", out=out)
    return {
        "plpi iss decode --model": decode_command(flags),
        "starfish": starfish_command(*job, register="plain", **only(setting)),
    }


def measure(size: int) -> dict[str, Any]:
    # In another process, since a command's peak memory starts at that of its parent.
    with multiprocessing.Pool(1) as pool:
        prepared = pool.apply(commands, (size,))
    return {name: measure_command(command) for name, command in prepared.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=5500)
    size = parser.parse_args().size
    rows = saved_result(FOLDER / f"speed_{size}.json", lambda: measure(size))
    peer = rows["starfish"]["seconds"]
    print_table(
        ["Command", "Seconds", "Speed against starfish", "Peak GB"],
        (
            [
                name,
                f"{row['seconds']:.0f}",
                f"{peer / row['seconds']:.1f}x",
                f"{row['gigabytes']:.1f}",
            ]
            for name, row in rows.items()
        ),
    )


if __name__ == "__main__":
    main()
