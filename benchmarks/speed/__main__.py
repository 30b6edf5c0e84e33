"""Time every feature through each interface, on a small and a large input, beside its peer."""

import argparse
import multiprocessing
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import measure_command
from benchmarks.runs import print_table, saved_result
from benchmarks.speed import FOLDER, Commands

# Each feature's function, its unit, and its two sizes.
FEATURES = {
    "step": ("mmdet_steps.steps", "recipe", ("cpu", "coco1p")),
    "d2-step": ("d2_steps.steps", "pixels a side", (256, 810)),
    "start": ("detection.start", "unlabelled images", (11_800, 118_000)),
    "crowds": ("detection.crowds", "classes, and boxes in an image", (8, 80)),
    "predict": ("detection.predict", "images", (30, 300)),
    "export": ("detection.export", "images", (30, 300)),
    "iss": ("sequencing.site", "pixels a side", (1740, 5500)),
    "iss-sites": ("sequencing.sites", "sites", (4, 40)),
    "iss-barcodes": ("sequencing.barcodes", "barcodes", (20_000, 200_000)),
    "pu": ("segmentation.pseudo_label", "images", (2, 20)),
    "segment": ("segmentation.predict", "pixels a side", (256, 810)),
    "trace": ("segmentation.trace", "slices of 512 x 512", (32, 320)),
}
Timings = Mapping[str, Mapping[str, float]]


def _commands(function: str, size: object, folder: Path) -> Commands:
    module, name = function.split(".")
    return dict(getattr(import_module(f"benchmarks.speed.{module}"), name)(size, folder))


def measure(function: str, size: object) -> Timings:
    FOLDER.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=FOLDER) as folder:
        # In another process, since a command's peak memory starts at that of its parent.
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            commands = pool.submit(_commands, function, size, Path(folder)).result()
        return {name: measure_command(command) for name, command in commands.items()}


def _rows(timings: Timings) -> Iterator[list[str]]:
    """A call from Python is compared without the imports on either side."""
    peer, *others = timings.values()
    for name, row in timings.items():
        every_call = all("inner" in other for other in others)
        kind = "inner" if "inner" in row and (row is not peer or every_call) else "seconds"
        ratio = f"{peer[kind] / row[kind]:.2f}x" if others and kind in peer else ""
        yield [name, f"{row[kind]:.3g}", ratio, f"{row['gigabytes']:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES))
    for feature in parser.parse_args().features:
        function, unit, sizes = FEATURES[feature]
        rows = []
        for size in sizes:
            saved = FOLDER / f"{feature}_{size}.json"
            timings = saved_result(saved, partial(measure, function, size))
            rows += [[size, *row] for row in _rows(timings)]
        print_table([f"{feature}: {unit}", "Run", "Seconds", "Speed", "Peak GB"], rows)


if __name__ == "__main__":
    main()
