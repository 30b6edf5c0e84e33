"""starfish's in situ sequencing pipeline, for starfish's own environment. It takes a JSON job.

The job has each cycle's `files`, how to `register` them, the `barcodes`, and lists of settings to
try. The reads for every combination of those go into one CSV file, `out`.
"""

import json
import sys
import time
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tifffile
from starfish import Codebook, ImageStack
from starfish.image import ApplyTransform, Filter, LearnTransform
from starfish.spots import DecodeSpots, FindSpots
from starfish.types import Axes, Features, Levels
from xarray import DataArray

CORES = 2
BASES = np.array(list("ACGT"))


def load(files: list[list[str]], register: str | None) -> Any:
    """Rounds of A, C, G, T and perhaps an anchor."""
    pixels = np.array([list(map(tifffile.imread, cycle)) for cycle in files])
    stack = ImageStack.from_numpy(pixels.reshape(len(files), -1, 1, *pixels.shape[-2:]))
    del pixels
    if register:
        rounds = stack.reduce({Axes.CH}, func="max")
        first, normalization = (
            rounds.sel({Axes.ROUND: 0}),
            None if register == "plain" else register,
        )
        learn = LearnTransform.Translation(first, Axes.ROUND, 10, normalization)
        ApplyTransform.Warp().run(stack, learn.run(rounds), in_place=True)
    return stack


def scaled(bases: Any, scaling: str) -> Any:
    """Each channel, or each image, divided by its 99.9th percentile."""
    if scaling == "none":
        return bases
    pooled = (0, 2, 3, 4) if scaling == "channel" else (2, 3, 4)
    top = np.quantile(bases.xarray.values[..., ::4, ::4], 0.999, pooled, keepdims=True)
    factors = DataArray((top.min() / top).astype("f4"), dims=bases.xarray.dims)
    return Filter.ElementWiseMultiply(factors).run(bases)


def decode(spots: Any, codebook: Any, metric: bool) -> pd.DataFrame:
    """The raw reads, with their clearness; and the nearest barcodes, with their distance."""
    traces = (
        DecodeSpots.PerRoundMaxChannel(codebook).run(spots=spots).transpose("features", "r", "c")
    )
    values = traces.values
    reads = pd.DataFrame(
        dict(
            y=traces.y,
            x=traces.x,
            raw_barcode=list(map("".join, BASES[values.argmax(axis=-1)])),
            quality=(values.max(axis=-1) / (values.sum(axis=-1) + 1e-12)).mean(axis=1),
        )
    )
    if metric:
        nearest = DecodeSpots.MetricDistance(codebook, 2, 0, norm_order=2).run(spots=spots)
        reads = reads.assign(nearest=nearest[Features.TARGET], distance=nearest[Features.DISTANCE])
    return reads


def main(job: dict[str, Any]) -> None:
    letters = np.array(list(map(list, job["barcodes"])))
    lit = (letters[..., None] == BASES).astype(np.uint8)
    codebook = Codebook.from_numpy(job["barcodes"], letters.shape[1], len(BASES), lit)
    stack, tables = load(job["files"], job["register"]), []
    for radius in job["radii"]:
        in_place = len(job["radii"]) == 1
        filtered = Filter.WhiteTophat(radius).run(stack, in_place, n_processes=CORES) or stack
        anchored = filtered.num_chs > len(BASES)
        for scaling, projection in product(job["scalings"], job["projections"]):
            bases = scaled(filtered.sel({Axes.CH: (0, 3)}) if anchored else filtered, scaling)
            dots = filtered.sel({Axes.CH: 4}) if anchored else bases.reduce({Axes.CH}, func="max")
            dots = dots.reduce({Axes.ROUND}, projection, level_method=Levels.SCALE_BY_IMAGE)
            for threshold in job["thresholds"]:
                detector = FindSpots.BlobDetector(1, 2, 3, threshold, measurement_type="mean")
                spots = detector.run(bases, reference_image=dots)
                if spots.count_total_spots():
                    setting = json.dumps([radius, scaling, projection, threshold])
                    tables.append(decode(spots, codebook, job["metric"]).assign(setting=setting))
    pd.concat(tables).to_csv(job["out"], index=False)


if __name__ == "__main__":
    began = time.perf_counter()
    main(json.loads(Path(sys.argv[1]).read_bytes()))
    print(f"seconds inside: {time.perf_counter() - began}")
